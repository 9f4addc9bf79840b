"""The file that defines the C functions: each op's signature as data, and a table of its instances."""

from collections.abc import Mapping, Sequence

from opdsl.api import (
    CodeWriter,
    DType,
    Instance,
    Op,
    TypeParameter,
    c_fields,
    c_string,
    write_c_plan,
    write_c_table,
)
from opdsl_emitters.hip.abi import ENTRIES, c_parameters, shielded, tensors_of, write_prototype
from opdsl_emitters.hip.naming import BANNER, bit_set, instance_symbol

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
    write_c_plan(code, op, "plan", "static constexpr")
    types = [_type_parameter(op, each) for each in op.type_parameters]
    elements = [parameter.element for parameter in op.tensors + op.attributes]
    rows = [", ".join(map(_dtype, [*each.values(), *map(each.resolve, elements)])) for each in instances]
    fields = c_fields(
        type_parameters=write_c_table(code, "TypeParameter", "types", types),
        type_parameter_count=len(types),
        dtypes=write_c_table(code, "DType", "dtypes", [row or _dtype(None) for row in rows]),
        instances=write_c_table(code, "InstanceGetter", "instances", symbols),
        instance_count=len(symbols),
    )
    code.fill("static constexpr Op op = {plan, {", fields, "}};")


def _type_parameter(op: Op, variable: TypeParameter) -> list[str]:
    tensors = tensors_of(op, variable)
    fallback = variable.default or (variable.dtypes[0] if tensors or len(variable.dtypes) == 1 else None)
    return c_fields(
        name=c_string(variable.name),
        tensors=bit_set(map(op.tensors.index, tensors)),
        fallback=_dtype(fallback),
    )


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
