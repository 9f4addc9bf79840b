"""Finds the reductions that can take a scan's values as they come, so that those need no temporary."""

from collections.abc import Sequence

from opdsl.lower import kernel as k
from opdsl.lower.rewriting import axes_of_users, reached
from opdsl.lower.rows import Rows, rows_of


def final_reductions(steps: Sequence[k.Step], stores: Sequence[k.Store]) -> dict[k.Step, Rows]:
    """Those along a forward scan's rows that take one sweep, and that no other sweep of them waits for."""
    scanned = {rows_of(step) for step in steps if isinstance(step, k.Scan)}
    if not scanned:
        return {}
    along = {step: rows for step in steps if (rows := rows_of(step)) and rows in scanned}
    used_along, awaited = axes_of_users(steps, stores), reached(along)
    return {
        step: rows
        for step, rows in along.items()
        if isinstance(step, k.Reduce)
        and step.function != "cutoff"
        and step not in awaited
        and used_along[step].isdisjoint(rows.inner)
    }
