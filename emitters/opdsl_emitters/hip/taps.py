"""Finds the loads that are taps of one window along the vector, so that an aligned kernel loads it once."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator
from typing import NamedTuple

from opdsl.api import LEADING
from opdsl.api import kernel as k
from opdsl_emitters.hip.vectors import Motion, Vectors, subscripts_of

_FARTHEST = 4
"""Each position beyond the vector takes a load and a register."""


class Tap(NamedTuple):
    load: k.Load | k.Gather
    shift: int
    subscript: k.Affine | None
    """That along the vector, unless the load has the axis as it is."""


def windows(loads: Iterable[k.Load | k.Gather], vectors: Vectors) -> Iterator[list[Tap]]:
    """The taps of each, with one that is shifted first."""
    if vectors.axis in (None, LEADING):
        return
    groups: dict[Hashable, list[Tap]] = defaultdict(list)
    for load in loads:
        subscripts = {each.axis: each.affine for each in subscripts_of(load)}
        if vectors.motion(load) is not Motion.VECTOR or vectors.member_axis(load.access):
            continue
        own = subscripts.pop(last := vectors.layouts[load.access.tensor][-1], None)
        shift = own.offset if own else 0
        is_plain = own.factors == ((vectors.axis, 1),) if own else last in load.access.axes
        if is_plain and all(subscripts.values()) and isinstance(shift, int) and abs(shift) <= _FARTHEST:
            others = frozenset(load.access.axes) - {last}, frozenset(subscripts.items())
            groups[load.access.tensor, load.access.fixed, others].append(Tap(load, shift, own))
    for taps in groups.values():
        if any(tap.shift % vectors.width for tap in taps):
            yield sorted(taps, key=lambda tap: not tap.shift)
