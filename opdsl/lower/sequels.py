"""Finds the costly values that follow a reduction, and that the reduction's own stage could compute.

Such are the root of a sum of squares, and the weights of a softmax. A later stage with more axes would
compute them again for each of its elements.
"""

from collections.abc import Collection, Sequence

from opdsl.lower import kernel as k
from opdsl.lower.rows import Rows, rows_of
from opdsl.lower.temporaries import fits_a_tensor
from opdsl.model import FUNCTIONS, Op

_FEWEST_REPEATS = 8


def costly_sequels(op: Op, steps: Sequence[k.Step]) -> dict[k.Step, Rows]:
    """Those that are small enough to store, each with the rows of the last reduction that it waits for."""
    places = {step: place for place, step in enumerate(steps)}
    awaited: dict[k.Step, k.Step] = {}
    found: dict[k.Step, Rows] = {}
    for step in steps:
        if own := rows_of(step):
            if not (own.owner or isinstance(step, k.Scan)):
                awaited[step] = step
        elif isinstance(step, k.Apply) and (earlier := [awaited[e] for e in step.operands if e in awaited]):
            awaited[step] = max(earlier, key=places.__getitem__)
            rows = rows_of(awaited[step])
            assert rows is not None
            is_costly = FUNCTIONS[step.function].error or step.function == "divide"
            is_small = step.axes == rows.outer or (step.axes == rows.domain and fits_a_tensor(op, step.axes))
            if step.axes and is_small and (is_costly or any(each in found for each in step.operands)):
                found[step] = rows
    return found


def is_repeated_elsewhere(op: Op, step: k.Step, own: Rows, users: Collection[Rows]) -> bool:
    """Whether other rows need it for each of many elements.

    If its own rows need it too, it must be one value for each, since they may have to load it back.
    """
    repeats = (op.constant_size(rows.domain - step.axes, _FEWEST_REPEATS) for rows in users if rows != own)
    return (own not in users or step.axes == own.outer) and max(repeats, default=0) >= _FEWEST_REPEATS
