"""Turns a write at computed positions round into a gather: each element finds the terms that name it."""

import itertools
import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from attrs import evolve, frozen

from opdsl.lower import kernel as k
from opdsl.lower.graph import Graph
from opdsl.lower.polynomials import Linear, Polynomial
from opdsl.lower.rewriting import reached
from opdsl.lower.substitution import save_beside, substitute, unflatten
from opdsl.lower.temporaries import in_order
from opdsl.model import DType

_LONGEST_STRIDE = 4
"""Turned round, a position with a larger factor would mostly be tested in vain."""
_MOST_TERMS = 16
"""That are written out for one element."""
_MOST_SLIDING_TERMS = 32
"""The same, for the taps of one window along the last axis, which share their loads."""
_MOST_TERMS_APART = 4
"""So many are sooner computed again than stored, even if they lie far apart."""
_MOST_COMPARED = 8
"""So many positions are sooner compared with each element than sorted."""
_LONGEST_COMPARED = 32
"""In a row of so many, they are also sooner compared than scattered."""


@frozen
class Write:
    """One statement. Constant subscripts are among its positions."""

    positions: Mapping[str, k.Step]
    value: k.Step
    adds: bool

    def sources(self, target: k.Access) -> set[str]:
        """The axes along which it moves, other than those that it shares with the target."""
        shared = set(target.axes).difference(self.positions)
        return {axis for position in self.positions.values() for axis in position.axes} - shared

    def taps(self, graph: Graph, target: k.Access) -> set[str]:
        """Those of its sources that have a constant extent."""
        return set(filter(graph.op.constant_extent, self.sources(target)))


@frozen
class _Inverse:
    """For each element of the target: where some of its terms come from, and whether they exist."""

    value: k.Step
    positions: dict[str, k.Step]
    conditions: list[k.Step]
    summed: set[str]
    known: dict[k.Step, k.Step]
    """What the write's positions come to."""

    def term(self, graph: Graph) -> k.Step:
        return substitute(graph, self.value, self.positions, self.known)


class _Window(NamedTuple):
    """A position `stride * index(start) + index(tap) + offset`, where `tap` has a constant extent."""

    start: str
    tap: str
    stride: int
    overlaps: int
    """The most windows that have one element."""


class _Wanted(NamedTuple):
    """One way for a position to name an element."""

    value: k.Step
    window: _Window | None = None
    earlier: int = 0
    """The windows between this one and the last that starts at or before the element."""


def gathered(graph: Graph, target: k.Access, write: Write, before: k.Step | None) -> k.Step | None:
    """What the target holds after the write, or None if that cannot be turned round.

    Without `before`, an element that the write does not name may get any value.
    """
    if not (inverses := _inverses(graph, target, write)):
        return before and _slice_by_slice(graph, target, write, before)
    if write.adds:
        assert before
        return _added(graph, target, inverses, before)
    (only,) = inverses
    value = graph.cast(only.term(graph), target.dtype)
    return graph.where_all(only.conditions, value, before) if before else value


def _slice_by_slice(graph: Graph, target: k.Access, write: Write, before: k.Step) -> k.Step | None:
    """A `=` at a few positions of a short row, each of which every element compares with its own."""
    sources = write.sources(target)
    axes = _short_axes(graph, sources, _MOST_COMPARED)
    if write.adds or not (graph.fuse and axes and set(axes) == sources and _has_short_rows(graph, write)):
        return None
    after: k.Step | None = before
    for each in _sliced(graph, write, axes):
        after = after and gathered(graph, target, each, after)
    return after


def _has_short_rows(graph: Graph, write: Write) -> bool:
    """Whether its positions can name so few elements that they name a good share of them."""
    return 0 < graph.op.constant_size(write.positions) <= _LONGEST_COMPARED


def _added(graph: Graph, target: k.Access, inverses: Sequence[_Inverse], before: k.Step) -> k.Step:
    values = [each.term(graph) for each in inverses]
    total, conditions, summed = values[0], inverses[0].conditions, inverses[0].summed
    if summed or inverses[1:]:
        terms = map(graph.where_all, (each.conditions for each in inverses), values)
        total = graph.chain("add", terms)
        total = graph.reduce("sum", summed, total) if summed else total
        is_zero = isinstance(before, k.Immediate) and repr(before.value) in ("0", "0.0")
        if is_zero and summed:
            return graph.cast(total, target.dtype)
        # An element that no position names keeps its bits.
        conditions = [] if is_zero else [_is_named(graph, inverses)]
    total = graph.apply("add", graph.cast(before, total.dtype), total)
    return graph.where_all(conditions, graph.cast(total, target.dtype), before)


def _is_named(graph: Graph, inverses: Sequence[_Inverse]) -> k.Step:
    always = graph.immediate(True, DType.BOOL)
    each_names = (graph.where_all(each.conditions, always) for each in inverses)
    named = graph.chain("logical_or", each_names)
    return graph.reduce("any", inverses[0].summed, named) if inverses[0].summed else named


def _inverses(graph: Graph, target: k.Access, write: Write) -> list[_Inverse]:
    """They all sum over the same axes."""
    found = _by_digits(graph, target, write)
    if not (graph.fuse and write.adds):
        return found
    taps = write.taps(graph, target)
    is_along_memory = any(axis in write.positions for axis in target.axes[-1:])
    repeats = found and _repeats_reads(graph, found, is_along_memory=is_along_memory)
    value = write.value
    if repeats or (found and taps):
        value = save_beside(graph, value, taps, slides=not repeats)
    if value is not write.value:
        write = evolve(write, value=value)
        found = _by_digits(graph, target, write)
    is_filter = is_along_memory and len(found) == len(taps) == 1 and _has_fixed_weights(write, target, taps)
    most = _MOST_SLIDING_TERMS if is_filter else _MOST_TERMS
    if found:
        axes = _short_axes(graph, found[0].summed, most // len(found))
    else:
        # A result had better be filled with zeros, since few of its elements may be named.
        is_result = any(each.name == target.tensor for each in graph.op.results)
        is_sparse = is_result and not _has_short_rows(graph, write)
        axes = [] if is_sparse else _short_axes(graph, write.sources(target), _MOST_COMPARED)
    if not axes:
        return found
    slices = [_by_digits(graph, target, each) for each in _sliced(graph, write, axes)]
    unrolled = [inverse for each in slices for inverse in each]
    are_alike = all(slices) and all(each.summed == unrolled[0].summed for each in unrolled)
    return unrolled if are_alike and len(unrolled) <= most else found


def _has_fixed_weights(write: Write, target: k.Access, taps: set[str]) -> bool:
    """Whether nothing that it reads changes both from tap to tap and from window to window."""
    starts = write.sources(target) - taps
    return not any(
        step.axes & taps and step.axes & starts
        for step in (write.value, *reached([write.value]))
        if isinstance(step, k.Load | k.Gather)
    )


def _short_axes(graph: Graph, axes: set[str], most: int) -> list[str]:
    """Constant ones with at most so many points between them, from the innermost on."""
    chosen: list[str] = []
    for axis in reversed(in_order(graph.op, axes)):
        if 0 < graph.op.constant_size((*chosen, axis)) <= most:
            chosen.append(axis)
    return chosen


def _sliced(graph: Graph, write: Write, axes: Sequence[str]) -> list[Write]:
    slices = []
    for point in itertools.product(*(range(graph.op.constant_extent(axis) or 0) for axis in axes)):
        fixed = dict(zip(axes, map(graph.immediate, point), strict=True))
        positions = {axis: substitute(graph, at, fixed) for axis, at in write.positions.items()}
        slices.append(Write(positions, substitute(graph, write.value, fixed), write.adds))
    return slices


def _repeats_reads(graph: Graph, inverses: Sequence[_Inverse], *, is_along_memory: bool) -> bool:
    """Whether an element has terms that each read on their own. Those along one axis need not."""
    first, *others = inverses
    is_near = is_along_memory or graph.op.constant_size(first.summed) <= _MOST_TERMS_APART
    slides = is_near and len(first.summed) == 1 and all(map(graph.linear, first.positions.values()))
    return bool(others or first.summed) and not slides


def _by_digits(graph: Graph, target: k.Access, write: Write) -> list[_Inverse]:
    """A position `p // c` names an element for each of c values of `p`, and a window with a stride for
    each of a few starts. There is an inverse for each."""
    numerators = dict(write.positions)
    choices: list[list[_Wanted]] = []
    may_split = graph.fuse and write.adds
    for axis, position in write.positions.items():
        wanted = [_Wanted(index := graph.index(axis))]
        room = _MOST_TERMS // math.prod(map(len, choices))
        match position:
            case k.Apply(function="floor_divide", operands=(numerator, k.Immediate(value=int(divisor)))):
                if (
                    may_split
                    and 1 < divisor <= room
                    and graph.linear(numerator)
                    and not graph.linear(position)
                ):
                    first = graph.apply("multiply", index, graph.immediate(divisor))
                    wanted = [_Wanted(graph.apply("add", first, graph.immediate(n))) for n in range(divisor)]
                    numerators[axis] = numerator
            case _ if may_split and (window := _window(graph, target, write, position)):
                if window.overlaps <= room:
                    wanted = [_Wanted(index, window, earlier) for earlier in range(window.overlaps)]
        choices.append(wanted)
    write = evolve(write, positions=numerators)
    found = [_invert(graph, target, write, each) for each in itertools.product(*choices)]
    return list(filter(None, found)) if all(found) else []


def _shortest_stride(graph: Graph, target: k.Access, write: Write) -> int:
    """Of a window. Taps with weights are better all written out, since the weights then need no gather."""
    taps = write.taps(graph, target)
    has_weights = any(isinstance(step, k.Load) and step.axes & taps for step in reached([write.value]))
    return _LONGEST_STRIDE + 1 if has_weights and graph.op.constant_size(taps) <= _MOST_TERMS else 2


def _window(graph: Graph, target: k.Access, write: Write, position: k.Step) -> _Window | None:
    linear, own = graph.linear(position), sorted(position.axes & write.sources(target))
    if not linear or len(own) != 2 or not set(own) <= set(linear.factors):
        return None
    if Linear({axis: linear.factors[axis] for axis in own}, Polynomial()).may_wrap(graph.sizes):
        return None
    shortest_stride = _shortest_stride(graph, target, write)
    for start, tap in itertools.permutations(own):
        stride, length = linear.factors[start].constant or 0, graph.op.constant_extent(tap)
        if length and linear.factors[tap].constant == 1 and shortest_stride <= stride != length:
            return _Window(start, tap, stride, -(-length // stride))
    return None


def _invert(graph: Graph, target: k.Access, write: Write, wanted: Sequence[_Wanted]) -> _Inverse | None:
    """Finds the terms whose positions have the values that are `wanted`."""
    sources = write.sources(target)
    inverse = _Inverse(write.value, {}, [], set(sources), {})
    for (axis, position), (value, window, earlier) in zip(write.positions.items(), wanted, strict=True):
        own = position.axes & sources
        elsewhere = (other.axes for name, other in write.positions.items() if name != axis)
        if not own:
            inverse.conditions.append(graph.compare("equal", value, position))
            continue
        if any(own & axes for axes in elsewhere):
            return None
        if window:
            distance = graph.apply("subtract", value, _rest(graph, position, *own))
            _solve_window(graph, window, earlier, distance, inverse)
        elif not (
            _solve(graph, axis, position, value, own, inverse)
            or _unrotate(graph, axis, position, own, inverse)
            or _unswap(graph, position, value, own, inverse)
        ):
            return None
        inverse.known[position] = value
    inverse.summed.difference_update(inverse.positions)
    is_sound = not inverse.summed or (write.adds and inverse.summed.isdisjoint(write.positions))
    return inverse if is_sound and (write.value.dtype is not DType.BOOL or not write.adds) else None


def _solve_window(graph: Graph, window: _Window, earlier: int, distance: k.Step, inverse: _Inverse) -> None:
    """For an element at that distance from the start of the first window."""
    stride, skipped = graph.immediate(window.stride), earlier * window.stride
    start = graph.apply("subtract", graph.apply("floor_divide", distance, stride), graph.immediate(earlier))
    tap = graph.apply("add", graph.apply("remainder", distance, stride), graph.immediate(skipped))
    inverse.positions.update({window.start: start, window.tap: tap})
    inverse.conditions.extend(graph.in_range(start, window.start))
    if skipped + window.stride > graph.op.constant_size([window.tap]):
        inverse.conditions.append(graph.compare("less", tap, graph.size(window.tap)))


def _rest(graph: Graph, position: k.Step, *solved: str) -> k.Step:
    return substitute(graph, position, dict.fromkeys(solved, graph.immediate(0)))


def _solve(
    graph: Graph, axis: str, position: k.Step, wanted: k.Step, sources: frozenset[str], inverse: _Inverse
) -> bool:
    """Solves `wanted = position` for one source axis, or for the two digits of a flat position."""
    if not (linear := graph.linear(position)) or not sources <= set(linear.factors):
        return False

    def distance(*solved: str) -> k.Step:
        return graph.apply("subtract", wanted, _rest(graph, position, *solved))

    for outer, inner in itertools.permutations(sorted(sources), 2):
        if (linear.factors[outer], linear.factors[inner].constant) == (graph.sizes[inner], 1):
            digits = unflatten(graph, distance(outer, inner), (outer, inner))
            inverse.positions.update(digits)
            inverse.conditions.extend(
                each for name, at in digits.items() for each in graph.in_range(at, name)
            )
            return True

    # The longest axis is solved for, so that the sum runs over the window.
    local = {each.name for each in graph.op.axes if each.is_local or isinstance(each.extent, int)}
    solved = min(in_order(graph.op, sources), key=lambda name: (name != axis, name in local))
    factor = linear.factors[solved].constant or 0
    if not 0 < abs(factor) <= _LONGEST_STRIDE:
        return False
    at, stride = distance(solved), graph.immediate(factor)
    if abs(factor) == 1:
        at = at if factor == 1 else graph.apply("multiply", at, stride)
    else:
        # With a constant offset set apart, the taps of a window that read the same element share that step.
        offset = linear.offset.constant if len(linear.factors) == 1 else None
        at, (starts, residue) = (at, (0, 0)) if offset is None else (wanted, divmod(offset, factor))
        remainder = graph.apply("remainder", at, stride)
        inverse.conditions.append(graph.compare("equal", remainder, graph.immediate(residue)))
        at = graph.apply("subtract", graph.apply("floor_divide", at, stride), graph.immediate(starts))
    inverse.positions[solved] = at
    inverse.conditions.extend(graph.in_range(at, solved))
    return True


def _unrotate(graph: Graph, axis: str, position: k.Step, sources: frozenset[str], inverse: _Inverse) -> bool:
    """Solves `index(axis) = (index(source) + shift) % size(axis)`, where both axes are as long."""
    if not (graph.fuse and isinstance(position, k.Apply) and position.function == "remainder"):
        return False
    (shifted, period), length = position.operands, graph.sizes[axis]
    linear = graph.linear(shifted)
    if not linear or linear.may_wrap(graph.sizes) or not graph.equals(period, length):
        return False
    units = {name for name, factor in linear.factors.items() if factor.constant == 1}
    source = next((name for name in in_order(graph.op, units & sources) if graph.sizes[name] == length), None)
    if not source:
        return False
    distance = graph.apply("subtract", graph.index(axis), _rest(graph, shifted, source))
    inverse.positions[source] = graph.apply("remainder", distance, period)
    return True


def _unswap(
    graph: Graph, position: k.Step, wanted: k.Step, sources: frozenset[str], inverse: _Inverse
) -> bool:
    """Solves `wanted = index(source) ^ mask`, as in a swap of neighbours."""
    if not (graph.fuse and isinstance(position, k.Apply) and position.function == "bitwise_xor"):
        return False
    for index, mask in itertools.permutations(position.operands):
        if isinstance(index, k.Index) and index.axis in sources - mask.axes:
            inverse.positions[index.axis] = at = graph.apply("bitwise_xor", wanted, mask)
            inverse.conditions.extend(graph.in_range(at, index.axis))
            return True
    return False
