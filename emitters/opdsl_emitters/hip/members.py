"""Finds the slices that are declared side by side, and so can be the members of one operand."""

from collections.abc import Iterable, Iterator

from attrs import evolve

from opdsl.api import kernel as k
from opdsl_emitters.hip.vectors import Memory, Motion, Vectors, subscripts_of


def grouped(items: Iterable[Memory], vectors: Vectors) -> Iterator[dict[int, Memory]]:
    """By member, if they fill enough of their vectors. One that stays alone has the key -1."""
    groups: dict[object, dict[int, Memory]] = {}
    for item in items:
        axes, subscripts = vectors.member_axes(item.access), subscripts_of(item)
        is_plain = all(each.affine for each in subscripts) and getattr(item, "update", "replace") == "replace"
        if axes and is_plain and vectors.motion(item) in (Motion.VECTOR, Motion.REVERSED):
            fixed, member = dict(item.access.fixed), 0
            for axis in reversed(axes):
                member = member * axes[axis] + fixed.pop(axis)
            rest = evolve(item.access, fixed=tuple(fixed.items()))
            key = (type(item), rest, *(each[:2] for each in subscripts))
            if member not in groups.get(key, ()):
                groups.setdefault(key, {})[member] = item
                continue
        groups[id(item)] = {-1: item}
    for group in groups.values():
        first = next(iter(group.values()))
        count = vectors.members(first.access)
        if -1 not in group and 1 < count <= len(group) * (1 if isinstance(first, k.Store) else 2):
            yield group
        else:
            yield from ({-1: item} for item in group.values())
