"""Finds the loads that are taps of one window along the vector, so that an aligned kernel loads it once."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator
from typing import NamedTuple

from opdsl.api import LEADING
from opdsl.api import kernel as k
from opdsl_emitters.hip.unrolling import LONGEST_STEP
from opdsl_emitters.hip.vectors import Motion, Vectors, subscripts_of

_FARTHEST = 31
"""All that lies between the vector and a tap takes registers."""


class Tap(NamedTuple):
    load: k.Load | k.Gather
    shift: int
    subscript: k.Affine | None
    """That along the vector, unless the load has the axis as it is."""
    step: int
    """How far it moves for each element."""


def windows(loads: Iterable[k.Load | k.Gather], vectors: Vectors) -> Iterator[list[Tap]]:
    """The taps of each, with one that is shifted first."""
    if vectors.axis in (None, LEADING):
        return
    groups: dict[Hashable, list[Tap]] = defaultdict(list)
    for load in loads:
        if vectors.motion(load) is Motion.NONE or vectors.member_axes(load.access):
            continue
        subscripts = {each.axis: each.affine for each in subscripts_of(load)}
        if not all(subscripts.values()):
            continue
        own = subscripts.pop(last := vectors.layouts[load.access.tensor][-1], None)
        axes = frozenset(load.access.axes) - {last}
        elsewhere = axes.union(*(dict(each.factors) for each in subscripts.values() if each))
        if vectors.axis not in elsewhere and (tap := _tap(load, own, vectors)):
            others = load.access.fixed, axes, frozenset(subscripts.items())
            groups[load.access.tensor, others, tap.step].append(tap)
    for taps in groups.values():
        if taps[0].step > 1 or any(tap.shift % vectors.width for tap in taps):
            yield sorted(taps, key=lambda tap: not tap.shift)


def _tap(load: k.Load | k.Gather, subscript: k.Affine | None, vectors: Vectors) -> Tap | None:
    """Of a load that moves with the vector, and only along its last axis."""
    match subscript:
        case None:
            return Tap(load, 0, None, 1)
        case k.Affine(factors=((_, int(step)),), offset=int(shift)):
            if 0 < step <= LONGEST_STEP and abs(shift) <= _FARTHEST:
                return Tap(load, shift, subscript, step)
    return None
