"""Divides the steps and stores of one phase into stages.

Each reduction or scan is computed once: inside the one stage that uses it, if their rows agree, or else into
a temporary. Stores are put on levels, each of which loads only what those before it have stored. The stores
that could disturb a read of an input go last, where they can.
"""

import graphlib
from collections import Counter
from collections.abc import Hashable, Iterable, Iterator

from attrs import define, evolve, field

from opdsl.lower import kernel as k
from opdsl.lower.broadcasts import is_broadcast_sum
from opdsl.lower.hazards import Hazards
from opdsl.lower.means import sum_of_mean
from opdsl.lower.rewriting import reached, rewrite
from opdsl.lower.rows import BACKWARDS, Rows, rows_of
from opdsl.lower.scanned_reductions import final_reductions
from opdsl.lower.sequels import costly_sequels, is_repeated_elsewhere, terms_from_rows
from opdsl.lower.temporaries import Temporaries, in_order, reloaded


@define(eq=False)
class _Draft:
    rows: Rows
    stores: list[k.Store] = field(factory=list)
    level: int = 0


def schedule(
    steps: list[k.Step], stores: list[k.Store], temporaries: Temporaries, *, fuse: bool
) -> tuple[k.Stage, ...]:
    return _Scheduler(steps, stores, temporaries, fuse).run()


class _Scheduler:
    def __init__(
        self, steps: list[k.Step], stores: list[k.Store], temporaries: Temporaries, fuse: bool
    ) -> None:
        self.op = temporaries.op
        self.temporaries = temporaries
        self.hazards = Hazards(temporaries)
        self.fuse = fuse
        self.steps = steps
        self.places = {step: place for place, step in enumerate(steps)}
        self.saved: dict[k.Step, k.Store] = {}
        """The steps that any stage but that of this store loads."""
        self.groups = list(self.group(stores))
        self.terms = terms_from_rows(self.op, steps) if fuse else {}
        self.sequels = costly_sequels(self.op, steps) | self.terms if fuse else {}
        self.final = final_reductions(steps, stores) if fuse else {}

    def run(self) -> tuple[k.Stage, ...]:
        while True:
            self.save_foreign_collectives()
            drafts = self.merge(self.assign_levels())
            if self.save_repeated_collectives(drafts):
                continue
            if self.fuse:
                self.join_selections(drafts)
            if not self.save_racing_gathers(drafts):
                return self.finish(drafts)

    def group(self, stores: list[k.Store]) -> Iterator[_Draft]:
        """Stores over the same axes stay together, unless one must follow another."""
        groups: dict[Hashable, list[k.Store]] = {}
        counts = Counter(store.access.tensor for store in stores)
        for store, turn in zip(stores, self.hazards.turns(stores), strict=True):
            if isinstance(store, k.SortedScatter):
                groups[store] = [store]
                continue
            rows = rows_of(store.value)
            is_whole = type(store) is k.Store and not store.access.fixed and store.axes == store.value.axes
            is_only = self.temporaries.holds(store.access) and counts[store.access.tensor] == 1
            if rows and is_whole and is_only:
                self.saved.setdefault(store.value, store)
            early = store.access.tensor if self.hazards.is_early(store) else None
            groups.setdefault((store.axes, turn, early, rows and rows.owner), []).append(store)
        return (draft for group in groups.values() for draft in self.by_rows(group))

    def by_rows(self, stores: list[k.Store]) -> list[_Draft]:
        """A result that needs only other rows than the rest is stored with those, which are read anyway."""
        common = _Draft(self.choose_rows(stores))
        drafts = [common]
        for store in stores:
            own = self.only_rows(store) if self.fuse and stores[1:] and common.rows.inner else None
            if own and own != common.rows and own.domain == store.axes and not own.owner:
                drafts.append(_Draft(own, [store]))
            else:
                common.stores.append(store)
        return drafts

    def only_rows(self, store: k.Store) -> Rows | None:
        """Those of all that it needs, if it fills a whole result."""
        is_result = any(each.name == store.access.tensor for each in self.op.results)
        if not is_result or type(store) is not k.Store or store.access.fixed:
            return None
        found = set(filter(None, map(rows_of, reached([store]))))
        return found.pop() if len(found) == 1 else None

    def choose_rows(self, stores: list[k.Store]) -> Rows:
        first = stores[0]
        if isinstance(first, k.PartialSums):
            inner = frozenset(first.access.axes[first.access.axes.index(first.parts) + 1 :])
            return Rows(first.axes - inner, inner)
        if isinstance(first, k.SortedScatter):
            return Rows(first.axes - first.over, first.over, first)
        if (own := rows_of(first.value)) and own.owner is first.value:
            return own
        collectives = {step for step in self.steps if rows_of(step)}
        for step in sorted(
            reached(stores, collectives) & collectives, key=self.places.__getitem__, reverse=True
        ):
            rows = rows_of(step)
            if rows and (first.axes == rows.domain or first.axes == step.axes):
                return rows
        return Rows(first.axes)

    def save(self, step: k.Step, rows: Rows) -> None:
        dtype = step.access.dtype if isinstance(step, k.Gather) else step.dtype
        like = tuple(self.layout_of(step)) if isinstance(step, k.Gather) else ()
        self.saved[step] = k.Store(self.temporaries.add(dtype, step.axes, like), step)
        self.groups.append(_Draft(rows, [self.saved[step]]))

    def layout_of(self, gather: k.Gather) -> Iterator[str]:
        """That of its table, with the axes of each position in place of the axis that this indexes."""
        positions = dict(zip(gather.indexed, gather.operands, strict=True))
        for axis in self.op.parameter(gather.access.tensor).shape.axes:
            if axis in positions:
                yield from in_order(self.op, positions[axis].axes.difference(gather.access.axes))
            else:
                yield axis

    def save_foreign_collectives(self) -> None:
        """Those that are needed in other rows than their own, and the scans that another sweep takes.

        Where those rows would compute something costly from it over and over, that is saved in its place.
        """
        users: dict[k.Step, set[tuple[Rows, bool]]] = {step: set() for step in self.steps}
        for group in self.groups:
            for operand in (each for store in group.stores for each in store.operands):
                users[operand].add((group.rows, False))
        for step in reversed(self.steps):
            homes = users[step]
            if homes and (rows := rows_of(step)):
                is_scan = isinstance(step, k.Scan)
                if step not in self.saved and any(at != rows or (is_scan and feeds) for at, feeds in homes):
                    self.save(step, rows)
                homes = {(rows, step not in self.final)}
            elif (rows := self.sequels.get(step)) and (
                step in self.terms or is_repeated_elsewhere(self.op, step, rows, [at for at, _ in homes])
            ):
                if step not in self.saved:
                    self.save(step, rows)
                homes = {(rows, False)}
            for operand in step.operands:
                users[operand] |= homes

    def leaves(self, stores: list[k.Store]) -> set[k.Step]:
        """The steps that a stage with these stores loads from the temporaries of others."""
        return {step for step, store in self.saved.items() if not any(store is own for own in stores)}

    def assign_levels(self) -> list[_Draft]:
        """A copy of each group, on its level."""
        drafts = [evolve(group, stores=list(group.stores)) for group in self.groups]
        homes = {id(store): draft for draft in drafts for store in draft.stores}
        writers: dict[str, list[_Draft]] = {}
        for draft in drafts:
            for tensor in dict.fromkeys(store.access.tensor for store in draft.stores):
                writers.setdefault(tensor, []).append(draft)

        # For each draft, those that it follows, and by how many levels.
        follows: dict[_Draft, list[tuple[_Draft, int]]] = {draft: [] for draft in drafts}
        for draft in drafts:
            leaves = self.leaves(draft.stores)
            for step in reached(draft.stores, leaves):
                if step in leaves:
                    home = homes[id(self.saved[step])]
                    may_join = home.rows == draft.rows and self.is_at_hand(step, draft)
                    follows[draft].append((home, int(not may_join)))
                elif isinstance(step, k.Load | k.Gather) and self.hazards.is_read_back(step.access):
                    follows[draft] += [(writer, 1) for writer in writers.get(step.access.tensor, ())]
        for sequence in writers.values():
            for place, draft in enumerate(sequence):
                earlier = sequence[:place]
                follows[draft] += [
                    (each, 1) for each in earlier if self.hazards.collide(each.stores, draft.stores)
                ]
        _settle(follows)

        last = max((draft.level for draft in drafts), default=0)
        early = [draft for draft in drafts if self.hazards.is_early(draft.stores[0])]
        for draft in (each for each in drafts if each not in early):
            hosts = (each for each in early if each.level >= draft.level and self.may_join(draft, each))
            ordered = any(each not in early for each, _ in follows[draft])
            draft.level = draft.level if ordered else next((host.level for host in hosts), last)
        _settle(follows)
        return drafts

    def is_at_hand(self, saved: k.Step, draft: _Draft) -> bool:
        """Whether a draft of the same rows could take it from the stage that saves it, with no load."""
        if isinstance(saved, k.Scan):
            # An input that is overwritten early would need a copy for the later stages.
            are_apart = not any(map(self.hazards.may_hit_an_input, draft.stores))
            return self.fuse and are_apart and all(step in self.final for step in self.collectives(draft))
        return isinstance(sum_of_mean(saved) or saved, k.Reduce) or saved in self.sequels

    def may_join(self, late: _Draft, early: _Draft) -> bool:
        """Whether a stage that fills a temporary should do these stores too, and so save a pass."""
        if not self.fuse or not early.rows.inner or early.rows.owner not in (None, BACKWARDS):
            return False
        is_mutating = any(self.op.parameter(store.access.tensor).mutable for store in late.stores)
        pointwise = Rows(early.rows.domain, owner=early.rows.owner)
        return not is_mutating and late.rows in (early.rows, pointwise)

    def merge(self, groups: list[_Draft]) -> list[_Draft]:
        """One draft for each level and rows, in the order in which they run."""
        drafts: dict[tuple[int, Rows], _Draft] = {}
        for group in groups:
            drafts.setdefault(
                (group.level, group.rows), _Draft(group.rows, [], group.level)
            ).stores += group.stores
        merged = [draft for draft in drafts.values() if self.collectives(draft) or self.sums_rows(draft)]
        # Those whose collectives are all loaded are pointwise, and join any other that has their axes.
        for draft in [each for each in drafts.values() if each not in merged]:
            for store in draft.stores:
                rows = Rows(store.axes, owner=draft.rows.owner if not draft.rows.inner else None)
                hosts = (
                    each for each in merged if each.level == draft.level and each.rows.owner == rows.owner
                )
                host = next(
                    (each for each in hosts if store.axes in (each.rows.domain, each.rows.outer)), None
                )
                if host is None:
                    merged.append(host := _Draft(rows, [], draft.level))
                host.stores.append(store)

        def order(draft: _Draft) -> tuple[int, bool, int]:
            # A stage reads tensors with at most its own axes, so those with more axes go first.
            is_late = not all(map(self.hazards.is_early, draft.stores)) and not is_broadcast_sum(
                draft.stores[0].value
            )
            return draft.level, is_late, -len(draft.rows.domain) * is_late

        return sorted(merged, key=order)

    def join_selections(self, drafts: list[_Draft]) -> None:
        """A selection takes over the reductions of its rows, unless a stage before it needs them."""
        for selection in [each for each in drafts if isinstance(each.rows.owner, k.TopK)]:
            for draft in [each for each in drafts if each.rows == selection.rows._replace(owner=None)]:
                waiting = drafts[drafts.index(draft) + 1 : drafts.index(selection)]
                if (
                    draft.level <= selection.level
                    and self.only_saves_reductions(draft)
                    and not any(self.loads_from(each, draft) for each in waiting)
                    and not self.loads_from(evolve(selection, stores=selection.stores + draft.stores), draft)
                ):
                    selection.stores += draft.stores
                    drafts.remove(draft)

    def only_saves_reductions(self, draft: _Draft) -> bool:
        """Each in one sweep."""
        is_saved = (self.saved.get(s.value) is s and s.axes == draft.rows.outer for s in draft.stores)
        return all(is_saved) and not any(
            isinstance(step, k.Scan) or (isinstance(step, k.Reduce) and step.function == "cutoff")
            for step in self.collectives(draft)
        )

    def loads_from(self, reader: _Draft, writer: _Draft) -> bool:
        leaves = self.leaves(reader.stores)
        steps = reached(reader.stores, leaves)
        loaded = {step.access.tensor for step in steps if isinstance(step, k.Load | k.Gather)}
        loaded.update(self.saved[step].access.tensor for step in steps & leaves)
        return any(store.access.tensor in loaded for store in writer.stores)

    def sums_rows(self, draft: _Draft) -> bool:
        return any(isinstance(store, k.PartialSums | k.SortedScatter) for store in draft.stores)

    def computed(self, draft: _Draft) -> list[k.Step]:
        """In order, without those that it loads from the temporaries of others."""
        leaves = self.leaves(draft.stores)
        return sorted(reached(draft.stores, leaves) - leaves, key=self.places.__getitem__)

    def collectives(self, draft: _Draft) -> list[k.Step]:
        return [step for step in self.computed(draft) if rows_of(step)]

    def save_repeated_collectives(self, drafts: list[_Draft]) -> bool:
        """Two stages could group its terms in two ways."""
        homes: dict[k.Step, _Draft] = {}
        repeated = [
            s for draft in drafts for s in self.collectives(draft) if homes.setdefault(s, draft) is not draft
        ]
        # Saving the last may make those that it needs single again.
        if step := max(repeated, key=self.places.__getitem__, default=None):
            self.save(step, homes[step].rows)
        return bool(repeated)

    def racing(self, drafts: list[_Draft]) -> Iterator[tuple[_Draft, k.Load | k.Gather, list[str]]]:
        """Each read that may see a write where it must see the value on entry, and the tensors of those."""
        written: list[k.Store] = []
        for draft in drafts:
            for step in self.computed(draft):
                if isinstance(step, k.Load | k.Gather) and (
                    hits := self.hazards.hits(step, written, draft.stores)
                ):
                    yield draft, step, hits
            written += draft.stores

    def save_racing_gathers(self, drafts: list[_Draft]) -> bool:
        """From a `mut` tensor, which may be far larger than what is read of it."""
        racing = [
            step
            for _, step, hits in self.racing(drafts)
            if isinstance(step, k.Gather) and step.access.tensor in hits
        ]
        for step in dict.fromkeys(racing):
            assert step not in self.saved
            self.save(step, Rows(step.axes, owner="entry"))
        return bool(racing)

    def finish(self, drafts: list[_Draft]) -> tuple[k.Stage, ...]:
        racing = list(self.racing(drafts))
        copies: dict[str, k.Access] = {}
        stages = []
        for _, step, _ in racing:
            if (tensor := step.access.tensor) not in copies:
                writers = dict.fromkeys(
                    hit for _, each, hits in racing if each.access.tensor == tensor for hit in hits
                )
                whole = evolve(step.access, axes=self.op.parameter(tensor).shape.axes, fixed=())
                copies[tensor] = self.temporaries.add_copy(whole, k.Copy(tensor, tuple(writers)))
                load = k.Load(dtype=step.dtype, axes=frozenset(whole.axes), access=whole)
                stages.append(k.Stage(whole.axes, (), (load,), (k.Store(copies[tensor], load),)))
        for draft in drafts:
            copied = {step: copies[step.access.tensor] for at, step, _ in racing if at is draft}
            stages.append(self.stage(draft, dict(copied.items())))
        return tuple(stages)

    def stage(self, draft: _Draft, copied: dict[k.Step, k.Access]) -> k.Stage:
        leaves = self.leaves(draft.stores)

        def change(step: k.Step, copy: k.Step) -> k.Step:
            if step in leaves:
                return reloaded(step, self.saved[step].access)
            if step in copied and isinstance(copy, k.Load | k.Gather):
                return evolve(copy, access=evolve(copy.access, tensor=copied[step].tensor))
            return copy

        steps, stores = rewrite(
            sorted(reached(draft.stores, leaves), key=self.places.__getitem__), draft.stores, change
        )
        like = max((store.access.axes for store in stores), key=len)
        outer, inner = (in_order(self.op, axes, like) for axes in draft.rows[:2])
        broadcast = stores[0].access.tensor if is_broadcast_sum(stores[0].value) else None
        return k.Stage(outer, inner, tuple(steps), tuple(stores), broadcast)


def _settle(follows: dict[_Draft, list[tuple[_Draft, int]]]) -> None:
    """Raises each level to where the drafts that it follows allow."""
    for draft in _in_dependency_order(follows):
        draft.level = max([draft.level, *(each.level + gap for each, gap in follows[draft])])


def _in_dependency_order(follows: dict[_Draft, list[tuple[_Draft, int]]]) -> Iterable[_Draft]:
    return graphlib.TopologicalSorter(
        {d: [each for each, _ in before] for d, before in follows.items()}
    ).static_order()
