"""Finds the maxima that only keep exponentials in range, as in a softmax. Their gradient cancels to 0."""

from collections.abc import Container

from opdsl.grad.graph import Graph, row_of
from opdsl.grad.polynomials import Polynomial, Polynomials, times
from opdsl.model import body as nodes
from opdsl.model.body import ValueId

_LINEAR = ("sum", "mean", "cumsum")
_SHIFTING = ("mean", "amax", "amin", "logsumexp")


class _UnknownError(Exception):
    """How a value changes cannot be told."""


def cancelling_shifts(graph: Graph, active: Container[ValueId]) -> set[ValueId]:
    """The extremes, and the values that stand in for them, on which nothing that is written depends."""
    candidates: set[ValueId] = set()
    for value, node in enumerate(graph.nodes[: graph.forward_count]):
        match node:
            case nodes.Reduce("amax" | "amin"):
                candidates.add(value)
            case nodes.Apply("where" | "max" | "min" | "clamp", operands):
                if any(each in candidates and graph.axes[each] == graph.axes[value] for each in operands):
                    candidates.add(value)
    return {each for each in sorted(candidates) if each in active and _Slopes(graph, active, each).cancel()}


class _Slopes:
    """Follows a change of one value forwards."""

    def __init__(self, graph: Graph, active: Container[ValueId], start: ValueId) -> None:
        self.graph = graph
        self.active = active
        self.polynomials = Polynomials(graph)
        self.start = start
        self.slopes: dict[ValueId, Polynomial] = {start: {(): 1}}

    def cancel(self) -> bool:
        try:
            for value in range(self.start + 1, self.graph.forward_count):
                if value in self.active and any(map(self.slopes.get, self.graph.sources(value))):
                    self.slopes[value] = self.slope(value)
        except _UnknownError:
            return False
        return True

    def slope(self, value: ValueId) -> Polynomial:
        match node := self.graph.nodes[value]:
            case nodes.Apply("where", (_, *branches)):
                return self.alike(value, branches)
            case nodes.Apply():
                return self.chained(value, node)
            case nodes.Cast(operand):
                return self.alike(value, [operand])
            case nodes.Reduce(function, (operand,)) | nodes.Scan(function, (operand,)):
                axes = node.over if isinstance(node, nodes.Reduce) else (node.along,)
                if function in _SHIFTING and self.is_constant(self.slopes[operand], axes):
                    return self.slopes[operand]
                if function in _LINEAR:
                    return self.scaled(value, operand, axes)
            case nodes.Slice(operand) | nodes.Gather(operand):
                return self.scaled(value, operand, nodes.consumed_axes(node))
        raise _UnknownError

    def chained(self, value: ValueId, node: nodes.Apply) -> Polynomial:
        """A function's rule is linear in the gradient, so it carries a slope forwards as well."""
        polynomials, rule = self.polynomials, row_of(node).derivative
        assert rule is not None
        terms = [polynomials.term(each) for each in (value, *node.operands)]
        parts = [
            rule(polynomials.term(self.slopes[operand]), *terms)[at]
            for at, operand in enumerate(node.operands)
            if self.slopes.get(operand)
        ]
        return polynomials.add(
            {polynomials.reusing(factors): coefficient}
            for part in parts
            if part is not None
            for factors, coefficient in part.value.items()
        )

    def is_constant(self, slope: Polynomial, axes: tuple[str, ...]) -> bool:
        """Each element of the starting value changes by an amount of its own."""
        return self.graph.axes[self.start].union(*map(self.polynomials.axes, slope)).isdisjoint(axes)

    def rate(self, value: ValueId) -> Polynomial:
        """Its slope, relative to the value itself."""
        return {times(factors, ((value, -1),)): c for factors, c in self.slopes.get(value, {}).items()}

    def scaled(self, value: ValueId, operand: ValueId, axes: tuple[str, ...]) -> Polynomial:
        """A linear function along these axes grows at the rate of its operand, if that is one rate."""
        if not self.is_constant(rate := self.rate(operand), axes) or any(operand in dict(f) for f in rate):
            raise _UnknownError
        return self.polynomials.multiply(rate, self.polynomials.of(value))

    def alike(self, value: ValueId, choices: list[ValueId]) -> Polynomial:
        """Of a value that is one of the choices. No factor changes a 0, and no term an infinity."""
        numbers = {each: abs(self.graph.number(each) or 0) for each in choices}
        growing = [each for each in choices if self.graph.number(each) != 0]
        if all(self.rate(each) == self.rate(growing[0]) for each in growing) and all(
            growing[0] in dict(factors) for factors in self.slopes.get(growing[0], {})
        ):
            return self.scaled(value, growing[0], ())
        first, *others = (self.slopes.get(each, {}) for each in choices if numbers[each] != float("inf"))
        if any(other != first for other in others):
            raise _UnknownError
        return first
