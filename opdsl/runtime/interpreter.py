"""The meaning of a body. It reads the model, not the lowering, so that it can catch faults of that."""

from collections.abc import Callable, Iterable, Mapping

import numpy as np

from opdsl.model import DType
from opdsl.model import body as nodes
from opdsl.model.meanings.rows import argtopk
from opdsl.runtime import bits, builtins, scatters
from opdsl.runtime.arrays import Array, convert, widen
from opdsl.runtime.blocks import Axes, Block
from opdsl.runtime.evaluation import Evaluation


class Interpreter(Evaluation[Array]):
    """A value is an array."""

    def exact(self, array: Array) -> Array:
        return array

    def move(self, how: Callable[..., Array], *values: Array) -> Array:
        return how(*values)

    def cast(self, value: Array, dtype: DType) -> Array:
        return widen(convert(value, dtype))

    def gather(self, read: Callable[[Mapping[str, Array]], Array], indices: Mapping[str, Array]) -> Array:
        return read(indices)

    def sum(self, terms: Array, dimensions: tuple[int, ...]) -> Array:
        return builtins.reduce("sum", terms, dimensions)

    def select(self, function: str, rows: list[Array]) -> Array:
        return builtins.reduce(function, rows[0], (rows[0].ndim - 1,), *rows[1:])

    def scan(self, function: str, rows: list[Array]) -> Array:
        return builtins.scan(function, rows[0].ndim - 1, *rows)

    def top_k(self, rows: Array, count: int) -> Array:
        return argtopk(rows, count)

    def to_bits(self, value: Array, of: DType) -> Array:
        return bits.to_bits(value, of)

    def from_bits(self, value: Array, of: DType) -> Array:
        return bits.from_bits(value, of)

    def offsets(
        self, extents: Mapping[str, int], positions: Mapping[str, Array], axes: Axes, block: Block
    ) -> Array:
        return scatters.offsets(extents, positions, axes, block)

    def assign(self, state: Array, contributions: Iterable[tuple[Array, Array]]) -> Array:
        for offsets, values in contributions:
            state = scatters.assign(state, offsets, values)
        return state

    def accumulate(
        self, state: Array, contributions: Iterable[tuple[Array, Array]], summed: DType, dtype: DType
    ) -> Array:
        tally = scatters.start_tally(state)
        for offsets, values in contributions:
            tally = scatters.add(tally, offsets, values)
        return scatters.finish_tally(summed, dtype, state, tally)

    def apply(self, place: nodes.ValueId, function: str, operands: list[Array]) -> Array:
        return builtins.apply(function, *operands)

    def reduce(self, place: nodes.ValueId, node: nodes.Reduce, block: Block) -> Array:
        return convert(self.unrounded(place, node, block), self.types[place].result)

    def unrounded(self, place: nodes.ValueId, node: nodes.Reduce, block: Block) -> Array:
        """Floats stay in f64, since a row that is longer than any tensor is reduced in halves."""
        kept, dtype = self.body.values[place].axes, self.types[place].operands[0]
        if block.points(kept + node.over) <= self.most_points:
            terms = self.operand(node.operands[0], dtype, kept + node.over, block)
            terms = terms.astype(np.float64) if dtype.is_float else terms
            return builtins.reduce(node.function, terms, tuple(range(len(kept), terms.ndim)))
        a, b = (self.unrounded(place, node, block.halved(node.over, half)) for half in (0, 1))
        if node.function != "mean":
            return builtins.reduce(node.function, np.stack([a, b]), (0,))
        share = block.halved(node.over, 0).points(node.over) / block.points(node.over)
        return np.where(a == b, a, a * share + b * (1 - share))
