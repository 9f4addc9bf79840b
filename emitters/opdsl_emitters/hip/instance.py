"""The source file of one instance: a struct per stage, and their description for the runtime."""

from collections.abc import Sequence

from opdsl.api import CodeWriter, c_comment, cpp_names, without_macros
from opdsl.api import kernel as k
from opdsl_emitters.hip.functions import Function
from opdsl_emitters.hip.naming import BANNER, axis_set, instance_stem, instance_symbol
from opdsl_emitters.hip.operands import Operand, StageOperands
from opdsl_emitters.hip.reductions import ReductionWriter

# The library spells these too, so hiding a macro of such a name here would save nothing.
_LIBRARY_NAMES = (
    *("opdsl", "width", "Arguments", "RowInputs", "RowOutputs", "Inputs", "Outputs", "Passes", "Row", "row"),
    *("begin", "terms", "finish", "summarise", "compute"),
)


def instance_text(kernel: k.Kernel, prefix: str) -> str:
    op = kernel.op
    stages = [StageOperands(kernel, stage) for stage in kernel.stages]
    # Profilers show a kernel by the name of its struct.
    structs = [f"{instance_stem(op, kernel.instance)}_stage{number}" for number in range(1, len(stages) + 1)]
    code = CodeWriter()
    code.line(f"// {BANNER}", "//", f"// {op.name}{f', for {kernel.instance}' if kernel.instance else ''}")
    code.line(*c_comment(op.doc))
    headers = {"device/reduce" if stage.inner else "device/pointwise" for stage in kernel.stages}
    code.line(*(f'#include "opdsl/{header}.hpp"' for header in sorted(headers or {"instance"})))
    definitions = CodeWriter()
    for struct, operands in zip(structs, stages, strict=True):
        definitions.blank()
        with definitions.block(f"struct {struct} {{", "};"):
            _write_stage(definitions, operands)
    names = cpp_names(definitions.text()) - {*_LIBRARY_NAMES, *structs}
    code.line(
        "", "namespace {", "", without_macros(definitions.text(), names).strip(), "", "}  // namespace", ""
    )
    symbol = instance_symbol(prefix, op, kernel.instance)
    with code.block(f'extern "C" OPDSL_HIDDEN const opdsl::Instance* {symbol}() {{'):
        _write_description(code, kernel, list(zip(structs, stages, strict=True)))
    return code.text()


def _write_list(code: CodeWriter, alias: str, operands: Sequence[Operand]) -> None:
    code.call(f"using {alias} = opdsl::List<", (operand.kind for operand in operands), ">;")


def _write_stage(code: CodeWriter, operands: StageOperands) -> None:
    code.line(
        f"static constexpr int width = {operands.width};", f"using Arguments = {operands.arguments_type};"
    )
    if operands.stage.inner:
        writer = ReductionWriter(operands)
        _write_list(code, "RowInputs", writer.row_inputs)
        _write_list(code, "RowOutputs", writer.row_outputs)
        _write_list(code, "Inputs", writer.inputs)
        _write_list(code, "Outputs", writer.outputs)
        writer.write(code)
    else:
        _write_list(code, "Inputs", operands.inputs)
        _write_list(code, "Outputs", operands.outputs)
        compute = Function(operands.stage)
        compute.take(operands.inputs)
        compute.store(operands.outputs)
        compute.write(code, "compute")


def _write_description(code: CodeWriter, kernel: k.Kernel, stages: list[tuple[str, StageOperands]]) -> None:
    op = kernel.op
    described = []
    for number, (struct, operands) in enumerate(stages, 1):
        with code.block(f"static const opdsl::Operand operands{number}[] = {{", "};"):
            code.line(*(f"{operand.description}," for operand in operands.inputs + operands.outputs))
        outer, inner = axis_set(op, operands.stage.outer), axis_set(op, operands.stage.inner)
        if operands.stage.inner:
            described.append(f"opdsl::reduction_stage<{struct}>({outer}, {inner}, operands{number})")
        else:
            described.append(f"opdsl::pointwise_stage<{struct}>({outer}, operands{number})")
    temporaries = [f"{{{axis_set(op, each.axes)}, {each.dtype.size}}}" for each in kernel.temporaries]
    fields = [
        write_array(code, "opdsl::Stage", "stages", described),
        write_array(code, "opdsl::Temporary", "temporaries", temporaries),
    ]
    code.line(f"static const opdsl::Instance instance = {{{', '.join(fields)}}};", "return &instance;")


def write_array(code: CodeWriter, kind: str, name: str, items: Sequence[str]) -> str:
    """Declares an array unless it would be empty, which C++ forbids. Gives its pointer and its length."""
    if not items:
        return "nullptr, 0"
    code.call(f"static const {kind} {name}[] = {{", items, "};")
    return f"{name}, {len(items)}"
