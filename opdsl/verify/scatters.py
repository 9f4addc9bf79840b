"""What a scatter may leave in a tensor. Offsets are flat, and -1 where a write is skipped."""

from collections.abc import Iterable, Mapping

import numpy as np
from attrs import frozen

from opdsl.model import DType
from opdsl.runtime import scatters
from opdsl.runtime.arrays import Array
from opdsl.runtime.blocks import Axes, Block
from opdsl.verify import reductions
from opdsl.verify.folds import Runs
from opdsl.verify.ranges import Range, precedes


def offsets(extents: Mapping[str, int], positions: Mapping[str, Range], axes: Axes, block: Block) -> Range:
    """Where a position is not certain, the offset is free, and its ends enclose all that it may name."""
    sure = scatters.offsets(extents, {axis: at.low for axis, at in positions.items()}, axes, block)
    is_unsure = sum((at.is_unsure for at in positions.values()), np.False_)
    if not np.any(is_unsure):
        return Range.exact(sure)
    first = {axis: np.where(at.free, 0, at.low).clip(0) for axis, at in positions.items()}
    last = {
        axis: np.where(at.free, extents[axis], at.high).clip(max=extents[axis] - 1)
        for axis, at in positions.items()
    }
    low, high = (scatters.offsets(extents, end, axes, block) for end in (first, last))
    is_outside = (low < 0) | (high < 0)
    return Range(np.where(is_outside, -1, low), np.where(is_outside, -1, high), is_unsure & ~is_outside)


@frozen(eq=False)
class Scattered:
    """The values of one statement, grouped by the element that they name."""

    elements: Array
    """Their offsets, rising."""
    runs: Runs
    values: Range
    in_doubt: Array
    """For every element of the tensor, whether a position that is not certain may name it."""

    @classmethod
    def of(cls, contributions: Iterable[tuple[Range, Range]], size: int) -> "Scattered":
        at, values = (Range.joined(parts) for parts in zip(*contributions, strict=True))
        edges = np.bincount(at.low[at.free], minlength=size + 1)
        edges -= np.bincount(at.high[at.free] + 1, minlength=size + 1)
        kept = np.flatnonzero((at.low >= 0) & ~at.free)
        order = kept[np.argsort(at.low[kept], kind="stable")]
        elements, starts = np.unique(at.low[order], return_index=True)
        return cls(elements, Runs(starts), values.map(lambda a: a[order]), edges.cumsum()[:size] > 0)

    @property
    def counts(self) -> Array:
        return np.asarray(self.runs.count(self.values.low))

    def assigned(self, before: Range) -> Range:
        """An element that is named more than once lies among its values."""
        values, runs, is_nan = self.values, self.runs, np.isnan(self.values.low)
        ends = [runs(np.minimum, values.low), runs(np.maximum, values.high)]
        if values.dtype.is_float:  # NumPy keeps either zero.
            zero = values.low.dtype.type(0)
            ends[0] = np.where(runs(np.logical_or, precedes(values.low, zero)), -np.abs(ends[0]), ends[0] + 0)
            ends[1] = np.where(
                runs(np.logical_and, precedes(values.high, zero)), -np.abs(ends[1]), ends[1] + 0
            )
        may_be_nan = runs(np.logical_or, is_nan) & ~runs(np.logical_and, is_nan)
        return self._put(before, Range(ends[0], ends[1], runs(np.logical_or, values.free) | may_be_nan))

    def added(self, before: Range, dtype: DType) -> Range:
        """Each sum starts from the element, and is rounded once to `dtype`."""
        summed, starts = self.values.dtype, self.runs.starts
        first = Range.joined([before]).map(lambda a: a[self.elements]).cast(summed)
        order = np.argsort(np.concatenate([starts, np.arange(self.values.low.size)]), kind="stable")
        terms = Range.joined([first, self.values]).map(lambda a: a[order])
        total = reductions.total(terms, Runs(starts + np.arange(starts.size)))
        return self._put(before, total.cast(summed).cast(dtype))

    def holds(self, found: Array) -> Array:
        """For each of `elements`, whether the flat tensor has one of its values there."""
        beside = np.repeat(found[self.elements], self.counts)
        return self.runs(np.logical_or, self.values.holds(beside) | self.values.free)

    def _put(self, before: Range, new: Range) -> Range:
        flat = Range.joined([before])
        after = Range(flat.low, flat.high.copy(), flat.free)
        after.low[self.elements], after.high[self.elements] = new.low, new.high
        after.free[self.elements] = new.free
        return after.unless(self.in_doubt).map(lambda a: a.reshape(before.low.shape))
