"""Finds the values that follow a reduction, and that the reduction's own stage had better compute.

Such are the root of a sum of squares, and the weights of a softmax, which a later stage with more axes would
compute again for each of its elements. So is the loss of each row, of which a later stage takes the mean.
"""

from collections.abc import Collection, Sequence

from opdsl.lower import kernel as k
from opdsl.lower.rewriting import reached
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


def terms_from_rows(op: Op, steps: Sequence[k.Step]) -> dict[k.Step, Rows]:
    """The terms of reductions that follow from the totals of some rows, each with those rows.

    They are chosen where they are fewer than what they spare later stages: totals to load, and elements of
    the rows to pick again.
    """
    totals = {step: rows for step in steps if (rows := rows_of(step))}
    # A gather from one of these may have to go to a stage of its own.
    mutable = {tensor.name for tensor in op.inputs if tensor.mutable}
    terms: dict[Rows, set[k.Step]] = {}
    for later in (step for step in totals if isinstance(step, k.Reduce)):
        if not isinstance(term := later.operands[0], k.Apply | k.Cast) or term in totals:
            continue
        needed = reached([term], totals)
        may_race = any(isinstance(each, k.Gather) and each.access.tensor in mutable for each in needed)
        match [*{totals[each] for each in needed & totals.keys()}]:
            case [rows] if term.axes == rows.outer == totals[later].domain and not (rows.owner or may_race):
                terms.setdefault(rows, set()).add(term)

    def spared(rows: Rows) -> int:
        others = reached((step for step in totals if totals[step] != rows), terms[rows] | totals.keys())
        own = reached(terms[rows], totals) - others
        return sum(step in totals or _picks(step, rows) for step in own)

    return {term: rows for rows, each in terms.items() if len(each) < spared(rows) for term in each}


def _picks(step: k.Step, rows: Rows) -> bool:
    return isinstance(step, k.Gather) and {*step.access.axes, *step.indexed} == rows.domain


def is_repeated_elsewhere(op: Op, step: k.Step, own: Rows, users: Collection[Rows]) -> bool:
    """Whether other rows need it for each of many elements.

    If its own rows need it too, it must be one value for each, since they may have to load it back.
    """
    repeats = (op.constant_size(rows.domain - step.axes, _FEWEST_REPEATS) for rows in users if rows != own)
    return (own not in users or step.axes == own.outer) and max(repeats, default=0) >= _FEWEST_REPEATS
