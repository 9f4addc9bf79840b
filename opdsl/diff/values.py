"""Whether two bodies compute the same, step by step."""

from collections.abc import Hashable

from opdsl.model import Op
from opdsl.model import body as nodes


def computes_the_same(old: Op, new: Op) -> bool:
    """Helpers are expanded, and the names of `let`s, their order and unused ones make no difference."""
    numbers: dict[Hashable, int] = {}
    return _steps(old, numbers) == _steps(new, numbers)


def _steps(op: Op, numbers: dict[Hashable, int]) -> object:
    assert op.body is not None
    same: list[int] = []
    for value in op.body.values:
        same.append(numbers.setdefault(nodes.renumber(value.node, same.__getitem__), len(numbers)))
    writes = [
        (
            write.tensor,
            write.fixed,
            same[write.value],
            [(axis, same[at]) for axis, at in write.scattered],
            write.adds,
        )
        for write in sorted(op.body.writes, key=lambda write: write.tensor)
    ]
    return writes, set(op.body.locals), {axis for axis in op.axes if axis.is_local}
