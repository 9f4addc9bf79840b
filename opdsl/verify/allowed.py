"""What a correct back end may write in a call: the body, evaluated on ranges."""

import functools
from collections.abc import Callable, Mapping

import numpy as np

from opdsl.model import DType
from opdsl.model import body as nodes
from opdsl.runtime.arrays import Array
from opdsl.runtime.blocks import Block, arrange
from opdsl.runtime.evaluation import Evaluation
from opdsl.runtime.target import Call
from opdsl.verify import errors, freedoms, reductions
from opdsl.verify.ranges import Range
from opdsl.verify.structure import Structure


class Allowed(Evaluation[Range]):
    """The language lets back ends differ in a few ways. Where a value meets none, its range is one number."""

    def __init__(self, call: Call, own_errors: Mapping[str, float] | None = None) -> None:
        """`own_errors` are the rows of `RELATIVE_ERRORS` that differ on the target."""
        self.errors = errors.relative_errors(own_errors or {})
        structure = Structure(call.op, call.instance)
        self.loose_quotients = freedoms.loose_quotients(structure)
        self.fusable_products = freedoms.fusable_products(structure)
        self.centres = freedoms.centres(structure)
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

    def gather(self, read: Callable[[Mapping[str, Array]], Range], indices: Mapping[str, Range]) -> Range:
        found = read({axis: index.low for axis, index in indices.items()})
        unsure = sum((index.free | index.is_wide for index in indices.values()), np.False_)
        return self.move(lambda array: np.broadcast_arrays(array, unsure)[0], found).unless(unsure)

    def on_arrays(self, how: Callable[..., Array], *values: Range, is_exact: bool = True) -> Range:
        is_sure = is_exact and not any(np.any(value.free | value.is_wide) for value in values)
        return Range.exact(how(*(value.low for value in values)), not is_sure)

    def sum(self, terms: Range, dimensions: tuple[int, ...]) -> Range:
        return reductions.reduce("sum", terms, dimensions)

    def apply(self, place: nodes.ValueId, function: str, operands: list[Range]) -> Range:
        if place in self.loose_quotients:
            return errors.through_reciprocal(*operands)
        if function in self.errors and operands[0].dtype.is_float:
            return errors.approximate(function, operands, self.errors[function])
        return errors.apply(function, *operands)

    def reduce(self, place: nodes.ValueId, node: nodes.Reduce, block: Block) -> Range:
        kept = self.body.values[place].axes
        axes = kept + node.over
        dimensions = tuple(range(len(kept), len(axes)))
        rounded = functools.partial(
            self.operand, node.operands[0], self.types[place].operands[0], axes, block
        )
        if place in self.fusable_products:
            product = errors.unrounded_product(*self.operands(node.operands[0], block))
            terms = self.move(lambda a: arrange(a, self.body.values[node.operands[0]].axes, axes), product)
        else:
            terms = rounded()
        if place in self.centres:
            return reductions.centre(terms, rounded(), dimensions)
        return reductions.reduce(node.function, terms, dimensions)
