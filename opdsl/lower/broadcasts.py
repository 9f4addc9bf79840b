"""Stores to results. One declared `like(y)` is summed over the dimensions along which `y` is broadcast."""

from collections.abc import Mapping

from opdsl.lower import kernel as k
from opdsl.lower.graph import Graph
from opdsl.model import LEADING, DType, Op, Parameter


def may_be_broadcast(op: Op, result: Parameter) -> bool:
    if result.like is None or not result.shape.leading or op.parameter(result.like).mutable:
        return False
    return any(tensor.shape.leading and tensor.name != result.like for tensor in op.inputs)


def store_summed(graph: Graph, tensor: str, fixed: Mapping[str, k.Step], value: k.Step, term: k.Step) -> None:
    """Stores `value` where the result is not broadcast, and otherwise the sum of `term`."""
    access, _, _ = graph.subscripts(graph.whole(tensor), fixed)
    function = "any" if value.dtype is DType.BOOL else "sum"
    axes, over = frozenset(access.axes), frozenset([LEADING])
    # It is shared with no other: which dimensions it sums depends on the result.
    total = k.Reduce(dtype=value.dtype, axes=axes, operands=(term,), function=function, over=over)
    graph.steps[k.Reduce, access] = total
    graph.stores += [k.WholeStore(access, value), k.Store(access, total)]


def is_broadcast_sum(step: k.Step) -> bool:
    """Only that has the axis which it reduces."""
    return isinstance(step, k.Reduce) and not step.axes.isdisjoint(step.over)
