"""Triton expressions for constants, conversions and functions."""

import math
import struct

from opdsl.api import FUNCTIONS, PYTHON_OPERATORS, DType, Expression

call, binary = PYTHON_OPERATORS.call, PYTHON_OPERATORS.binary

TRITON_TYPES = {
    DType.BOOL: "tl.int1",
    DType.U8: "tl.uint8",
    DType.I8: "tl.int8",
    DType.I16: "tl.int16",
    DType.I32: "tl.int32",
    DType.I64: "tl.int64",
    DType.F16: "tl.float16",
    DType.F32: "tl.float32",
    DType.F64: "tl.float64",
}
_FP8_FORMATS = {
    DType.F8E4M3FN: "mantissa=3, bias=7",
    DType.F8E4M3FNUZ: "mantissa=3, bias=8",
    DType.F8E5M2: "mantissa=2, bias=15",
    DType.F8E5M2FNUZ: "mantissa=2, bias=16",
}
_ORDERINGS = ("less", "less_equal", "greater", "greater_equal")
_ARITHMETIC = ("add", "subtract", "multiply", "bitwise_and", "bitwise_or", "bitwise_xor")
_INFIX = {name: str(FUNCTIONS[name].operator) for name in (*_ARITHMETIC, *_ORDERINGS, "equal", "not_equal")}
_INFIX |= {"logical_and": "&", "logical_or": "|"}
_IN_F64 = {
    name: f"tl.{name}" for name in ("floor", "ceil", "log", "log2", "sqrt", "rsqrt", "sin", "cos", "erf")
}
_IN_F64 |= {name: f"fn.{name}" for name in ("expm1", "log1p", "tanh")}
_NATIVE = {"where": "where", "abs": "abs", "min": "minimum", "max": "maximum"}


def to(value: Expression, dtype: DType) -> Expression:
    """Triton's own conversion."""
    is_atom = value.precedence == Expression("").precedence
    return Expression(f"{value if is_atom else f'({value})'}.to({TRITON_TYPES[dtype]})")


def splat(text: str, dtype: DType) -> Expression:
    return Expression(f"tl.full([1, 1], {text}, {TRITON_TYPES[dtype]})")


def constant(value: bool | int | float, dtype: DType) -> Expression:
    if isinstance(value, float) and value == 0 and math.copysign(1, value) < 0:
        return to(Expression(f"fn.from_bits({struct.unpack('q', struct.pack('d', value))[0]})"), dtype)
    return splat(repr(value) if math.isfinite(value) else f'float("{value}")', dtype)


def unpacked(value: Expression, dtype: DType) -> Expression:
    """From the form in which a dtype is stored to its compute type."""
    if dtype is DType.BOOL:
        return binary(value, "!=", Expression("0"))
    if dtype is DType.BF16:
        return call("fn.unpack_bf16", value)
    if dtype.is_fp8:
        return call("fn.unpack_fp8", value, Expression(_FP8_FORMATS[dtype]))
    return value if dtype is dtype.compute else to(value, dtype.compute)


def packed(value: Expression, dtype: DType) -> Expression:
    """From a dtype's compute type to the form in which it is stored."""
    if dtype in (DType.F16, DType.BF16):
        return call(f"fn.pack_{dtype}", value)
    if dtype.is_fp8:
        return call("fn.pack_fp8", value, Expression(f"{_FP8_FORMATS[dtype]}, highest={dtype.highest}"))
    if dtype is DType.BOOL:
        return to(value, DType.U8)
    return value if dtype is dtype.compute else to(value, dtype)


def cast(value: Expression, source: DType, target: DType) -> Expression:
    if target is DType.BOOL:
        return binary(value, "!=", Expression("0"))
    if source.is_float and target.is_integer:
        return to(
            call("fn.truncate", value, Expression(f"{target.lowest}, {target.highest}")), target.compute
        )
    if target.is_float and target is not target.compute and source not in (DType.F32, DType.BOOL):
        value = call("fn.to_odd_f32", value)
    elif source is not target.compute:
        value = to(value, target.compute)
    return unpacked(packed(value, target), target)


def apply(function: str, dtype: DType, operands: list[Expression]) -> Expression:
    """`dtype` is the type that the function works in."""
    first = operands[0]
    if dtype is DType.BOOL:
        function = {"min": "logical_and", "max": "logical_or", "invert": "logical_not"}.get(
            function, function
        )
        if function in _ORDERINGS:
            operands = [to(operand, DType.I32) for operand in operands]
    if dtype is DType.F32 and function in _ORDERINGS:
        operands = [call("fn.opaque", first), operands[1]]
    if function in _INFIX:
        return binary(operands[0], _INFIX[function], operands[1])
    if function in _IN_F64:
        name = _IN_F64[function]
        return call(name, first) if dtype is DType.F64 else to(call(name, to(first, DType.F64)), dtype)
    match function:
        case "negative":
            return binary(first, "*", Expression("-1"))  # Triton's `-x` is `0 - x`, which is never -0.
        case "invert":
            return binary(first, "^", Expression("-1"))
        case "logical_not":
            return binary(first, "==", Expression("0"))
        case "isnan":
            return binary(first, "!=", first)
        case "min" | "max" if dtype.is_float:
            return call(f"fn.{_NATIVE[function]}", *operands)
        case "floor_divide" | "remainder" | "power" if not dtype.is_float:
            return call(f"fn.integer_{function}", *operands)
    return call(f"tl.{_NATIVE[function]}" if function in _NATIVE else f"fn.{function}", *operands)
