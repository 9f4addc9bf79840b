"""Times a function over sets of inputs, which it rotates through to defeat the L2 cache."""

import math
import statistics
import time
from collections.abc import Callable, Sequence
from typing import Any

import torch

ROTATED_BYTES = 400 << 20
CALLS_PER_REPLAY, REPLAYS = 12, 15
SLOW_MICROSECONDS = 2000
"""A slower call is timed by itself, three times. The host's share of it is small."""


def set_count(size: int, device: str) -> int:
    return min(256, max(2, math.ceil(ROTATED_BYTES / size))) if device == "cuda" else 1


def microseconds(function: Callable[..., Any], input_sets: Sequence[tuple[torch.Tensor, ...]]) -> float:
    """On a GPU, the median time of one call within a replayed graph."""
    first = input_sets[0]
    function(*first)
    if not first[0].is_cuda:
        start = time.perf_counter()
        function(*first)
        return (time.perf_counter() - start) * 1e6
    alone = [_on_gpu(lambda: function(*first)) for _ in range(3)]
    if min(alone) > SLOW_MICROSECONDS:
        return statistics.median(alone)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        # Held until the end, so that each call writes to memory of its own.
        rounds = math.ceil(CALLS_PER_REPLAY / len(input_sets))
        results = [function(*inputs) for _ in range(rounds) for inputs in input_sets]
    return statistics.median(_on_gpu(graph.replay) for _ in range(REPLAYS)) / len(results)


def _on_gpu(work: Callable[[], object]) -> float:
    before, after = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
    before.record()
    work()
    after.record()
    after.synchronize()
    return before.elapsed_time(after) * 1000
