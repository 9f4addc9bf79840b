"""Element types, their limits, and how they promote."""

import sys
from enum import StrEnum


class DType(StrEnum):
    """The type of a tensor's elements, or of a scalar."""

    bits: int
    dlpack_code: int
    numpy_name: str
    """In NumPy or ml_dtypes. PyTorch has the same name for each dtype that a tensor can have."""
    digits: int
    """Of a float: the bits of its significand, the leading one included."""
    least_exponent: int
    """Of a float: the base-2 logarithm of its least positive value."""
    _highest_float: float

    def __new__(
        cls,
        name: str,
        bits: int = 0,
        dlpack_code: int = -1,
        numpy_name: str = "",
        float_format: tuple[int, int, float] = (0, 0, 0),
    ) -> "DType":
        dtype = str.__new__(cls, name)
        dtype._value_, dtype.bits, dtype.dlpack_code, dtype.numpy_name = name, bits, dlpack_code, numpy_name
        dtype.digits, dtype.least_exponent, dtype._highest_float = float_format
        return dtype

    BOOL = "bool", 8, 6, "bool"
    U8 = "u8", 8, 1, "uint8"
    I8 = "i8", 8, 0, "int8"
    I16 = "i16", 16, 0, "int16"
    I32 = "i32", 32, 0, "int32"
    I64 = "i64", 64, 0, "int64"
    F16 = "f16", 16, 2, "float16", (11, -24, 65504.0)
    BF16 = "bf16", 16, 4, "bfloat16", (8, -133, float.fromhex("0x1.fep127"))
    F32 = "f32", 32, 2, "float32", (24, -149, float.fromhex("0x1.fffffep127"))
    F64 = "f64", 64, 2, "float64", (53, -1074, sys.float_info.max)
    F8E4M3FN = "f8e4m3fn", 8, 10, "float8_e4m3fn", (4, -9, 448.0)
    F8E4M3FNUZ = "f8e4m3fnuz", 8, 11, "float8_e4m3fnuz", (4, -10, 240.0)
    F8E5M2 = "f8e5m2", 8, 12, "float8_e5m2", (3, -16, 57344.0)
    F8E5M2FNUZ = "f8e5m2fnuz", 8, 13, "float8_e5m2fnuz", (3, -17, 57344.0)
    # For expressions only: a tensor holds these as `u8`.
    F4E2M1FN = "f4e2m1fn", 4, 17, "float4_e2m1fn", (2, -1, 6.0)
    F8E8M0FNU = "f8e8m0fnu", 8, 14, "float8_e8m0fnu", (1, -127, 2.0**127)
    # For declarations only.
    U16 = "u16", 16, 1, "uint16"
    U32 = "u32", 32, 1, "uint32"
    U64 = "u64", 64, 1, "uint64"
    C64 = "c64", 64, 5, "complex64"
    C128 = "c128", 128, 5, "complex128"
    STR = "str"
    ANY = "any"
    UNDEFINED = "undefined"

    @property
    def is_float(self) -> bool:
        return self.digits > 0

    @property
    def is_fp8(self) -> bool:
        return self.is_float and self.bits == 8

    @property
    def is_integer(self) -> bool:
        return self.dlpack_code in (0, 1)

    @property
    def is_complex(self) -> bool:
        return self in (DType.C64, DType.C128)

    @property
    def is_packed(self) -> bool:
        """Whether only expressions name it. No signature does, since a tensor holds its bits as `u8`."""
        return self in (DType.F4E2M1FN, DType.F8E8M0FNU)

    @property
    def is_computable(self) -> bool:
        """Whether the signature of an op with a body may use it."""
        return self in _COMPUTE and not self.is_packed

    @property
    def saturates(self) -> bool:
        """Of a float: whether a number past its range rounds to its limit, and not to an infinity."""
        return self.is_float and self.bits <= 8

    @property
    def compute(self) -> "DType":
        """The type that values of this dtype widen to when they are read."""
        return _COMPUTE[self]

    @property
    def size(self) -> int:
        """Bytes per element, rounded up."""
        return -(-self.bits // 8)

    @property
    def highest(self) -> bool | int | float:
        if self is DType.BOOL:
            return True
        return self._highest_float if self.is_float else (1 << (self.bits - self.startswith("i"))) - 1

    @property
    def lowest(self) -> bool | int | float:
        if self is DType.BOOL:
            return False
        if self.is_float:
            return 2.0**self.least_exponent if self is DType.F8E8M0FNU else -self.highest
        return -self.highest - 1 if self.startswith("i") else 0


COMPUTE_ORDER = (DType.BOOL, DType.I32, DType.I64, DType.F32, DType.F64)

_COMPUTE = (
    dict.fromkeys((DType.U8, DType.I8, DType.I16), DType.I32)
    | {dtype: DType.F32 for dtype in DType if dtype.is_float}
    | {dtype: dtype for dtype in COMPUTE_ORDER}
)
_WIDE_UNSIGNED = (DType.U16, DType.U32, DType.U64)
_NOT_NUMBERS = (DType.STR, DType.ANY, DType.UNDEFINED)


def later(*dtypes: DType) -> DType:
    """The compute type in which values of these compute types meet."""
    return max(dtypes, key=COMPUTE_ORDER.index)


def promote(a: DType, b: DType) -> DType | None:
    """`torch.promote_types`, or None where that is an error."""
    pair = {a, b}
    if a is b:
        return a
    if any(dtype.saturates or dtype in _NOT_NUMBERS for dtype in pair):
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
    return 2.0**dtype.least_exponent / 2 < abs(value) <= dtype.highest
