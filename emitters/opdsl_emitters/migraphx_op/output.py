"""Writes the hip back end's output, and beside it the custom ops and an example."""

from pathlib import Path

from opdsl.api import Context
from opdsl_emitters.hip.output import checked_prefix, choose_instances, emit_instances, in_own_namespace
from opdsl_emitters.migraphx_op.example import example_text
from opdsl_emitters.migraphx_op.functions import Function, header_text, source_text


def emit(context: Context) -> None:
    prefix, chosen = checked_prefix(context), choose_instances(context, context.options["instances"])
    functions = [Function(op) for op in emit_instances(context, prefix, chosen)]
    if not functions:
        return
    context.write(f"{prefix}_migraphx.hpp", header_text(prefix, functions))
    context.write(f"{prefix}_migraphx.cpp", in_own_namespace(source_text(prefix, functions), prefix))
    for path in sorted(Path(__file__).with_name("library").glob("*.hpp")):
        context.write(f"opdsl/{path.name}", path.read_text(encoding="utf-8"))
    examples = (example_text(prefix, each, chosen[each.op][0]) for each in functions)
    if example := next(filter(None, examples), None):
        context.write("example/main.cpp", example)
