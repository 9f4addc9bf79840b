"""Element types, their limits, and how they promote."""

import sys
from enum import StrEnum


class DType(StrEnum):
    BOOL = "bool"
    U8 = "u8"
    I8 = "i8"
    I16 = "i16"
    I32 = "i32"
    I64 = "i64"
    F16 = "f16"
    BF16 = "bf16"
    F32 = "f32"
    F64 = "f64"
    F8E4M3FN = "f8e4m3fn"
    F8E4M3FNUZ = "f8e4m3fnuz"
    F8E5M2 = "f8e5m2"
    F8E5M2FNUZ = "f8e5m2fnuz"
    # The rest are for declarations only.
    U16 = "u16"
    U32 = "u32"
    U64 = "u64"
    C64 = "c64"
    C128 = "c128"
    STR = "str"
    ANY = "any"
    UNDEFINED = "undefined"

    @property
    def is_float(self) -> bool:
        return self in _FLOAT_HIGHEST

    @property
    def is_fp8(self) -> bool:
        return self.startswith("f8")

    @property
    def is_integer(self) -> bool:
        return self in _INTEGERS

    @property
    def is_complex(self) -> bool:
        return self in (DType.C64, DType.C128)

    @property
    def is_computable(self) -> bool:
        """Whether an op with a body may use it."""
        return self in _COMPUTE

    @property
    def compute(self) -> "DType":
        """The type that values of this dtype widen to when they are read."""
        return _COMPUTE[self]

    @property
    def size(self) -> int:
        """Bytes per element."""
        return 1 if self is DType.BOOL or self.is_fp8 else int(self.lstrip("bcfiu")) // 8

    @property
    def highest(self) -> bool | int | float:
        if self is DType.BOOL:
            return True
        if self.is_float:
            return _FLOAT_HIGHEST[self]
        return (1 << (8 * self.size - self.startswith("i"))) - 1

    @property
    def lowest(self) -> bool | int | float:
        if self is DType.BOOL:
            return False
        if self.is_float:
            return -self.highest
        return -self.highest - 1 if self.startswith("i") else 0


COMPUTE_ORDER = (DType.BOOL, DType.I32, DType.I64, DType.F32, DType.F64)

FLOAT_FORMATS = {
    DType.F16: (11, -24),
    DType.BF16: (8, -133),
    DType.F32: (24, -149),
    DType.F64: (53, -1074),
    DType.F8E4M3FN: (4, -9),
    DType.F8E4M3FNUZ: (4, -10),
    DType.F8E5M2: (3, -16),
    DType.F8E5M2FNUZ: (3, -17),
}
"""The bits of the significand, and the base-2 logarithm of the smallest positive value."""

_INTEGERS = frozenset(dtype for dtype in DType if dtype[0] in "iu" and dtype[1].isdigit())
_FLOAT_HIGHEST = {
    DType.F16: 65504.0,
    DType.BF16: float.fromhex("0x1.fep127"),
    DType.F32: float.fromhex("0x1.fffffep127"),
    DType.F64: sys.float_info.max,
    DType.F8E4M3FN: 448.0,
    DType.F8E4M3FNUZ: 240.0,
    DType.F8E5M2: 57344.0,
    DType.F8E5M2FNUZ: 57344.0,
}
_COMPUTE = (
    dict.fromkeys((DType.U8, DType.I8, DType.I16), DType.I32)
    | dict.fromkeys(_FLOAT_HIGHEST, DType.F32)
    | {dtype: dtype for dtype in COMPUTE_ORDER}
)
_WIDE_UNSIGNED = (DType.U16, DType.U32, DType.U64)
_NOT_NUMBERS = (DType.STR, DType.ANY, DType.UNDEFINED)


def promote(a: DType, b: DType) -> DType | None:
    """`torch.promote_types`, or None where that is an error."""
    pair = {a, b}
    if a is b:
        return a
    if any(dtype.is_fp8 or dtype in _NOT_NUMBERS for dtype in pair):
        return None
    floats = [dtype for dtype in pair if dtype.is_float]
    if pair.intersection(_WIDE_UNSIGNED):
        return floats[0] if floats else None
    if a.is_complex or b.is_complex:
        return DType.C128 if pair & {DType.C128, DType.F64} else DType.C64
    if pair == {DType.F16, DType.BF16}:
        return DType.F32
    if pair == {DType.U8, DType.I8}:
        return DType.I16
    return max(floats or pair - {DType.BOOL}, key=lambda dtype: dtype.size)


def floating(dtype: DType) -> DType:
    return dtype if dtype.is_float else DType.F32


def fits(value: bool | int | float, dtype: DType) -> bool:
    """Whether a number is in a dtype's range: as a float, it neither overflows nor vanishes."""
    if not dtype.is_float:
        return not isinstance(value, float) and dtype.lowest <= value <= dtype.highest
    if value != value or abs(value) in (0, float("inf")):
        return True
    # Rounding gives 0 up to half of the least value, and an infinity from halfway past the highest.
    if dtype is DType.F32:
        return 2.0**-150 < abs(value) < 2.0**128 - 2.0**103
    return 2.0 ** FLOAT_FORMATS[dtype][1] / 2 < abs(value) <= dtype.highest
