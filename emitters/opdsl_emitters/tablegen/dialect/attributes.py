"""Attributes: their constraints in ODS, and their values in MLIR's syntax."""

import math
import struct

from opdsl.api import Constant, DType, FrameworkKind, FrameworkType, ListType, Parameter, ScalarType, Type
from opdsl_emitters.tablegen.attributes import cpp_literal, is_verbatim
from opdsl_emitters.tablegen.dialect.definitions import Definition
from opdsl_emitters.tablegen.dialect.elements import BUILTIN_TYPES, constraint
from opdsl_emitters.tablegen.text import cpp_text, quoted

_INT_ARRAY = ListType(ScalarType(DType.I64))
_DENSE = (DType.BOOL, DType.I8, DType.I16, DType.I32, DType.I64, DType.F32, DType.F64)
"""What `array<…>` can hold."""


def attribute_constraint(attribute: Parameter, definition: Definition, prefix: str) -> str:
    """An attribute is optional if only the framework, or only an instance, can make its default."""
    declared, default = _plain(attribute.type), attribute.default
    if attribute.has_element and not isinstance(attribute.element, DType):
        found = "ArrayAttr" if isinstance(declared, ListType) else "AnyAttr"
        found = f"{prefix}_NumberAttr" if has_number_type(attribute, definition) else found
        return f"OptionalAttr<{found}>" if attribute.optional or default is not None else found
    found = _constraint(declared, prefix)
    if default is None or is_verbatim(default):
        return f"OptionalAttr<{found}>" if attribute.optional or default is not None else found
    dtype = _scalar_dtype(declared)
    if dtype is None or not (dtype in (DType.BOOL, DType.STR) or dtype.is_integer or dtype.is_float):
        return f"{prefix}_ParsedDefault<{found}, {quoted(cpp_text(spell_attribute(default, declared)))}>"
    if isinstance(default, int | float) and dtype.is_float:
        default = float(saturated(default, dtype))
    return f"DefaultValuedAttr<{found}, {quoted(cpp_literal(default, found))}>"


def has_number_type(attribute: Parameter, definition: Definition) -> bool:
    """Whether it is a bool, an integer or a float in every instance."""
    element = definition.element_of(attribute)
    return element is not None and not any(each.is_complex for each in definition.instances.dtypes(element))


def saturated(number: float, dtype: DType) -> float:
    """MLIR would turn an infinity of fp8 into NaN, or keep it."""
    return math.copysign(dtype.highest, number) if dtype.is_fp8 and math.isinf(number) else number


def spell_attribute(value: Constant, declared: Type) -> str:
    """`declared` has no type parameters."""
    declared = _plain(declared)
    if isinstance(declared, ListType):
        assert isinstance(value, tuple)
        if (item := _scalar_dtype(declared.item)) in _DENSE:
            numbers = ", ".join(_spell_number(each, item) for each in value)
            return f"array<{BUILTIN_TYPES[item]}{numbers and ': '}{numbers}>"
        return f"[{', '.join(spell_attribute(each, declared.item) for each in value)}]"
    if isinstance(value, DType):
        return BUILTIN_TYPES.get(value, "none")
    if isinstance(value, str):
        return (
            '"'
            + "".join(chr(b) if 32 <= b < 127 and b not in b'"\\' else f"\\{b:02X}" for b in value.encode())
            + '"'
        )
    dtype = _scalar_dtype(declared)
    if dtype and dtype.is_complex:
        return spell_attribute((value, 0), ListType(ScalarType(DType.F64)))
    if dtype is None or dtype not in BUILTIN_TYPES:
        is_whole = type(value) is int and DType.I64.lowest <= value <= DType.I64.highest
        dtype = DType.BOOL if isinstance(value, bool) else DType.I64 if is_whole else DType.F64
    return _spell_number(value, dtype) + f" : {BUILTIN_TYPES[dtype]}" * (dtype is not DType.BOOL)


def _spell_number(value: Constant, dtype: DType) -> str:
    assert isinstance(value, int | float)
    if not dtype.is_float:
        return str(bool(value)).lower() if dtype is DType.BOOL else str(int(value))
    if math.isfinite(value := saturated(value, dtype)):
        digits, e, exponent = repr(float(value)).partition("e")
        return digits + ".0" * ("." not in digits) + e + exponent
    if dtype.is_fp8:
        return "0x80" if dtype.endswith("fnuz") else "0x7F"
    # Infinities and NaN are written as their bits. Those of bf16 start those of f32.
    bits = struct.pack({DType.F16: ">e", DType.F64: ">d"}.get(dtype, ">f"), value)
    return f"0x{bits[: dtype.size].hex().upper()}"


def _plain(declared: Type) -> Type:
    is_int_array = isinstance(declared, FrameworkType) and declared.kind is FrameworkKind.INT_ARRAY
    return _INT_ARRAY if is_int_array else declared


def _scalar_dtype(declared: Type) -> DType | None:
    if isinstance(declared, FrameworkType):
        return DType.STR if declared.kind in (FrameworkKind.PLACE, FrameworkKind.LAYOUT) else None
    is_concrete = isinstance(declared, ScalarType) and isinstance(declared.element, DType)
    return DType(str(declared)) if is_concrete else None


def _constraint(declared: Type, prefix: str) -> str:
    if isinstance(declared, ListType):
        if (item := _scalar_dtype(declared.item)) in _DENSE:
            return f"Dense{'Bool' if item is DType.BOOL else item.upper()}ArrayAttr"
        return f"{prefix}_ListAttr<{_constraint(_plain(declared.item), prefix)}>"
    dtype = _scalar_dtype(declared)
    if dtype is None:
        assert isinstance(declared, FrameworkType)
        return "TypeAttr" if declared.kind is FrameworkKind.DTYPE else f"{prefix}_ScalarAttr"
    if dtype.is_integer or dtype in (DType.F32, DType.F64):
        return f"{constraint(dtype)}Attr"
    if dtype.is_float:
        return f"{prefix}_FloatAttr<{constraint(dtype)}>"
    if dtype.is_complex:
        return f"{prefix}_ComplexAttr"
    return {DType.BOOL: "BoolAttr", DType.STR: "StrAttr"}.get(dtype, "AnyAttr")
