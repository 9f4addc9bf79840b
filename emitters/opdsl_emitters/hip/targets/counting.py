"""Counts the accesses of a launch: on all its workgroups if that is quick, and otherwise on a sample."""

import itertools
import math
from collections.abc import Iterator, Sequence
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from opdsl.targets.arrays import Array
from opdsl_emitters.hip.targets.tracing import TooManyAccessesError, TracedLaunch, Workgroup

SECTOR_BYTES = 32
WORKSPACE = "the workspace"

# In accesses, or the time of as many.
_SAMPLE_COST, _MOST_EXACT_COST, _COST_OF_A_WORKGROUP = 1 << 17, 1 << 20, 256
_FEWEST_SAMPLED = 8


class Kind(IntEnum):
    """Of an access. `ADD` is atomic."""

    READ = 0
    WRITE = 1
    ADD = 2


class Counts(NamedTuple):
    """Of the accesses of one kind to one tensor. Each is a sum over waves."""

    accesses: int
    """By single work-items."""
    accessed_bytes: int
    moved_bytes: int
    """The same, but what several lanes of a wave ask for counts once."""
    used_bytes: int
    """The same, but what a wave comes back to counts once too."""
    sectors: int
    """Those in which the used bytes lie."""


class LaunchTraffic(NamedTuple):
    """What one launch moves."""

    workgroups: int
    counted: int
    """The workgroups that were run. The others are taken to be like them."""
    is_split: bool
    counts: dict[tuple[str, Kind], Counts]


_Found = dict[tuple[int, int], Array]
"""The fields of `Counts`, by the numbers of a tensor and of a kind."""


def count_launch(launch: TracedLaunch, names: Sequence[str], wave_size: int, *, exact: bool) -> LaunchTraffic:
    sample = _Sample(launch, wave_size)
    try:
        sample.draw(exact=exact)
    except TooManyAccessesError:
        return LaunchTraffic(launch.workgroups, 0, launch.is_split, {})
    counts = {
        ([*names, WORKSPACE][tensor], Kind(kind)): Counts(*map(round, total))
        for (tensor, kind), total in sorted(sample.totals().items(), key=lambda pair: pair[0][::-1])
    }
    return LaunchTraffic(launch.workgroups, len(sample.found), launch.is_split, counts)


class _Sample:
    def __init__(self, launch: TracedLaunch, wave_size: int) -> None:
        self.launch, self.wave_size = launch, wave_size
        self.found: dict[int, _Found] = {}
        self.edges: set[int] = set()
        """The workgroups that were chosen for where they lie, and so stand for no others."""
        self.cost = 0

    def run(self, number: int) -> None:
        workgroup = self.launch.run(number)
        self.cost += len(workgroup.accesses) + workgroup.turns // 8 + _COST_OF_A_WORKGROUP
        self.found[number] = dict(_count_workgroup(workgroup, self.wave_size))

    def draw(self, *, exact: bool) -> None:
        total = self.launch.workgroups
        for count, number in enumerate(_spread(total), 1):
            self.run(number)
            is_enough = self.cost >= _SAMPLE_COST * (1 if count >= _FEWEST_SAMPLED else _FEWEST_SAMPLED)
            if is_enough and not exact and self.cost * total > _MOST_EXACT_COST * count:
                self.find_edges()
                return self.finish_short_ranges()

    def find_edges(self) -> None:
        """Stages that share a launch each have a range of its workgroups, which may be short."""
        budget = self.cost + 2 * _MOST_EXACT_COST
        wanted = {0, self.launch.workgroups - 1} - self.found.keys()
        while self.cost < budget and (wanted := wanted or self.between_unlike()):
            self.edges.add(number := wanted.pop())
            self.run(number)

    def between_unlike(self) -> set[int]:
        pairs = itertools.pairwise(sorted(self.found))
        return {(a + b) // 2 for a, b in pairs if b - a > 1 and self.found[a].keys() != self.found[b].keys()}

    def finish_short_ranges(self) -> None:
        """Such a stage often leaves the positions that later launches go by."""
        average = self.cost / len(self.found)
        budget = self.cost + _MOST_EXACT_COST
        for span, _ in sorted(self.ranges(), key=lambda pair: len(pair[0])):
            if self.cost + len(span) * average > budget:
                return
            for number in sorted(set(span) - self.found.keys()):
                self.run(number)

    def ranges(self) -> Iterator[tuple[range, list[int]]]:
        """Those of workgroups that access the same tensors, each with the ones in it that have run."""
        groups = itertools.groupby(sorted(self.found), lambda number: self.found[number].keys())
        alike = [list(numbers) for _, numbers in groups]
        bounds = [0, *((a[-1] + b[0] + 1) // 2 for a, b in itertools.pairwise(alike)), self.launch.workgroups]
        return zip(itertools.starmap(range, itertools.pairwise(bounds)), alike, strict=True)

    def totals(self) -> _Found:
        totals: _Found = {}
        for span, numbers in self.ranges():
            typical = [number for number in numbers if number not in self.edges] or numbers
            for key in self.found[numbers[0]]:
                counted = np.sum([self.found[number][key] for number in numbers], axis=0)
                mean = np.mean([self.found[number][key] for number in typical], axis=0)
                totals[key] = totals.get(key, 0) + counted + (len(span) - len(numbers)) * mean
        return totals


def _spread(total: int) -> Iterator[int]:
    """All numbers below `total`, in an order of which any start is spread evenly."""
    golden = round(total * (math.sqrt(5) - 1) / 2)
    step = next(each for each in itertools.count(golden) if math.gcd(each, total) == 1)
    return (count * step % total for count in range(1, total + 1))


def _count_workgroup(workgroup: Workgroup, wave_size: int) -> Iterator[tuple[tuple[int, int], Array]]:
    keys = workgroup.accesses["tensor"] * len(Kind) + workgroup.accesses["kind"]
    for key in np.flatnonzero(np.bincount(keys)):
        yield (
            divmod(int(key), len(Kind)),
            np.array(count_accesses(workgroup.accesses[keys == key], wave_size)),
        )


def count_accesses(accesses: Array, wave_size: int) -> Counts:
    """Of one workgroup, with the fields `address`, `bytes` and `thread`."""
    threads, sizes = accesses["thread"].astype(np.int64), accesses["bytes"].astype(np.int64)
    # Each wave gets an address space of its own.
    starts = accesses["address"] % (1 << 56) + (threads // wave_size << 57)
    order = np.lexsort((threads, sizes, starts))
    starts, sizes, threads = starts[order], sizes[order], threads[order]
    is_new_piece = np.r_[True, (starts[1:] != starts[:-1]) | (sizes[1:] != sizes[:-1])]
    firsts = np.flatnonzero(is_new_piece | np.r_[True, threads[1:] != threads[:-1]])
    repeats = np.diff(firsts, append=len(starts))
    most_repeats = np.maximum.reduceat(repeats, np.flatnonzero(is_new_piece[firsts]))
    return Counts(
        accesses=len(starts),
        accessed_bytes=int(sizes.sum()),
        moved_bytes=int(most_repeats @ sizes[is_new_piece]),
        used_bytes=_covered(starts, starts + sizes),
        sectors=_covered(starts // SECTOR_BYTES, -(-(starts + sizes) // SECTOR_BYTES)),
    )


def _covered(starts: Array, ends: Array) -> int:
    """The length of the union of intervals, which are in the order of their starts."""
    reached = np.maximum.accumulate(ends)
    return int((reached - np.maximum(starts, np.r_[starts[0], reached[:-1]])).sum())
