"""Times the cpu target beside PyTorch's eager mode and torch.compile, on the same threads.

python -m benchmarks.cpu llm layouts serving
"""

import argparse
import dataclasses
import functools
import json
import os
import statistics
import time
from collections.abc import Callable
from pathlib import Path

import torch

from benchmarks.checking import check
from benchmarks.suites import NAMES, Selection
from benchmarks.suites.case import Case
from opdsl.runtime import target_named
from opdsl.runtime.ops import function_for

PEERS = ("eager", "compiled")
ROUNDS = 3


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("suites", nargs="+", choices=NAMES)
    parser.add_argument("--only", default="", help="a regular expression for the names of the cases")
    parser.add_argument("--shrink", type=int, default=8, help="divides the rows of all but the decode cases")
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--peers", nargs="*", choices=PEERS, default=PEERS)
    parser.add_argument("--cpu-time", action="store_true", help="for a busy machine, with --threads 1")
    parser.add_argument("--json", type=Path, help="where to save the times, after each case")
    options = parser.parse_args()
    torch.set_num_threads(options.threads)
    clock = time.process_time if options.cpu_time else time.perf_counter

    target, table = target_named("cpu"), {}
    print(f"{'microseconds':32}", *(f"{name:>9}" for name in ("opdsl", "copy", *options.peers)))
    for case in Selection(options.suites, options.only).cases().values():
        if not case.name.startswith("decode"):
            case = dataclasses.replace(case, rows=max(case.rows // options.shrink, 1))
        ours = function_for(case.op, target)
        verdict = check(case, ours, "cpu")
        table[case.name] = times = measure(contenders(case, ours, verdict["bytes"], options.peers), clock)
        print(
            f"{case.name:32}",
            *(f"{each:9.0f}" for each in times.values()),
            verdict.get("wrong", ""),
            flush=True,
        )
        if options.json:
            options.json.write_text(json.dumps(table, indent=1) + "\n")
    for column in ("copy", *options.peers):
        ratios = {name: times[column] / times["opdsl"] for name, times in table.items()}
        worst, mean = min(ratios, key=ratios.__getitem__), statistics.geometric_mean(ratios.values())
        print(f"{column} / opdsl: a geometric mean of {mean:.2f}, and at least {ratios[worst]:.2f} ({worst})")


def contenders(
    case: Case, ours: Callable[..., object], size: int, peers: list[str]
) -> dict[str, Callable[[], object]]:
    """The copy moves as many bytes, and allocates nothing."""
    inputs = case.inputs("cpu")
    source, copy = torch.ones(2, max(size // 8, 1))
    torch.compiler.reset()
    functions = {"eager": case.peer, "compiled": torch.compile(case.peer, dynamic=False)}
    return {
        "opdsl": functools.partial(ours, *inputs),
        "copy": functools.partial(copy.copy_, source),
        **{peer: functools.partial(functions[peer], *inputs) for peer in peers},
    }


def measure(calls: dict[str, Callable[[], object]], clock: Callable[[], float]) -> dict[str, float]:
    """The best of each one's median times. They take turns, so that noise hits them alike."""
    medians: dict[str, list[float]] = {name: [] for name in calls}
    for _ in range(ROUNDS):
        for name, call in calls.items():
            call()
            times: list[float] = []
            while not times or (sum(times) < 0.05 and len(times) < 100):
                start = clock()
                call()
                times.append(clock() - start)
            medians[name].append(statistics.median(times))
    return {name: min(each) * 1e6 for name, each in medians.items()}


if __name__ == "__main__":
    main()
