"""The files of aiter's generator: a common header, the dispatcher, and one file per op and pair of dtypes."""

import math
from collections.abc import Mapping, Sequence
from pathlib import Path

from opdsl.api import CodeWriter, Context, DType, Instance, Op, Parameter, PublicNames, literal
from opdsl_emitters.aiter.entries import ENTRIES, Entry
from opdsl_emitters.aiter.inlining import inlined, split_includes
from opdsl_emitters.aiter.outputs import Outputs
from opdsl_emitters.aiter.selection import can_pass, choose, pair_name
from opdsl_emitters.hip.dispatcher import write_op
from opdsl_emitters.hip.instance import instance_text
from opdsl_emitters.hip.limits import TooLargeError
from opdsl_emitters.hip.naming import BANNER, instance_symbol
from opdsl_emitters.hip.output import library_files

_PREFIX = "opdsl_aiter"
_HEADER = "binary_op_api_common.hpp"
_WANTS_KERNELS = "OPDSL_AITER_KERNELS"
_LIBRARY = Path(__file__).with_name("library")

# Once headers are folded into a source file, compilers warn of what that file leaves unused.
_ALLOW_UNUSED = """\
#pragma GCC diagnostic ignored "-Wunused-function"
#pragma GCC diagnostic ignored "-Wunused-const-variable"
"""


def emit(context: Context) -> None:
    entry = ENTRIES[context.options["entry"]]
    files = PublicNames(context.report, "file", fold_case=True)
    symbols = PublicNames(context.report, "C function")
    served: dict[Op, list[Instance]] = {}
    kernel_headers: set[str] = set()
    for op, sources in choose(context, entry).items():
        outputs = Outputs(op)
        instances = [i for each in sources for i in outputs.instances(each) if can_pass(entry, outputs.op, i)]
        try:
            texts = [instance_text(outputs.op_for(instance), instance, _PREFIX) for instance in instances]
        except TooLargeError as error:
            context.skip(op, str(error))
            continue
        served[outputs.op] = instances
        errors = context.report.error_count
        by_path: dict[str, list[str]] = {}
        for instance, text in zip(instances, texts, strict=True):
            if context.report.error_count == errors:
                path = files.claim(f"binary_op_{op.name}_{pair_name(op, instance)}.cpp", op.span)
                symbols.claim(instance_symbol(_PREFIX, op, instance), op.span)
                includes, kernels = split_includes(text.removeprefix(f"// {BANNER}\n//\n"))
                kernel_headers.update(includes)
                by_path.setdefault(path, []).append(kernels)
        for path, parts in by_path.items() if context.report.error_count == errors else ():
            start = f'// {BANNER}\n#define {_WANTS_KERNELS}\n#include "{_HEADER}"\n'
            context.write(path, "\n".join([start, *parts]))
    if served:
        context.write(_HEADER, _header_text(entry, sorted(kernel_headers)))
        context.write("binary_op_api.cpp", _dispatcher_text(context.options["entry"], served))


def _header_text(entry: Entry, kernel_headers: Sequence[str]) -> str:
    code = CodeWriter()
    code.line(
        f"// {BANNER}",
        "//",
        "// Callers get one declaration from here. Instance files get the kernels' library, and no more.",
        "#pragma once",
        "",
        f"#if !defined({_WANTS_KERNELS})",
        "",
        "#include <string>",
        "",
        entry.forward_declaration,
        "",
    )
    tensors = (f"{entry.tensor}& {name}" for name in ("input", "other", "output"))
    code.call(f"{entry.returns} binary_op_dispatch(", ["const std::string& op_type", *tensors], ");")
    code.line("", "#else", "", "// aiter compiles every file with -fgpu-flush-denormals-to-zero.")
    code.line("#define OPDSL_UNDO_FLUSHING", "", inlined(library_files(), kernel_headers) + "#endif")
    return code.text()


def _dispatcher_text(entry: str, served: Mapping[Op, Sequence[Instance]]) -> str:
    code = CodeWriter()
    code.line(
        f"// {BANNER}",
        "//",
        "// The runtime that checks, plans and launches a call; then the ops; then `binary_op_dispatch`.",
        "// aiter compiles every file as HIP, and there is nothing here for the device.",
        "#if !defined(__HIP_DEVICE_COMPILE__)",
        "",
        f'#include "{_HEADER}"',
        "",
        _ALLOW_UNUSED + inlined(library_files(), ["opdsl_runtime.cpp"]) + _own_source("binary_op.hpp"),
    )
    rows = []
    for op, instances in served.items():
        defaults = ", ".join(map(_default, op.attributes))
        rows.append(f"{{{write_op(code, _PREFIX, op, instances)}, {{{defaults}}}}}")
    code.line("")
    code.call("static const opdsl::BinaryOp binary_ops[] = {", rows, "};")
    code.line("", _own_source(f"{entry}.hpp"), "#endif")
    return code.text()


def _own_source(name: str) -> str:
    return (_LIBRARY / name).read_text(encoding="utf-8")


def _default(attribute: Parameter) -> str:
    """An `OpdslScalar`, of which each instance reads the field that suits its dtype."""
    value = attribute.default
    assert isinstance(value, int | float)
    whole = int(value) if isinstance(value, int) and DType.I64.lowest <= value <= DType.I64.highest else 0
    # The kernels' own infinity and NaN are for the device alone.
    special = '__builtin_nan("")' if math.isnan(value) else f"{'-' * (value < 0)}__builtin_inf()"
    return f"{{{literal(whole, DType.I64)}, {float(value) if math.isfinite(value) else special}}}"
