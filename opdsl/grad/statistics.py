"""Chooses the reductions that a forward pass keeps, where that spares the backward pass a pass over rows."""

from collections.abc import Collection, Sequence

from attrs import evolve

from opdsl.grad.extraction import needed_values
from opdsl.grad.graph import Graph
from opdsl.grad.signature import Names
from opdsl.model import LEADING, Op, Parameter, Shape, TensorType, infer_types
from opdsl.model import body as nodes
from opdsl.model.body import ValueId

_MOST_STATISTICS = 16
"""Each is a further argument, and with many a back end could not even run the forward pass."""


def statistics_to_save(graph: Graph, writes: Sequence[nodes.Store], names: Names) -> dict[ValueId, Parameter]:
    """A result for each. Rows that fit on the chip would not need them, but their length is not known yet."""
    needed = needed_values(graph, writes)
    types = {value: found for value in needed if (found := _row_type(graph, value))}
    if not types:
        return {}
    rows = {axis for value in types for axis in nodes.consumed_axes(graph.nodes[value])}
    left = needed_values(graph, writes, types)
    saved = [value for value in left if value in types]
    if len(saved) > _MOST_STATISTICS or _passes(graph, left, rows, types) == _passes(graph, needed, rows, ()):
        return {}
    return {
        value: Parameter(names.numbered("statistic"), types[value], graph.spans[value]) for value in saved
    }


def saving(graph: Graph, name: str, statistics: dict[ValueId, Parameter]) -> Op:
    """The op, with the statistics as further results."""
    op = graph.op
    assert op.body is not None
    writes = (
        nodes.Store(each.name, (), graph.originals.index(v), each.span) for v, each in statistics.items()
    )
    body = evolve(op.body, writes=(*op.body.writes, *writes))
    return evolve(op, name=name, results=(*op.results, *statistics.values()), body=body, annotations=())


def _row_type(graph: Graph, value: ValueId) -> TensorType | None:
    """Of a tensor that holds the value exactly, if it is a float that the op has for each row of an input."""
    op, node, axes = graph.op, graph.nodes[value], graph.axes[value]
    if not isinstance(node, nodes.Reduce) or value not in graph.originals:
        return None
    holders = [t.shape for t in op.inputs if not t.optional and axes.union(node.over) <= set(t.shape.axes)]
    element = graph.compute_element(graph.widths[value])
    if not holders or element is None or all(map(op.constant_extent, node.over)):
        return None
    place = graph.originals.index(value)
    if any(infer_types(op, each)[place].result is not each.resolve(element) for each in op.instances()):
        return None
    kept = (tuple(axis for axis in dimension if axis in axes) for dimension in holders[0].dimensions)
    return TensorType(element, Shape(LEADING in axes, tuple(filter(None, kept))))


def _passes(graph: Graph, values: list[ValueId], rows: set[str], given: Collection[ValueId]) -> int:
    """The longest chain of reductions along rows, each of which waits for the one before."""
    depths: dict[ValueId, int] = {}
    for value in values:
        node, sources = graph.nodes[value], () if value in given else graph.sources(value)
        is_pass = bool(sources) and isinstance(node, nodes.Reduce) and not rows.isdisjoint(node.over)
        depths[value] = max((depths[each] for each in sources), default=0) + is_pass
    return max(depths.values())
