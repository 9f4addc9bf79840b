"""The C functions of an op, and the header that declares them."""

from collections.abc import Iterable, Sequence

from attrs import frozen

from opdsl.api import (
    CodeWriter,
    DType,
    Namer,
    Op,
    Parameter,
    TypeParameter,
    TypeVariable,
    c_comment,
    cpp_identifier,
    spell_signature,
    without_macros,
)
from opdsl_emitters.hip.naming import BANNER

USAGE = """\
//   NAME                 launches it on `stream`, and neither allocates nor waits.
//   NAME_workspace_size  gives the bytes of device memory that the same call needs; mostly 0.
//   NAME_explain         describes the kernels that the same call would launch."""
_HEADER = """\
// {banner}
//
// Each op has three functions, which take its parameters and results. NULL is an absent tensor.
{usage}
#pragma once

#include "opdsl/abi.h"

#ifdef __cplusplus
extern "C" {{
#endif

{declarations}
#ifdef __cplusplus
}}
#endif
"""


@frozen
class Entry:
    """One of the functions that every op has."""

    suffix: str
    action: str
    """The function of `runtime.hpp` that does the work."""
    parameters: tuple[tuple[str, str], ...]


_ERROR = ("OpdslError*", "error")
ENTRIES = (
    Entry("", "run", (("void*", "workspace"), ("size_t", "workspace_bytes"), ("void*", "stream"), _ERROR)),
    Entry("_workspace_size", "workspace_size", (("size_t*", "workspace_bytes"), _ERROR)),
    Entry("_explain", "explain", (("char*", "text"), ("size_t", "capacity"), _ERROR)),
)
FUNCTION_SUFFIXES = tuple(entry.suffix for entry in ENTRIES)
_TYPE_NAMES = ("DLTensor", "DLDataType", "OpdslError", "OpdslScalar", "OpdslStatus", "opdsl", "opdsl_detail")


def attribute_type(op: Op, attribute: Parameter) -> str:
    """It depends on the signature alone, and not on the instances that are emitted."""
    dtypes = {instance.resolve(attribute.element).compute for instance in op.instances()}
    if len({dtype.is_float for dtype in dtypes}) > 1:
        return "OpdslScalar"
    spellings = {DType.F64: "double", DType.F32: "float", DType.I64: "int64_t", DType.I32: "int32_t"}
    return next((spelling for dtype, spelling in spellings.items() if dtype in dtypes), "bool")


def tensors_of(op: Op, variable: TypeParameter) -> list[Parameter]:
    return [tensor for tensor in op.tensors if tensor.element == TypeVariable(variable.name)]


def c_parameters(op: Op) -> dict[str, tuple[str, str]]:
    """C types and names, by the source's: parameters, results, and the dtypes that no tensor must give."""
    kinds = {
        each.name: "const DLTensor*" if each.is_tensor else attribute_type(op, each)
        for each in op.parameters + op.results
    }
    for variable in op.type_parameters:
        if all(tensor.optional for tensor in tensors_of(op, variable)):
            kinds[variable.name] = "DLDataType"
    ours = [*_TYPE_NAMES, *(name for entry in ENTRIES for _, name in entry.parameters), "arguments"]
    names = Namer(ours)
    return {name: (kind, names.fresh(cpp_identifier(name, ours))) for name, kind in kinds.items()}


def write_prototype(code: CodeWriter, prefix: str, op: Op, entry: Entry, opening: str, closing: str) -> None:
    parameters = [f"{kind} {name}" for kind, name in (*c_parameters(op).values(), *entry.parameters)]
    code.call(f"{opening}OpdslStatus {prefix}_{op.name}{entry.suffix}(", parameters, f"){closing}")


def shielded(code: CodeWriter, ops: Iterable[Op]) -> str:
    """Code that names the parameters of the ops' functions, made safe from macros."""
    lists = [*(c_parameters(op).values() for op in ops), *(entry.parameters for entry in ENTRIES)]
    return without_macros(code.text(), (name for parameters in lists for _, name in parameters))


def header_text(prefix: str, ops: Sequence[Op], usage: str) -> str:
    declarations = CodeWriter()
    for op in ops:
        declarations.blank()
        declarations.line(*c_comment("\n\n".join(filter(None, [op.doc, spell_signature(op)]))))
        for parameter in op.parameters + op.results:
            declarations.line(*c_comment(parameter.doc and f"{parameter.name}: {parameter.doc}"))
        for entry in ENTRIES:
            write_prototype(declarations, prefix, op, entry, "OPDSL_EXPORT ", ";")
    return _HEADER.format(banner=BANNER, usage=usage, declarations=shielded(declarations, ops))
