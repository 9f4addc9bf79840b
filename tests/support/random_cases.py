"""Seeded random calls of any op, and the check of a function against the reference on them.

    for case in random_cases(op, seed=0, count=20, elements=5000):
        assert_agrees(case, ops[op.name])                       # NumPy arrays
        assert_agrees(case, ops[op.name], TorchMemory("cuda"))  # with negative_strides=False

The check is that of `opdsl verify`: bit for bit wherever the language leaves a back end no choice, within a
proved bound elsewhere, and no write outside the results. So it is never flaky, whatever the data.
"""

import contextlib
import math
import random

import numpy as np

from opdsl import limits
from opdsl.model import LEADING
from opdsl.model.checks import ShapeError
from opdsl.model.shapes import full_shape
from opdsl.runtime.arrays import NUMPY_DTYPES, convert, widen
from opdsl.verify.case import Case, judge
from opdsl.verify.memory import Placed, lay_out
from opdsl.verify.patterns import Pattern, positions
from opdsl.verify.recipes import all_extents, free_extents
from opdsl.verify.roles import Roles
from opdsl.verify.samples import Data, sample
from opdsl.verify.structure import Structure

SIZES = [1, 1, 2, 2, 3, 3, 4, 4, 5, 7, 8, 8, 16, 17, 24, 32, 33, 64, 65, 100, 128, 257, 1000, 1024, 4099]
DATA = [*(data for data in Data if data is not Data.TINY), Data.NORMAL, Data.WHOLE, Data.WHOLE]


def assert_agrees(case, function, memory=None):
    """Gives the verdict, which counts the elements that were held exactly, to a bound, and to nothing."""
    verdict = judge(case, function, memory)
    assert verdict.fault is None, f"{verdict.fault}\nin {case}"
    return verdict


def random_cases(op, seed, count, **options):
    return (random_case(op, f"{seed}.{number}", **options) for number in range(count))


def random_case(op, seed, *, instance=None, elements=2000, negative_strides=True, data=None, extents=None):
    """`elements` bounds the product of the free extents. `extents` fixes some; that of "..." is a shape."""
    rng = random.Random(f"{op.name} {seed}")
    values = np.random.default_rng(rng.getrandbits(64))
    instance = instance or rng.choice(list(op.instances()))
    data = data or rng.choice(DATA)
    attributes = {}
    for each in op.attributes:
        if each.default is None or rng.random() < 0.3:
            attributes[each.name] = widen(
                sample(values, Data.POSITIVE, instance.resolve(each.element), ())
            ).item()
    leading, sizes = _extents(op, rng, elements, extents or {}, attributes)

    passed = [
        tensor for tensor in op.tensors if not tensor.like and (not tensor.optional or rng.random() < 0.6)
    ]
    shapes = {tensor.name: full_shape(tensor, leading, sizes) for tensor in passed}
    _broadcast(op, rng, leading, shapes)
    passed += [result for result in op.results if result.like in shapes]
    shapes |= {tensor.name: shapes[tensor.like] for tensor in passed if tensor.like}
    roles = Roles(Structure(op, instance))
    tensors, is_plain = {}, rng.random() < 0.25
    for tensor in passed:
        dtype, shape = instance.resolve(tensor.element), shapes[tensor.name]
        layout = lay_out(shape)
        if not is_plain:
            layout = random_layout(rng, shape, tensor in op.written, negative_strides)
        if tensor in op.inputs:
            held = sample(values, data, dtype, shape)
            if dtype.is_integer and (reach := roles.reach(tensor.name, sizes)) and values.random() < 0.6:
                held = positions(values, list(Pattern)[values.integers(len(Pattern))], dtype, shape, reach)
            if tensor.name in roles.weights:
                held = convert(np.asarray(np.abs(widen(held))), dtype)
            tensors[tensor.name] = Placed.holding(held, layout, written=tensor.mutable)
        elif (twins := _twins(op, tensor, NUMPY_DTYPES[dtype], shape, tensors)) and rng.random() < 0.5:
            tensors[tensor.name] = rng.choice(twins)
        elif tensor.optional or not _is_implied(op, tensor, tensors) or rng.random() < 0.8:
            tensors[tensor.name] = Placed.blank(NUMPY_DTYPES[dtype], layout)
    return Case(f"seed {seed}, {data} data", op, instance, attributes, tensors)


def random_layout(rng, shape, written=False, negative_strides=True):
    """Permuted, sliced, padded, offset, reversed and (unless it is written) expanded, each by chance."""
    dimensions = range(len(shape))
    steps = [2, 3] + [-1, -1, -2] * negative_strides + [0, 0] * (not written)
    return lay_out(
        shape,
        order=rng.sample(dimensions, len(shape)) if rng.random() < 0.35 else None,
        steps={d: rng.choice(steps) for d in dimensions if rng.random() < 0.35 / len(shape)},
        padding={d: rng.choice([1, 3, 8, 16]) for d in dimensions if rng.random() < 0.35 / len(shape)},
        shift=rng.choice([0, 0, 0, 0, 1, 2, 3, 4, 8]),
    )


def _extents(op, rng, elements, given, attributes):
    """Also sets the attributes that are extents."""
    having = [tensor for tensor in op.tensors if tensor.shape.leading]
    most = min((limits.RANK - len(tensor.shape.dimensions) for tensor in having), default=0)
    rank = min(most, rng.choice([0, 1, 1, 2, 2, 2, 3, 3, 4, 5, 8]))
    leading, names = given.get(LEADING), free_extents(op)
    attribute_names = {each.name for each in op.attributes}
    wanted = [name for name in names if name not in given] + list(range(rank if leading is None else 0))
    known = [op.constant_extent(axis.name) or given.get(axis.name, 1) for axis in op.axes]
    for _ in range(100):
        room, chosen = elements // max(1, math.prod([*known, *(leading or ())])), dict(given)
        for name in rng.sample(wanted, len(wanted)):
            most = max(2, min(room, 100) if name in attribute_names else room)
            chosen[name] = rng.choice([size for size in SIZES if size <= most])
            room //= chosen[name]
            if name not in attribute_names and rng.random() < 0.03:
                chosen[name] = 0
        with contextlib.suppress(ShapeError):  # A computed extent is negative.
            sizes = all_extents(op, {name: chosen[name] for name in names})
            attributes |= {name: sizes[name] for name in attribute_names.intersection(names)}
            return tuple(
                chosen[dimension] for dimension in range(rank)
            ) if leading is None else leading, sizes
    raise AssertionError(f"found no extents for {op.name} within {elements} elements")


def _broadcast(op, rng, leading, shapes):
    """Shrinks inputs' leading dimensions to 1, or drops them, as long as the broadcast shape stays."""
    parts = {x.name: leading for x in op.inputs if x.name in shapes and x.shape.leading}
    for name in rng.sample(list(parts), len(parts)):
        part = tuple(1 if rng.random() < 0.35 else size for size in leading)
        part = part[rng.choice([0, 0, rng.randint(0, len(part))]) :]
        if (
            not op.parameter(name).mutable
            and np.broadcast_shapes(*(parts | {name: part}).values()) == leading
        ):
            parts[name], shapes[name] = part, part + shapes[name][len(leading) :]


def _twins(op, result, dtype, shape, tensors):
    """The inputs that may be passed as this result too."""
    taken = [tensors.get(other.name) for other in op.results]
    return [
        placed
        for source in op.inputs
        if (placed := tensors.get(source.name)) and placed not in taken and op.may_share(result, source)
        if (placed.buffer.dtype, placed.layout.shape) == (dtype, shape) and 0 not in placed.layout.strides
    ]


def _is_implied(op, result, tensors):
    """Whether the passed tensors fix its shape."""
    return set(result.shape.axes) <= {axis for name in tensors for axis in op.parameter(name).shape.axes}
