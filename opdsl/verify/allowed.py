"""What a correct back end may write in a call: the body, evaluated on ranges."""

from collections.abc import Callable, Mapping

import numpy as np

from opdsl.model import DType
from opdsl.model import body as nodes
from opdsl.runtime.arrays import Array
from opdsl.runtime.blocks import Block
from opdsl.runtime.evaluation import Evaluation
from opdsl.runtime.target import Call
from opdsl.verify import errors
from opdsl.verify.ranges import Range


class Allowed(Evaluation[Range]):
    """The language lets back ends differ in a few ways. Where a value meets none, its range is one number."""

    def __init__(self, call: Call) -> None:
        assert call.op.body is not None
        self.fusable = _fusable(call.op.body)
        self.reduced = _reduced(call.op.body)
        super().__init__(call)

    def exact(self, array: Array) -> Range:
        return Range.exact(array)

    def move(self, how: Callable[..., Array], *values: Range) -> Range:
        low = how(*(value.low for value in values))
        is_exact = all(value.low is value.high for value in values)
        high = low if is_exact else how(*(value.high for value in values))
        return Range(low, high, how(*(np.broadcast_to(value.free, value.low.shape) for value in values)))

    def cast(self, value: Range, dtype: DType) -> Range:
        return value.cast(dtype)

    def gather(self, read: Callable[[Mapping[str, Array]], Array], indices: Mapping[str, Range]) -> Range:
        found = read({axis: index.low for axis, index in indices.items()})
        unsure = sum((index.free | index.is_wide for index in indices.values()), np.False_)
        return Range.exact(np.broadcast_arrays(found, unsure)[0], unsure)

    def apply(self, place: nodes.ValueId, function: str, operands: list[Range]) -> Range:
        if function == "multiply" and place in self.fusable and operands[0].dtype.is_float:
            return errors.unrounded_product(*operands)
        if function == "divide" and nodes.operands_of(self.body.values[place].node)[1] in self.reduced:
            return errors.through_reciprocal(*operands)
        return errors.apply(function, *operands)

    def reduce(self, place: nodes.ValueId, node: nodes.Reduction, block: Block) -> Range:
        kept = self.body.values[place].axes
        terms = self.operand(node.operand, self.types[place].operands[0], kept + node.axes, block)
        return errors.reduce(node.function, terms, tuple(range(len(kept), terms.low.ndim)))


def _fusable(body: nodes.Body) -> set[nodes.ValueId]:
    """The values that reach an addition without being rounded on the way."""
    found: set[nodes.ValueId] = set()
    for place in reversed(range(len(body.values))):
        match node := body.values[place].node:
            case nodes.Call("add" | "subtract") | nodes.Reduction("sum" | "mean"):
                found.update(nodes.operands_of(node))
            case nodes.Call("negative" | "where") | nodes.Slice() if place in found:
                found.update(nodes.operands_of(node))
    return found


def _reduced(body: nodes.Body) -> set[nodes.ValueId]:
    """The values that come from a reduction."""
    found: set[nodes.ValueId] = set()
    for place, value in enumerate(body.values):
        sources = nodes.operands_of(value.node)
        if isinstance(value.node, nodes.Stored):
            sources = tuple(write.value for write in body.writes if write.tensor == value.node.tensor)
        if isinstance(value.node, nodes.Reduction) or found.intersection(sources):
            found.add(place)
    return found
