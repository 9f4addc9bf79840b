"""Runs a lowered kernel in the worst way that its stages allow, as a target for `opdsl.runtime`.

Rows run one at a time, in a shuffled order, on the call's own memory, so each store is visible at once. A row
that is stored along its length is cut in pieces, as it may be among workgroups, and each loads afresh.
"""

import itertools
import random

import numpy as np

from opdsl.lower import kernel as k
from opdsl.lower import lower
from opdsl.model import LEADING
from opdsl.model.shapes import full_shape
from opdsl.runtime import builtins
from opdsl.runtime.arrays import NUMPY_DTYPES, NumpyTarget, convert, dtype_of, widen
from opdsl.runtime.ops import function_for


def lowered_function(op, seed=0, lowering=lower):
    return function_for(op, _Target(random.Random(seed), lowering))


class _Target(NumpyTarget):
    def __init__(self, rng, lowering):
        self.rng, self.lowering, self.kernels = rng, lowering, {}

    def run(self, call):
        if call.instance not in self.kernels:
            self.kernels[call.instance] = self.lowering(call.op, call.instance)
        _Run(self.kernels[call.instance], call, self.rng).all_stages()


class _Run:
    def __init__(self, kernel, call, rng):
        self.kernel, self.call, self.rng = kernel, call, rng
        self.temporaries = {
            each.name: (each, np.full([call.extents[a] for a in each.axes], 77, NUMPY_DTYPES[each.dtype]))
            for each in kernel.temporaries
        }

    def all_stages(self):
        extents = self.call.extents
        for stage in self.kernel.stages:
            rows = list(itertools.product(*(range(extents[axis]) for axis in stage.outer)))
            points = np.array(list(np.ndindex(*(extents[axis] for axis in stage.inner))), np.int64)
            along = dict(zip(stage.inner, points.reshape(len(points), len(stage.inner)).T, strict=True))
            for row in self.rng.sample(rows, len(rows)):
                at = {axis: np.int64(position) for axis, position in zip(stage.outer, row, strict=True)}
                self.row(stage, at, along, len(points))

    def row(self, stage, at, along, length):
        reduced = {}
        for reductions in stage.passes():
            values = self.evaluate(stage, [step.operands[0] for step in reductions], at | along, reduced)
            for step in reductions:
                assert step.over == set(stage.inner) and step.axes <= set(stage.outer)
                terms = np.broadcast_to(values[step.operands[0]], length)
                reduced[step] = builtins.reduce(step.function, terms, (0,))
        once = [store for store in stage.stores if not stage.varies(store.access)]
        pieces = [(once, at)]
        for piece in np.array_split(np.arange(length), 2):
            varying = [store for store in stage.stores if store not in once]
            pieces.append((varying, at | {axis: positions[piece] for axis, positions in along.items()}))
        for stores, point in self.rng.sample(pieces, len(pieces)):
            values = self.evaluate(stage, [store.value for store in stores], point, reduced)
            for store in stores:
                assert (
                    set(store.access.axes) == set(point) and store.value.dtype is store.access.dtype.compute
                )
                if place := self.locate(store.access, point):
                    array, index = place
                    array[index] = convert(values[store.value], store.access.dtype)

    def evaluate(self, stage, wanted, point, known):
        values = dict(known)
        for step in stage.needed_for(wanted, known):
            values[step] = np.asarray(self.step(step, [values[operand] for operand in step.operands], point))
            assert dtype_of(values[step]) is step.dtype, step
            assert step.axes <= set(point) and (values[step].ndim == 0 or stage.varies(step)), step
        return values

    def step(self, step, operands, point):
        call, dtype = self.call, NUMPY_DTYPES[step.dtype]
        match step:
            case k.Immediate():
                return np.array(step.value, dtype)
            case k.Attribute():
                return np.array(call.attributes[step.parameter], dtype)
            case k.Present():
                return step.tensor in call.tensors
            case k.Size():
                return np.prod([call.extents[axis] for axis in step.of], dtype=dtype)
            case k.Index():
                return point[step.axis]
            case k.Load():
                return self.load(step.access, point)
            case k.Gather():
                if not all(call.extents[axis] for axis in step.indexed):
                    return np.zeros((), dtype)
                inside, point = np.True_, {axis: point[axis] for axis in step.access.axes}
                for axis, index in zip(step.indexed, operands, strict=True):
                    assert index.dtype == np.int64 and axis not in point
                    point[axis] = np.clip(index, 0, call.extents[axis] - 1)
                    inside = inside & (point[axis] == index)
                return np.where(inside, self.load(step.access, point), np.zeros((), dtype))
            case k.Cast():
                return widen(convert(operands[0], step.to))
        assert len({operand.dtype for operand in operands[step.function == "where" :]}) == 1, step
        return builtins.apply(step.function, *operands)

    def load(self, access, point):
        if place := self.locate(access, point):
            array, index = place
            return widen(np.asarray(array[index]))
        return np.zeros((), NUMPY_DTYPES[access.dtype.compute])

    def locate(self, access, point):
        """An array and an index into it, or None if the tensor is absent."""
        call, point = self.call, point | dict(access.fixed)
        if access.tensor in self.temporaries:
            temporary, array = self.temporaries[access.tensor]
            return array, tuple(point[axis] for axis in temporary.axes)
        if access.tensor not in call.tensors:
            assert access.optional
            return None
        tensor, array = call.op.parameter(access.tensor), call.tensors[access.tensor]
        assert dtype_of(array) is access.dtype
        if array.shape != (shape := full_shape(tensor, call.leading, call.extents)):
            array = np.broadcast_to(array, shape)
        index = []
        if tensor.shape.leading:
            # One dimension more, since `...` may have none.
            array, index = array[None], [*np.unravel_index(point[LEADING], (1, *call.leading))]
        for axes in tensor.shape.dimensions:
            index.append(0)
            for axis in axes:
                index[-1] = index[-1] * call.extents[axis] + point[axis]
        return array, tuple(index)
