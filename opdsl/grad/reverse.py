"""Carries the gradients of an op's results back through its values, to its inputs."""

import math
from collections import defaultdict
from collections.abc import Collection, Mapping

from attrs import define, evolve, field

from opdsl.grad.cotangents import Cotangent, Cotangents
from opdsl.grad.graph import Graph, row_of
from opdsl.grad.shifts import cancelling_shifts
from opdsl.model import Element, Term
from opdsl.model import body as nodes
from opdsl.model.body import ValueId
from opdsl.model.terms import fn


@define
class InputGradient:
    """The parts that add up to the gradient of an input."""

    whole: list[Cotangent] = field(factory=list)
    scattered: list[tuple[nodes.Positions, Cotangent]] = field(factory=list)


class ReverseSweep:
    """Visits each value after all of its uses."""

    def __init__(self, graph: Graph, inputs: Collection[str]) -> None:
        self.graph = graph
        self.cotangents = Cotangents(graph)
        self.polynomials = self.cotangents.polynomials
        self.gradients = {name: InputGradient() for name in inputs}
        self.parts: dict[ValueId, list[Cotangent]] = defaultdict(list)
        self.active: set[ValueId] = set()
        """The values through which a gradient can reach those inputs."""
        for value in range(graph.forward_count):
            if self._is_active(value):
                self.active.add(value)
        self.active -= cancelling_shifts(graph, self.active)

    def run(self, seeds: Mapping[str, str]) -> None:
        """`seeds` names the gradient of each written tensor that has one."""
        graph = self.graph
        for tensor, gradient in seeds.items():
            seed = self.polynomials.of(graph.add(nodes.Load(gradient)))
            is_passed = [graph.add(nodes.Present(gradient))] * graph.inputs[gradient].optional
            self.parts[graph.add(nodes.Stored(tensor))].append(Cotangent(seed, frozenset(is_passed)))
        for value in reversed(range(graph.forward_count)):
            if value in self.active and value in self.parts:
                graph.span = graph.spans[value]
                self._visit(value, self.parts.pop(value))

    def _is_active(self, value: ValueId) -> bool:
        graph = self.graph
        match node := graph.nodes[value]:
            case nodes.Load(tensor):
                return tensor in self.gradients
            case nodes.Stored(tensor) if tensor in self.gradients:
                return True
            case nodes.Apply() | nodes.Reduce() | nodes.Scan() if row_of(node).derivative is None:
                return False
        return graph.widths[value] != 0 and not self.active.isdisjoint(graph.sources(value))

    def _send(self, operand: ValueId, cotangent: Cotangent, space: frozenset[str]) -> None:
        """The operand is repeated along the other axes of the space in which it is used."""
        if operand in self.active:
            cotangent = self.cotangents.sum(cotangent, space - self.graph.axes[operand])
            if cotangent.value:
                self.parts[operand].append(cotangent)

    def _visit(self, value: ValueId, parts: list[Cotangent]) -> None:
        graph, node = self.graph, self.graph.nodes[value]
        if isinstance(node, nodes.Load):
            for part in parts:
                self._load(node, part)
            return
        if not (cotangent := self.cotangents.add(parts)).value:
            return
        match node:
            case nodes.Apply() | nodes.Reduce() | nodes.Scan():
                self._follow_rule(value, node, cotangent)
            case nodes.Cast(operand, element):
                self._send(operand, self._rounded(cotangent, element), graph.axes[value])
            case nodes.Slice(operand, axis, position):
                self._gather(operand, graph.positions(((axis, position),), ()), cotangent)
            case nodes.Gather(operand, gathered):
                self._gather(operand, gathered, cotangent)
            case nodes.Stored(tensor):
                self._undo_writes(tensor, self._rounded(cotangent, graph.targets[tensor].element))

    def _follow_rule(
        self, value: ValueId, node: nodes.Apply | nodes.Reduce | nodes.Scan, cotangent: Cotangent
    ) -> None:
        graph, rule, space = self.graph, row_of(node).derivative, self.graph.axes[value]
        assert rule is not None
        terms = [self.polynomials.term(each) for each in (value, *node.operands)]
        if isinstance(node, nodes.Apply):
            gradients = rule(self.polynomials.term(cotangent.value), *terms)
        else:
            along = _Along(self.cotangents, node.over if isinstance(node, nodes.Reduce) else (node.along,))
            cotangent = along.scanned(cotangent) if isinstance(node, nodes.Scan) else cotangent
            gradients = rule(along, self.polynomials.term(cotangent.value), *terms)
            space |= frozenset(along.axes)
        for place, (operand, gradient) in enumerate(zip(node.operands, gradients, strict=True)):
            if gradient is not None and operand in self.active:
                part = cotangent.through(gradient.value)
                if node.function == "where":
                    test = node.operands[0]
                    part = part.only_where([test if place == 1 else graph.apply("logical_not", test)])
                self._send(operand, part, space)

    def _rounded(self, cotangent: Cotangent, element: Element) -> Cotangent:
        """No gradient passes in the instances that round to an integer. Only a float holds a half."""
        graph = self.graph
        if graph.is_float(element):
            return cotangent
        half = graph.constant(0.5)
        return cotangent.only_where([graph.apply("equal", graph.add(nodes.Cast(half, element)), half)])

    def _gather(self, operand: ValueId, at: nodes.Positions, cotangent: Cotangent) -> None:
        axes = self.graph.axes[operand]
        self._send(operand, self.cotangents.scatter(cotangent, at, axes), axes)

    def _load(self, node: nodes.Load, cotangent: Cotangent) -> None:
        gradient, at = self.gradients[node.tensor], self.graph.positions(node.fixed, node.gathered)
        axes = frozenset(self.graph.inputs[node.tensor].shape.axes)
        if (conditions := self.cotangents.naming(at, axes)) is None:
            gradient.scattered.append((at, cotangent))
        else:
            gradient.whole.append(cotangent.only_where(conditions))

    def _undo_writes(self, tensor: str, cotangent: Cotangent) -> None:
        """From the last write to the first. What a later `=` replaces gets nothing."""
        graph, target = self.graph, self.graph.targets[tensor]
        axes = frozenset(target.shape.axes)
        replacing: list[tuple[nodes.Store, ValueId]] = []
        """The later writes, each with the condition that it leaves an element alone."""
        for write in reversed(graph.writes[tensor]):
            graph.span, at = write.span, graph.positions(write.fixed, write.scattered)
            kept = cotangent.only_where(test for later, test in replacing if _may_meet(write, later))
            space = axes.difference(dict(at)).union(*(graph.axes[position] for _, position in at))
            self._send(write.value, self.cotangents.gather(kept, at), space)
            if not (at or write.adds):
                return
            if not write.adds:
                replacing.append((write, graph.apply("logical_not", self.cotangents.named(at, axes))))
        if tensor in self.gradients and not self._is_replaced_whole(tensor):
            self.gradients[tensor].whole.append(cotangent.only_where(test for _, test in replacing))

    def _is_replaced_whole(self, tensor: str) -> bool:
        slices = [dict(w.fixed) for w in self.graph.writes[tensor] if not (w.scattered or w.adds)]
        extents = {axis: self.graph.op.constant_extent(axis) or 0 for fixed in slices for axis in fixed}
        reached = sum(math.prod(n for axis, n in extents.items() if axis not in fixed) for fixed in slices)
        return reached == math.prod(extents.values())


def _may_meet(a: nodes.Store, b: nodes.Store) -> bool:
    return all(dict(b.fixed).get(axis, position) == position for axis, position in a.fixed)


class _Along:
    """The `Along` of one reduction or scan."""

    def __init__(self, cotangents: Cotangents, axes: tuple[str, ...]) -> None:
        self.cotangents = cotangents
        self.graph, self.polynomials = cotangents.graph, cotangents.polynomials
        self.axes = axes
        self.reached: ValueId | None = None
        """The positions of a scan that are followed by one that matters."""

    def scanned(self, cotangent: Cotangent) -> Cotangent:
        """A scan mixes positions, so the conditions along its axis are due before it."""
        if not (inner := self.cotangents.along(cotangent.conditions, self.axes)):
            return cotangent
        self.reached = self._scan_backwards("cummax", self._flipped(self.graph.all_of(inner)))
        cotangent = self.cotangents.applied(cotangent, inner).without(inner)
        return evolve(cotangent, conditions=cotangent.conditions | {self.reached})

    def count(self) -> Term:
        return self.polynomials.term(self.graph.size(self.axes))

    def reduce(self, function: str, terms: Term) -> Term:
        return self.polynomials.term(self.graph.reduce(function, self._value(terms), self.axes))

    def is_first(self) -> Term:
        return fn.equal(self._index(), 0)

    def previous(self, terms: Term) -> Term:
        return self.polynomials.term(self._at(self._value(terms), self._index() - 1))

    def from_the_end(self, terms: Term, factors: Term | None = None) -> Term:
        flipped = self._flipped(self._value(terms))
        if factors is None:
            return self.polynomials.term(self._scan_backwards("cumsum", flipped))
        if self.reached is not None:
            factors = fn.where(self.polynomials.term(self.reached), factors, 0)
        following = self._at(self._value(factors), self.count() - self._index())
        return self.polynomials.term(self._scan_backwards("linear_scan", following, flipped))

    def _scan_backwards(self, function: str, *flipped: ValueId) -> ValueId:
        return self._flipped(self.graph.add(nodes.Scan(function, flipped, self.axes[0])))

    def _flipped(self, value: ValueId) -> ValueId:
        return self._at(value, self.count() - 1 - self._index())

    def _at(self, value: ValueId, position: Term) -> ValueId:
        cotangent = Cotangent({((value, 1),): 1})
        return self.cotangents.value(
            self.cotangents.gather(cotangent, ((self.axes[0], self._value(position)),))
        )

    def _index(self) -> Term:
        return self.polynomials.term(self.graph.index(self.axes[0]))

    def _value(self, term: Term) -> ValueId:
        return self.polynomials.value(term.value)
