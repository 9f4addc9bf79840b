"""The rows that reductions, scans and selections run along. Those three are the *collectives*."""

from collections.abc import Hashable, Iterable
from typing import NamedTuple

from opdsl.lower import kernel as k
from opdsl.lower.broadcasts import is_broadcast_sum
from opdsl.lower.means import sum_of_mean
from opdsl.lower.temporaries import in_memory_order
from opdsl.model import Op

BACKWARDS = "backwards"
"""The owner of the rows of scans that start from the end."""


class Rows(NamedTuple):
    """How a stage divides its axes: a row for each point of `outer`, which runs along `inner`."""

    outer: frozenset[str]
    inner: frozenset[str] = frozenset()
    owner: Hashable = None
    """If set, the stage serves only this."""

    @property
    def domain(self) -> frozenset[str]:
        return self.outer | self.inner

    def are_innermost(self, op: Op) -> bool:
        """Whether they run along the last of their axes, as those lie in memory."""
        return in_memory_order(op, self.domain)[-1] in self.inner


def rows_of(step: k.Step) -> Rows | None:
    """The rows over which a step is computed, if it takes a whole row."""
    if type(step) is k.Apply:  # As most are.
        return None
    match sum_of_mean(step) or step:
        case k.Reduce(over=over) as total:
            return Rows(total.axes, over, step if is_broadcast_sum(step) else None)
        case k.Scan(along=axis, reverse=reverse):
            return Rows(step.axes - {axis}, frozenset([axis]), BACKWARDS if reverse else None)
        case k.TopK(over=over, along=axis):
            return Rows(step.axes - {axis}, over, step)
    return None


def awaited_collectives(steps: Iterable[k.Step]) -> dict[k.Step, dict[k.Step, Rows]]:
    """For each step, those that must end before it can start, with their rows."""
    awaited: dict[k.Step, dict[k.Step, Rows]] = {}
    for step in steps:
        awaited[step] = {each: rows for each in step.operands if (rows := rows_of(each))}
        for each in step.operands:
            awaited[step] |= awaited[each]
    return awaited
