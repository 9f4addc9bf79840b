"""Cuts a long body into phases, which hand their values on through temporaries.

Each pass over a row computes its terms afresh from what the stage loads, so the cost of a chain of reductions
is quadratic in its length. Phases of a bounded length keep it linear. Only the last writes the op's tensors,
so all read the values on entry.
"""

from collections.abc import Iterator
from typing import NamedTuple

from attrs import evolve

from opdsl.lower import kernel as k
from opdsl.lower.temporaries import Temporaries, reloaded

_MOST_REDUCTIONS_UNCUT = 32
_CHAIN_PER_PHASE = 8
_MOST_STEPS_TO_REPEAT = 16


class Phase(NamedTuple):
    steps: list[k.Step]
    """Operands come before their uses."""
    stores: list[k.Store]


class _Time(NamedTuple):
    phase: int = 0
    passes: int = 0


def split_into_phases(whole: Phase, temporaries: Temporaries) -> list[Phase]:
    count = sum(isinstance(step, k.Reduce) for step in whole.steps)
    times = _earliest_times(whole, temporaries, _CHAIN_PER_PHASE if count > _MOST_REDUCTIONS_UNCUT else count)
    if not any(time.phase for time in times.values()):
        return [whole]
    return list(_Splitter(whole, temporaries, times).from_the_last())[::-1]


def _earliest_times(whole: Phase, temporaries: Temporaries, chain: int) -> dict[k.Step, _Time]:
    """When each value can be known, if a phase holds a chain of that many reductions."""
    contents: dict[str, list[k.Step]] = {}
    for store in whole.stores:
        contents.setdefault(store.access.tensor, []).append(store.value)
    times: dict[k.Step, _Time] = {}
    for step in whole.steps:
        time = max((times[operand] for operand in step.operands), default=_Time())
        if isinstance(step, k.Reduce):
            time = _Time(time.phase, time.passes + 1) if time.passes < chain else _Time(time.phase + 1, 1)
        elif isinstance(step, k.Load) and temporaries.holds(step.access):
            time = _Time(max(times[value].phase for value in contents[step.access.tensor]) + 1)
        times[step] = time
    return times


class _Splitter:
    def __init__(self, whole: Phase, temporaries: Temporaries, times: dict[k.Step, _Time]) -> None:
        self.temporaries = temporaries
        self.positions = {step: position for position, step in enumerate(whole.steps)}
        self.stores: list[list[k.Store]] = [[] for _ in range(max(times.values()).phase + 1)]
        for store in whole.stores:
            self.stores[times[store.value].phase if temporaries.holds(store.access) else -1].append(store)
        self.homes = self.choose_homes(whole.steps, times)
        self.saved: dict[k.Step, k.Access] = {}

    def choose_homes(self, steps: list[k.Step], times: dict[k.Step, _Time]) -> dict[k.Step, int]:
        """The one phase that computes each step. Loads and cheap steps have none, and are repeated."""
        costs: dict[k.Step, int] = {}
        for step in steps:
            costs[step] = min(1 + sum(costs[operand] for operand in step.operands), _MOST_STEPS_TO_REPEAT + 1)
        first_uses: dict[k.Step, int] = {}
        for phase, stores in reversed(list(enumerate(self.stores))):
            first_uses.update((store.value, phase) for store in stores)
        homes = {}
        for step in reversed(steps):
            waits = times[step] != _Time()
            if step in first_uses and step.operands and (waits or costs[step] > _MOST_STEPS_TO_REPEAT):
                homes[step] = home = times[step].phase if waits else first_uses[step]
                for operand in step.operands:
                    first_uses[operand] = min(home, first_uses.get(operand, home))
        return homes

    def from_the_last(self) -> Iterator[Phase]:
        """In that order, since each tells the earlier ones what to store."""
        for phase in reversed(range(len(self.stores))):
            final: dict[k.Step, k.Step] = {}
            for step in self.reach(phase):
                if self.is_earlier(step, phase):
                    final[step] = reloaded(step, self.save(step))
                else:
                    final[step] = evolve(step, operands=tuple(final[operand] for operand in step.operands))
            stores = [k.Store(store.access, final[store.value]) for store in self.stores[phase]]
            yield Phase(list(final.values()), stores)

    def is_earlier(self, step: k.Step, phase: int) -> bool:
        return self.homes.get(step, phase) < phase

    def reach(self, phase: int) -> list[k.Step]:
        reached: set[k.Step] = set()
        waiting = [store.value for store in self.stores[phase]]
        while waiting:
            if (step := waiting.pop()) not in reached:
                reached.add(step)
                waiting += () if self.is_earlier(step, phase) else step.operands
        return sorted(reached, key=self.positions.__getitem__)

    def save(self, step: k.Step) -> k.Access:
        if step not in self.saved:
            self.saved[step] = self.temporaries.add(step.dtype, step.axes)
            self.stores[self.homes[step]].append(k.Store(self.saved[step], step))
        return self.saved[step]
