"""Scatters along the last axis, at positions that many rows share.

Done as it is written, such a scatter would store each element into a sector of its own.
"""

from collections.abc import Sequence

from opdsl.lower import kernel as k
from opdsl.lower.graph import Graph
from opdsl.lower.inverses import Write
from opdsl.lower.substitution import substitute, unflatten
from opdsl.lower.temporaries import in_order
from opdsl.model import LEADING, DType

_FEWEST_ROWS = 8
_FEWEST_COLUMNS = 32
"""Fewer are sooner stored one by one, since they leave most of a row as it is."""


def looked_up(graph: Graph, target: k.Access, write: Write, before: k.Step) -> k.Step | None:
    """What the target holds after a `=`, as a gather by a table of where each column comes from."""
    sources = in_order(graph.op, write.sources(target))
    if write.adds or LEADING in sources or not (rows := _sharing_rows(graph, target, write)):
        return None
    table = graph.temporaries.add(DType.I64, set(target.axes) - rows, target.axes).tensor
    graph.write(table, {}, graph.immediate(-1))
    graph.write(table, write.positions, graph.index(*sources))
    source = graph.read(table, {})
    value = substitute(graph, write.value, unflatten(graph, source, sources))
    is_named = graph.compare("greater_equal", source, graph.immediate(0))
    return graph.where_all([is_named], graph.cast(value, target.dtype), before)


def best_layout(graph: Graph, target: k.Access, writes: Sequence[Write]) -> tuple[str, ...]:
    """The target's axes. For a `+=` that sorts its terms, those of the rows come last."""
    sorts = (each for each in writes if each.adds and target.dtype.is_float)
    rows = {axis for each in sorts for axis in _sharing_rows(graph, target, each)}
    return tuple(sorted(target.axes, key=rows.__contains__))


def _sharing_rows(graph: Graph, target: k.Access, write: Write) -> set[str]:
    """The axes along which the positions stay the same. There are none unless it is such a scatter."""
    column = write.positions.get(target.axes[-1]) if target.axes else None
    if not (graph.fuse and column) or graph.linear(column):
        return set()
    rows = set(target.axes).difference(write.positions, *(at.axes for at in write.positions.values()))
    columns = graph.op.constant_size(write.sources(target), _FEWEST_COLUMNS)
    are_many = columns >= _FEWEST_COLUMNS and graph.op.constant_size(rows, _FEWEST_ROWS) >= _FEWEST_ROWS
    return rows if are_many else set()
