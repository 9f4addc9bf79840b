"""Arrays of intervals: for each element, the values that a correct back end may give."""

import functools
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from attrs import frozen

from opdsl.model import DType
from opdsl.runtime.arrays import Array, convert, dtype_of


def precedes(a: Array, b: Array) -> Any:
    """`a < b`, with -0 before +0."""
    if a.dtype.kind != "f":
        return a < b
    return (a < b) | ((a == b) & np.signbit(a) & ~np.signbit(b))


@frozen(eq=False)
class Range:
    """From `low` to `high`, in a compute type. Both are NaN where the value must be."""

    low: Array
    high: Array
    free: Array
    """Where nothing can be said, such as where a difference of roundings decides between NaN and a number."""

    @classmethod
    def exact(cls, values: Array, free: Any = False) -> "Range":
        return cls(values, values, np.asarray(free))

    @classmethod
    def hull(cls, candidates: Iterable[Array], free: Any) -> "Range":
        listed = list(candidates)
        low = functools.reduce(lambda a, b: np.where(precedes(b, a), b, a), listed)
        high = functools.reduce(lambda a, b: np.where(precedes(a, b), b, a), listed)
        for candidate in listed[1:]:
            free = free | (np.isnan(candidate) != np.isnan(listed[0]))
        return cls(low, high, np.asarray(free))

    @classmethod
    def joined(cls, parts: Iterable["Range"]) -> "Range":
        """A flat copy of their elements."""
        arrays = zip(*((part.low, part.high, part.everywhere_free) for part in parts), strict=True)
        return cls(*(np.concatenate(each, axis=None) for each in arrays))

    @property
    def dtype(self) -> DType:
        return dtype_of(self.low)

    @property
    def is_wide(self) -> Any:
        return self.low < self.high

    @property
    def is_unsure(self) -> Any:
        return self.free | self.is_wide

    @property
    def everywhere_free(self) -> Array:
        """`free`, in the shape of the ends."""
        return np.broadcast_to(self.free, self.low.shape)

    @property
    def magnitude(self) -> Array:
        """The largest finite absolute value among the ends, in f64."""
        sizes = (np.abs(np.where(np.isfinite(end), end, 0), dtype=np.float64) for end in self.ends)
        return np.asarray(functools.reduce(np.maximum, sizes), np.float64)

    @property
    def ends(self) -> list[Array]:
        return [self.low] if self.low is self.high else [self.low, self.high]

    def zeros_inside(self) -> list[Array]:
        """Each of the two zeros where the range holds it, and else an end."""
        if self.low is self.high:
            return []
        zeros = (np.array(zero).astype(self.low.dtype) for zero in (-0.0, 0.0))
        return [np.where(self.holds(zero), zero, self.low) for zero in zeros]

    def holds(self, values: Array) -> Any:
        outside = precedes(values, self.low) | precedes(self.high, values)
        return ~outside & (np.isnan(values) == np.isnan(self.low))

    def map(self, move: Callable[[Array], Array]) -> "Range":
        """Moves elements about."""
        low = move(self.low)
        return Range(low, low if self.low is self.high else move(self.high), move(self.everywhere_free))

    def unless(self, free: Any) -> "Range":
        return Range(self.low, self.high, np.asarray(self.free | free))

    def cast(self, to: DType) -> "Range":
        """As `cast` rounds. Like a value, the range is then of the compute type."""
        ends, free = self.ends, self.free
        if to is DType.BOOL:
            ends = ends + self.zeros_inside()
        elif to.is_integer and self.dtype.is_integer:
            free = free | (self.is_wide & ((self.low < to.lowest) | (self.high > to.highest)))  # It may wrap.
        return Range.hull((convert(convert(end, to), to.compute) for end in ends), free)

    def widened(self, error: Any, dtype: DType) -> "Range":
        """Allows an absolute error in finite values, and rounds to `dtype`."""
        low, high = (end.astype(np.float64) for end in (self.low, self.high))
        low = np.where(np.isfinite(low) & (error > 0), low - error, low)
        high = np.where(np.isfinite(high) & (error > 0), high + error, high)
        return Range(convert(low, dtype), convert(high, dtype), self.free)
