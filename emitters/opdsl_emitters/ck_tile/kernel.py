"""The parts of a working op's kernel header: its plan, its arguments, and its call of the pipeline."""

from collections.abc import Iterable

from opdsl.api import CodeWriter, DType, compute_type, write_c_plan
from opdsl.api import kernel as k
from opdsl_emitters.ck_tile.host_args import number_type
from opdsl_emitters.ck_tile.names import local_name
from opdsl_emitters.ck_tile.operands import Operands

_EXACT_MEMBERS = (DType.BOOL, DType.I32, DType.I64, DType.F32, DType.F64)


def kernel_parts(operands: Operands) -> dict[str, list[str]]:
    members, assignments, arguments = [], [], ["block"]
    for number, view in enumerate(operands.views.values()):
        members.append(f"opdsl::tile::Operand {view.name};")
        assignments.append(f"k.{view.name} = plan.operand({number});")
        arguments.append(f"{{block, kargs.{view.name}}}")
    for step, name in operands.scalars.values():
        declared, value, argument = _scalar(operands, step, f"kargs.{name}")
        members.append(f"{declared} {name};")
        assignments.append(f"k.{name} = {value};")
        arguments.append(argument)

    code = CodeWriter(width=100)
    if operands.stage.inner:
        code.line("__shared__ opdsl::tile::Exchange<Shape> exchange;")
        arguments.append("exchange")
    code.call("Pipeline{}(", arguments, ");")
    return {
        "checks": _checks(operands),
        "plan": _plan(operands),
        "kernel_members": members,
        "assignments": assignments,
        "kernel_call": code.text().splitlines(),
    }


def _scalar(operands: Operands, step: k.Step, member: str) -> tuple[str, str, str]:
    """Its type among the kernel's arguments, its value on the host, and what the pipeline is given."""
    if isinstance(step, k.Size):
        return "opdsl::i64", f"plan.call().size({_axes(step.of)})", member
    if isinstance(step, k.Present):
        return "bool", f"h.{local_name(step.tensor)}.is_present()", member
    assert isinstance(step, k.Attribute)
    attribute, value = operands.op.parameter(step.parameter), f"h.{local_name(step.parameter)}"
    if attribute.element in _EXACT_MEMBERS:
        return compute_type(step.dtype), value, member
    declared = "double" if number_type(operands.op, attribute) in ("float", "double") else "opdsl::i64"
    return declared, value, f"opdsl::cast<{operands.data_type(attribute.name)}>({member})"


def _checks(operands: Operands) -> list[str]:
    op, code = operands.op, CodeWriter(width=100)
    write_c_plan(code, op, "checks")
    code.blank()
    for attribute in op.attributes:
        if not isinstance(attribute.element, DType):
            name = attribute.name
            code.line(
                f'opdsl::tile::require_fits<{operands.data_type(name)}>("{name}", h.{local_name(name)});'
            )
    views = (
        f"opdsl::tile::view_of<{operands.data_type(t.name)}>(h.{local_name(t.name)})" for t in op.tensors
    )
    code.call("const std::vector<OpdslView> views{", views, "};")
    extents = {axis.extent for axis in op.axes}
    values = (f"h.{local_name(each.name)}" if each.name in extents else "0" for each in op.attributes)
    code.call("opdsl::tile::Binding call(checks, views, {", values, "});")
    return code.text().splitlines()


def _plan(operands: Operands) -> list[str]:
    accesses = []
    for view in operands.views.values():
        if isinstance(view.source, k.Index):
            accesses.append(f'opdsl::tile::Access::positions("{view.source.axis}")')
        else:
            fixed = ", ".join(f'{{"{axis}", {position}}}' for axis, position in view.source.fixed)
            accesses.append(f'{{"{view.source.tensor}"{fixed and f", {{{fixed}}}"}}}')
    code = CodeWriter(width=100)
    code.call("const std::vector<opdsl::tile::Access> accesses{", accesses, "};")
    stage = operands.stage
    code.line(f'return Plan(std::move(call), {_axes(stage.outer)}, "{"".join(stage.inner)}", accesses);')
    return code.text().splitlines()


def _axes(axes: Iterable[str]) -> str:
    return "{" + ", ".join(f'"{axis}"' for axis in axes) + "}"
