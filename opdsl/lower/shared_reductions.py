"""Takes reductions whose axes overlap in two steps, so that the first step of them all is one pass.

The derivative of a group norm sums an image over `(c, h, w)` and over `(n, h, w)`, and both follow from the
sums over `(h, w)`. In the same way, a tensor's peak follows from those of the rows that a norm reads anyway,
and the sum of a scan from those of its rows.
"""

from collections import Counter

from attrs import evolve

from opdsl.lower import kernel as k
from opdsl.lower.broadcasts import is_broadcast_sum
from opdsl.lower.means import sum_of_mean
from opdsl.lower.rewriting import axes_of_users, preceded, reached, rewrite
from opdsl.lower.rows import BACKWARDS, Rows, awaited_collectives, rows_of
from opdsl.lower.temporaries import Temporaries

_SHORTEST_ROW = 64
_ASSOCIATIVE = ("sum", "prod", "amax", "amin", "any", "all")


def reduce_in_two_steps(
    steps: list[k.Step], stores: list[k.Store], temporaries: Temporaries
) -> tuple[list[k.Step], list[k.Store]]:
    directions = {step.over for step in steps if isinstance(step, k.Reduce)}
    directions |= {frozenset([step.along]) for step in steps if isinstance(step, k.Scan)}
    if len(directions) < 2 or not (shared := _Chooser(steps, stores, temporaries).choose()):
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


class _Chooser:
    def __init__(self, steps: list[k.Step], stores: list[k.Store], temporaries: Temporaries) -> None:
        self.op = temporaries.op
        self.rows = {step: rows for step in steps if (rows := rows_of(step)) and not is_broadcast_sum(step)}
        self.earlier = awaited_collectives(steps)
        self.awaited = {step: set(each.values()) for step, each in self.earlier.items()}
        self.means = set(map(sum_of_mean, steps))
        self.users = axes_of_users(steps, stores)
        self.of_temporaries = reached(store for store in stores if temporaries.holds(store.access))

    def choose(self) -> dict[k.Step, Rows]:
        """Each reduction to be cut, and the rows of its first step."""
        chosen: dict[k.Step, Rows] = {}
        for domain in dict.fromkeys(rows.domain for rows in self.rows.values()):
            collectives = {step: rows for step, rows in self.rows.items() if rows.domain == domain}
            chosen |= self.by_common_axes(domain, collectives) or self.by_shorter_rows(collectives)
        return chosen

    def may_cut(self, step: k.Step, first: Rows) -> bool:
        is_plain = isinstance(step, k.Reduce) and step.function in _ASSOCIATIVE and step not in self.means
        # A derivative also waits for a scan from the other end.
        is_ready = self.awaited[step] <= {first, first._replace(owner=BACKWARDS)}
        return is_plain and first.inner < self.rows[step].inner and is_ready

    def is_saved_scan(self, scan: k.Step, collectives: dict[k.Step, Rows]) -> bool:
        """Whether it is one that a later stage takes from memory, whatever is cut."""
        rows, takers = self.rows[scan], (step for step in collectives if scan in self.earlier[step])
        are_final = (
            isinstance(step, k.Reduce)
            and self.users[step].isdisjoint(rows.inner)
            and (self.rows[step] == rows or self.may_cut(step, rows))
            for step in takers
        )
        return isinstance(scan, k.Scan) and (scan in self.of_temporaries or not all(are_final))

    def by_common_axes(self, domain: frozenset[str], collectives: dict[k.Step, Rows]) -> dict[k.Step, Rows]:
        """All of them start along the axes that they have in common, if those may make long rows."""
        common = frozenset.intersection(*(rows.inner for rows in collectives.values()))
        first = Rows(domain - common, common)
        others = [step for step, rows in collectives.items() if rows != first]
        pays = self.op.constant_size(common, _SHORTEST_ROW) >= _SHORTEST_ROW and first.are_innermost(self.op)
        is_shared = len({rows for step, rows in collectives.items() if self.awaited[step] <= {first}}) > 1
        are_free = all(self.may_cut(step, first) for step in others)
        return dict.fromkeys(others, first) if pays and is_shared and are_free else {}

    def by_shorter_rows(self, collectives: dict[k.Step, Rows]) -> dict[k.Step, Rows]:
        """One that no element waits for starts along the rows of another, which are read anyway."""
        hosts = {s: rows for s, rows in collectives.items() if self.awaited[s] <= {rows} and not rows.owner}
        sweeping = {rows for step, rows in hosts.items() if not self.is_saved_scan(step, collectives)}
        passes = sorted(
            hosts.values(),
            key=lambda rows: (rows not in sweeping, not rows.are_innermost(self.op), len(rows.inner)),
        )
        chosen = {}
        for step in (each for each, rows in collectives.items() if self.users[each].isdisjoint(rows.inner)):
            if first := next((rows for rows in passes if self.may_cut(step, rows)), None):
                chosen[step] = first
        # The rows of a saved scan take a further pass, which pays only in the place of several.
        spared = Counter(first for first, _ in {(first, self.rows[step]) for step, first in chosen.items()})
        return {step: first for step, first in chosen.items() if first in sweeping or spared[first] > 1}
