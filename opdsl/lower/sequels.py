"""Finds the costly values that follow a reduction, and that the reduction's own stage could compute.

Such are the root of a sum of squares, and the weights of a softmax. A later stage with more axes would
compute them again for each of its elements.
"""

from collections.abc import Iterable, Sequence

from opdsl.lower import kernel as k
from opdsl.lower.rows import Rows, rows_of
from opdsl.model import FUNCTIONS, Op

_FEWEST_REPEATS = 8


def costly_sequels(steps: Sequence[k.Step]) -> dict[k.Step, Rows]:
    """Each with the rows of the last reduction that it waits for."""
    latest: dict[k.Step, tuple[int, Rows]] = {}
    found: dict[k.Step, Rows] = {}
    for place, step in enumerate(steps):
        if own := rows_of(step):
            if not (own.owner or isinstance(step, k.Scan)):
                latest[step] = place, own
        elif isinstance(step, k.Apply) and (awaited := [latest[e] for e in step.operands if e in latest]):
            latest[step] = _, rows = max(awaited, key=lambda pair: pair[0])
            is_costly = FUNCTIONS[step.function].error or step.function == "divide"
            if step.axes in (rows.outer, rows.domain) and (
                is_costly or not found.keys().isdisjoint(step.operands)
            ):
                found[step] = rows
    return found


def is_repeated_elsewhere(op: Op, step: k.Step, own: Rows, users: Iterable[Rows]) -> bool:
    """Whether only other rows need it, and some of those for each of many elements."""
    listed = list(users)
    repeats = (op.constant_size(rows.domain - step.axes, _FEWEST_REPEATS) for rows in listed)
    # A table with more axes than any tensor could be far larger than the call.
    is_small = any(step.axes.issubset(tensor.shape.axes) for tensor in op.tensors)
    return bool(step.axes) and is_small and own not in listed and max(repeats, default=0) >= _FEWEST_REPEATS
