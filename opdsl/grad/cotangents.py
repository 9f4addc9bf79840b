"""The gradient of one value, with the conditions under which that value matters at all.

A branch that `where` does not take may have a derivative of NaN, which a factor of 0 would not undo. So the
conditions travel back with the gradient, and are applied last.
"""

import functools
from collections.abc import Iterable, Sequence
from typing import TypeAlias

from attrs import evolve, frozen

from opdsl.grad.graph import Axes, Graph
from opdsl.grad.polynomials import Polynomial, Polynomials
from opdsl.model import DType
from opdsl.model import body as nodes
from opdsl.model.body import ValueId

Conditions: TypeAlias = frozenset[ValueId]


@frozen
class Cotangent:
    """`value` where all the conditions hold, and 0 elsewhere. It repeats along an axis that it lacks."""

    value: Polynomial
    conditions: Conditions = frozenset()
    pending: Conditions = frozenset()
    """Those of the conditions outside which `value` is not 0 yet."""

    def only_where(self, conditions: Iterable[ValueId]) -> "Cotangent":
        added = frozenset(conditions) - self.conditions
        return Cotangent(self.value, self.conditions | added, self.pending | added)

    def without(self, conditions: Iterable[ValueId]) -> "Cotangent":
        """For a place where these are known to hold."""
        known = frozenset(conditions)
        return Cotangent(self.value, self.conditions - known, self.pending - known)

    def through(self, value: Polynomial) -> "Cotangent":
        """What a rule made of it. Only a constant factor is sure to keep the zeros."""
        is_multiple = value.keys() == self.value.keys()
        return Cotangent(value, self.conditions, self.pending if is_multiple else self.conditions)


class Cotangents:
    """The operations on cotangents."""

    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self.polynomials = Polynomials(graph)
        self._named: dict[tuple[nodes.Positions, Axes], ValueId] = {}
        self._positions: set[ValueId] = set()
        """Values that are known to be integers."""

    def along(self, conditions: Conditions, axes: Iterable[str]) -> Conditions:
        """Those that vary along any of the axes."""
        among = frozenset(axes)
        return frozenset(each for each in conditions if not among.isdisjoint(self.graph.axes[each]))

    def applied(self, cotangent: Cotangent, conditions: Conditions) -> Cotangent:
        graph, due = self.graph, cotangent.pending & conditions
        if not due or not cotangent.value or graph.number(condition := graph.all_of(due)):
            return evolve(cotangent, pending=cotangent.pending - due)
        value = graph.apply("where", condition, self.polynomials.value(cotangent.value), graph.constant(0))
        return Cotangent(self.polynomials.of(value), cotangent.conditions, cotangent.pending - due)

    def value(self, cotangent: Cotangent) -> ValueId:
        return self.polynomials.value(self.applied(cotangent, cotangent.pending).value)

    def add(self, cotangents: Sequence[Cotangent]) -> Cotangent:
        alike: dict[Conditions, list[Cotangent]] = {}
        for each in cotangents:
            alike.setdefault(each.conditions, []).append(each)
        parts = [self._add_under(conditions, group) for conditions, group in alike.items()]
        common = frozenset(
            condition
            for candidates in alike
            for condition in candidates
            if all(self._follows(condition, conditions) for conditions in alike)
        )
        total = self._add_under(common, [self.applied(part, part.conditions - common) for part in parts])
        cases = [self.graph.all_of(conditions - common) for conditions in alike]
        either = functools.reduce(functools.partial(self.graph.apply, "logical_or"), cases)
        return total if self.graph.number(either) else evolve(total, conditions=common | {either})

    def _add_under(self, conditions: Conditions, parts: list[Cotangent]) -> Cotangent:
        pending = frozenset().union(*(part.pending for part in parts))
        return Cotangent(self.polynomials.add(part.value for part in parts), conditions, pending)

    def _follows(self, condition: ValueId, given: Conditions) -> bool:
        node = self.graph.nodes[condition]
        is_any = isinstance(node, nodes.Reduce) and node.function == "any"
        return condition in given or (is_any and self._follows(nodes.operands_of(node)[0], given))

    def sum(self, cotangent: Cotangent, over: Axes) -> Cotangent:
        for axis in self.graph.ordered(over):
            if picked := self._single_position(cotangent, axis):
                cotangent, over = picked, over - {axis}
        if not over:
            return cotangent
        inner = self.along(cotangent.conditions, over)
        cotangent = self.applied(cotangent, inner).without(inner)
        somewhere = {self.graph.reduce("any", self.graph.all_of(inner), over)} if inner else set()
        total = self.polynomials.sum(cotangent.value, over)
        return Cotangent(total, cotangent.conditions | somewhere, cotangent.pending)

    def _single_position(self, cotangent: Cotangent, axis: str) -> Cotangent | None:
        """Its sum, if it varies along the axis only by being 0 at all but one position."""
        graph, inner = self.graph, self.along(cotangent.conditions, [axis])
        if len(inner) != 1 or any(axis in self.polynomials.axes(factors) for factors in cotangent.value):
            return None
        match graph.nodes[min(inner)]:
            case nodes.Apply("equal", (index, position)) if graph.nodes[index] == nodes.Index(axis):
                if axis not in graph.axes[position] and position in self._positions:
                    return cotangent.without(inner).only_where([graph.in_range(axis, position)])
        return None

    def gather(self, cotangent: Cotangent, at: nodes.Positions) -> Cotangent:
        graph = self.graph
        if not at:
            return cotangent
        value = self.polynomials.value(cotangent.value)
        inner = self.along(cotangent.conditions, dict(at))
        gathered = cotangent.without(inner)
        if (picked := graph.subscript(value, at)) != value:
            gathered = evolve(gathered, value=self.polynomials.of(picked))
        inside = [graph.in_range(axis, position) for axis, position in at if axis not in graph.axes[value]]
        conditions = inside + [graph.subscript(each, at) for each in sorted(inner)]
        return gathered.only_where(each for each in conditions if not graph.number(each))

    def naming(self, at: nodes.Positions, axes: Axes) -> list[ValueId] | None:
        """Where the positions point, among these axes. None if they have axes of their own."""
        graph, others = self.graph, axes.difference(dict(at))
        if not all(graph.axes[position] <= others for _, position in at):
            return None
        self._positions.update(position for _, position in at)
        return [graph.apply("equal", graph.index(axis), position) for axis, position in at]

    def named(self, at: nodes.Positions, axes: Axes) -> ValueId:
        """Whether any of the positions points at an element, among these axes."""
        graph = self.graph
        if (conditions := self.naming(at, axes)) is not None:
            return graph.all_of(conditions)
        shared = axes & frozenset(dict(at)).union(*(graph.axes[position] for _, position in at))
        if (at, shared) not in self._named:
            write = nodes.Store("", (), graph.constant(True), graph.span, at)
            self._named[at, shared] = graph.target("is_named", DType.BOOL, graph.ordered(shared), [write])
        return self._named[at, shared]

    def scatter(self, cotangent: Cotangent, at: nodes.Positions, axes: Axes) -> Cotangent:
        """Adds it up at the positions, in a value of these axes."""
        graph = self.graph
        if (conditions := self.naming(at, axes)) is not None:
            return cotangent.only_where(conditions)
        others = axes.difference(dict(at))
        inner = frozenset(each for each in cotangent.conditions if not graph.axes[each] <= others)
        cotangent = self.applied(cotangent, inner).without(inner)
        value = self.polynomials.value(cotangent.value)
        element = graph.compute_element(graph.widths[value]) or DType.F64
        total = graph.target(
            "scattered", element, graph.ordered(axes), [nodes.Store("", (), value, graph.span, at, adds=True)]
        )
        cotangent = evolve(cotangent, value=self.polynomials.of(total))
        if not inner:
            return cotangent
        (axis, position), *rest = at
        taken = graph.apply("where", graph.all_of(inner), position, graph.constant(-1))
        return evolve(cotangent, conditions=cotangent.conditions | {self.named(((axis, taken), *rest), axes)})
