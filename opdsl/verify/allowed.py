"""What a correct back end may write in a call: the body, evaluated on ranges."""

from collections.abc import Callable, Iterable, Mapping

import numpy as np
from attrs import evolve

from opdsl.model import DType, Parameter
from opdsl.model import body as nodes
from opdsl.runtime.arrays import Array, dtype_of, widen
from opdsl.runtime.blocks import Axes, Block, arrange, subscript
from opdsl.runtime.evaluation import Evaluation
from opdsl.runtime.target import Call
from opdsl.verify import errors, freedoms, integers, reductions, scans, scatters, selections
from opdsl.verify.ranges import Range
from opdsl.verify.scatters import Scattered
from opdsl.verify.structure import Structure


class Allowed(Evaluation[Range]):
    """The language lets back ends differ in a few ways. Where a value meets none, its range is one number."""

    def __init__(self, call: Call, own_errors: Mapping[str, float] | None = None) -> None:
        """`own_errors` are the rows of `RELATIVE_ERRORS` that differ on the target."""
        self.errors = errors.relative_errors(own_errors or {})
        structure = Structure(call.op, call.instance)
        self.loose_quotients = freedoms.loose_quotients(structure)
        self.products = structure.calls("multiply")
        self.centres = set(freedoms.centres(structure).values())
        self.spreads = freedoms.spreads(structure)
        self.updates_in_place = freedoms.updates_in_place(structure)
        super().__init__(call)

    def exact(self, array: Array) -> Range:
        return Range.exact(array)

    def move(self, how: Callable[..., Array], *values: Range) -> Range:
        low = how(*(value.low for value in values))
        is_exact = all(value.low is value.high for value in values)
        high = low if is_exact else how(*(value.high for value in values))
        return Range(low, high, how(*(value.everywhere_free for value in values)))

    def cast(self, value: Range, dtype: DType) -> Range:
        return value.cast(dtype)

    def gather(self, read: Callable[[Mapping[str, Array]], Range], indices: Mapping[str, Range]) -> Range:
        found = read({axis: index.low for axis, index in indices.items()})
        unsure = sum((index.is_unsure for index in indices.values()), np.False_)
        return self.move(lambda array: np.broadcast_arrays(array, unsure)[0], found).unless(unsure)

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
        operand = node.operands[0], self.types[place].operands[0], axes, block
        terms = self.summand(*operand) if node.function in ("sum", "mean") else self.operand(*operand)
        if place in self.centres:
            return reductions.centre(terms, self.operand(*operand), dimensions)
        if place in self.spreads:
            return reductions.spread(node.function, terms, dimensions)
        return reductions.reduce(node.function, terms, dimensions)

    def summand(self, place: nodes.ValueId, dtype: DType, axes: Axes, block: Block) -> Range:
        if place not in self.products or self.types[place].result is not dtype:
            return self.operand(place, dtype, axes, block)
        has, product = self.body.values[place].axes, errors.unrounded_product(*self.operands(place, block))
        return product.map(lambda array: arrange(array, has, axes))

    def select(self, function: str, rows: list[Range]) -> Range:
        return selections.select(function, *rows)

    def scan(self, function: str, rows: list[Range]) -> Range:
        return scans.scan(function, *rows)

    def top_k(self, rows: Range, count: int) -> Range:
        return selections.top_k(rows, count)

    def to_bits(self, value: Range, of: DType) -> Range:
        return integers.to_bits(value, of)

    def from_bits(self, value: Range, of: DType) -> Range:
        return integers.from_bits(value, of)

    def offsets(
        self, extents: Mapping[str, int], positions: Mapping[str, Range], axes: Axes, block: Block
    ) -> Range:
        return scatters.offsets(extents, positions, axes, block)

    def assign(self, state: Range, contributions: Iterable[tuple[Range, Range]]) -> Range:
        return Scattered.of(contributions, state.low.size).assigned(state)

    def accumulate(
        self, state: Range, contributions: Iterable[tuple[Range, Range]], summed: DType, dtype: DType
    ) -> Range:
        return Scattered.of(contributions, state.low.size).added(state, dtype)

    def evaluate(self, place: nodes.ValueId, block: Block) -> Range:
        found, value = super().evaluate(place, block), self.body.values[place]
        if place not in self.updates_in_place:
            return found
        # What is read from an element that is updated more than once is unspecified.
        load = value.node
        assert isinstance(load, nodes.Load)
        tensor = self.call.op.parameter(load.tensor)
        is_repeated = np.zeros(self.entries[tensor.name].shape, bool)
        for write in self.updates_in_place[place]:
            named = self.named(tensor, evolve(write, scattered=load.gathered))
            is_repeated.flat[named.elements[named.counts > 1]] = True
            is_repeated.flat[named.in_doubt] = True
        positions = {axis: at.low for axis, at in self.positions(load.gathered, value.axes, block).items()}
        indices, has = {**positions, **dict(load.fixed)}, tensor.shape.axes
        part = self.spanning(block, indices).part(is_repeated, has)
        return found.unless(subscript(part, has, indices, value.axes))

    def named(self, tensor: Parameter, write: nodes.Store) -> Scattered:
        """The elements that a write names, without a look at its values."""
        pairs = ((offsets, offsets) for offsets, _, _ in self.targets(tensor, write))
        return Scattered.of(pairs, self.entries[tensor.name].size)

    def breaks_a_scatter(self, tensor: Parameter, found: Array) -> Array:
        """What ranges cannot show: where `=` left none of its values, or an unnamed element lost its bits."""
        entry, flat = self.entries[tensor.name], found.ravel()
        if not self.body.is_scattered(tensor.name) or found.size != entry.size:
            return np.zeros(found.shape, bool)
        bits = f"u{found.itemsize}"
        wrong: Array = flat.view(bits) != entry.ravel().view(bits)
        for write in (write for write in self.body.writes if write.tensor == tensor.name):
            if write.scattered and not write.adds:
                named = Scattered.of(self.contributions(tensor, write, dtype_of(found)), entry.size)
                wrong[named.elements] = ~named.holds(widen(flat))
            else:
                wrong[(named := self.named(tensor, write)).elements] = False
            wrong[named.in_doubt] = False
        return wrong.reshape(found.shape)
