"""`argmax`, `argmin` and `cutoff` over a few terms that are written out, as pointwise steps."""

import math
from collections.abc import Sequence

from opdsl.lower import kernel as k
from opdsl.lower.graph import Graph
from opdsl.model import DType

BEATS = {"argmax": "greater_equal", "argmin": "less_equal"}
"""How an earlier term must compare with a later one."""
MOST_CUTOFF_TERMS = 8
"""Each is compared with all the others."""


def position_of_best(graph: Graph, function: str, terms: Sequence[k.Step]) -> k.Step:
    with graph.naming(None):
        best, *others = _as_numbers(graph, terms)
        position = graph.immediate(0)
        for number, term in enumerate(others, 1):
            stays = graph.compare(BEATS[function], best, term)
            if term.dtype.is_float:
                stays = graph.apply("logical_or", stays, graph.compare("not_equal", best, best))
            best = graph.apply("where", stays, best, term)
            position = graph.apply("where", stays, position, graph.immediate(number))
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


def _as_numbers(graph: Graph, terms: Sequence[k.Step]) -> list[k.Step]:
    return [graph.cast(each, DType.I32) if each.dtype is DType.BOOL else each for each in terms]
