"""Scatters on arrays. An offset is flat and row-major, and -1 where the write is skipped."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from opdsl.model import DType
from opdsl.runtime.arrays import Array, convert, widen
from opdsl.runtime.blocks import Axes, Block, arrange


def offsets(extents: Mapping[str, int], positions: Mapping[str, Any], axes: Axes, block: Block) -> Array:
    """For each point of the block, where it writes in a tensor of those extents."""
    flat, inside = np.zeros(block.shape(axes), np.int64), np.ones((), bool)
    for axis, extent in extents.items():
        if axis in positions:
            position = positions[axis]
        else:
            position = arrange(np.arange(block.spans[axis].start, block.spans[axis].stop), (axis,), axes)
        inside = inside & (position >= 0) & (position < extent)
        flat = flat * extent + np.where(inside, position, 0)
    return np.where(inside, flat, -1)


def assign(before: Array, offsets: Array, values: Array) -> Array:
    """Of the values for one element, the last stays."""
    named, last = np.unique(offsets.ravel()[::-1], return_index=True)
    after = before.flatten()
    after[named[named >= 0]] = values.ravel()[::-1][last[named >= 0]]
    return after.reshape(before.shape)


def start_tally(before: Array) -> Array:
    """Two flat rows: each element's total so far, floats in f64; and whether any position has named it."""
    total = widen(before).ravel()
    return np.stack([total, np.zeros_like(total)]).astype(np.float64 if total.dtype.kind == "f" else np.int64)


def add(tally: Array, offsets: Array, values: Array) -> Array:
    tally, inside = tally.copy(), offsets >= 0
    np.add.at(tally[0], offsets[inside], values[inside].astype(tally.dtype))
    tally[1, offsets[inside]] = 1
    return tally


def finish_tally(summed: DType, dtype: DType, before: Array, tally: Array) -> Array:
    """An element that no position names keeps its bits."""
    after, named = before.flatten(), tally[1] != 0
    after[named] = convert(convert(tally[0, named], summed), dtype)
    return after.reshape(before.shape)
