"""An op's parameters as members of a C++ struct."""

import math
import sys

from opdsl.api import (
    Constant,
    DType,
    FrameworkKind,
    FrameworkType,
    ListType,
    Op,
    Parameter,
    ScalarType,
    TensorType,
    Type,
    TypeVariable,
    c_comment,
    c_string,
    literal,
    spell_constant,
)
from opdsl_emitters.ck_tile.names import local_name

_STRING = "std::string"
_SCALARS = {
    DType.BOOL: "bool",
    DType.F32: "float",
    DType.F64: "double",
    DType.C128: "std::complex<double>",
    DType.STR: _STRING,
} | {dtype: f"std::{'u' * dtype.startswith('u')}int{8 * dtype.size}_t" for dtype in DType if dtype.is_integer}


def host_members(op: Op, tensor_template: str) -> list[str]:
    """The parameters, then the results. `tensor_template` takes `void` or `const void`."""
    lines = []
    for parameter in op.parameters + op.results:
        tensor = f"{tensor_template}<{const_of(op, parameter)}void>"
        declared = _host_type(op, parameter.type, parameter.default, tensor)
        start = None if parameter.default is None else _initializer(op, parameter.type, parameter.default)
        remark = f"{'mut ' * parameter.mutable}{parameter.type}{'?' * parameter.optional}"
        if parameter.default is not None and start is None:
            remark += f" = {spell_constant(parameter.default)}"
        if parameter.optional and not parameter.holds_tensors:
            declared, start = f"std::optional<{declared}>", start and f"{declared}({start})"
        member = f"{declared} {local_name(parameter.name)}{f' = {start}' if start else '{}'};"
        lines += [*c_comment(parameter.doc, "///"), f"{member} {''.join(c_comment(remark))}"]
    return lines


def const_of(op: Op, tensor: Parameter) -> str:
    return "" if tensor in op.written else "const "


def number_type(op: Op, attribute: Parameter) -> str | None:
    """Its C++ type, if it is one real number or bool, which a kernel can take as it is."""
    if isinstance(attribute.type, ListType) or attribute.optional:
        return None
    declared = _host_type(op, attribute.type, attribute.default, "")
    return None if declared.startswith((_STRING, "std::vector", "std::complex")) else declared


def _host_type(op: Op, declared: Type, default: "Constant | None", tensor: str) -> str:
    if isinstance(declared, TensorType):
        return tensor
    if item := _item_of(declared):
        return f"std::vector<{_host_type(op, item, default, tensor)}>"
    return _SCALARS[_holder(op, declared, default)]


def _item_of(declared: Type) -> Type | None:
    if declared == FrameworkType(FrameworkKind.INT_ARRAY):
        return ScalarType(DType.I64)
    return declared.item if isinstance(declared, ListType) else None


def _holder(op: Op, declared: Type, default: "Constant | None") -> DType:
    """The key of `_SCALARS` that holds a scalar in every instance."""
    match declared:
        case ScalarType(DType() as dtype):
            dtypes = {dtype}
        case ScalarType(TypeVariable(name)):
            dtypes = next(set(each.dtypes) for each in op.type_parameters if each.name == name)
        case ScalarType(element):
            dtypes = {instance.resolve(element) for instance in op.instances()}
        case FrameworkType(FrameworkKind.SCALAR, element) if not isinstance(default, str):
            is_long = isinstance(default, int) and 2**53 < abs(default) <= 2**63
            dtypes = {element or (DType.I64 if is_long else DType.F64)}
        case _:
            dtypes = {DType.STR}
    if len(dtypes) == 1 and dtypes <= _SCALARS.keys():
        return dtypes.pop()
    if DType.STR in dtypes:
        return DType.STR
    if any(dtype.is_complex for dtype in dtypes):
        return DType.C128
    return DType.I64 if all(dtype.is_integer or dtype is DType.BOOL for dtype in dtypes) else DType.F64


def _initializer(op: Op, declared: Type, default: Constant) -> str | None:
    """None for a default that the member cannot hold, such as text in a framework's own language."""

    def spell(declared: Type, value: Constant) -> str | None:
        if not (item := _item_of(declared)):
            return _scalar(value, _holder(op, declared, default))
        items = [spell(item, each) for each in value] if isinstance(value, tuple) else [None]
        # Bare braces around two strings would name a string made from a pair of pointers.
        vector = _host_type(op, declared, default, "")
        return None if None in items else f"{vector}{{{', '.join(map(str, items))}}}"

    return spell(declared, default)


def _scalar(value: Constant, holder: DType) -> str | None:
    if holder is DType.STR:
        if not isinstance(value, str):
            return None
        return f"{_STRING}({c_string(value)}, {len(value.encode())})" if "\0" in value else c_string(value)
    if not isinstance(value, int | float):
        return None
    limits = DType.F64 if holder.is_complex else holder
    if limits.is_float and isinstance(value, float) and not math.isfinite(value):
        name = "quiet_NaN" if math.isnan(value) else "infinity"
        return f"{'-' * (value < 0)}std::numeric_limits<{_SCALARS[limits]}>::{name}()"
    if limits.is_float:
        beyond = 2.0**128 - 2.0**103 if limits is DType.F32 else sys.float_info.max
        return literal(value, limits).text if abs(value) <= beyond else None
    if isinstance(value, float) or not limits.lowest <= value <= limits.highest:
        return None
    if holder is DType.U64:
        return f"{value:d}ULL"
    spelled_as = holder if holder is DType.BOOL else DType.I32 if abs(value) < 2**31 else DType.I64
    return literal(int(value), spelled_as).text
