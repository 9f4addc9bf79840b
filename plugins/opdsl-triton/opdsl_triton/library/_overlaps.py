"""Whether strided tensors share memory. A search that gives up counts as an overlap."""

import math
from typing import NamedTuple

import torch

_SEARCH_STEPS = 20_000
"""The question is NP-complete, though the slices of one tensor take only a few steps."""


class Footprint(NamedTuple):
    """The memory of a tensor that has elements, in bytes."""

    start: int
    element: int
    steps: list[tuple[int, int]]
    """The stride and the last index of each dimension that has more than one."""


def footprint_of(tensor: torch.Tensor) -> Footprint:
    element, dimensions = tensor.element_size(), zip(tensor.stride(), tensor.shape, strict=True)
    steps = [(stride * element, size - 1) for stride, size in dimensions if size > 1]
    return Footprint(tensor.data_ptr(), element, steps)


def may_overlap(a: Footprint, b: Footprint) -> bool:
    # Counting b's elements from its last, the steps of both have to span the distance between the two.
    distance = b.start + _reach(b.steps) - a.start
    return _may_sum_into(_merged(a.steps + b.steps), distance - a.element + 1, distance + b.element - 1)


def may_overlap_itself(tensor: Footprint) -> bool:
    # Two colliding indices first differ in some dimension. Both can be moved until one is 0 up to there.
    steps = sorted(tensor.steps, reverse=True)
    for place, (stride, last) in enumerate(steps):
        inner = steps[place + 1 :]
        others = Footprint(stride, tensor.element, [(stride, last - 1), *inner])
        if may_overlap(Footprint(0, tensor.element, inner), others):
            return True
    return False


def _reach(steps: list[tuple[int, int]]) -> int:
    return sum(stride * last for stride, last in steps)


def _merged(steps: list[tuple[int, int]]) -> list[tuple[int, int]]:
    """Steps with the same sums, shortest first. One that continues another without a gap joins it."""
    merged: list[tuple[int, int]] = []
    for stride, last in sorted(step for step in steps if all(step)):
        shorter, count = merged[-1] if merged else (1, -1)
        if stride % shorter == 0 and stride <= shorter * (count + 1):
            merged[-1] = shorter, count + stride // shorter * last
        else:
            merged.append((stride, last))
    return merged


def _may_sum_into(steps: list[tuple[int, int]], low: int, high: int) -> bool:
    """Whether some index gives an offset from `low` to `high`."""
    pending, budget = [(steps, low, high)], _SEARCH_STEPS
    while pending:
        steps, low, high = pending.pop()
        if not steps:
            return low <= 0 <= high
        if high - high % math.gcd(*(stride for stride, _ in steps)) < low:
            continue
        *inner, (stride, last) = steps
        indices = range(max(-((_reach(inner) - low) // stride), 0), min(high // stride, last) + 1)
        if (budget := budget - len(indices)) < 0:
            return True
        pending += [(inner, low - index * stride, high - index * stride) for index in indices]
    return False
