"""The meaning of a body. It reads the model, not the lowering, so that it can catch faults of that."""

import math
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from opdsl.model import DType, Parameter, infer_types
from opdsl.model import body as nodes
from opdsl.model.shapes import full_shape
from opdsl.runtime import builtins
from opdsl.runtime.arrays import NUMPY_DTYPES, Array, convert, widen
from opdsl.runtime.scalars import round_float
from opdsl.runtime.target import Call, Number

Axes = tuple[str, ...]


def arrange(array: Array, has: Axes, wanted: Axes) -> Array:
    """A view with a dimension per wanted axis, of extent 1 where the array lacks it."""
    ordered = array.transpose([has.index(axis) for axis in wanted if axis in has])
    return ordered.reshape([array.shape[has.index(axis)] if axis in has else 1 for axis in wanted])


def subscript(array: Array, has: Axes, indices: Mapping[str, Any], wanted: Axes) -> Array:
    """The elements at some indices, which are arranged by `wanted`; 0 where one is out of range."""
    if not indices:
        return arrange(array, has, wanted)
    if array.size == 0:
        return np.zeros((), array.dtype)
    positions, inside = [], np.ones((), bool)
    for axis, extent in zip(has, array.shape, strict=True):
        index = indices[axis] if axis in indices else arrange(np.arange(extent), (axis,), wanted)
        inside = inside & (index >= 0) & (index < extent)
        positions.append(np.clip(index, 0, extent - 1))
    return np.where(inside, array[tuple(positions)], np.zeros((), array.dtype))


def written_part(tensor: Parameter, write: nodes.Write) -> tuple[tuple[int | slice, ...], Axes]:
    """The index of what a write covers, in an array by the tensor's declared axes, and the axes of that."""
    fixed, axes = dict(write.fixed), tensor.shape.axes
    return tuple(fixed.get(axis, slice(None)) for axis in axes), tuple(a for a in axes if a not in fixed)


class Interpreter:
    """Evaluates a call without writing to its tensors.

    A value is an array with one whole dimension for each of its axes; `...` is flattened into one.
    """

    def __init__(self, call: Call) -> None:
        assert call.op.body is not None
        self.call = call
        self.body = call.op.body
        self.types = infer_types(call.op, call.instance)
        self.values: list[Array] = []
        for value, typing in zip(self.body.values, self.types, strict=True):
            if typing.constant is None:
                evaluated = self.evaluate(value, typing.result, typing.operands)
            else:
                evaluated = _constant(typing.constant, typing.result)
            self.values.append(np.broadcast_to(evaluated, self.sizes(value.axes)))

    def sizes(self, axes: Iterable[str]) -> tuple[int, ...]:
        return tuple(self.call.extents[axis] for axis in axes)

    def operand(self, value: nodes.ValueId, dtype: DType, axes: Axes) -> Array:
        return arrange(convert(self.values[value], dtype), self.body.values[value].axes, axes)

    def evaluate(self, value: nodes.Value, dtype: DType, operand_types: tuple[DType, ...]) -> Array:
        call = self.call
        match node := value.node:
            case nodes.AttributeValue(name):
                return _constant(call.attributes[name], dtype)
            case nodes.Presence(name):
                return _constant(name in call.tensors, dtype)
            case nodes.Extent(axes):
                return _constant(math.prod(self.sizes(axes)), dtype)
            case nodes.Position(axis):
                return np.arange(call.extents[axis], dtype=np.int64)
            case nodes.Read(name, fixed, gathered):
                tensor = call.op.parameter(name)
                indices = {axis: self.operand(index, DType.I64, value.axes) for axis, index in gathered}
                whole = widen(self.on_entry(tensor))
                return subscript(whole, tensor.shape.axes, indices | dict(fixed), value.axes)
            case nodes.Stored(name):
                tensor = call.op.parameter(name)
                return arrange(widen(self.on_exit(tensor)), tensor.shape.axes, value.axes)
            case nodes.Slice(operand, axis, position):
                has = self.body.values[operand].axes
                return subscript(self.values[operand], has, {axis: position}, value.axes)
            case nodes.Rounding(operand, element):
                return widen(convert(self.values[operand], call.instance.resolve(element)))
            case nodes.Call(function, operands):
                pairs = zip(operands, operand_types, strict=True)
                return builtins.apply(function, *(self.operand(*pair, value.axes) for pair in pairs))
            case nodes.Reduction(function, operand, axes):
                terms = self.operand(operand, operand_types[0], value.axes + axes)
                return builtins.reduce(function, terms, tuple(range(len(value.axes), terms.ndim)))
        raise AssertionError(node)

    def on_entry(self, tensor: Parameter) -> Array:
        """An input in its own dtype, by its declared axes. An absent one, or a result, is all 0."""
        call, sizes = self.call, self.sizes(tensor.shape.axes)
        if tensor.name not in call.tensors or tensor in call.op.results:
            return np.zeros(sizes, NUMPY_DTYPES[call.instance.resolve(tensor.element)])
        whole = np.broadcast_to(call.tensors[tensor.name], full_shape(tensor, call.leading, call.extents))
        return whole.reshape(sizes)

    def on_exit(self, tensor: Parameter) -> Array:
        """A copy of a tensor with its writes done, by its declared axes."""
        array = self.on_entry(tensor).copy()
        for write in self.body.writes:
            if write.tensor == tensor.name:
                part, free = written_part(tensor, write)
                array[part] = self.operand(write.value, self.call.instance.resolve(tensor.element), free)
        return array


def _constant(number: Number, dtype: DType) -> Array:
    return np.array(round_float(number, dtype) if dtype.is_float else number, NUMPY_DTYPES[dtype])
