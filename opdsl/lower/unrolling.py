"""Which short constant axes are written out, slice by slice, in each reduction, scan and store."""

import itertools
from collections.abc import Collection, Iterable, Iterator, Sequence

from opdsl.lower.short_rows import BEATS
from opdsl.model import Op
from opdsl.model import body as nodes

_LONGEST_SLICED = 8
_MOST_COPIES = 16
LONGEST_RECORD = 32
"""One axis may have so many slices, and so may a store that then has no short axis left."""


class Unrolling:
    def __init__(self, op: Op, asked: Collection[str], *, fuse: bool) -> None:
        assert op.body is not None
        self.op = op
        self.fuse = fuse
        self.axes = {
            axis for axis in _sliced_axes(op.body) if 0 < op.constant_size([axis]) <= _LONGEST_SLICED
        }
        self.axes.update(axis for axis in asked if 0 < op.constant_size([axis]) <= LONGEST_RECORD)

    def among(self, axes: Iterable[str]) -> list[str]:
        """As many of the axes as there is room for, from the first on."""
        chosen: list[str] = []
        for axis in filter(self.axes.__contains__, axes):
            if not chosen or self.op.constant_size([*chosen, axis]) <= _MOST_COPIES:
                chosen.append(axis)
        return chosen

    def slices(self, axes: Iterable[str]) -> list[dict[str, int]]:
        return self._points(self.among(axes))

    def stored_slices(self, axes: Sequence[str]) -> list[dict[str, int]]:
        short = [axis for axis in axes if axis in self.axes]
        is_one_record = self.fuse and self.op.constant_size(short) <= LONGEST_RECORD
        return self._points(short) if is_one_record else self.slices(short)

    def takes_whole(self, function: str, axes: Sequence[str]) -> bool:
        """Whether a selection or a scan is written out. It is along all its axes, or along none."""
        is_short = function in BEATS or self.op.constant_size(axes) <= _MOST_COPIES
        return is_short and len(self.among(axes)) == len(axes)

    def _points(self, axes: Sequence[str]) -> list[dict[str, int]]:
        positions = itertools.product(*(range(self.op.constant_size([axis])) for axis in axes))
        return [dict(zip(axes, each, strict=True)) for each in positions]


def _sliced_axes(body: nodes.Body) -> Iterator[str]:
    """One work-item takes all positions of such an axis, so it can read them all before it writes any."""
    for item in (*body.writes, *(value.node for value in body.values)):
        if isinstance(item, nodes.Store | nodes.Load):
            yield from dict(item.fixed)
        elif isinstance(item, nodes.Slice):
            yield item.axis
