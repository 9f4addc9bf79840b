"""Finds the means that have to be exact on a constant row, so that `v - mean(v, d)` is 0 there.

Such a mean is `where(amin == amax, amax, sum / size)`, which costs two more reductions in the same pass.
A back end with the reducer `mean` or `moments` needs only one.
"""

from collections.abc import Hashable

from attrs import frozen

from opdsl.lower import kernel as k
from opdsl.lower.graph import Graph
from opdsl.model import Body
from opdsl.model import body as nodes


@frozen(eq=False, kw_only=True)
class _Mean(k.Apply):
    """The `where` of such a mean."""


def exact_mean(graph: Graph, total: k.Step, count: k.Step, *ends: k.Step) -> k.Step:
    with graph.naming(None):
        is_constant, quotient = graph.compare("equal", *ends), graph.apply("divide", total, count)
    return graph.make(_Mean, total.dtype, is_constant, ends[1], quotient, function="where")


def sum_of_mean(step: k.Step) -> k.Reduce | None:
    """If the step is an exact mean along a row, the sum in it."""
    if not isinstance(step, _Mean) or not step.operands[2].operands:
        return None
    total = step.operands[2].operands[0]
    return total if isinstance(total, k.Reduce) else None


def centering_means(body: Body) -> set[nodes.ValueId]:
    """Finds the means that must be exact on a constant row.

    Those are the ones that meet their own terms again, element by element. A mean of squares is none of them.
    """
    means = {
        place: value.node.operands[0]
        for place, value in enumerate(body.values)
        if isinstance(value.node, nodes.Reduce) and value.node.function == "mean"
    }
    if not means:
        return set()
    same = _value_numbers(body)
    # For each value, the means that it follows from, and those whose terms it takes without a reduction.
    follows: list[set[nodes.ValueId]] = []
    takes: list[set[nodes.ValueId]] = []
    for place, value in enumerate(body.values):
        sources = _sources(body, value.node)
        follows.append((means.keys() & {place}).union(*(follows[each] for each in sources)))
        own = {mean for mean, terms in means.items() if same[terms] == same[place]}
        passed = () if isinstance(value.node, nodes.Reduce) else sources
        takes.append(own.union(*(takes[each] for each in passed)))
    centering = {same[mean] for after, taken in zip(follows, takes, strict=True) for mean in after & taken}
    return {mean for mean in means if same[mean] in centering}  # However often each is written out.


def _sources(body: Body, node: nodes.Node) -> tuple[nodes.ValueId, ...]:
    if isinstance(node, nodes.Stored):
        return tuple(write.value for write in body.writes if write.tensor == node.tensor)
    return nodes.operands_of(node)


def _value_numbers(body: Body) -> list[int]:
    """One number for all the values that may be equal, however often they are written out, cast or sliced."""
    numbers: dict[Hashable, int] = {}
    same: list[int] = []
    for value in body.values:
        key: Hashable
        match node := value.node:
            case nodes.Cast(operand) | nodes.Slice(operand):
                same.append(same[operand])
                continue
            case nodes.Immediate(number):
                key = repr(float(number))
            case nodes.Load(tensor):
                key = nodes.Load(tensor)
            case nodes.Apply(function) | nodes.Reduce(function):
                key = (function, *sorted(same[operand] for operand in nodes.operands_of(node)))
            case _:
                key = node
        same.append(numbers.setdefault(key, len(numbers)))
    return same
