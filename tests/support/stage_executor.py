"""Runs a lowered kernel in the worst way that its stages allow, as a target for `opdsl.runtime`.

Rows run one at a time, in a shuffled order, on the call's own memory, so each store is visible at once. A row
that is stored along its length is cut in pieces, as it may be among workgroups, and each loads afresh.
"""

import itertools
import math
import operator
import random

import numpy as np

from opdsl.lower import Launch, lower
from opdsl.lower import kernel as k
from opdsl.lower.rewriting import following
from opdsl.model import LEADING, DType, body
from opdsl.model.meanings.rows import argtopk
from opdsl.model.shapes import full_shape
from opdsl.runtime import bits, builtins
from opdsl.runtime.arrays import NUMPY_DTYPES, NumpyTarget, convert, dtype_of, widen
from opdsl.runtime.ops import function_for

_GARBAGE = 77
_FORMULAS = {
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "floor_divide": lambda a, b: b and a // b,
    "remainder": lambda a, b: b and a % b,
    "min": min,
    "max": max,
}


def _one_by_one(kernel):
    return [Launch((stage,), None) for stage in kernel.stages]


def lowered_function(op, seed=0, lowering=lower, grouping=_one_by_one):
    """`grouping` gives the launches of a kernel."""
    return function_for(op, _Target(random.Random(seed), lowering, grouping))


class _Target(NumpyTarget):
    def __init__(self, rng, lowering, grouping):
        self.rng, self.lowering, self.grouping, self.kernels = rng, lowering, grouping, {}

    def run(self, call):
        if call.instance not in self.kernels:
            self.kernels[call.instance] = self.lowering(call.op, call.instance)
        kernel = self.kernels[call.instance]
        memory = _Memory(kernel, call, self.rng)
        with np.errstate(all="ignore"):
            for launch in self.grouping(kernel):
                self.launch(launch, memory)

    def launch(self, launch, memory):
        """Independent stages mix their rows. Otherwise each shared point goes through them all."""
        runs = [_StageRun(stage, memory, self.rng) for stage in launch.stages]
        groups = {}
        for number, run in enumerate(run for run in runs if run.stores):
            run.clear_partial_sums()
            for at, *rest in run.rows():
                group = groups.setdefault(tuple(at[axis] for axis in sorted(launch.shared or ())), [])
                group.append((number if launch.shared else 0, self.rng.random(), run, (at, *rest)))
        for group in self.rng.sample(list(groups.values()), len(groups)):
            for *_, run, row in sorted(group, key=lambda each: each[:2]):
                run.row(*row)


class _Memory:
    def __init__(self, kernel, call, rng):
        self.call, self.extents = call, dict(call.extents)
        for axis in kernel.derived_axes:
            self.extents[axis.name] = self.count(axis.product_of) if axis.product_of else rng.randint(1, 3)
        self.skipped_copies = {t.name: t.copy.tensor for t in kernel.temporaries if self.is_needless(t.copy)}
        self.temporaries = {
            each.name: (
                each,
                np.full([self.extents[a] for a in each.axes], _GARBAGE, NUMPY_DTYPES[each.dtype]),
            )
            for each in kernel.temporaries
        }

    def count(self, axes):
        return math.prod(self.extents[axis] for axis in axes)

    def is_needless(self, copy):
        tensors = self.call.tensors
        if not copy or copy.tensor not in tensors:
            return False
        return not any(np.shares_memory(tensors[copy.tensor], tensors.get(n, ())) for n in copy.apart_from)

    def broadcast_dimensions(self, name):
        """Those of `...` along which a `like` result is."""
        leading, shape = self.call.leading, self.call.tensors[name].shape
        own = shape[: len(shape) - len(self.call.op.parameter(name).shape.dimensions)]
        return [d for d, size in enumerate((1,) * (len(leading) - len(own)) + own) if size != leading[d]]

    def takes(self, stage, store):
        name = store.access.tensor
        if name in self.temporaries:
            return name not in self.skipped_copies
        if name not in self.call.tensors:
            assert store.access.optional
            return False
        if stage.broadcast or isinstance(store, k.WholeStore):
            return bool(stage.broadcast) == bool(self.broadcast_dimensions(name))
        return True

    def load(self, access, point):
        if access.tensor not in self.temporaries and access.tensor not in self.call.tensors:
            assert access.optional
            return np.zeros((), NUMPY_DTYPES[access.dtype.compute])
        array, index = self.locate(access, point)
        return widen(np.asarray(array[index]))

    def locate(self, access, point):
        """An array and an index into it."""
        call, point = self.call, point | dict(access.fixed)
        name = self.skipped_copies.get(access.tensor, access.tensor)
        if name in self.temporaries:
            temporary, array = self.temporaries[name]
            return array, tuple(point[axis] for axis in temporary.axes)
        tensor, array = call.op.parameter(name), call.tensors[name]
        assert dtype_of(array) is access.dtype
        index = []
        if tensor.shape.leading:
            # One dimension more, since `...` may have none.
            array = array[(None,) * (1 + len(full_shape(tensor, call.leading, call.extents)) - array.ndim)]
            positions = np.unravel_index(point[LEADING], (1, *call.leading))
            index = [at * (size > 1) for at, size in zip(positions, array.shape, strict=False)]
        for axes in tensor.shape.dimensions:
            index.append(self.flat(axes, point))
        return array, tuple(index)

    def flat(self, axes, point):
        position = np.int64(0)
        for axis in axes:
            position = position * self.extents[axis] + point[axis]
        return position

    def number(self, extent):
        match extent:
            case int():
                return extent
            case str():
                return int(self.call.attributes[extent])
            case body.Size(axes):
                return self.count(axes)
        exact = _FORMULAS[extent.function](*map(self.number, extent.operands))
        return (exact + 2**63) % 2**64 - 2**63


class _StageRun:
    def __init__(self, stage, memory, rng):
        self.stage, self.memory, self.rng = stage, memory, rng
        self.stores = [store for store in stage.stores if memory.takes(stage, store)]

    def points(self, axes):
        return itertools.product(*(range(self.memory.extents[axis]) for axis in axes))

    def rows(self):
        """For each, its place, the places of its elements, and their number."""
        stage, memory = self.stage, self.memory
        points = list(self.points(stage.inner))
        columns = np.array(points, np.int64).reshape(len(points), len(stage.inner)).T
        for row in self.points(axis for axis in stage.outer if axis not in stage.inner):
            at = dict(zip((a for a in stage.outer if a not in stage.inner), map(np.int64, row), strict=True))
            if not stage.broadcast:
                yield at, dict(zip(stage.inner, columns, strict=True)), len(points)
                continue
            leading, summed = memory.call.leading, memory.broadcast_dimensions(stage.broadcast)
            numbers = np.arange(math.prod(leading)).reshape(leading)
            for kept in np.ndindex(*(1 if d in summed else size for d, size in enumerate(leading))):
                terms = numbers[
                    tuple(slice(None) if d in summed else at for d, at in enumerate(kept))
                ].ravel()
                yield at | {"kept": kept}, {LEADING: terms}, len(terms)

    def clear_partial_sums(self):
        for store in self.stores:
            if isinstance(store, k.PartialSums):
                self.memory.temporaries[store.access.tensor][1][...] = 0

    def row(self, at, along, length):
        stage, known, first = self.stage, {}, self.stores[0]

        def terms(steps):
            values = self.evaluate(steps, at | along, known)
            return [np.broadcast_to(values[step], length) for step in steps]

        scanned = following(stage.steps, lambda step: isinstance(step, k.Scan))
        for reductions in stage.passes():
            known |= {s: self.reduce(s, *terms(s.operands)) for s in reductions if s not in scanned}
        if stage.broadcast:
            return self.store_broadcast_sums(at, known)
        if isinstance(first, k.SortedScatter):
            return self.add_by_key(first, at, *terms(first.operands))
        if isinstance(first.value, k.TopK):
            self.select(first, at, *terms(first.value.operands))
            for store in self.stores[1:]:
                self.store(store, at, self.evaluate([store.value], at, known)[store.value])
            return None
        scans = {s: self.scan(s, *terms(s.operands)) for s in stage.steps if isinstance(s, k.Scan)}
        for step in (each for each in stage.steps if each in scanned and isinstance(each, k.Reduce)):
            assert step.function != "cutoff"
            users = following(stage.steps, lambda each, final=step: final in each.operands)
            assert not any(isinstance(each, k.Reduce) or stage.varies(each) for each in users)
            assert not any(stage.varies(s) and {step, *users} & set(s.operands) for s in stage.stores)
            values = self.evaluate(step.operands, at | along, known | scans)
            known[step] = self.reduce(step, *(np.broadcast_to(values[e], length) for e in step.operands))
        pieces = [([store for store in self.stores if not stage.varies(store)], at, known)]
        for piece in np.array_split(np.arange(length), 2):
            point = at | {axis: positions[piece] for axis, positions in along.items()}
            own = {step: values[piece] for step, values in scans.items()}
            pieces.append(([store for store in self.stores if stage.varies(store)], point, known | own))
        for stores, point, given in self.rng.sample(pieces, len(pieces)):
            values = self.evaluate([step for store in stores for step in store.operands], point, given)
            for store in stores:
                adds_f64 = getattr(store, "update", None) is k.Update.ADD and store.value.dtype is DType.F64
                assert store.axes == set(point)
                assert adds_f64 or store.value.dtype is store.access.dtype.compute
                self.store(store, point, *(values[step] for step in store.operands))

    def reduce(self, step, *terms):
        assert step.over == set(self.stage.inner) and step.axes <= set(self.stage.outer)
        if step.function not in ("argmax", "argmin") or not len(terms[0]):
            return builtins.reduce(step.function, terms[0], (0,), *terms[1:] * (step.function == "cutoff"))
        order = np.argsort(terms[1])
        return np.asarray(terms[1][order][builtins.reduce(step.function, terms[0][order], (0,))])

    def scan(self, step, *terms):
        assert (step.along,) == self.stage.inner
        way = slice(None, None, -1 if step.reverse else 1)
        values = builtins.scan(step.function, 0, *(each[way] for each in terms))
        return (np.insert(values, 0, _GARBAGE)[:-1] if step.exclusive else values)[way]

    def select(self, store, at, values, positions):
        assert store.value.over == set(self.stage.inner)
        order, count = np.argsort(positions), self.memory.extents[store.value.along]
        best = np.append(positions[order], -1)[argtopk(values[order], count)]
        self.store(store, at | {store.value.along: np.arange(count)}, best)

    def store_broadcast_sums(self, at, known):
        for store in self.stores:
            # No flat position names a sum over no elements.
            array = self.memory.call.tensors[store.access.tensor]
            dimensions = self.memory.call.op.parameter(store.access.tensor).shape.dimensions
            array = array[(None,) * (1 + len(at["kept"]) + len(dimensions) - array.ndim)]
            rest = (self.memory.flat(axes, at | dict(store.access.fixed)) for axes in dimensions)
            array[(0, *at["kept"], *rest)] = convert(known[store.value], store.access.dtype)

    def add_by_key(self, store, at, values, *positions):
        assert self.stores == [store] and store.over == set(self.stage.inner)
        keyed = [axis for axis, affine in zip(store.indexed, store.affine, strict=True) if not affine]
        keys = positions[store.positions.index(store.key)]
        for key in np.unique(keys[keys != -1]):
            digits = np.unravel_index(key, [self.memory.extents[axis] for axis in keyed])
            named = dict(zip(store.indexed, (each[0] for each in positions), strict=True))
            named |= dict(zip(keyed, digits, strict=True))
            total = builtins.reduce("any" if values.dtype == bool else "sum", values[keys == key], (0,))
            self.store(store, at, total, *named.values())

    def store(self, store, point, value, *positions):
        update = k.Update.REPLACE
        if isinstance(store, k.PartialSums):
            part = self.rng.randrange(self.memory.extents[store.parts])
            point, update = point | {store.parts: np.int64(part)}, k.Update.ADD
        elif isinstance(store, k.Scatter):
            inside, point = self.subscripted(store, positions, point)
            inside, value, *places = np.broadcast_arrays(np.atleast_1d(inside), value, *point.values())
            point = {axis: each[inside] for axis, each in zip(point, places, strict=True)}
            value, update = value[inside], store.update
        array, index = self.memory.locate(store.access, point)
        if update is k.Update.ADD_ATOMICALLY:
            np.add.at(array, tuple(np.broadcast_arrays(*index, value)[:-1]), value)
        elif np.size(value):
            value = widen(np.asarray(array[index])) + value if update is k.Update.ADD else value
            *index, value = np.broadcast_arrays(*index, convert(np.asarray(value), store.access.dtype))
            array[tuple(index)] = value

    def subscripted(self, item, positions, point):
        """Whether the positions of a gather or a scatter are in range, and the point that they name."""
        memory, inside, named = self.memory, np.True_, {axis: point[axis] for axis in item.access.axes}
        for axis, position, affine in zip(item.indexed, positions, item.affine, strict=True):
            assert position.dtype == np.int64 and axis not in named
            if affine:
                terms = (point[along] * np.int64(memory.number(factor)) for along, factor in affine.factors)
                assert np.all(sum(terms, np.int64(memory.number(affine.offset))) == position)
            named[axis] = np.clip(position, 0, max(0, memory.extents[axis] - 1))
            inside = inside & (position >= 0) & (position < memory.extents[axis])
        return inside, named

    def evaluate(self, wanted, point, known):
        values = dict(known)
        for step in self.stage.needed_for(wanted, known):
            values[step] = np.asarray(self.step(step, [values[operand] for operand in step.operands], point))
            assert dtype_of(values[step]) is step.dtype, step
            assert step.axes <= set(point) and (values[step].ndim == 0 or self.stage.varies(step)), step
        return values

    def step(self, step, operands, point):
        memory, dtype = self.memory, NUMPY_DTYPES[step.dtype]
        match step:
            case k.Immediate():
                return np.array(step.value, dtype)
            case k.Attribute():
                return np.array(memory.call.attributes[step.parameter], dtype)
            case k.Present():
                return step.tensor in memory.call.tensors
            case k.Size():
                return np.array(memory.count(step.of), dtype)
            case k.Index():
                return point[step.axis]
            case k.FlatIndex():
                return memory.flat(step.of, point)
            case k.Load():
                return memory.load(step.access, point)
            case k.Gather():
                inside, named = self.subscripted(step, operands, point)
                zero = np.zeros((), dtype)
                return np.where(inside, memory.load(step.access, named), zero) if np.any(inside) else zero
            case k.Cast():
                return widen(convert(operands[0], step.to))
            case k.ToBits():
                return bits.to_bits(operands[0], step.of)
            case k.FromBits():
                return bits.from_bits(operands[0], step.of)
        assert len({operand.dtype for operand in operands[step.function == "where" :]}) == 1, step
        return builtins.apply(step.function, *operands)
