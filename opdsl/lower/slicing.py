"""Finds the values to keep in temporaries, so that slices of slices do not multiply without end.

Slices move into the loads. So where each of n steps takes both halves of the step before, as in a Hadamard
transform, every result would load 2 ** n elements.
"""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TypeAlias

from opdsl.lower.unrolling import LONGEST_RECORD, Unrolling
from opdsl.model import body as nodes

_Operands: TypeAlias = Callable[[nodes.ValueId], Iterable[nodes.ValueId]]

_MOST_SLICES_OF_PART = 16
_MOST_SLICES_UNCUT = 64
"""Without `fuse`, since some such back ends have no temporaries."""


class SlicePlan:
    """Decides where a chain of slices is cut by a temporary."""

    def __init__(self, unrolling: Unrolling, operands_of: _Operands) -> None:
        assert unrolling.op.body is not None
        self._op, self._values, self._operands_of = unrolling.op, unrolling.op.body.values, operands_of
        self.kept: set[nodes.ValueId] = set()
        """The values that are stored whole, and whose users load them."""
        self.sliced: dict[nodes.ValueId, set[str]] = {}
        """The axes that are sliced between a value and what it loads."""
        written = (axis for tensor in self._op.written for axis in tensor.shape.axes)
        self._summed = unrolling.axes.intersection(written if unrolling.fuse else ())
        """In the chain's derivative, sums along these take the place of its slices."""
        self._positions: dict[str, set[int]] = {}
        for value in self._values:
            for axis, position in self._own_slices(value.node):
                self._positions.setdefault(axis, set()).add(position)
        most_uncut = LONGEST_RECORD if unrolling.fuse else _MOST_SLICES_UNCUT
        if self._slice_count(self._positions) <= most_uncut:
            return
        self._follow(math.inf)
        longest = max(map(self._slice_count, self.sliced.values()))
        if longest > most_uncut:
            # Two even halves leave longer runs of memory than a long part and a short one.
            half = _MOST_SLICES_OF_PART // 2
            self._follow(half if longest <= half**2 else _MOST_SLICES_OF_PART)

    def _own_slices(self, node: nodes.Node) -> Iterator[tuple[str, int]]:
        if isinstance(node, nodes.Slice):
            yield node.axis, node.position
        elif isinstance(node, nodes.Load):
            yield from node.fixed
        elif isinstance(node, nodes.Reduce) and node.function == "sum" and len(node.over) == 1:
            for axis in self._summed.intersection(node.over):
                yield from ((axis, position) for position in range(self._op.constant_size([axis])))

    def _follow(self, most_slices: float) -> None:
        """Keeps each value whose further slices would be too many."""
        # A temporary has no check that a position is in range.
        unchecked = {axis for axis in self._positions if not self._op.constant_extent(axis)}
        for number, value in enumerate(self._values):
            own = {axis for axis, _ in self._own_slices(value.node)}
            operands = [each for each in self._operands_of(number) if each not in self.kept]
            for operand in operands if own else ():
                before = self.sliced[operand]
                is_growing = self._slice_count(before | own) > max(most_slices, self._slice_count(before))
                if before and is_growing and unchecked.isdisjoint(self._values[operand].axes):
                    self.kept.add(operand)
            self.sliced[number] = own.union(*(self.sliced[e] for e in operands if e not in self.kept))

    def _slice_count(self, axes: Iterable[str]) -> int:
        return math.prod(len(self._positions[axis]) for axis in axes)

    def best_to_unroll(self, value: nodes.ValueId, axes: Sequence[str]) -> tuple[str, ...]:
        """The axes whose positions share their loads come first. In a chain that is cut, no others gain."""
        shared = tuple(axis for axis in axes if axis in self.sliced.get(value, ()))
        return shared if self.kept else (*shared, *(axis for axis in axes if axis not in shared))
