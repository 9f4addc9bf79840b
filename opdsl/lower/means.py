"""Finds the means that have to be exact on a constant row, so that `v - mean(v, d)` is 0 there.

Such a mean is `where(amin == amax, amax, sum / size)`, which costs two more reductions in the same pass.
Summing differences from the row's first element would cost less, but loses digits where that is an outlier.
"""

from collections.abc import Hashable

from opdsl.model import Body
from opdsl.model import body as nodes


def centering_means(body: Body) -> set[nodes.ValueId]:
    """The means whose terms are also used element by element. A mean of squares is none of them."""
    same = _value_numbers(body)
    used = {same[write.value] for write in body.writes}
    for value in body.values:
        if isinstance(value.node, nodes.Apply):
            used.update(same[operand] for operand in value.node.operands)
    return {
        place
        for place, value in enumerate(body.values)
        if isinstance(value.node, nodes.Reduce)
        and value.node.function == "mean"
        and same[value.node.operands[0]] in used
    }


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
