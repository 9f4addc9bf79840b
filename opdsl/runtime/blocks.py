"""Parts of an op's index space, and arrays that have one dimension for each of some axes."""

import math
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from attrs import evolve, field, frozen

from opdsl.model.body import ValueId
from opdsl.runtime.arrays import Array

Axes = tuple[str, ...]

BLOCK_POINTS = 1 << 17
"""Enough to hide the cost of a NumPy call, and few enough to stay in a cache."""


@frozen(eq=False)
class Block:
    """A run of positions along every axis."""

    spans: Mapping[str, range]
    known: dict[tuple[ValueId, tuple[range, ...]], Any] = field(factory=dict)
    """Values that were computed for it, by the spans of their axes. They are dropped with it."""

    def along(self, axes: Axes) -> tuple[range, ...]:
        return tuple(self.spans[axis] for axis in axes)

    def shape(self, axes: Axes) -> tuple[int, ...]:
        return tuple(map(len, self.along(axes)))

    def points(self, axes: Axes) -> int:
        return math.prod(self.shape(axes))

    def part(self, array: Array, axes: Axes) -> Array:
        index: Any = (*(slice(span.start, span.stop) for span in self.along(axes)), ...)
        return np.asarray(array[index])

    def along_one(self, array: Array, axes: Axes, axis: str) -> Array:
        """Its part along one axis, of an array that has the whole of that."""
        span = self.spans[axis]
        return array[(slice(None),) * axes.index(axis) + (slice(span.start, span.stop),)]

    def pieces(self, axes: Axes, most_points: int) -> "Iterator[Block]":
        """In row-major order."""
        if self.points(axes) <= most_points:
            yield self
        else:
            for half in (0, 1):
                yield from self.halved(axes, half).pieces(axes, most_points)

    def moved(self, spans: Mapping[str, range]) -> "Block":
        return evolve(self, spans={**self.spans, **spans})

    def halved(self, axes: Axes, half: int) -> "Block":
        """Half 0 or 1, along the `outermost` of the axes."""
        span = self.spans[axis := self.outermost(axes)]
        part = span[len(span) // 2 :] if half else span[: len(span) // 2]
        return Block({**self.spans, axis: part}, dict(self.known))

    def outermost(self, axes: Axes) -> str:
        """The first that has several positions."""
        return next(axis for axis in axes if len(self.spans[axis]) > 1)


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
