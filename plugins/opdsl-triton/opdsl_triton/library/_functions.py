"""opdsl's functions and conversions, where Triton's own differ or are missing.

None uses libdevice, which Triton's interpreter lacks, or a GPU's own bf16 and fp8 conversions, which not
every GPU has. Several work in f64, since Triton's f32 versions flush subnormal numbers to zero.
"""

import ctypes

import triton
import triton.language as tl

# Addresses and constants


@triton.jit
def offset(index: tl.tensor, shape: tl.tuple, strides: tl.tuple) -> tl.tensor:
    """Of the element with this row-major index."""
    total = index * 0
    for place in tl.static_range(len(shape) - 1, 0, -1):
        total += index % shape[place] * strides[place]
        index = index // shape[place]
    return total + index * strides[0]


@triton.jit
def from_bits(bits: tl.tensor) -> tl.tensor:
    """An f64. Triton would round a float argument to f32, and drop the sign of a literal -0."""
    return tl.full([1, 1], bits, tl.int64).to(tl.float64, bitcast=True)


# Conversions


@triton.jit
def to_odd_f32(x: tl.tensor) -> tl.tensor:
    """Rounds so that a second rounding, to a narrower float, gives what a single one would."""
    if x.dtype == tl.int64:
        sticky = (x & -2048) | (((x & 2047) != 0).to(tl.int64) << 11)
        x = tl.where((x >= 2**53) | (x <= -(2**53)), sticky, x)
    exact = x.to(tl.float64)
    nearest = exact.to(tl.float32)
    back = nearest.to(tl.float64)
    truncated = nearest.to(tl.int32, bitcast=True) - (tl.abs(back) > tl.abs(exact)).to(tl.int32)
    return (truncated | (back != exact).to(tl.int32)).to(tl.float32, bitcast=True)


@triton.jit
def pack_f16(x: tl.tensor) -> tl.tensor:
    """For AMD, LLVM folds its own conversion into the product before it, which loses the sign of a zero."""
    size = tl.abs(x)
    bits = size.to(tl.int32, bitcast=True)
    rounded = tl.minimum(((bits + 0xFFF + ((bits >> 13) & 1)) >> 13) - (112 << 10), 0x7C00)
    # Adding this leaves a subnormal result, rounded, in the low bits.
    shifted = (size + 0.5).to(tl.int32, bitcast=True) & 0x7FF
    code = tl.where(size < 2.0**-14, shifted, rounded) | ((x.to(tl.int32, bitcast=True) >> 16) & 0x8000)
    return tl.where(x != x, 0x7E00, code).to(tl.int16).to(tl.float16, bitcast=True)


@triton.jit
def pack_bf16(x: tl.tensor) -> tl.tensor:
    bits = x.to(tl.int32, bitcast=True)
    return tl.where(x != x, 0x7FC0, (bits + 0x7FFF + ((bits >> 16) & 1)) >> 16).to(tl.int16)


@triton.jit
def unpack_bf16(bits: tl.tensor) -> tl.tensor:
    return (bits.to(tl.int32) << 16).to(tl.float32, bitcast=True)


@triton.jit
def pack_fp8(x: tl.tensor, mantissa: tl.constexpr, bias: tl.constexpr, highest: tl.constexpr) -> tl.tensor:
    """The formats with an even bias are the fnuz ones, in which the code of -0 stands for NaN."""
    size = tl.minimum(tl.abs(x), highest)
    bits = size.to(tl.int32, bitcast=True)
    rounded = (bits + (2 ** (22 - mantissa) - 1) + ((bits >> (23 - mantissa)) & 1)) >> (23 - mantissa)
    # Adding this leaves a subnormal result, rounded, in the low bits.
    shifted = (size + 2.0 ** (24 - bias - mantissa)).to(tl.int32, bitcast=True) & 0xFF
    code = tl.where(size < 2.0 ** (1 - bias), shifted, rounded - (127 - bias) * 2**mantissa)
    sign = (x.to(tl.int32, bitcast=True) >> 24) & 0x80
    if bias % 2 == 0:
        code = tl.where(x != x, 0x80, tl.where(code == 0, 0, code | sign))
    else:
        code = tl.where(x != x, 0x7F, code | sign)
    return code.to(tl.uint8)


@triton.jit
def unpack_fp8(byte: tl.tensor, mantissa: tl.constexpr, bias: tl.constexpr) -> tl.tensor:
    code = byte.to(tl.int32)
    if bias == 15:
        value = (code << 8).to(tl.int16).to(tl.float16, bitcast=True).to(tl.float32)
    else:
        bits = ((code & 0x80) << 24) | ((code & 0x7F) << (23 - mantissa))
        is_nan = code == 0x80 if bias % 2 == 0 else (code & 0x7F) == 0x7F
        value = tl.where(is_nan, float("nan"), bits.to(tl.float32, bitcast=True) * 2.0 ** (127 - bias))
    return value


@triton.jit
def truncate(x: tl.tensor, lowest: tl.constexpr, highest: tl.constexpr) -> tl.tensor:
    """To an i64 within these limits; NaN gives 0."""
    wide = x.to(tl.float64)
    above, below = wide >= float(highest), wide <= float(lowest)
    whole = tl.where(above | below | (wide != wide), 0.0, wide).to(tl.int64)
    return tl.where(above, highest, tl.where(below, lowest, whole))


# Integers


@triton.jit
def integer_floor_divide(a: tl.tensor, b: tl.tensor) -> tl.tensor:
    is_special = (b == 0) | (b == -1)
    divisor = tl.where(is_special, 1, b)
    goes_down = (a % divisor != 0) & ((a ^ b) < 0)
    return tl.where(is_special, a * b, a // divisor - goes_down.to(a.dtype))


@triton.jit
def integer_remainder(a: tl.tensor, b: tl.tensor) -> tl.tensor:
    rest = a % tl.where((b == 0) | (b == -1), 1, b)
    return tl.where((rest != 0) & ((rest ^ b) < 0), rest + b, rest)


@triton.jit
def integer_power(base: tl.tensor, exponent: tl.tensor) -> tl.tensor:
    base, exponent = tl.broadcast(base, exponent)
    result = ((exponent >= 0) | (base == 1) | (base == -1)).to(base.dtype)
    exponent = tl.where(exponent < 0, exponent & 1, exponent)
    while tl.max(exponent) > 0:
        result = tl.where((exponent & 1) != 0, result * base, result)
        base = base * base
        exponent = exponent >> 1
    return result


@triton.jit
def left_shift(a: tl.tensor, count: tl.tensor) -> tl.tensor:
    fits = (count >= 0) & (count < a.dtype.primitive_bitwidth)
    return tl.where(fits, a << tl.where(fits, count, 0), 0)


@triton.jit
def right_shift(a: tl.tensor, count: tl.tensor) -> tl.tensor:
    fits = (count >= 0) & (count < a.dtype.primitive_bitwidth)
    return a >> tl.where(fits, count, a.dtype.primitive_bitwidth - 1)


# Floats


@triton.jit
def bits_of(x: tl.tensor) -> tl.tensor:
    return x.to(tl.int32 if x.dtype == tl.float32 else tl.int64, bitcast=True)


@triton.jit
def is_negative(x: tl.tensor) -> tl.tensor:
    """True for -0 too."""
    return bits_of(x) < 0


@triton.jit
def with_sign_of(x: tl.tensor, size: tl.tensor) -> tl.tensor:
    return tl.where(is_negative(x), size * -1.0, size)


@triton.jit
def opaque(x: tl.tensor) -> tl.tensor:
    """x itself, since a grid has one row. For one side of each comparison that may be true of all numbers.

    NVIDIA's assembler knows that |x| is not negative, forgets that it may be NaN, and drops the comparison.
    """
    if x.dtype == tl.float32:
        x = (bits_of(x) ^ ((tl.num_programs(1) - 1) << 31)).to(tl.float32, bitcast=True)
    return x


@triton.jit
def minimum(a: tl.tensor, b: tl.tensor) -> tl.tensor:
    return tl.where((opaque(a) < b) | (a != a) | ((a == b) & is_negative(a)), a, b)


@triton.jit
def maximum(a: tl.tensor, b: tl.tensor) -> tl.tensor:
    return tl.where((opaque(a) > b) | (a != a) | ((a == b) & is_negative(b)), a, b)


@triton.jit
def isinf(x: tl.tensor) -> tl.tensor:
    return tl.abs(x) == float("inf")


@triton.jit
def sign(x: tl.tensor) -> tl.tensor:
    return tl.where(x != x, x, ((x > 0).to(tl.int32) - (x < 0).to(tl.int32)).to(x.dtype))


@triton.jit
def round(x: tl.tensor) -> tl.tensor:
    size = tl.abs(x).to(tl.float64)
    return with_sign_of(x, tl.where(size < 2.0**52, size + 2.0**52 - 2.0**52, size)).to(x.dtype)


@triton.jit
def divide(a: tl.tensor, b: tl.tensor) -> tl.tensor:
    """Triton's `/` is approximate in f32."""
    if a.dtype == tl.float32:
        a, b = tl.broadcast(a, b)
        quotient = tl.div_rn(a, b)
    else:
        quotient = a / b
    return quotient


@triton.jit
def compiled_fma(a: tl.tensor, b: tl.tensor, c: tl.tensor) -> tl.tensor:
    a, b = tl.broadcast(a, b)
    a, c = tl.broadcast(a, c)
    b, c = tl.broadcast(b, c)
    return tl.fma(a, b, c)


def interpreted_fma(a: tl.tensor, b: tl.tensor, c: tl.tensor) -> tl.tensor:
    """Triton's interpreter rounds the product, so the C library computes the values again."""
    import numpy as np

    name, number = ("fmaf", ctypes.c_float) if a.dtype == tl.float32 else ("fma", ctypes.c_double)
    fused = ctypes.CFUNCTYPE(number, number, number, number)((name, ctypes.CDLL("libm.so.6")))
    result = compiled_fma(a, b, c)
    result.handle.data[...] = np.frompyfunc(fused, 3, 1)(a.handle.data, b.handle.data, c.handle.data)
    return result


fma = interpreted_fma if triton.knobs.runtime.interpret else compiled_fma


@triton.jit
def fmod(a: tl.tensor, b: tl.tensor) -> tl.tensor:
    """Long division in base 2, in which every step is exact. Triton's `%` rounds."""
    rest, divisor = tl.broadcast(tl.abs(a), tl.abs(b))
    is_valid = (rest < float("inf")) & (divisor > 0)
    rest, divisor = tl.where(is_valid, rest, 0.0), tl.where(is_valid, divisor, 1.0)
    step = divisor
    while tl.max((step * 2 <= rest).to(tl.int32)) > 0:
        step = tl.where(step * 2 <= rest, step * 2, step)
    while tl.max((divisor <= rest).to(tl.int32)) > 0:
        rest = tl.where(step <= rest, rest - step, rest)
        step = tl.where(step > divisor, step * 0.5, step)
    return tl.where(is_valid, with_sign_of(a, rest), float("nan"))


@triton.jit
def remainder(a: tl.tensor, b: tl.tensor) -> tl.tensor:
    rest = fmod(a, b)
    return tl.where(rest == 0, with_sign_of(b, tl.abs(rest)), tl.where((rest < 0) != (b < 0), rest + b, rest))


@triton.jit
def floor_divide(a: tl.tensor, b: tl.tensor) -> tl.tensor:
    rest, quotient = fmod(a, b), divide(a, b)
    whole = divide(a - rest, b) - ((rest != 0) & ((rest < 0) != (b < 0))).to(a.dtype)
    below = tl.floor(whole.to(tl.float64)).to(a.dtype)
    nearest = below + (whole - below > 0.5).to(a.dtype)
    return tl.where(b == 0, quotient, tl.where(whole == 0, with_sign_of(quotient, tl.abs(whole)), nearest))


@triton.jit
def power(a: tl.tensor, b: tl.tensor) -> tl.tensor:
    """For f32 only: the error of f64's logarithm is too large for an f64 result."""
    base, exponent = a.to(tl.float64), b.to(tl.float64)
    size = tl.where((tl.abs(base) == 1) & isinf(b), 1.0, tl.exp2(exponent * tl.log2(tl.abs(base))))
    is_whole = tl.floor(exponent) == exponent
    is_odd = is_whole & (tl.floor(exponent * 0.5) != exponent * 0.5)
    result = tl.where(is_odd, with_sign_of(base, size), size)
    result = tl.where((base < 0) & (base > float("-inf")) & (is_whole == 0), float("nan"), result)
    return tl.where((base == 1) | (exponent == 0), 1.0, result).to(a.dtype)


@triton.jit
def exp2(x: tl.tensor) -> tl.tensor:
    """The GPU's f32 instruction flushes a subnormal result, so that is computed larger and scaled down."""
    if x.dtype == tl.float32:
        is_small = x < -126
        result = tl.exp2(tl.where(is_small, x + 64, x)) * tl.where(is_small, 2.0**-64, 1.0)
    else:
        result = tl.exp2(x)
    return result


@triton.jit
def exp(x: tl.tensor) -> tl.tensor:
    return exp2(x * 1.4426950408889634) if x.dtype == tl.float32 else tl.exp(x)


@triton.jit
def sigmoid(x: tl.tensor) -> tl.tensor:
    small = exp(tl.abs(x) * -1.0)
    return divide(tl.where(x < 0, small, 1.0), 1 + small)


# The next two cancel the rounding error of the sum with 1 against its own logarithm. They take f64.


@triton.jit
def log1p(x: tl.tensor) -> tl.tensor:
    total = 1 + x
    return tl.where((total == 1) | (x == float("inf")), x, tl.log(total) * (x / (total - 1)))


@triton.jit
def expm1(x: tl.tensor) -> tl.tensor:
    total = tl.exp(x)
    return tl.where(total == 1, x, tl.where(tl.abs(x) > 1, total - 1, (total - 1) * (x / tl.log(total))))


@triton.jit
def tanh(x: tl.tensor) -> tl.tensor:
    less = expm1(-2 * tl.abs(x))
    return with_sign_of(x, tl.abs(less) / (less + 2))


@triton.jit
def atan2(y: tl.tensor, x: tl.tensor) -> tl.tensor:
    """In f64. Triton has no portable arctangent, so two cubic steps on the sine and cosine refine a guess."""
    rise, run = tl.abs(y).to(tl.float64), tl.abs(x).to(tl.float64)
    slope = tl.where(rise > run, run / rise, rise / run)
    slope = tl.where(rise == run, (rise != 0).to(tl.float64), slope)
    angle = slope * (1.06 - 0.273 * slope)
    for _ in tl.static_range(2):
        angle += (slope * tl.cos(angle) - tl.sin(angle)) / (tl.cos(angle) + slope * tl.sin(angle))
    pi = tl.full([1, 1], 3.141592653589793, tl.float64)
    angle = tl.where(rise > run, pi * 0.5 - angle, angle)
    return with_sign_of(y, tl.where(bits_of(x) < 0, pi - angle, angle).to(y.dtype))


# Reductions along a row of the tile. Triton's `max` and `min` drop NaN, and may keep either zero.


@triton.jit
def flip_negatives(bits: tl.tensor) -> tl.tensor:
    """From a float's bits to an integer of the same order, and back."""
    return tl.where(bits < 0, bits ^ (2 ** (bits.dtype.primitive_bitwidth - 1) - 1), bits)


@triton.jit
def amax(x: tl.tensor) -> tl.tensor:
    has_nan = tl.max((x != x).to(tl.int32), 1, keep_dims=True) > 0
    largest = flip_negatives(tl.max(flip_negatives(bits_of(x)), 1, keep_dims=True))
    return tl.where(has_nan, float("nan"), largest.to(x.dtype, bitcast=True))


@triton.jit
def amin(x: tl.tensor) -> tl.tensor:
    return amax(x * -1.0) * -1.0


@triton.jit
def multiply(a: tl.tensor, b: tl.tensor) -> tl.tensor:
    return a * b
