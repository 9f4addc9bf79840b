"""Checks the extents that a signature states for its axes, and that a call can fix the others."""

import graphlib

from attrs import evolve

from opdsl.check.coverage import Coverage
from opdsl.check.expressions import Evaluator, Scope
from opdsl.check.extents import bool_attributes, extent_of, integer_attributes, no_extent
from opdsl.check.modules import Module
from opdsl.check.values import Values
from opdsl.diagnostics import Span, did_you_mean, fault
from opdsl.model import LEADING, Extent, Op, spell_extent
from opdsl.model.body import Size
from opdsl.model.ops import leaves_of
from opdsl.syntax import tree


class AxisExtents:
    """Collects the extents of an op whose axes have none yet."""

    def __init__(self, op: Op, module: Module) -> None:
        self.op = op
        self.values = Values(op)
        self.evaluator = Evaluator(self.values, Coverage(op))
        self.scope = Scope.of(op, module)
        self.integers = integer_attributes(op)
        for name in {each.name for each in op.parameters + op.results}.difference(
            self.integers, bool_attributes(op)
        ):
            self.scope.barred[name] = no_extent
        self.stated: dict[str, tuple[Extent, Span]] = {}

    def state(self, axis: str, node: tree.Expr) -> None:
        if isinstance(node, tree.Name) and node.text not in self.scope.names:
            raise no_extent(node.span, did_you_mean(node.text, self.integers))
        extent = extent_of(self.values, self.evaluator.evaluate(node, self.scope), node.span)
        if (first := self.stated.setdefault(axis, (extent, node.span))[0]) != extent:
            message = f"`{axis}` has extent {spell_extent(extent)} here, and {spell_extent(first)} before"
            raise fault(node.span, "bad-extent", message, "one name means one extent")

    def finish(self) -> Op:
        try:
            graphlib.TopologicalSorter(
                {a: _sizes_in(extent) for a, (extent, _) in self.stated.items()}
            ).prepare()
        except graphlib.CycleError as error:
            cycle = error.args[1][::-1]
            message = f"an extent cannot depend on itself: {' needs '.join(f'`{axis}`' for axis in cycle)}"
            raise fault(self.stated[cycle[0]][1], "bad-extent", message) from None
        extents = {axis: extent for axis, (extent, _) in self.stated.items()}
        return evolve(
            self.op, axes=tuple(evolve(axis, extent=extents.get(axis.name)) for axis in self.op.axes)
        )


def _sizes_in(extent: Extent) -> list[str]:
    return [axis for leaf in leaves_of(extent) if isinstance(leaf, Size) for axis in leaf.of]


def require_solvable(op: Op) -> None:
    """With every tensor passed, each extent is computed, or is the one unknown of a dimension."""
    needs = {axis.name: set(_sizes_in(axis.extent)) for axis in op.axes if axis.extent is not None}
    dimensions = [set(axes) for tensor in op.tensors for axes in tensor.shape.dimensions]
    known = {LEADING}
    while True:
        solved = {axis for axes in dimensions if len(axes - known) == 1 for axis in axes - known} - set(needs)
        solved |= {axis for axis, needed in needs.items() if needed <= known} - known
        if not solved:
            break
        known |= solved
    for axis in op.axes:
        if axis.name not in known and axis.name not in needs:
            hint = f"give it one: `{axis.name}: 2`, an integer attribute, or a formula of other extents"
            raise fault(axis.span, "unknown-extent", f"no argument fixes the extent of `{axis.name}`", hint)
