"""The time of one call on a GPU or a CPU, and that of a kernel which only streams as many bytes.

Calls rotate through sets of arguments, so that no cache serves them.
"""

import functools
import math
import os
import statistics
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeAlias

Calls: TypeAlias = Sequence[Callable[[], object]]
"""One function, bound to each set of arguments."""

ROTATED_BYTES = 400 << 20
REPLAYS = 15

_MOST_SETS = 256
_CALLS_PER_REPLAY = 12
_SLOW_MICROSECONDS = 2000
"""A slower call on a GPU is replayed alone, and only three times."""
_CPU_SECONDS = 2.0
"""After this long, three replays are enough."""


def set_count(size: int) -> int:
    """How many sets of arguments to rotate through, if a call moves this many bytes."""
    return min(_MOST_SETS, max(2, math.ceil(ROTATED_BYTES / max(size, 1))))


def gpu_microseconds(calls: Calls, replays: int = REPLAYS, *, captured: bool = True) -> float:
    """The median time within a replayed graph. Without `captured`, the host's time is included."""
    calls[0]()
    # A busy host can make a call look slow, so only a replay shows that it is.
    if min(_on_gpu(calls[0]) for _ in range(3)) > _SLOW_MICROSECONDS:
        alone = _replayed(calls[:1], 3, captured)
        if alone > _SLOW_MICROSECONDS:
            return alone
    return _replayed([*calls] * math.ceil(_CALLS_PER_REPLAY / len(calls)), replays, captured)


def _replayed(calls: Calls, replays: int, captured: bool) -> float:
    import torch

    work: Callable[[], object] = functools.partial(_results, calls)
    if captured:
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            _held = work()  # So that each call writes to memory of its own.
        work = graph.replay
    return statistics.median(_on_gpu(work) for _ in range(replays)) / len(calls)


def _on_gpu(work: Callable[[], object]) -> float:
    import torch

    before, after = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
    before.record()
    work()
    after.record()
    after.synchronize()
    return float(before.elapsed_time(after)) * 1000


def gpu_floor(size: int, replays: int = REPLAYS) -> float:
    """In microseconds. A copy would be no steady floor, since a graph may hand it to the copy engine."""
    import torch

    streams = (torch.randn(max(size // 8, 1), device="cuda") for _ in range(set_count(size)))
    return gpu_microseconds([stream.neg for stream in streams], replays)


def waits_for_gpu(call: Callable[[], object]) -> bool:
    """Whether it makes the host wait, as `.item()` does. No graph can hold such a call."""
    import torch

    call()
    torch.cuda.set_sync_debug_mode("error")
    try:
        call()
    except RuntimeError:
        return True
    finally:
        torch.cuda.set_sync_debug_mode("default")
    return False


def cpu_microseconds(calls: Calls, replays: int = REPLAYS) -> float:
    """The median time on the clock. Each result is dropped before the next call, as a program's would be."""
    for call in calls[:2]:
        call()
    start, times = time.perf_counter(), list[float]()
    while len(times) < replays and (len(times) < 3 or time.perf_counter() - start < _CPU_SECONDS):
        before = time.perf_counter()
        for call in calls:
            call()
        times.append(time.perf_counter() - before)
    return statistics.median(times) * 1e6 / len(calls)


def cpu_floor(size: int, replays: int = REPLAYS) -> float:
    """In microseconds, on one thread or on all, whichever is faster. Nothing is allocated meanwhile."""
    import numpy as np

    threads = len(os.sched_getaffinity(0))
    pairs = [np.ones((2, max(size // 8, 1)), np.float32) for _ in range(set_count(size))]
    alone = cpu_microseconds([functools.partial(np.negative, *pair) for pair in pairs], replays)
    with ThreadPoolExecutor(threads) as pool:

        def stream(sources: list[Any], results: list[Any]) -> None:
            list(pool.map(np.negative, sources, results))

        parts = ([np.array_split(row, threads) for row in pair] for pair in pairs)
        return min(alone, cpu_microseconds([functools.partial(stream, *each) for each in parts], replays))


def _results(calls: Calls) -> list[object]:
    return [call() for call in calls]
