"""Selections and scans of a few terms that are written out, as pointwise steps."""

import functools
import itertools
import math
from collections.abc import Iterator, Sequence

from opdsl.lower import kernel as k
from opdsl.lower.graph import Graph
from opdsl.model import DType

BEATS = {"argmax": "greater_equal", "argmin": "less_equal"}
"""How an earlier term must compare with a later one."""
_SCANNED_BY = {"cumsum": "add", "cumprod": "multiply", "cummax": "max", "cummin": "min"}


def position_of_best(graph: Graph, function: str, terms: Sequence[k.Step]) -> k.Step:
    """By a tournament. The time that nvcc takes over a chain of such choices doubles with each link."""

    def winner(first: int, end: int) -> tuple[k.Step, k.Step]:
        if (middle := (first + end) // 2) == first:
            return numbers[first], graph.immediate(first)
        (earlier, its_place), (later, other_place) = winner(first, middle), winner(middle, end)
        choose = functools.partial(graph.apply, "where", _beats(graph, function, earlier, later))
        return choose(earlier, later), choose(its_place, other_place)

    with graph.naming(None):
        numbers = _as_numbers(graph, terms)
        return winner(0, len(terms))[1]


def position_of_rank(graph: Graph, terms: Sequence[k.Step], wanted: k.Step) -> k.Step:
    """An element of `argtopk`. A term's rank is the number of those that beat it."""
    with graph.naming(None):
        numbers = _as_numbers(graph, terms)
        ranks = [graph.immediate(len(terms) - 1 - place, DType.I32) for place in range(len(terms))]
        for first, second in itertools.combinations(range(len(terms)), 2):
            stays = graph.cast(_beats(graph, "argmax", numbers[first], numbers[second]), DType.I32)
            ranks[first] = graph.apply("subtract", ranks[first], stays)
            ranks[second] = graph.apply("add", ranks[second], stays)
        position = graph.immediate(-1)
        for place, rank in enumerate(ranks):
            is_wanted = graph.compare("equal", graph.cast(rank, wanted.dtype), wanted)
            position = graph.apply("where", is_wanted, graph.immediate(place), position)
    return position


def cutoff(graph: Graph, terms: Sequence[k.Step], weights: Sequence[k.Step], wanted: k.Step) -> k.Step:
    def reaches(bar: k.Step) -> k.Step:
        pairs = zip(numbers, weights, strict=True)
        above = (graph.where_all([graph.compare("greater_equal", v, bar)], weight) for v, weight in pairs)
        is_enough = graph.compare("greater_equal", graph.chain("add", above), wanted)
        return graph.apply("logical_and", is_enough, graph.compare("equal", bar, bar))

    with graph.naming(None):
        numbers = _as_numbers(graph, terms)
        dtype, enough = numbers[0].dtype, [reaches(each) for each in numbers]
        bottom = graph.immediate(-math.inf if dtype.is_float else dtype.lowest, dtype)
        candidates = (graph.apply("where", *pair, bottom) for pair in zip(enough, numbers, strict=True))
        choices = (
            graph.chain("logical_or", enough),
            graph.chain("max", candidates),
            graph.chain("min", numbers),
        )
    return graph.cast(graph.apply("where", *choices), terms[0].dtype)


def scanned(graph: Graph, function: str, terms: Sequence[k.Step], position: k.Step) -> k.Step:
    """An element of a scan. Each slice of a `linear_scan` has two of the terms."""
    with graph.naming(None):
        states = list(_states(graph, function, terms))
        if isinstance(position, k.Immediate) and position.value in range(len(states)):
            return states[int(position.value)]
        chosen = states[0]
        for place, state in enumerate(states[1:], 1):
            is_here = graph.compare("equal", position, graph.immediate(place))
            chosen = graph.apply("where", is_here, state, chosen)
    return chosen


def _states(graph: Graph, function: str, terms: Sequence[k.Step]) -> Iterator[k.Step]:
    if function in _SCANNED_BY:
        yield from itertools.accumulate(terms, functools.partial(graph.apply, _SCANNED_BY[function]))
        return
    state = zero = graph.immediate(0, terms[0].dtype)
    for a, b in zip(terms[0::2], terms[1::2], strict=True):
        state = graph.apply("where", graph.compare("equal", a, zero), b, graph.multiply_add(a, state, b))
        yield state


def _beats(graph: Graph, function: str, earlier: k.Step, later: k.Step) -> k.Step:
    stays = graph.compare(BEATS[function], earlier, later)
    if not earlier.dtype.is_float:
        return stays
    return graph.apply("logical_or", stays, graph.compare("not_equal", earlier, earlier))


def _as_numbers(graph: Graph, terms: Sequence[k.Step]) -> list[k.Step]:
    return [graph.cast(each, DType.I32) if each.dtype is DType.BOOL else each for each in terms]
