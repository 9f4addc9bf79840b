"""Values like those of a real call, for tensors of any size."""

import math

import numpy as np
from attrs import evolve

from opdsl.model.positions import computed_subscripts, sources
from opdsl.runtime.arrays import Array
from opdsl.runtime.target import Call, TensorLayout
from opdsl.verify.positions import Positions
from opdsl.verify.samples import Data, sample

# Primes, so that no two rows are alike.
_MOST_VALUES, _MOST_POSITIONS = 100_003, 1_000_003


def typical_values(call: Call) -> dict[str, Array]:
    """For each `TensorLayout` of a call, the values to repeat through its memory, from its first element on.

    Floats are normal, and positions are in range and spread widely.
    """
    rng, positions = np.random.default_rng(0), Positions(call.op)
    values = {
        name: sample(rng, Data.NORMAL, layout.dtype, (min(_span(layout), _MOST_VALUES),))
        for name, layout in call.tensors.items()
    }
    names = [name for name in positions.axes if name in call.tensors and call.tensors[name].dtype.is_integer]
    for name in names:
        layout: TensorLayout = call.tensors[name]
        bound = max(1, min(*(call.extents[axis] for axis in positions.axes[name]), int(layout.dtype.highest)))
        count = min(_span(layout), _MOST_POSITIONS)
        values[name] = rng.choice(bound, count, replace=count > bound).astype(values[name].dtype)
    # Finding the range of a position that is computed from several integers takes running the body.
    if names and _has_few_positions(call):
        tensors = {name: np.broadcast_to(values[name][0], each.shape) for name, each in call.tensors.items()}
        for name, fitting in (positions.in_range(evolve(call, tensors=tensors)) or {}).items():
            offsets = np.tensordot(call.tensors[name].strides, np.indices(fitting.shape), 1).astype(np.int64)
            values[name][offsets % len(values[name])] = fitting
    return values


def _span(layout: TensorLayout) -> int:
    pairs = zip(layout.shape, layout.strides, strict=True)
    return 1 + sum(abs(stride) * max(0, size - 1) for size, stride in pairs)


def _has_few_positions(call: Call) -> bool:
    body = call.op.body
    assert body is not None
    places = [each.position for each in computed_subscripts(call.op)]
    counts = [math.prod(call.extents[axis] for axis in body.values[place].axes) for place in places]
    counts += (math.prod(call.tensors[name].shape) for name in sources(body, places) & call.tensors.keys())
    return max(counts) <= _MOST_POSITIONS
