"""Replaces functions and reductions by their definitions, for a back end that has no code for them."""

from collections.abc import Container

from attrs import evolve

from opdsl.diagnostics import Span
from opdsl.model import body as nodes
from opdsl.model.builder import BodyBuilder
from opdsl.model.functions import FUNCTIONS, Function, Rule
from opdsl.model.inference import infer_types
from opdsl.model.ops import Op
from opdsl.model.reductions import REDUCTIONS, Reduction
from opdsl.model.terms import Term, fn


def expand_definitions(op: Op, keep: Container[str] = ()) -> Op:
    """Replaces functions by their definitions. Those in `keep`, and those of constants, stay."""
    if op.body is None or not any(_defined(value.node, keep) for value in op.body.values):
        return op
    return _Expansion(op, op.body, keep).run()


def _defined(node: nodes.Node, keep: Container[str]) -> Function | Reduction | None:
    if not isinstance(node, nodes.Apply | nodes.Reduce) or node.function in keep:
        return None
    row = FUNCTIONS[node.function] if isinstance(node, nodes.Apply) else REDUCTIONS[node.function]
    return row if row.definition else None


class _Expansion(BodyBuilder):
    def __init__(self, op: Op, body: nodes.Body, keep: Container[str]) -> None:
        super().__init__(op)
        self.source = body
        self.keep = keep
        self.floats = set(range(len(body.values)))
        """The source's values that are floats in every instance."""
        by_compute_types = {tuple(dtype.compute for dtype in each.values()): each for each in op.instances()}
        for instance in by_compute_types.values():
            types = infer_types(op, instance)
            self.floats = {value for value in self.floats if types[value].result.is_float}

    def run(self) -> Op:
        for target in self.source.locals:
            self.zeros(target.name, target.element, target.shape.axes, target.span)
        new: list[nodes.ValueId] = []
        for value in self.source.values:
            self.span = value.span
            node = nodes.renumber(value.node, new.__getitem__)
            if (row := _defined(node, self.keep)) and not self.is_constant(node):
                assert isinstance(node, nodes.Apply | nodes.Reduce)
                pairs = zip(nodes.operands_of(value.node), node.operands, strict=True)
                node = evolve(node, operands=tuple(self.typed(row, *pair).value for pair in pairs))
            new.append(self.add(node))
            self.name(new[-1], value.name)
        for write in self.source.writes:
            scattered = tuple((axis, new[position]) for axis, position in write.scattered)
            self.store(
                write.tensor, new[write.value], write.fixed, scattered, adds=write.adds, span=write.span
            )
        return self.finish()

    def is_constant(self, node: nodes.Node) -> bool:
        return self.constants.issuperset(nodes.operands_of(node))

    def typed(self, row: Function | Reduction, source: nodes.ValueId, value: nodes.ValueId) -> Term:
        """An operand in the type that the row works in. Neither way to get there changes a number."""
        operand = self.term(value)
        if row.rule is Rule.FLOAT and (value in self.weak or source not in self.floats):
            return operand * 1.0
        return fn.max(operand, operand) if value in self.weak and row.arity == 1 else operand

    def add(self, node: nodes.Node, span: Span | None = None, name: str | None = None) -> nodes.ValueId:
        """A definition may use others."""
        row = _defined(node, self.keep)
        if row is None or row.definition is None or self.is_constant(node):
            return super().add(node, span, name)
        operands = map(self.term, nodes.operands_of(node))
        over = nodes.consumed_axes(node)

        def reduce(function: str, terms: Term) -> Term:
            return self.term(nodes.Reduce(function, (terms.value,), over))

        defined = (
            row.definition(reduce, *operands) if isinstance(row, Reduction) else row.definition(*operands)
        )
        return nodes.ValueId(defined.value)
