"""How the registry spells dtypes and attribute types: plainly today, and as mangled C++ in 2022."""

import functools
import re

from opdsl.api import DType, FrameworkKind, FrameworkType, ListType, ScalarType, Type
from opdsl_emitters.tablegen.names import PRECISIONS

DTYPES = {precision.lower(): dtype for dtype, precision in PRECISIONS.items()}

_SCALARS = {
    DType.BOOL: "bool|b",
    DType.I8: "int8_t|a",
    DType.I16: "int16_t|s",
    DType.I32: "int|int32_t|i",
    DType.I64: "int64_t|l|x",
    DType.U8: "uint8_t|h",
    DType.U16: "uint16_t|t",
    DType.U32: "uint32_t|j",
    DType.U64: "uint64_t|size_t|m|y",
    DType.F16: r"float16|N\w+7float16E",
    DType.BF16: r"bfloat16|N\w+8bfloat16E",
    DType.F32: "float|f",
    DType.F64: "double|d",
    DType.STR: "string|Ss|NSt7__cxx1112basic_stringIcSt11char_traitsIcESaIcEEE",
}
_NAMESPACE = "N(?:6paddle12experimental|3phi|4pten|6common|6paddle8platform)"
_FRAMEWORK = {
    FrameworkKind.SCALAR: rf"Scalar|{_NAMESPACE}10ScalarBaseI\w+E",
    FrameworkKind.INT_ARRAY: rf"IntArray|ScalarArray|{_NAMESPACE}(?:12IntArray|15ScalarArray)BaseI\w+E",
    FrameworkKind.DTYPE: f"DataType|{_NAMESPACE}8DataTypeE",
    FrameworkKind.LAYOUT: f"DataLayout|{_NAMESPACE}10DataLayoutE",
    FrameworkKind.PLACE: f"Place|Backend|{_NAMESPACE}(?:5Place|7Backend)E",
}
_TYPES: dict[str, Type] = {pattern: ScalarType(dtype) for dtype, pattern in _SCALARS.items()}
_TYPES |= {pattern: FrameworkType(kind) for kind, pattern in _FRAMEWORK.items()}
_VECTOR = re.compile(r"vector<(\w+)>|St6vectorI(\w+)SaI(?:\w|S\w?_|Ss)EE")


@functools.cache
def attribute_type(spelling: str) -> Type | None:
    if vector := _VECTOR.fullmatch(spelling):
        item = _single(vector[1] or vector[2])
        return None if item is None else ListType(item)
    return _single(spelling)


def _single(spelling: str) -> Type | None:
    return next((found for pattern, found in _TYPES.items() if re.fullmatch(pattern, spelling)), None)
