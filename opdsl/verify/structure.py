"""What the shape of a body says about where its arithmetic can go wrong."""

from collections.abc import Iterator
from typing import TypeVar

from opdsl.model import DType, Instance, Op, expand_definitions, infer_types
from opdsl.model import body as nodes
from opdsl.model.functions import WITH_OWN_MEANING

N = TypeVar("N", bound=nodes.Node)


class Structure:
    """Of one instance."""

    def __init__(self, op: Op, instance: Instance) -> None:
        # As the evaluation does, so that both number the values alike.
        op = expand_definitions(op, keep=WITH_OWN_MEANING)
        assert op.body is not None
        self.op = op
        self.body = op.body
        self.instance = instance
        self.types = infer_types(op, instance)

    def of_kind(self, kind: type[N]) -> Iterator[tuple[nodes.ValueId, N]]:
        values = enumerate(self.body.values)
        return ((place, value.node) for place, value in values if isinstance(value.node, kind))

    def sources(self, place: nodes.ValueId) -> tuple[nodes.ValueId, ...]:
        """Its operands, or the values that were written to it."""
        if isinstance(node := self.body.values[place].node, nodes.Stored):
            return tuple(write.value for write in self.body.writes if write.tensor == node.tensor)
        return nodes.operands_of(node)

    def is_float(self, place: nodes.ValueId) -> bool:
        return self.types[place].result.is_float

    def selections(self) -> set[nodes.ValueId]:
        reductions = self.of_kind(nodes.Reduce)
        found = {place for place, node in reductions if node.function in ("argmax", "argmin", "cutoff")}
        return found | {place for place, _ in self.of_kind(nodes.TopK)}

    def calls(self, *functions: str) -> set[nodes.ValueId]:
        """The float values that are one of these functions, reductions or scans."""
        return {
            place
            for place, value in enumerate(self.body.values)
            if isinstance(value.node, nodes.Apply | nodes.Reduce | nodes.Scan)
            if value.node.function in functions
            if self.types[place].operands[-1:] in ((DType.F32,), (DType.F64,))
        }

    def row_axes(self) -> set[str]:
        """Those along which it reduces, selects or scans."""
        over = {
            axis
            for v in self.body.values
            if isinstance(v.node, nodes.Reduce | nodes.TopK)
            for axis in v.node.over
        }
        return over | {node.along for _, node in self.of_kind(nodes.Scan)}

    def roundings(self) -> Iterator[tuple[nodes.ValueId, DType]]:
        """Each value that is cast or written, and the dtype that it gets."""
        for value in self.body.values:
            if isinstance(value.node, nodes.Cast):
                yield value.node.operand, self.instance.resolve(value.node.to)
            elif isinstance(value.node, nodes.ToBits):
                yield value.node.operand, self.instance.resolve(value.node.of)
        for write in self.body.writes:
            yield write.value, self.instance.resolve(self.op.parameter(write.tensor).element)

    def narrowings(self) -> set[tuple[DType, DType]]:
        """The compute types that are rounded to a float of fewer digits, each with that float."""
        pairs = {(self.types[place].result, to) for place, to in self.roundings()}
        for value, typing in zip(self.body.values, self.types, strict=True):
            if isinstance(value.node, nodes.Apply | nodes.Reduce) and typing.constant is None:
                given = (self.types[operand].result for operand in nodes.operands_of(value.node))
                pairs.update(zip(given, typing.operands, strict=False))
        return {(of, to) for of, to in pairs if to.is_float and of is not to and of.bits >= to.bits}

    def levels(self) -> list[int]:
        """Its whole constants that could be the range of a quantiser, such as 127."""
        sizes = {abs(typing.constant) for typing in self.types if typing.constant is not None}
        return sorted(int(size) for size in sizes if 2 <= size < 1 << 16 and size == int(size))
