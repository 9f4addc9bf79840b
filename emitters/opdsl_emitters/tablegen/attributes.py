"""The MLIR constraint of each attribute type, and the C++ that builds its default."""

import math

from opdsl.api import (
    Constant,
    DType,
    FrameworkKind,
    FrameworkType,
    Instance,
    ListType,
    Parameter,
    ScalarType,
    Type,
    Verbatim,
)
from opdsl_emitters.tablegen.names import PRECISIONS
from opdsl_emitters.tablegen.text import cpp_text, quoted

_FRAMEWORK = {
    FrameworkKind.SCALAR: "PHI_ScalarAttr",
    FrameworkKind.INT_ARRAY: "PHI_IntArrayAttr",
    FrameworkKind.DTYPE: "PHI_DataTypeAttr",
    FrameworkKind.PLACE: "PHI_PlaceAttr",
    FrameworkKind.LAYOUT: "PHI_LayoutAttr",
}
_NAMED = {DType.BOOL: "BoolAttr", DType.F64: "F64Attr", DType.STR: "StrAttr"}
_ARRAYS = {
    "BoolAttr": "BoolArrayAttr",
    "SI32Attr": "I32ArrayAttr",
    "SI64Attr": "I64ArrayAttr",
    "F32Attr": "F32ArrayAttr",
    "F64Attr": "F64ArrayAttr",
    "StrAttr": "StrArrayAttr",
}
_WITHOUT_BUILDER = ("PHI_ScalarAttr", "PHI_ComplexAttr", "PHI_ListAttr", "AnyAttr")
"""MLIR cannot make these from a C++ literal, since their values have no one C++ type."""


def attribute_constraint(attribute: Parameter, instance: Instance) -> str:
    """A default in the framework's own language is of no use to MLIR, so that attribute has none."""
    constraint = _constraint(attribute.declared_type, instance)
    default = attribute.default
    if default is None or is_verbatim(default):
        return f"OptionalAttr<{constraint}>" if attribute.optional else constraint
    if constraint.startswith(_WITHOUT_BUILDER):
        return f"PHI_BuiltDefault<{constraint}, {quoted(_built(default, attribute.declared_type, instance))}>"
    return f"DefaultValuedAttr<{constraint}, {quoted(cpp_literal(default, constraint))}>"


def is_verbatim(value: Constant) -> bool:
    return any(map(is_verbatim, value)) if isinstance(value, tuple) else isinstance(value, Verbatim)


def _constraint(declared: Type, instance: Instance) -> str:
    if isinstance(declared, FrameworkType):
        return _FRAMEWORK[declared.kind]
    if isinstance(declared, ListType):
        item = _constraint(declared.item, instance)
        return _ARRAYS.get(item, f"PHI_ListAttr<{item}>")
    dtype = instance.resolve(declared.element)
    if dtype in _NAMED:
        return _NAMED[dtype]
    if dtype.is_integer:
        return f"{'S' if dtype.lowest else 'U'}I{8 * dtype.size}Attr"
    if dtype.is_complex:
        return "PHI_ComplexAttr"
    return "F32Attr" if dtype.is_float else "AnyAttr"


def cpp_literal(value: Constant, constraint: str) -> str:
    match value:
        case tuple():
            return f"{{{', '.join(cpp_literal(item, constraint) for item in value)}}}"
        case DType():
            return cpp_text(PRECISIONS[value])
        case str():
            return cpp_text(value)
        case bool():
            return str(value).lower()
        case int() if not constraint.startswith("F"):
            return "INT64_MIN" if value == DType.I64.lowest else f"{value}{'u' * (value > DType.I64.highest)}"
    assert isinstance(value, int | float)
    if math.isfinite(value):
        return repr(float(value))
    limit = "quiet_NaN" if math.isnan(value) else "infinity"
    return (
        f"{'-' * (value < 0)}::std::numeric_limits<{'float' if '32' in constraint else 'double'}>::{limit}()"
    )


def _built(value: Constant, declared: Type, instance: Instance) -> str:
    """A C++ expression that makes the attribute."""
    constraint = _constraint(declared, instance)
    if constraint in ("PHI_ScalarAttr", "AnyAttr"):
        return _built(value, ScalarType(_dtype_of(value)), instance)
    if constraint == "PHI_ComplexAttr":
        return _built((value, 0), ListType(ScalarType(DType.F64)), instance)
    if isinstance(declared, ListType) and isinstance(value, tuple) and constraint not in _ARRAYS.values():
        items = ", ".join(_built(item, declared.item, instance) for item in value)
        return f"$_builder.getArrayAttr({{{items}}})"
    return f"$_builder.{_builder_call(constraint, cpp_literal(value, constraint))}"


def _dtype_of(value: Constant) -> DType:
    if type(value) is int and DType.I64.lowest <= value <= DType.U64.highest:
        return DType.I64 if value <= DType.I64.highest else DType.U64
    return {bool: DType.BOOL, str: DType.STR}.get(type(value), DType.F64)


def _builder_call(constraint: str, literal: str) -> str:
    if constraint.startswith(("SI", "UI")):
        bits, is_signed = constraint[2:].removesuffix("Attr"), str(constraint[0] == "S").lower()
        return f"getIntegerAttr($_builder.getIntegerType({bits}, {is_signed}), {literal})"
    irregular = {"F32Attr": "F32FloatAttr", "F64Attr": "F64FloatAttr", "PHI_IntArrayAttr": "I64ArrayAttr"}
    is_text = constraint == "StrAttr" or constraint.startswith("PHI_")
    return f"get{irregular.get(constraint, 'StringAttr' if is_text else constraint)}({literal})"
