"""The file that defines the C functions: each op's signature as data, and a table of its instances."""

from collections.abc import Mapping, Sequence

from opdsl.api import CodeWriter, DType, Instance, Op, Parameter, TypeParameter, c_string
from opdsl_emitters.hip.abi import ENTRIES, c_parameters, shielded, tensors_of, write_prototype
from opdsl_emitters.hip.instance import write_array
from opdsl_emitters.hip.naming import BANNER, axis_number, bit_set, instance_symbol

_SOURCE = """\
// {banner}
// hipcc compiles this for the device too, where the instances' getters do not exist.
#if !defined(__HIP_DEVICE_COMPILE__)

#include "{prefix}_ops.h"

#include "opdsl/runtime.hpp"

{definitions}
#endif
"""


def dispatcher_text(prefix: str, chosen: Mapping[Op, Sequence[Instance]]) -> str:
    code = CodeWriter()
    table = []
    for op, instances in chosen.items():
        table.append(f"&{write_op(code, prefix, op, instances)}")
        _write_functions(code, prefix, op)
    code.line("", "// For bindings that call any op through `runtime.hpp`.", "namespace opdsl_detail {")
    code.call(f"extern OPDSL_HIDDEN const opdsl::Op* const {prefix}_ops[] = {{", [*table, "nullptr"], "};")
    code.line("}")
    return _SOURCE.format(banner=BANNER, prefix=prefix, definitions=shielded(code, chosen))


def write_op(code: CodeWriter, prefix: str, op: Op, instances: Sequence[Instance]) -> str:
    """Defines the `opdsl::Op` that the runtime is called with, and gives its name."""
    code.line("", f"// {op.name}", "")
    symbols = [instance_symbol(prefix, op, instance) for instance in instances]
    code.line(*(f'extern "C" OPDSL_HIDDEN const opdsl::Instance* {symbol}();' for symbol in symbols))
    code.line("", f"namespace opdsl_detail::{prefix}_op_{op.name} {{", "", "using namespace opdsl;", "")
    _write_signature(code, op, instances, symbols)
    code.line("", "}  // namespace")
    return f"opdsl_detail::{prefix}_op_{op.name}::op"


def _dtype(dtype: DType | None) -> str:
    return f"DType::{'b8' if dtype is DType.BOOL else dtype or 'none'}"


def _write_signature(code: CodeWriter, op: Op, instances: Sequence[Instance], symbols: list[str]) -> None:
    for number, tensor in enumerate(op.tensors):
        dimensions = ([*(axis_number(op, axis) for axis in axes), 0] for axes in tensor.shape.dimensions)
        write_array(code, "int", f"axes{number}", [str(axis) for axes in dimensions for axis in axes])
    attributes = [attribute.name for attribute in op.attributes]
    axes = [
        f"{{{c_string(axis.name)}, {op.constant_extent(axis.name) or 0}, "
        f"{attributes.index(axis.extent) if isinstance(axis.extent, str) else -1}}}"
        for axis in op.axes
    ]
    fields = [
        c_string(op.name),
        write_array(
            code, "TypeParameter", "types", [_type_parameter(op, each) for each in op.type_parameters]
        ),
        write_array(
            code, "TensorParameter", "tensors", [_tensor(op, *each) for each in enumerate(op.tensors)]
        ),
        write_array(code, "char* const", "attributes", [c_string(name) for name in attributes]),
        write_array(code, "NamedAxis", "axes", axes),
    ]
    elements = [parameter.element for parameter in op.tensors + op.attributes]
    rows = [", ".join(map(_dtype, [*each.values(), *map(each.resolve, elements)])) for each in instances]
    write_array(code, "DType", "dtypes", [row or _dtype(None) for row in rows])
    fields += ["dtypes", write_array(code, "InstanceGetter", "instances", symbols)]
    code.call("static const Op op = {", fields, "};")


def _type_parameter(op: Op, variable: TypeParameter) -> str:
    tensors = tensors_of(op, variable)
    fallback = variable.default or (variable.dtypes[0] if tensors or len(variable.dtypes) == 1 else None)
    return f"{{{c_string(variable.name)}, {bit_set(map(op.tensors.index, tensors))}, {_dtype(fallback)}}}"


def _tensor(op: Op, number: int, tensor: Parameter) -> str:
    is_result, shape = number >= len(op.inputs), tensor.shape
    shared = [place for place, source in enumerate(op.inputs) if is_result and op.may_share(tensor, source)]
    fields = [
        c_string(tensor.name),
        c_string(str(shape)),
        f"Use::{'result' if is_result else 'mutated' if tensor.mutable else 'input'}",
        str(tensor.optional).lower(),
        str(shape.leading).lower(),
        str(len(shape.dimensions)),
        f"axes{number}" if shape.dimensions else "nullptr",
        bit_set(shared),
    ]
    return f"{{{', '.join(fields)}}}"


def _scalar(kind: str, name: str) -> str:
    return (
        name
        if kind == "OpdslScalar"
        else f"{{0, {name}}}"
        if kind in ("float", "double")
        else f"{{{name}, 0}}"
    )


def _write_functions(code: CodeWriter, prefix: str, op: Op) -> None:
    declared = c_parameters(op)
    lists = [
        [declared[each.name][1] if each.name in declared else "{}" for each in op.type_parameters],
        [declared[tensor.name][1] for tensor in op.tensors],
        [_scalar(*declared[attribute.name]) for attribute in op.attributes],
    ]
    kind = f"opdsl::Listed<{', '.join(str(len(each)) for each in lists)}>"
    for entry in ENTRIES:
        code.blank()
        write_prototype(code, prefix, op, entry, "", " {")
        with code.block(None):
            code.call(f"const {kind} arguments = {{", (f"{{{', '.join(each)}}}" for each in lists), "};")
            call = f"arguments.to(opdsl_detail::{prefix}_op_{op.name}::op)"
            code.call(f"return opdsl::{entry.action}(", [call, *(name for _, name in entry.parameters)], ");")
