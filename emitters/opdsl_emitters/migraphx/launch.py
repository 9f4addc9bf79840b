"""One stage as one MIGraphX kernel: its operands as views of one iteration space, its plan and its name."""

from collections.abc import Mapping
from typing import TypeAlias

from attrs import evolve, frozen

from opdsl.api import DType, fault
from opdsl.api import kernel as k
from opdsl_emitters.migraphx.planner import Device, Plan, plan_pointwise, plan_reduction
from opdsl_emitters.migraphx.problem import Problem
from opdsl_emitters.migraphx.views import View, row_major, simplify

_Strides: TypeAlias = Mapping[str, tuple[int, ...]]

_INDEX_LIMIT = 2**32
_NAMED_OPS = 16
_MIGRAPHX_OPS = {
    "subtract": "sub",
    "multiply": "mul",
    "divide": "div",
    "remainder": "mod",
    "power": "pow",
    "negative": "neg",
    "round": "nearbyint",
    "logical_not": "not",
    "amax": "max",
    "amin": "min",
}


@frozen(eq=False)
class Operand:
    """A view that a kernel reads or writes."""

    name: str
    """What to call it in code. Not unique."""
    tensor: str | None
    """None for the positions along an axis, which are no memory."""
    view: View
    subscripts: tuple[tuple[int, int], ...] = ()
    """For a gather, the extent and the stride of each axis that it indexes."""


@frozen
class Launch:
    """One stage, with its operands."""

    name: str
    stage: k.Stage
    sources: Mapping[k.Step, Operand]
    """One for each load, gather and index."""
    anchor: Operand | None
    """MIGraphX takes a loop's length from its first input. This one is for loops that read nothing."""
    written: Mapping[k.Store, Operand]
    """The outputs that the device function writes itself, in one loop."""
    returned: Mapping[k.Store, Operand]
    """The outputs that MIGraphX writes."""
    row_lens: tuple[int, ...]
    """The iteration space, with 1 for each reduced dimension."""
    plan: Plan

    @property
    def inputs(self) -> list[Operand]:
        return [*self.sources.values(), *filter(None, [self.anchor])]

    @property
    def operands(self) -> list[Operand]:
        return [*self.inputs, *self.written.values(), *self.returned.values()]

    def output(self, store: k.Store) -> Operand:
        return self.written.get(store) or self.returned[store]


def plan_launch(stage: k.Stage, problem: Problem, temporaries: tuple[k.Temporary, ...], on: Device) -> Launch:
    space = _Space(stage, problem, temporaries)
    sources = [step for step in stage.steps if isinstance(step, k.Load | k.Gather | k.Index)]
    wide = [store for store in stage.stores if stage.varies(store.access)]
    looped = [store.value for store in wide] + [s.operands[0] for s in stage.steps if isinstance(s, k.Reduce)]
    needs_anchor = not all(map(stage.varies, looped)) if stage.inner else not sources
    # MIGraphX writes results one after another, so a later one would read what an earlier one wrote in place.
    written = wide if len(wide) > 1 else []
    returned = [store for store in stage.stores if store not in written]

    operands = [(space.source(step), stage.varies(step)) for step in sources]
    operands += [(evolve(space.access(stage.stores[0].access), name="anchor"), True)] * needs_anchor
    operands += [(space.access(store.access), store in wide) for store in written + returned]
    views, reduced = simplify([operand.view for operand, _ in operands], space.reduced)
    row_lens = tuple(1 if mark else length for length, mark in zip(views[0].lens, reduced, strict=True))
    views = [
        v if varies else evolve(v, lens=row_lens) for v, (_, varies) in zip(views, operands, strict=True)
    ]
    plan = plan_reduction(views, reduced, on) if stage.inner else plan_pointwise(views, on)
    _check_indices(views, plan, problem)

    placed = (evolve(operand, view=view) for (operand, _), view in zip(operands, views, strict=True))
    return Launch(
        name=_kernel_name(stage),
        stage=stage,
        sources={step: next(placed) for step in sources},
        anchor=next(placed) if needs_anchor else None,
        written={store: next(placed) for store in written},
        returned={store: next(placed) for store in returned},
        row_lens=row_lens,
        plan=plan,
    )


def scratch_name(tensor: str) -> str:
    """A word for a temporary; any other tensor keeps its name."""
    return tensor.replace("%", "scratch")


class _Space:
    """The stage's axes, outer ones first, and where each operand goes along them."""

    def __init__(self, stage: k.Stage, problem: Problem, temporaries: tuple[k.Temporary, ...]) -> None:
        self.problem = problem
        self.temporaries = {temporary.name: temporary for temporary in temporaries}
        self.axes = stage.outer + stage.inner
        self.reduced = [axis in stage.inner for axis in self.axes for _ in problem.extents[axis]]

    def source(self, step: k.Load | k.Gather | k.Index) -> Operand:
        if isinstance(step, k.Index):
            return Operand(step.axis, None, evolve(self.view(DType.U8, {step.axis: (1,)}), by_address=True))
        operand = self.access(step.access)
        if isinstance(step, k.Load):
            return operand
        strides = self.strides(step.access.tensor)
        subscripts = tuple((self.problem.size((axis,)), strides[axis][0]) for axis in step.indexed)
        return evolve(operand, view=evolve(operand.view, by_address=True), subscripts=subscripts)

    def access(self, access: k.Access) -> Operand:
        strides = self.strides(access.tensor)
        view = self.view(access.dtype, {axis: strides[axis] for axis in access.axes})
        offset = sum(strides[axis][0] * position for axis, position in access.fixed)
        name = "_".join([scratch_name(access.tensor), *(f"{axis}{at}" for axis, at in access.fixed)])
        return Operand(name, access.tensor, evolve(view, offset=offset))

    def strides(self, tensor: str) -> _Strides:
        if tensor not in self.temporaries:
            return self.problem.axis_strides(tensor)
        axes = self.temporaries[tensor].axes
        steps = iter(row_major(self.problem.lens(axes)))
        return {axis: tuple(next(steps) for _ in self.problem.extents[axis]) for axis in axes}

    def view(self, dtype: DType, strides: _Strides) -> View:
        parts = (strides.get(axis, (0,) * len(self.problem.extents[axis])) for axis in self.axes)
        return View(dtype, self.problem.lens(self.axes), tuple(stride for part in parts for stride in part))


def _check_indices(views: list[View], plan: Plan, problem: Problem) -> None:
    # The loop along a row stops up to one group past its end.
    sizes = (max(view.span, view.elements + plan.grid.local_size) for view in views)
    if max(plan.grid.largest_count, *sizes) >= _INDEX_LIMIT:
        message = f"with these shapes and strides, `{problem.op.name}` overflows MIGraphX's 32-bit indices"
        raise fault(problem.op.span, "limit", message, "split the call, or use the hip back end")


def _kernel_name(stage: k.Stage) -> str:
    words = []
    for step in stage.steps:
        if isinstance(step, k.Apply | k.Reduce):
            words.append(
                "reduce_" * isinstance(step, k.Reduce) + _MIGRAPHX_OPS.get(step.function, step.function)
            )
        elif isinstance(step, k.Gather | k.Cast) and step.axes:
            words.append("gather" if isinstance(step, k.Gather) else "convert")
    return "_".join([*(words[:_NAMED_OPS] or ["noop"]), "kernel"])
