"""An instance's file: its loops, and its stages as data."""

from opdsl.api import CodeWriter, Instance, Namer, Op, c_comment, c_fields, lower, spell_signature
from opdsl.api import kernel as k
from opdsl_emitters.cpu.graph import Graph, Numbering, listed
from opdsl_emitters.hip.limits import TooLargeError
from opdsl_emitters.hip.naming import BANNER, instance_symbol

_LIMITS = {"tensors": 64, "axes": 55}
"""Those of `instance.hpp`."""


def instance_text(op: Op, instance: Instance, prefix: str) -> str:
    kernel = lower(op, instance, adds_in_order=True)
    for kind, count in {"tensors": len(op.tensors), "axes": len(op.axes) + len(kernel.derived_axes)}.items():
        if count > _LIMITS[kind]:
            raise TooLargeError(f"it needs {count} {kind}, and the limit is {_LIMITS[kind]}")
    code, numbers = CodeWriter(), Numbering(kernel)
    code.line(f"// {BANNER}", *c_comment(spell_signature(op)))
    code.line(*c_comment(", ".join(f"{name} = {dtype}" for name, dtype in instance.items())))
    code.line('#include "opdsl/loops.hpp"', "", "namespace opdsl::cpu {", "namespace {")
    names = Namer()
    for number, stage in enumerate(kernel.stages, 1):
        _write_stage(code, Graph(stage, numbers, code, names), f"stage{number}")
    code.blank()
    with code.block("const Instance instance = {", "};"):
        derived = (numbers.axis_set(axis.product_of or ()) for axis in kernel.derived_axes)
        code.line(f".derived_axes = {listed(derived)},")
        code.call(".temporaries = {", (_temporary(each, numbers) for each in kernel.temporaries), "},")
        code.fill(".stages = {", (f"&stage{number + 1}" for number in range(len(kernel.stages))), "},")
        code.line(".loosens_arithmetic = loosens_arithmetic,")
    code.line("", "}  // namespace", "}  // namespace opdsl::cpu", "")
    getter = f'extern "C" OPDSL_HIDDEN const opdsl::Instance* {instance_symbol(prefix, op, instance)}()'
    with code.block(f"{getter} {{"):
        code.line("return &opdsl::cpu::instance;")
    return code.text()


def _write_stage(code: CodeWriter, graph: Graph, name: str) -> None:
    stage, numbers = graph.stage, graph.numbers
    fields = c_fields(
        outer=numbers.axis_list(stage.outer),
        inner=numbers.axis_list(stage.inner),
        pass_count=graph.pass_count,
        is_reversed=any(isinstance(step, k.Scan) and step.reverse for step in stage.steps),
        broadcast=numbers.tensors[stage.broadcast] if stage.broadcast else -1,
    )
    code.blank()
    with code.block(f"const Stage {name} = {{", "};"):
        code.line(f"{', '.join(fields)},")
        with code.block(".nodes = {", "},"):
            for number, node in enumerate(graph.nodes):
                code.fill("{", node.fields, f"}},  // {number}{f': {node.label}' if node.label else ''}")


def _temporary(temporary: k.Temporary, numbers: Numbering) -> str:
    fields = c_fields(bytes=temporary.dtype.size, axes=numbers.axis_list(temporary.axes))
    if copy := temporary.copy:
        apart_from = listed(numbers.tensors[name] for name in copy.apart_from)
        fields += c_fields(copy_of=numbers.tensors[copy.tensor], apart_from=apart_from)
    return listed(fields)
