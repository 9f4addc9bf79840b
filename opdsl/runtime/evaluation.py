"""Walks a body in memory that is in proportion to its tensors, whatever stands for a value."""

import abc
import functools
import math
from collections.abc import Callable, Iterator, Mapping
from typing import Generic, TypeVar

import numpy as np

from opdsl.model import DType, Parameter, infer_types
from opdsl.model import body as nodes
from opdsl.model.shapes import full_shape
from opdsl.runtime.arrays import NUMPY_DTYPES, Array, widen
from opdsl.runtime.blocks import BLOCK_POINTS, Axes, Block, arrange, subscript
from opdsl.runtime.scalars import round_float
from opdsl.runtime.target import Call, Number

V = TypeVar("V")


class Evaluation(abc.ABC, Generic[V]):
    """Evaluates a call without writing to its tensors.

    A value has one dimension for each of its axes; `...` is flattened into one. One that is larger than every
    tensor is never held whole: the reductions that use it compute it block by block.
    """

    def __init__(self, call: Call) -> None:
        assert call.op.body is not None
        self.call = call
        self.body = call.op.body
        self.types = infer_types(call.op, call.instance)
        self.entries = {tensor.name: _on_entry(call, tensor) for tensor in call.op.tensors}
        """Each tensor in its own dtype, by its declared axes. An absent one, or a result, is all 0."""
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
    def gather(self, read: Callable[[Mapping[str, Array]], Array], indices: Mapping[str, V]) -> V: ...

    @abc.abstractmethod
    def apply(self, place: nodes.ValueId, function: str, operands: list[V]) -> V: ...

    @abc.abstractmethod
    def reduce(self, place: nodes.ValueId, node: nodes.Reduce, block: Block) -> V: ...

    def whole(self) -> Block:
        return Block({axis: range(extent) for axis, extent in self.call.extents.items()})

    def written(self, tensor: Parameter) -> Iterator[tuple[tuple[int | slice, ...], V]]:
        """For each write, the index of what it covers in the tensor's entry, and the rounded value."""
        axes, dtype = tensor.shape.axes, self.call.instance.resolve(tensor.element)
        for write in self.body.writes:
            if write.tensor == tensor.name:
                fixed = dict(write.fixed)
                free = tuple(axis for axis in axes if axis not in fixed)
                with np.errstate(all="ignore"):
                    value = self.operand(write.value, dtype, free, self.whole())
                yield tuple(fixed.get(axis, slice(None)) for axis in axes), value

    def on_exit(self, tensor: Parameter, entry: Array | None = None) -> V:
        """A copy of a tensor with its writes done. It is of the compute type, or of that of `entry`."""
        entry = widen(self.entries[tensor.name]) if entry is None else entry
        written = list(self.written(tensor))

        def overwrite(before: Array, *values: Array) -> Array:
            array = np.broadcast_to(before, entry.shape).copy()
            for (part, _), value in zip(written, values, strict=True):
                array[part] = value
            return array

        return self.move(overwrite, self.exact(entry), *(value for _, value in written))

    def operand(self, place: nodes.ValueId, dtype: DType, axes: Axes, block: Block) -> V:
        found, has = self.value(place, block), self.body.values[place].axes
        if self.types[place].result is not dtype:
            found = self.cast(found, dtype)
        return self.move(lambda array: arrange(array, has, axes), found)

    def operands(self, place: nodes.ValueId, block: Block) -> list[V]:
        value = self.body.values[place]
        pairs = zip(nodes.operands_of(value.node), self.types[place].operands, strict=True)
        return [self.operand(operand, dtype, value.axes, block) for operand, dtype in pairs]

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
                if not isinstance(values[each].node, nodes.Reduce | nodes.Slice):
                    waiting += nodes.operands_of(values[each].node)
        for each in sorted(missing):
            block.known[missing[each]] = self.compute(each, block)
        found: V = block.known[place, block.along(values[place].axes)]
        return found

    def compute(self, place: nodes.ValueId, block: Block) -> V:
        node, axes = self.body.values[place].node, self.body.values[place].axes
        if isinstance(node, nodes.Reduce):
            block = block.moved({axis: range(self.call.extents[axis]) for axis in node.over})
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
            case nodes.Attribute(name):
                return self.constant(call.attributes[name], typing.result)
            case nodes.Present(name):
                return self.constant(name in call.tensors, typing.result)
            case nodes.Size(axes):
                return self.constant(math.prod(call.extents[axis] for axis in axes), typing.result)
            case nodes.Index(axis):
                return self.exact(np.arange(block.spans[axis].start, block.spans[axis].stop, dtype=np.int64))
            case nodes.Load():
                indices = {axis: self.operand(at, DType.I64, value.axes, block) for axis, at in node.gathered}
                return self.gather(functools.partial(self.read, node, value.axes, block), indices)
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
            case nodes.Reduce():
                return self.reduce(place, node, block)
        raise AssertionError(node)

    def constant(self, number: Number, dtype: DType) -> V:
        return self.exact(
            np.array(round_float(number, dtype) if dtype.is_float else number, NUMPY_DTYPES[dtype])
        )

    def read(self, node: nodes.Load, axes: Axes, block: Block, gathered: Mapping[str, Array]) -> Array:
        indices, has = {**gathered, **dict(node.fixed)}, self.call.op.parameter(node.tensor).shape.axes
        reach = block.moved({axis: range(self.call.extents[axis]) for axis in indices})
        return widen(subscript(reach.part(self.entries[node.tensor], has), has, indices, axes))


def _on_entry(call: Call, tensor: Parameter) -> Array:
    sizes = [call.extents[axis] for axis in tensor.shape.axes]
    if tensor.name not in call.tensors or tensor in call.op.results:
        return np.broadcast_to(np.zeros((), NUMPY_DTYPES[call.instance.resolve(tensor.element)]), sizes)
    whole = np.broadcast_to(call.tensors[tensor.name], full_shape(tensor, call.leading, call.extents))
    return whole.reshape(sizes)


def _only_reduced(body: nodes.Body) -> set[nodes.ValueId]:
    """The pointwise values that nothing but one reduction uses, so that holding them would save nothing."""
    users: dict[nodes.ValueId, list[nodes.Node | None]] = {write.value: [None] for write in body.writes}
    for value in body.values:
        for operand in nodes.operands_of(value.node):
            users.setdefault(operand, []).append(value.node)
    return {
        place
        for place, (first, *others) in users.items()
        if isinstance(first, nodes.Reduce) and not others and isinstance(body.values[place].node, nodes.Apply)
    }
