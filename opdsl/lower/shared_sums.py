"""Takes sums whose axes overlap in two steps, so that the first step of them all is one pass.

The derivative of a group norm is the usual case. It sums an image over `(c, h, w)` and over `(n, h, w)`, and
both follow from the sums over `(h, w)`.
"""

import math

from attrs import evolve

from opdsl.lower import kernel as k
from opdsl.lower.broadcasts import is_broadcast_sum
from opdsl.lower.means import sum_of_mean
from opdsl.lower.rewriting import preceded, rewrite
from opdsl.lower.stages import Rows, rows_of
from opdsl.lower.temporaries import in_order
from opdsl.model import Op

_SHORTEST_ROW = 64


def sum_in_two_steps(
    op: Op, steps: list[k.Step], stores: list[k.Store]
) -> tuple[list[k.Step], list[k.Store]]:
    directions = {step.over for step in steps if isinstance(step, k.Reduce)}
    if len(directions) < 2 or not (shared := _choose(op, steps)):
        return steps, stores
    firsts: dict[k.Step, k.Step] = {}

    def change(step: k.Step, copy: k.Step) -> k.Step:
        if step not in shared or not isinstance(copy, k.Reduce):
            return copy
        first = evolve(copy, axes=shared[step].outer, over=shared[step].inner)
        second = evolve(copy, operands=(first,), over=copy.over - first.over)
        firsts[second] = first
        return second

    steps, stores = rewrite(steps, stores, change)
    return preceded(steps, firsts), stores


def _choose(op: Op, steps: list[k.Step]) -> dict[k.Step, Rows]:
    """Each sum to be cut, and the rows of its first step."""
    domains: dict[frozenset[str], dict[k.Step, Rows]] = {}
    awaited: dict[k.Step, set[Rows]] = {}
    for step in steps:
        awaited[step] = {rows for each in step.operands for rows in (*awaited[each], rows_of(each)) if rows}
        if (rows := rows_of(step)) and not is_broadcast_sum(step):
            domains.setdefault(rows.domain, {})[step] = rows
    means = set(map(sum_of_mean, steps))
    chosen: dict[k.Step, Rows] = {}
    for domain, collectives in domains.items():
        common = frozenset.intersection(*(rows.inner for rows in collectives.values()))
        shared = Rows(domain - common, common)
        others = [step for step, rows in collectives.items() if rows != shared]
        are_sums = all(isinstance(s, k.Reduce) and s.function == "sum" and s not in means for s in others)
        if are_sums and all(awaited[step] <= {shared} for step in others) and _is_worth_a_pass(op, shared):
            chosen |= dict.fromkeys(others, shared)
    return chosen


def _is_worth_a_pass(op: Op, rows: Rows) -> bool:
    """Whether rows lie along the innermost axis, and may be long."""
    extents = (op.constant_extent(axis) or _SHORTEST_ROW for axis in rows.inner)
    return in_order(op, rows.domain)[-1] in rows.inner and math.prod(extents) >= _SHORTEST_ROW
