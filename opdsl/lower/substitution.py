"""Gathers from computed values: the positions move into the loads, as far as that is cheap."""

from collections.abc import Collection, Iterable, Mapping
from typing import assert_never

from opdsl.lower import kernel as k
from opdsl.lower.graph import Graph
from opdsl.lower.polynomials import Polynomial
from opdsl.lower.rewriting import reached
from opdsl.model import DType
from opdsl.model import body as nodes

_MOST_READS = 16
"""With more, a value is stored first, or a chain of gathers would multiply its reads without end."""
_MOST_READS_OF_TAP = 9
"""The same, where a loop over a window would compute it again for each tap."""
_MOST_REPEATED_READS = 3
"""A value with more is stored for the terms of a window, which would each compute it."""


def gather(graph: Graph, step: k.Step, positions: Mapping[str, k.Step]) -> k.Step:
    """The value at some positions, or 0 where one is out of range."""
    with graph.naming(None):
        moved = substitute(graph, step, positions)
    tested = step.access.axes if isinstance(step, k.Load | k.Gather) else ()
    conditions = [
        each for axis, at in positions.items() if axis not in tested for each in graph.in_range(at, axis)
    ]
    return graph.where_all(conditions, moved)


def gather_scan(graph: Graph, scan: k.Scan, positions: Mapping[str, k.Step]) -> k.Step | None:
    """A flip or a shift by one as another scan, which may group its terms in another way. Otherwise None."""
    if list(positions) != [scan.along] or scan.reverse or scan.exclusive:
        return None
    position, index = positions[scan.along], Polynomial.of(nodes.Index(scan.along))
    same = {"own": (scan.along,), "function": scan.function, "along": scan.along}
    if graph.equals(position, index - 1):
        with graph.naming(None):
            shifted = graph.make(k.Scan, scan.dtype, *scan.operands, **same, exclusive=True)
        return graph.where_all(graph.in_range(position, scan.along), shifted)
    if graph.equals(position, graph.sizes[scan.along] - 1 - index):
        with graph.naming(None):
            terms = [substitute(graph, operand, positions) for operand in scan.operands]
        return graph.make(k.Scan, scan.dtype, *terms, **same, reverse=True)
    return None


def substitute(
    graph: Graph, root: k.Step, positions: Mapping[str, k.Step], known: Mapping[k.Step, k.Step] | None = None
) -> k.Step:
    """The value at some positions, and any value where one is out of range. Steps may be `known` there."""
    steps = _moving(root, positions)
    # What follows a reduction is stored in its place, as long as that takes no more memory.
    collective: dict[k.Step, bool] = {}
    for step in steps:
        follows = any(collective.get(each) and each.axes == step.axes for each in step.operands)
        collective[step] = _is_collective(step) or (follows and not isinstance(step, k.Gather))
    is_window = graph.fuse and any(len(at.axes) > 1 and graph.linear(at) for at in positions.values())
    most = _MOST_READS_OF_TAP if is_window else _MOST_READS
    stored = {root} if _reads(steps) > most else {step for step in steps if collective[step]}
    moved: dict[k.Step, k.Step] = {}
    for step in _moving(root, positions, stored):
        own = {axis: at for axis, at in positions.items() if axis in step.axes}
        if known and step in known:
            moved[step] = known[step]
        elif step in stored:
            moved[step] = graph.read(graph.save(step), own)
        else:
            moved[step] = _moved(graph, step, [moved.get(each, each) for each in step.operands], own)
    return moved.get(root, root)


def save_beside(graph: Graph, root: k.Step, axes: Collection[str], *, slides: bool) -> k.Step:
    """The same value, with its parts stored that lack all of `axes` and take many reads.

    If it `slides` along those, neighbouring terms share their reads, and only a long window has too many.
    """

    def is_costly(part: k.Step) -> bool:
        if slides:
            return sum(isinstance(step, k.Gather) for step in reached([part])) >= _MOST_READS_OF_TAP
        return _reads(reached([part])) > _MOST_REPEATED_READS

    steps = [step for step in _moving(root, axes) if not _is_collective(step)]
    operands = (root, *(each for step in steps for each in step.operands))
    parts = dict.fromkeys(part for part in operands if part.axes.isdisjoint(axes))
    new = {part: graph.read(graph.save(part), {}) for part in filter(is_costly, parts)}
    for step in steps:
        if any(each in new for each in step.operands):
            new[step] = _moved(graph, step, [new.get(each, each) for each in step.operands], {})
    return new.get(root, root)


def unflatten(graph: Graph, flat: k.Step, axes: tuple[str, ...]) -> dict[str, k.Step]:
    """The position along each axis, of a row-major position within all of them."""
    positions = {}
    for axis in axes[:0:-1]:
        positions[axis] = graph.apply("remainder", flat, graph.size(axis))
        flat = graph.apply("floor_divide", flat, graph.size(axis))
    return {axes[0]: flat} | positions


def flatten(graph: Graph, positions: Mapping[str, k.Step]) -> k.Step:
    (_, flat), *others = positions.items()
    for axis, position in others:
        flat = graph.apply("add", graph.apply("multiply", flat, graph.size(axis)), position)
    return flat


def _reads(steps: Iterable[k.Step]) -> int:
    return sum(isinstance(step, k.Load | k.Gather) for step in steps)


def _is_collective(step: k.Step) -> bool:
    return isinstance(step, k.Reduce | k.Scan | k.TopK)


def _moving(
    root: k.Step, axes: Collection[str], stored: frozenset[k.Step] | set[k.Step] = frozenset()
) -> list[k.Step]:
    """The steps that vary along those axes, operands first, down to collectives and stored ones."""
    ordered: dict[k.Step, None] = {}
    waiting = [(root, False)]
    while waiting:
        step, is_ready = waiting.pop()
        if is_ready:
            ordered[step] = None
        elif step not in ordered and not step.axes.isdisjoint(axes):
            waiting.append((step, True))
            if step not in stored and not _is_collective(step):
                waiting += [(operand, False) for operand in step.operands]
    return list(ordered)


def _moved(graph: Graph, step: k.Step, operands: list[k.Step], positions: Mapping[str, k.Step]) -> k.Step:
    match step:
        case k.Index(axis=axis):
            return positions[axis]
        case k.FlatIndex(of=axes):
            return flatten(graph, {axis: positions.get(axis) or graph.index(axis) for axis in axes})
        case k.Load(access=access) | k.Gather(access=access):
            subscripts = {axis: graph.immediate(position, DType.I64) for axis, position in access.fixed}
            subscripts |= {axis: at for axis, at in positions.items() if axis in access.axes}
            subscripts |= dict(zip(step.indexed, operands, strict=True)) if isinstance(step, k.Gather) else {}
            return graph.read(access.tensor, subscripts)
        case k.Apply():
            copy = graph.make(k.Apply, step.dtype, *operands, function=step.function)
            graph.repeated |= {step, copy}
            return copy
        case k.Cast():
            return graph.make(k.Cast, step.dtype, *operands, to=step.to)
        case k.ToBits() | k.FromBits():
            return graph.make(type(step), step.dtype, *operands, of=step.of)
        case k.Immediate() | k.Attribute() | k.Present() | k.Size() | k.Reduce() | k.Scan() | k.TopK():
            raise AssertionError(f"{step} has no axes, or is stored")
    assert_never(step)
