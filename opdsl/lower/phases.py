"""Cuts a long body into phases, which hand their values on through temporaries.

Each pass over a row computes its terms afresh from what the stage loads, so the cost of a chain of reductions
is quadratic in its length. Phases of a bounded length keep it linear. Only the last writes the op's tensors,
so all read the values on entry.
"""

from collections.abc import Iterator
from typing import NamedTuple

from attrs import evolve

from opdsl.lower import kernel as k
from opdsl.lower.broadcasts import is_broadcast_sum
from opdsl.lower.hazards import Hazards
from opdsl.lower.rewriting import with_operands
from opdsl.lower.temporaries import Temporaries, reloaded

_MOST_REDUCTIONS_UNCUT = 32
_CHAIN_PER_PHASE = 8
_MOST_STEPS_TO_REPEAT = 16


class Phase(NamedTuple):
    """A part of a body, which is divided into stages by itself."""

    steps: list[k.Step]
    """Operands come before their uses."""
    stores: list[k.Store]


class _Time(NamedTuple):
    phase: int = 0
    passes: int = 0


def split_into_phases(whole: Phase, temporaries: Temporaries) -> list[Phase]:
    if sum(isinstance(step, k.Reduce) for step in whole.steps) <= _MOST_REDUCTIONS_UNCUT:
        return [whole]
    hazards = Hazards(temporaries)
    times, filled = _earliest_times(whole, hazards)
    if not any(time.phase for time in times.values()):
        return [whole]
    return list(_Splitter(whole, temporaries, times, filled).from_the_last())[::-1]


def _earliest_times(whole: Phase, hazards: Hazards) -> tuple[dict[k.Step, _Time], dict[str, int]]:
    """When each value can be known, and the phase that fills each tensor which is read back."""
    contents: dict[str, list[k.Step]] = {}
    for store in filter(hazards.is_early, whole.stores):
        contents.setdefault(store.access.tensor, []).extend(store.operands)
    times: dict[k.Step, _Time] = {}

    def filled(tensor: str) -> int:
        return max(times[value].phase for value in contents[tensor])

    for step in whole.steps:
        time = max((times[operand] for operand in step.operands), default=_Time())
        if isinstance(step, k.Reduce) and not is_broadcast_sum(step):
            time = (
                _Time(time.phase, time.passes + 1)
                if time.passes < _CHAIN_PER_PHASE
                else _Time(time.phase + 1, 1)
            )
        elif isinstance(step, k.Load | k.Gather) and hazards.is_read_back(step.access):
            time = max(time, _Time(filled(step.access.tensor) + 1))
        times[step] = time
    return times, {tensor: filled(tensor) for tensor in contents}


class _Splitter:
    def __init__(
        self, whole: Phase, temporaries: Temporaries, times: dict[k.Step, _Time], filled: dict[str, int]
    ) -> None:
        self.temporaries = temporaries
        self.positions = {step: position for position, step in enumerate(whole.steps)}
        self.stores: list[list[k.Store]] = [[] for _ in range(max(times.values()).phase + 1)]
        for store in whole.stores:
            self.stores[filled.get(store.access.tensor, -1)].append(store)
        self.homes = self.choose_homes(whole.steps, times)
        self.saved: dict[k.Step, k.Access] = {}

    def choose_homes(self, steps: list[k.Step], times: dict[k.Step, _Time]) -> dict[k.Step, int]:
        """The one phase that computes each step. Loads and cheap steps have none, and are repeated."""
        costs: dict[k.Step, int] = {}
        for step in steps:
            costs[step] = min(1 + sum(costs[operand] for operand in step.operands), _MOST_STEPS_TO_REPEAT + 1)
        first_uses: dict[k.Step, int] = {}
        for phase, stores in reversed(list(enumerate(self.stores))):
            first_uses.update((operand, phase) for store in stores for operand in store.operands)
        homes = {}
        for step in reversed(steps):
            waits = times[step] != _Time()
            if step in first_uses and step.operands and (waits or costs[step] > _MOST_STEPS_TO_REPEAT):
                homes[step] = home = (
                    times[step].phase if waits and not is_broadcast_sum(step) else first_uses[step]
                )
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
            stores = [with_operands(store, final) for store in self.stores[phase]]
            yield Phase(list(final.values()), stores)

    def is_earlier(self, step: k.Step, phase: int) -> bool:
        return self.homes.get(step, phase) < phase

    def reach(self, phase: int) -> list[k.Step]:
        reached: set[k.Step] = set()
        waiting = [operand for store in self.stores[phase] for operand in store.operands]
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
