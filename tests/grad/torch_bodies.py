"""Evaluates a body of one instance with PyTorch's own functions, so that its autograd gives a second opinion.

Every value has one dimension for each axis of the op, of extent 1 where it lacks that axis.
"""

import math
import operator

import torch

from opdsl.model import LEADING
from opdsl.model import body as nodes

FUNCTIONS = {
    "min": torch.minimum,
    "max": torch.maximum,
    "power": torch.pow,
    "equal": operator.eq,
    "fma": lambda a, b, c: a * b + c,
    "subtract": lambda a, b: a - b * 1,
    "softplus": torch.nn.functional.softplus,
}


def evaluate(op, tensors, leading, extents):
    """The written tensors, by name."""
    evaluation = _Evaluation(op, tensors, leading, extents)
    return {each.name: evaluation.declared(each, evaluation.written(each)) for each in op.written}


def _linear_scan(a, b, dimension):
    states, state = [], 0
    for factor, term in zip(*(each.unbind(dimension) for each in torch.broadcast_tensors(a, b)), strict=True):
        states.append(state := factor * state + term)
    return torch.stack(states, dimension)


class _Evaluation:
    def __init__(self, op, tensors, leading, extents):
        self.op, self.tensors, self.leading, self.extents = op, tensors, leading, extents
        self.order = [LEADING, *(axis.name for axis in op.axes)]
        self.values = []
        for value in op.body.values:
            self.values.append(self.compute(value.node).expand(self.shape(value.axes)))

    def shape(self, axes):
        return [self.extents[axis] if axis in axes else 1 for axis in self.order]

    def full(self, tensor):
        named = [math.prod(self.extents[axis] for axis in axes) for axes in tensor.shape.dimensions]
        return [*self.leading] * tensor.shape.leading + named

    def entry(self, tensor):
        axes = tensor.shape.axes
        if tensor not in self.op.inputs or tensor.name not in self.tensors:
            return torch.zeros(self.shape(axes), dtype=torch.float64)
        split = self.tensors[tensor.name].expand(self.full(tensor)).reshape([self.extents[a] for a in axes])
        return split.permute([axes.index(axis) for axis in self.order if axis in axes]).reshape(
            self.shape(axes)
        )

    def declared(self, tensor, value):
        has = [axis for axis in self.order if axis in tensor.shape.axes]
        split = value.reshape([self.extents[axis] for axis in has])
        return split.permute([has.index(axis) for axis in tensor.shape.axes]).reshape(self.full(tensor))

    def index(self, axis):
        return torch.arange(self.extents[axis]).reshape(self.shape([axis]))

    def subscripts(self, axes, fixed, computed):
        """An index for each dimension, and where all are in range."""
        at = {axis: self.index(axis) for axis in axes} | {axis: torch.tensor(n) for axis, n in fixed}
        at |= {axis: self.values[position].long() for axis, position in computed}
        indices = torch.broadcast_tensors(
            *(at.get(axis, torch.zeros(self.shape(())).long()) for axis in self.order)
        )
        inside = [(index >= 0) & (index < n) for index, n in zip(indices, self.shape(axes), strict=True)]
        return indices, torch.stack(inside).all(0)

    def gather(self, source, axes, fixed, computed):
        indices, inside = self.subscripts(axes, fixed, computed)
        return torch.where(inside, source[tuple(index * inside for index in indices)], 0)

    def written(self, tensor):
        state = self.entry(tensor)
        for write in self.op.body.writes:
            if write.tensor == tensor.name:
                indices, inside = self.subscripts(tensor.shape.axes, write.fixed, write.scattered)
                value = self.values[write.value].double().expand(inside.shape)
                state = state.index_put([index[inside] for index in indices], value[inside], write.adds)
        return state

    def compute(self, node):
        operands = [self.values[each] for each in nodes.operands_of(node)]
        match node:
            case nodes.Immediate(number):
                return torch.tensor(number, dtype=torch.float64 if isinstance(number, float) else None)
            case nodes.Present(name):
                return torch.tensor(name in self.tensors)
            case nodes.Size(axes):
                return torch.tensor(math.prod(self.extents[axis] for axis in axes))
            case nodes.Index(axis):
                return self.index(axis)
            case nodes.Load(name, fixed, gathered):
                tensor = self.op.parameter(name)
                return self.gather(self.entry(tensor), tensor.shape.axes, fixed, gathered)
            case nodes.Stored(name):
                return self.written(self.op.parameter(name))
            case nodes.Slice(operand, axis, position):
                return self.gather(operands[0], self.op.body.values[operand].axes, [(axis, position)], ())
            case nodes.Gather(operand, gathered):
                return self.gather(operands[0], self.op.body.values[operand].axes, (), gathered)
            case nodes.Apply(function):
                return (FUNCTIONS.get(function) or getattr(torch, function))(*operands)
            case nodes.Reduce(function, _, over):
                dimensions = [self.order.index(axis) for axis in over]
                if function not in ("prod", "argmax"):
                    return getattr(torch, function)(operands[0], dimensions, keepdim=True)
                for dimension in dimensions:
                    operands[0] = getattr(torch, function)(operands[0], dimension, keepdim=True)
                return operands[0]
            case nodes.Scan("linear_scan", _, along):
                return _linear_scan(*operands, self.order.index(along))
            case nodes.Scan(function, _, along):
                scanned = getattr(torch, function)(operands[0], self.order.index(along))
                return scanned.values if function in ("cummax", "cummin") else scanned
        raise NotImplementedError(node)
