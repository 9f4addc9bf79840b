"""Divides the steps and stores of one phase into stages.

Each reduction is computed once: inside the one stage that uses it, if their rows agree, or else into a
temporary. Temporaries are filled before any tensor is written, so only a writing stage can disturb a read.
"""

from collections.abc import Iterable, Iterator
from typing import TypeAlias

from attrs import define, evolve, field

from opdsl.lower import kernel as k
from opdsl.lower.temporaries import Temporaries, in_order, reloaded
from opdsl.model import Op

_Rows: TypeAlias = tuple[frozenset[str], frozenset[str]]
"""Outer and inner axes."""


@define(eq=False)
class _Draft:
    rows: _Rows
    stores: list[k.Store] = field(factory=list)
    reduces: bool = False

    @property
    def domain(self) -> frozenset[str]:
        return self.rows[0] | self.rows[1]


def schedule(
    op: Op, steps: list[k.Step], stores: list[k.Store], temporaries: Temporaries
) -> tuple[k.Stage, ...]:
    return _Scheduler(op, steps, temporaries).run(stores)


def _by_axes(stores: Iterable[k.Store]) -> dict[frozenset[str], list[k.Store]]:
    groups: dict[frozenset[str], list[k.Store]] = {}
    for store in stores:
        groups.setdefault(frozenset(store.access.axes), []).append(store)
    return groups


def _disjoint(a: k.Access, b: k.Access) -> bool:
    return any(dict(b.fixed).get(axis, position) != position for axis, position in a.fixed)


class _Scheduler:
    def __init__(self, op: Op, steps: list[k.Step], temporaries: Temporaries) -> None:
        self.op = op
        self.steps = steps
        self.temporaries = temporaries
        self.saved: dict[k.Step, k.Access] = {}
        """The steps whose values are in temporaries."""

    def run(self, stores: list[k.Store]) -> tuple[k.Stage, ...]:
        drafts = self.group(stores)
        early = self.place_reductions(drafts)
        late = [part for draft in drafts for part in self.simplify(draft)]
        # A stage reads tensors with at most its own axes, so those with more axes go first.
        late.sort(key=lambda draft: -len(draft.domain))
        written: list[k.Store] = []
        for draft in late:
            for step in self.reach(draft):
                if step not in self.saved and self.is_racy(step, draft, written):
                    early.insert(0, self.save(step, (step.axes, frozenset())))
            written += draft.stores
        return tuple(self.finish(draft) for draft in early + late)

    def group(self, stores: list[k.Store]) -> list[_Draft]:
        """Stores over the same axes stay together, and join the others that share their rows."""
        groups = [(axes, group, self.choose_rows(axes, group)) for axes, group in _by_axes(stores).items()]
        reducing = [rows for _, _, rows in groups if rows]
        drafts: dict[_Rows, _Draft] = {}
        for axes, group, rows in groups:
            rows = rows or next((r for r in reducing if r[0] | r[1] == axes), (axes, frozenset()))
            drafts.setdefault(rows, _Draft(rows)).stores += group
        return list(drafts.values())

    def choose_rows(self, axes: frozenset[str], stores: list[k.Store]) -> _Rows | None:
        wanted = {store.value for store in stores}
        for step in reversed(self.steps):
            if step in wanted:
                if not isinstance(step, k.Reduce):
                    wanted.update(step.operands)
                elif axes in (step.axes, step.axes | step.over):
                    return step.axes, step.over
        return None

    def place_reductions(self, drafts: list[_Draft]) -> list[_Draft]:
        """The stages that fill temporaries, in the order in which they must run."""
        users: dict[k.Step, set[_Draft]] = {step: set() for step in self.steps}
        for draft in drafts:
            for store in draft.stores:
                users[store.value].add(draft)
        early: list[_Draft] = []
        for step in reversed(self.steps):
            homes = users[step]
            if homes and isinstance(step, k.Reduce):
                if [home.rows for home in homes] != [(step.axes, step.over)]:
                    draft = self.save(step, (step.axes, step.over))
                    if (
                        early
                        and early[-1].rows == draft.rows
                        and early[-1].stores[0].value.operands == step.operands
                    ):
                        early[-1].stores += draft.stores  # Reductions of the same terms share a pass.
                    else:
                        early.append(draft)
                    homes = {early[-1]}
                next(iter(homes)).reduces = True
            for operand in step.operands:
                users[operand] |= homes
        return early[::-1]

    def simplify(self, draft: _Draft) -> Iterator[_Draft]:
        """A stage whose reductions all went to temporaries is pointwise."""
        if draft.reduces:
            yield draft
        else:
            yield from (_Draft((axes, frozenset()), group) for axes, group in _by_axes(draft.stores).items())

    def save(self, step: k.Step, rows: _Rows) -> _Draft:
        self.saved[step] = self.temporaries.add(step.dtype, step.axes)
        return _Draft(rows, [k.Store(self.saved[step], step)])

    def is_loaded(self, step: k.Step, draft: _Draft) -> bool:
        """Whether a stage takes this value from a temporary that another has filled."""
        return step in self.saved and all(store.access is not self.saved[step] for store in draft.stores)

    def reach(self, draft: _Draft) -> list[k.Step]:
        wanted = {store.value for store in draft.stores}
        for step in reversed(self.steps):
            if step in wanted and not self.is_loaded(step, draft):
                wanted.update(step.operands)
        return [step for step in self.steps if step in wanted]

    def is_racy(self, step: k.Step, draft: _Draft, earlier: list[k.Store]) -> bool:
        """Whether a read may see a write, where it must see the value on entry."""
        # Written memory is gathered from only at constant positions, to slice a result that is read back.
        if not isinstance(step, k.Load | k.Gather):
            return False
        load = step.access
        if any(self.may_hit(store.access, load) for store in earlier):
            return True
        # In its own stage, only the work-item that stores an element may load it. A row that is stored
        # along its length may be shared among workgroups, and each of those loads the row's own values.
        widest = max((frozenset(store.access.axes) for store in draft.stores), key=len)
        hits = (store.access for store in draft.stores if self.may_hit(store.access, load))
        return any(
            isinstance(step, k.Gather) or not set(hit.axes) == set(load.axes) == widest for hit in hits
        )

    def may_hit(self, store: k.Access, load: k.Access) -> bool:
        if self.temporaries.holds(store) or self.temporaries.holds(load):
            return False  # No phase reads what it hands on.
        target, source = self.op.parameter(store.tensor), self.op.parameter(load.tensor)
        shared = target is source or (not target.mutable and self.op.may_share(target, source))
        return shared and not _disjoint(store, load)

    def finish(self, draft: _Draft) -> k.Stage:
        final: dict[k.Step, k.Step] = {}
        for step in self.reach(draft):
            if self.is_loaded(step, draft):
                final[step] = reloaded(step, self.saved[step])
            else:
                final[step] = evolve(step, operands=tuple(final[operand] for operand in step.operands))
        stores = tuple(k.Store(store.access, final[store.value]) for store in draft.stores)
        like = max((store.access.axes for store in stores), key=len)
        outer, inner = (in_order(self.op, axes, like) for axes in draft.rows)
        return k.Stage(outer, inner, tuple(final.values()), stores)
