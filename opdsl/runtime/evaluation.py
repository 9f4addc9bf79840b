"""Walks a body in memory that is in proportion to its tensors, whatever stands for a value."""

import abc
import functools
import itertools
import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Generic, TypeVar, assert_never

import numpy as np

from opdsl.model import LEADING, DType, Parameter, expand_definitions, infer_types
from opdsl.model import body as nodes
from opdsl.model.dtypes import later
from opdsl.model.functions import WITH_OWN_MEANING
from opdsl.model.shapes import full_shape
from opdsl.runtime import builtins
from opdsl.runtime.arrays import NUMPY_DTYPES, Array, widen
from opdsl.runtime.blocks import BLOCK_POINTS, Axes, Block, arrange, subscript
from opdsl.runtime.scalars import round_float
from opdsl.runtime.target import Call, Number

V = TypeVar("V")
_WITH_BLOCKS_OF_THEIR_OWN = (nodes.Reduce, nodes.Slice, nodes.Gather, nodes.Scan, nodes.TopK)


class Evaluation(abc.ABC, Generic[V]):
    """Evaluates a call without writing to its tensors.

    A value has one dimension for each of its axes; `...` is flattened into one. One that is larger than every
    tensor is never held whole: the reductions that use it compute it block by block.
    """

    def __init__(self, call: Call) -> None:
        op = expand_definitions(call.op, keep=WITH_OWN_MEANING)
        assert op.body is not None
        self.call = call
        self.body = op.body
        self.types = infer_types(op, call.instance)
        self.entries = {tensor.name: _on_entry(call, tensor) for tensor in op.tensors + op.body.locals}
        """Each tensor in its own dtype, by its declared axes. All but the passed inputs are 0."""
        self.most_points = max([BLOCK_POINTS, *(entry.size for entry in self.entries.values())])
        self.held: dict[nodes.ValueId, V] = {}
        streamed = _only_reduced(self.body)
        with np.errstate(all="ignore"):
            for place, value in enumerate(self.body.values):
                whole = self.whole()
                if whole.points(value.axes) <= (BLOCK_POINTS if place in streamed else self.most_points):
                    self.held[place] = self.compute(place, whole)

    @abc.abstractmethod
    def exact(self, array: Array) -> V: ...

    @abc.abstractmethod
    def move(self, how: Callable[..., Array], *values: V) -> V:
        """Applies a function that only moves the elements of its arrays about."""

    @abc.abstractmethod
    def cast(self, value: V, dtype: DType) -> V:
        """Rounds, and widens to the compute type."""

    @abc.abstractmethod
    def gather(self, read: Callable[[Mapping[str, Array]], V], indices: Mapping[str, V]) -> V: ...

    @abc.abstractmethod
    def apply(self, place: nodes.ValueId, function: str, operands: list[V]) -> V: ...

    @abc.abstractmethod
    def reduce(self, place: nodes.ValueId, node: nodes.Reduce, block: Block) -> V: ...

    @abc.abstractmethod
    def sum(self, terms: V, dimensions: tuple[int, ...]) -> V: ...

    @abc.abstractmethod
    def select(self, function: str, rows: list[V]) -> V:
        """`argmax`, `argmin` or `cutoff`. This and the next two work along the last dimension."""

    @abc.abstractmethod
    def scan(self, function: str, rows: list[V]) -> V: ...

    @abc.abstractmethod
    def top_k(self, rows: V, count: int) -> V: ...

    @abc.abstractmethod
    def to_bits(self, value: V, of: DType) -> V: ...

    @abc.abstractmethod
    def from_bits(self, value: V, of: DType) -> V: ...

    @abc.abstractmethod
    def offsets(self, extents: Mapping[str, int], positions: Mapping[str, V], axes: Axes, block: Block) -> V:
        """For each point of the block, where it writes in a tensor of those extents."""

    @abc.abstractmethod
    def assign(self, state: V, contributions: Iterable[tuple[V, V]]) -> V: ...

    @abc.abstractmethod
    def accumulate(self, state: V, contributions: Iterable[tuple[V, V]], summed: DType, dtype: DType) -> V:
        """Adds in the type `summed`, and rounds once to `dtype`."""

    def whole(self) -> Block:
        return Block({axis: range(extent) for axis, extent in self.call.extents.items()})

    def spanning(self, block: Block, axes: Iterable[str]) -> Block:
        """The block, with all of these axes."""
        return block.moved({axis: range(self.call.extents[axis]) for axis in axes})

    def on_exit(self, tensor: Parameter, entry: Array | None = None) -> V:
        """A tensor with its writes done, by its axes. It is of the compute type, or of that of `entry`."""
        entry = widen(self.entries[tensor.name]) if entry is None else entry
        state = self.exact(entry)
        writes = (write for write in self.body.writes if write.tensor == tensor.name)
        with np.errstate(all="ignore"):
            for is_scatter, run in itertools.groupby(
                writes, lambda write: bool(write.scattered or write.adds)
            ):
                if is_scatter:
                    for write in run:
                        state = self.scatter(tensor, write, state)
                else:
                    state = self.overwrite(tensor, list(run), state)
        return self.move(lambda array: np.broadcast_to(array, entry.shape).copy(), state)

    def passed(self, tensor: Parameter, entry: Array | None = None) -> V:
        """`on_exit`, in the shape of the tensor that was passed."""
        full, actual = (
            full_shape(tensor, self.call.leading, self.call.extents),
            self.call.tensors[tensor.name].shape,
        )
        state = self.move(lambda array: array.reshape(full), self.on_exit(tensor, entry))
        if dimensions := _broadcast_dimensions(self.call, tensor):
            state = self.cast(self.sum(state, dimensions), self.call.instance.resolve(tensor.element))
        return self.move(lambda array: array.reshape(actual), state)

    def overwrite(self, tensor: Parameter, writes: list[nodes.Store], state: V) -> V:
        axes, dtype, shape = tensor.shape.axes, _held_as(self.call, tensor), self.entries[tensor.name].shape

        def write_all(before: Array, *values: Array) -> Array:
            array = np.broadcast_to(before, shape).copy()
            for write, value in zip(writes, values, strict=True):
                array[tuple(dict(write.fixed).get(axis, slice(None)) for axis in axes)] = value
            return array

        free = (tuple(axis for axis in axes if axis not in dict(write.fixed)) for write in writes)
        values = [
            self.operand(w.value, dtype, rest, self.whole()) for w, rest in zip(writes, free, strict=True)
        ]
        return self.move(write_all, state, *values)

    def scatter(self, tensor: Parameter, write: nodes.Store, state: V) -> V:
        """One scatter or `+=`."""
        dtype = _held_as(self.call, tensor)
        if not write.adds:
            return self.assign(state, self.contributions(tensor, write, dtype))
        summed = later(dtype.compute, self.types[write.value].result)
        return self.accumulate(state, self.contributions(tensor, write, summed), summed, dtype)

    def contributions(self, tensor: Parameter, write: nodes.Store, dtype: DType) -> Iterator[tuple[V, V]]:
        """Block by block in row-major order, flat offsets into the tensor, -1 where skipped, and values."""
        for offsets, axes, block in self.targets(tensor, write):
            fill = functools.partial(np.broadcast_to, shape=block.shape(axes))
            values = (self.summand if write.adds else self.operand)(write.value, dtype, axes, block)
            yield offsets, self.move(fill, values)

    def targets(self, tensor: Parameter, write: nodes.Store) -> Iterator[tuple[V, Axes, Block]]:
        """The offsets of `contributions`, each with its axes and its block."""
        space = write.axes(tensor, self.body.values)
        axes = tuple(axis for axis in (LEADING, *(each.name for each in self.call.op.axes)) if axis in space)
        extents = {axis: self.call.extents[axis] for axis in tensor.shape.axes}
        fixed = {axis: self.constant(position, DType.I64) for axis, position in write.fixed}
        for block in self.whole().pieces(axes, self.most_points):
            positions = self.positions(write.scattered, axes, block) | fixed
            yield self.offsets(extents, positions, axes, block), axes, block

    def rows(self, operands: list[V], axes: Axes, along: Axes, block: Block) -> list[V]:
        """Operands that are arranged by `axes`, in full, with those of `along` flattened into the last."""
        dimensions = tuple(map(axes.index, along))
        return [
            self.move(lambda a: builtins.as_rows(np.broadcast_to(a, block.shape(axes)), dimensions), each)
            for each in operands
        ]

    def operand(self, place: nodes.ValueId, dtype: DType, axes: Axes, block: Block) -> V:
        found, has = self.value(place, block), self.body.values[place].axes
        if self.types[place].result is not dtype:
            found = self.cast(found, dtype)
        return self.move(lambda array: arrange(array, has, axes), found)

    def summand(self, place: nodes.ValueId, dtype: DType, axes: Axes, block: Block) -> V:
        """An operand that goes into a sum, with which a back end may fuse it."""
        return self.operand(place, dtype, axes, block)

    def positions(self, subscripts: nodes.Positions, axes: Axes, block: Block) -> dict[str, V]:
        return {axis: self.operand(position, DType.I64, axes, block) for axis, position in subscripts}

    def operands(self, place: nodes.ValueId, block: Block, axes: Axes | None = None) -> list[V]:
        """Arranged by `axes`, or else by those of the value."""
        value = self.body.values[place]
        pairs = zip(nodes.operands_of(value.node), self.types[place].operands, strict=True)
        return [
            self.operand(operand, dtype, value.axes if axes is None else axes, block)
            for operand, dtype in pairs
        ]

    def value(self, place: nodes.ValueId, block: Block) -> V:
        values = self.body.values
        if place in self.held:
            return self.move(lambda array: block.part(array, values[place].axes), self.held[place])
        # A chain may be too long for recursion, so its links are listed first.
        missing, waiting = {}, [place]
        while waiting:
            key = (each := waiting.pop()), block.along(values[each].axes)
            if each not in missing and each not in self.held and key not in block.known:
                missing[each] = key
                if not isinstance(values[each].node, _WITH_BLOCKS_OF_THEIR_OWN):
                    waiting += nodes.operands_of(values[each].node)
        for each in sorted(missing):
            block.known[missing[each]] = self.compute(each, block)
        found: V = block.known[place, block.along(values[place].axes)]
        return found

    def compute(self, place: nodes.ValueId, block: Block) -> V:
        node, axes = self.body.values[place].node, self.body.values[place].axes
        if isinstance(node, nodes.Reduce):
            block = self.spanning(block, node.over)
            if block.points(axes + node.over) > BLOCK_POINTS and block.points(axes) > 1:
                halves = [self.compute(place, block.halved(axes, half)) for half in (0, 1)]
                return self.move(
                    lambda *both: np.concatenate(both, axes.index(block.outermost(axes))), *halves
                )
        fill = functools.partial(np.broadcast_to, shape=block.shape(axes))
        return self.move(fill, self.evaluate(place, block))

    def evaluate(self, place: nodes.ValueId, block: Block) -> V:
        call, value, typing = self.call, self.body.values[place], self.types[place]
        if typing.constant is not None:
            return self.constant(typing.constant, typing.result)
        match node := value.node:
            case nodes.Immediate() | nodes.Limit():
                raise AssertionError("a literal is a constant")
            case nodes.Attribute(name):
                return self.constant(call.attributes[name], typing.result)
            case nodes.Present(name):
                return self.constant(name in call.tensors, typing.result)
            case nodes.Size(axes):
                return self.constant(math.prod(call.extents[axis] for axis in axes), typing.result)
            case nodes.Index(axis):
                return self.exact(np.arange(block.spans[axis].start, block.spans[axis].stop, dtype=np.int64))
            case nodes.Load():
                indices = self.positions(node.gathered, value.axes, block)
                return self.gather(lambda at: self.exact(self.read(node, value.axes, block, at)), indices)
            case nodes.Gather(operand, gathered):
                has = self.body.values[operand].axes
                source = self.value(operand, self.spanning(block, dict(gathered)))
                return self.gather(
                    lambda at: self.move(lambda array: subscript(array, has, at, value.axes), source),
                    self.positions(gathered, value.axes, block),
                )
            case nodes.Stored(name):
                tensor = call.op.parameter(name)
                return self.move(lambda a: arrange(a, tensor.shape.axes, value.axes), self.on_exit(tensor))
            case nodes.Slice(operand, axis, position):
                if not 0 <= position < call.extents[axis]:
                    return self.constant(0, typing.result)
                there = self.value(operand, block.moved({axis: range(position, position + 1)}))
                return self.move(lambda a: a.squeeze(self.body.values[operand].axes.index(axis)), there)
            case nodes.Cast(operand, element):
                return self.operand(operand, call.instance.resolve(element), value.axes, block)
            case nodes.Apply(function):
                return self.apply(place, function, self.operands(place, block))
            case nodes.ToBits(_, element):
                return self.to_bits(self.operands(place, block)[0], call.instance.resolve(element))
            case nodes.FromBits(_, element):
                return self.from_bits(self.operands(place, block)[0], call.instance.resolve(element))
            case nodes.Reduce(function, _, over) if function in ("argmax", "argmin", "cutoff"):
                axes = value.axes + over
                return self.select(function, self.rows(self.operands(place, block, axes), axes, over, block))
            case nodes.Reduce():
                return self.reduce(place, node, block)
            case nodes.Scan(function, operands, along):
                whole, axes = self.spanning(block, (along,)), value.axes
                terms = self.operands(place, whole)
                if function in ("cumsum", "linear_scan"):
                    terms[-1] = self.summand(operands[-1], typing.operands[-1], axes, whole)
                scanned = self.scan(function, self.rows(terms, axes, (along,), whole))
                return self.move(
                    lambda a: block.along_one(np.moveaxis(a, -1, axes.index(along)), axes, along), scanned
                )
            case nodes.TopK(_, over, along):
                kept, whole = tuple(axis for axis in value.axes if axis != along), self.spanning(block, over)
                (rows,) = self.rows(self.operands(place, whole, kept + over), kept + over, over, whole)
                best = self.move(
                    lambda a: arrange(a, (*kept, along), value.axes), self.top_k(rows, call.extents[along])
                )
                return self.move(lambda array: block.along_one(array, value.axes, along), best)
        assert_never(node)

    def constant(self, number: Number, dtype: DType) -> V:
        return self.exact(
            np.array(round_float(number, dtype) if dtype.is_float else number, NUMPY_DTYPES[dtype])
        )

    def read(self, node: nodes.Load, axes: Axes, block: Block, gathered: Mapping[str, Array]) -> Array:
        indices, has = {**gathered, **dict(node.fixed)}, self.call.op.parameter(node.tensor).shape.axes
        reach = self.spanning(block, indices)
        return widen(subscript(reach.part(self.entries[node.tensor], has), has, indices, axes))


def _held_as(call: Call, tensor: Parameter) -> DType:
    """A result that is summed down to the shape of an input is rounded only after that."""
    dtype = call.instance.resolve(tensor.element)
    is_summed = tensor.like and tensor.name in call.tensors and _broadcast_dimensions(call, tensor)
    return dtype.compute if is_summed else dtype


def _broadcast_dimensions(call: Call, tensor: Parameter) -> tuple[int, ...]:
    actual, full = call.tensors[tensor.name].shape, full_shape(tensor, call.leading, call.extents)
    padded = (1,) * (len(full) - len(actual)) + tuple(actual)
    return tuple(dimension for dimension, size in enumerate(padded) if size != full[dimension])


def _on_entry(call: Call, tensor: Parameter) -> Array:
    sizes = [call.extents[axis] for axis in tensor.shape.axes]
    if tensor.name not in call.tensors or tensor in call.op.results:
        return np.broadcast_to(np.zeros((), NUMPY_DTYPES[_held_as(call, tensor)]), sizes)
    whole = np.broadcast_to(call.tensors[tensor.name], full_shape(tensor, call.leading, call.extents))
    return whole.reshape(sizes)


def _only_reduced(body: nodes.Body) -> set[nodes.ValueId]:
    """The pointwise values that nothing but one reduction uses, so that holding them would save nothing."""
    users: dict[nodes.ValueId, list[nodes.Node | None]] = {
        each: [None] for write in body.writes for each in write.operands
    }
    for value in body.values:
        for operand in nodes.operands_of(value.node):
            users.setdefault(operand, []).append(value.node)
    return {
        place
        for place, (first, *others) in users.items()
        if isinstance(first, nodes.Reduce) and not others and isinstance(body.values[place].node, nodes.Apply)
    }
