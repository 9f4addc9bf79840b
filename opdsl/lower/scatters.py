"""Writes at computed positions, and `+=`.

A target that starts as 0 is a value for as long as each write can be turned round into a gather. From then on
it is memory, and each write is a scatter. No float is added atomically, since the bits would vary.
"""

import itertools
from collections.abc import Mapping, Sequence

from opdsl.lower import kernel as k
from opdsl.lower.column_scatters import looked_up
from opdsl.lower.graph import Graph
from opdsl.lower.inverses import Write, gathered
from opdsl.lower.polynomials import Linear, Polynomial
from opdsl.lower.substitution import flatten, substitute, unflatten
from opdsl.lower.temporaries import in_order
from opdsl.model import DType

_MOST_PIECES = 3


def as_value(
    graph: Graph, target: k.Access, writes: Sequence[Write]
) -> tuple[k.Step | None, Sequence[Write]]:
    """What a target that starts as 0 holds after its first writes, and those that are left.

    None if those cover it, so that it needs no first value.
    """
    first = list(itertools.takewhile(lambda write: not write.adds, writes))
    is_covered = _covers(graph, target, first)
    if is_covered and not (graph.fuse and _joins_rows(graph, target, writes)):
        return None, writes
    value = graph.immediate(0, target.dtype.compute)
    for done, write in enumerate(writes):
        # Later pieces replace what the first gives beyond its own.
        after = gathered(graph, target, write, None if is_covered and not done else value)
        if not (after := after or looked_up(graph, target, write, value)):
            return value, writes[done:]
        value = after
    return value, ()


def scatter(graph: Graph, target: k.Access, write: Write, *, holds_zeros: bool = False) -> None:
    # Only a scan keeps totals that are wider than the target's.
    has_own_type = write.value.dtype is target.dtype.compute
    atomic = (DType.I32, DType.I64) + (DType.F32, DType.F64) * graph.adds_in_order
    if not write.adds:
        graph.write(target.tensor, write.positions, write.value)
    elif _is_injective(graph, write, sources := write.sources(target)):
        graph.write(target.tensor, write.positions, write.value, k.Update.ADD)
    elif has_own_type and target.dtype in atomic:
        graph.write(target.tensor, write.positions, write.value, k.Update.ADD_ATOMICALLY)
    elif has_own_type and graph.fuse:
        _add_by_key(graph, target, write, sources, k.Update.REPLACE if holds_zeros else k.Update.ADD)
    else:
        _add_sorted(graph, target, write, in_order(graph.op, sources))


def _is_injective(graph: Graph, write: Write, sources: set[str]) -> bool:
    told: set[str] = set()
    for linear in filter(None, map(graph.linear, write.positions.values())):
        own = Linear({axis: each for axis, each in linear.factors.items() if axis in sources}, linear.offset)
        constants = [factor.constant for factor in own.factors.values()]
        if own.is_dense(graph.sizes) or (len(constants) == 1 and 0 < abs(constants[0] or 0) < 2**16):
            told |= set(own.factors)
    return told == sources


def _add_by_key(graph: Graph, target: k.Access, write: Write, sources: set[str], update: k.Update) -> None:
    keyed = {
        axis: at
        for axis in target.axes
        if (at := write.positions.get(axis)) and not (graph.linear(at) and at.axes.isdisjoint(sources))
    }
    key = _if_in_range(graph, keyed, flatten(graph, keyed))
    axes = (*in_order(graph.op, key.axes - sources), *in_order(graph.op, sources))
    keys = graph.temporaries.add(DType.I64, axes, axes).tensor
    graph.write(keys, {}, key)
    positions = {**write.positions, **dict.fromkeys(keyed, graph.read(keys, {}))}
    access, computed, affine = graph.subscripts(target, positions)
    fields = (access, write.value, tuple(computed), tuple(computed.values()), affine, update)
    graph.stores.append(k.SortedScatter(*fields, over=frozenset(sources)))


def _if_in_range(graph: Graph, positions: Mapping[str, k.Step], key: k.Step) -> k.Step:
    return graph.where_all(
        (each for axis, at in positions.items() for each in graph.in_range(at, axis)), key, -1
    )


def _add_sorted(graph: Graph, target: k.Access, write: Write, sources: tuple[str, ...]) -> None:
    """Sorts the terms by their element, sums each run, and adds each run's total from its last term."""
    positions = {axis: at for axis, at in write.positions.items() if not at.axes.isdisjoint(sources)}
    key = flatten(graph, positions)
    if isinstance(key, k.Cast) and key.operands[0].dtype is DType.I32:
        key = key.operands[0]  # It sorts faster.
    key = _if_in_range(graph, positions, key)

    rank = graph.temporaries.add_axis(sources)
    order = graph.make(
        k.TopK, DType.I64, key, graph.index(*sources), own=(rank,), over=frozenset(sources), along=rank
    )

    def source_at(shift: int) -> dict[str, k.Step]:
        at = graph.apply("add", graph.index(rank), graph.immediate(shift))
        return unflatten(graph, graph.read(graph.save(order), {rank: at}), sources)

    def continues(shift: int) -> list[k.Step]:
        at = graph.apply("add", graph.index(rank), graph.immediate(shift))
        neighbour = substitute(graph, key, source_at(shift))
        return [*graph.in_range(at, rank), graph.compare("equal", neighbour, own)]

    own, term = (substitute(graph, step, source_at(0)) for step in (key, write.value))
    # A bool is added as a number, and then narrowed.
    term = graph.cast(term, DType.I64) if term.dtype is DType.BOOL else term
    carries = graph.where_all(continues(-1), graph.immediate(1, term.dtype))
    totals = graph.make(k.Scan, term.dtype, carries, term, own=(rank,), function="linear_scan", along=rank)
    element = graph.cast(graph.where_all(continues(1), graph.immediate(-1, own.dtype), own), DType.I64)
    # The outermost position of -1 is -1 too.
    final = {**write.positions, **unflatten(graph, element, tuple(positions))}
    graph.write(target.tensor, final, graph.cast(totals, write.value.dtype), k.Update.ADD)


def _covers(graph: Graph, target: k.Access, writes: list[Write]) -> bool:
    """Whether they lie end to end along one axis, or interleave, and some position is not constant."""
    if len({tuple(write.positions) for write in writes}) != 1 or not any(w.sources(target) for w in writes):
        return False
    if len(writes) == 1:
        sources = [axis for at in writes[0].positions.values() for axis in at.axes]
        is_apart = len(sources) == len(set(sources)) and set(sources) == writes[0].sources(target)
        return is_apart and all(_tile(graph, axis, [at]) for axis, at in writes[0].positions.items())
    (axis, *others) = writes[0].positions
    is_apart = all(write.positions[axis].axes == write.sources(target) for write in writes)
    return is_apart and not others and _tile(graph, axis, [write.positions[axis] for write in writes])


def _joins_rows(graph: Graph, target: k.Access, writes: Sequence[Write]) -> bool:
    """Whether they only put a few tensors end to end along the last axis.

    A stage for each would write parts of sectors. One stage that loads them all costs little more.
    """

    def is_piece(write: Write) -> bool:
        value = write.value.operands[0] if isinstance(write.value, k.Cast) else write.value
        linear = (
            graph.linear(write.positions[target.axes[-1]]) if target.axes[-1] in write.positions else None
        )
        is_dense = linear is not None and [each.constant for each in linear.factors.values()] == [1]
        is_whole = isinstance(value, k.Load) and len(value.axes) == len(target.axes)
        return is_dense and is_whole and not write.adds

    return len(target.axes) > 1 and 1 < len(writes) <= _MOST_PIECES and all(map(is_piece, writes))


def _tile(graph: Graph, axis: str, positions: list[k.Step]) -> bool:
    linears = list(filter(None, map(graph.linear, positions)))
    if len(linears) < len(positions):
        return False
    first, count = linears[0], len(linears)
    if list(first.factors.values()) == [Polynomial.of(count)] and all(
        e.factors == first.factors for e in linears
    ):
        is_whole = graph.sizes[next(iter(first.factors))] * count == graph.sizes[axis]
        if is_whole and {each.offset.constant for each in linears} == set(range(count)):
            return True
    spans = [
        bounds for each in linears if each.is_dense(graph.sizes) and (bounds := each.bounds(graph.sizes))
    ]
    ends, reached = {low: high + 1 for low, high in spans}, Polynomial.of(0)
    while reached in ends:
        reached = ends.pop(reached)
    return reached == graph.sizes[axis]
