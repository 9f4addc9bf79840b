"""Times opdsl's kernels beside PyTorch's on the GPU; docs/performance.md gives the method.

    python -m benchmarks.gpu llm layouts serving --peers eager compiled --json times.json
    python -m benchmarks.gpu survey --seed 3 --compile-above 2
    python -m benchmarks.gpu survey --dry-run sim --only softmax

It builds all instances side by side, then checks and times one case after the other. A case that fails is
reported, and the rest go on.
"""

import argparse
import functools
import json
import os
import queue
import subprocess
import sys
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

from benchmarks import suites
from benchmarks.gpu_report import ratio, summary
from benchmarks.worker import Worker, WorkerError

PEERS = ("eager", "compiled", "compiled_dynamic", "flashinfer")
PATIENCE = {"flashinfer": 300, "compiled": 120, "compiled_dynamic": 120}
USUAL_PATIENCE = 45
"""Seconds for one step of one case."""
MOST_COMPILERS = 14

Key = tuple[str, str]


def _bench(selection: suites.Selection, target: str) -> Any:
    from benchmarks.measuring import Bench  # Only the workers need PyTorch.

    return Bench(selection, target)


class Run:
    """The figures so far. They are saved after every case, so that a run which is cut short leaves them."""

    def __init__(self, selection: suites.Selection, target: str, path: Path | None) -> None:
        self._create = functools.partial(_bench, selection, target)
        self._worker, self._path = Worker(self._create), path
        self.keys, machine = self._worker.call("describe")
        self.rows: dict[Key, dict[str, Any]] = {}
        self.suites: dict[str, dict[str, dict[str, Any]]] = {suite: {} for suite in selection.suites}
        self._document = {**machine, "seed": selection.seed, "suites": self.suites}
        print(f"{len(self.keys)} cases on {machine['device']}, with torch {machine['torch']}", flush=True)

    def close(self) -> None:
        self._worker.close()

    def measure_ours(self, peers: Sequence[str]) -> None:
        start = time.monotonic()
        count, failures = self._worker.call("build")
        print(f"built {count} instances in {time.monotonic() - start:.0f} s", flush=True)
        for key in self.keys:
            row = self.rows[key] = self.suites[key[0]][key[1]] = {"microseconds": {}}
            if key in failures:
                row["failed"] = failures[key]
            else:
                try:
                    row |= self._worker.call("examine", key, patience=USUAL_PATIENCE)
                    row |= self._worker.call("check", key, patience=USUAL_PATIENCE)
                    self._time(key, ["floor", "opdsl"])
                except WorkerError as error:
                    row["failed"] = str(error)
            self.measure_peers(key, peers)

    def measure_peers(self, key: Key, peers: Sequence[str]) -> None:
        row = self.rows[key]
        for peer in peers if "failed" not in row else ():
            try:
                self._time(key, [peer])
            except WorkerError as error:
                row.setdefault("peers_failed", {})[peer] = str(error)
        print(_line(key, row), flush=True)
        self._save()

    def verify(self, target: str) -> bool:
        """Runs `opdsl verify` on the ops of the cases, and keeps all that it prints."""
        outcomes = self._document["verify"] = {}
        for source, names in self._worker.call("ops").items():
            command = [sys.executable, "-m", "opdsl", "verify", source, f"--target={target}", "--quick"]
            command += [f"--op={name}" for name in names]
            done = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
            print(done.stdout, end="", flush=True)
            outcomes[os.path.relpath(source)] = {
                "status": done.returncode,
                "output": done.stdout.splitlines(),
            }
            self._save()
        return all(each["status"] == 0 for each in outcomes.values())

    def _save(self) -> None:
        if self._path:
            self._path.write_text(json.dumps(self._document, indent=1) + "\n", encoding="utf-8")

    def _time(self, key: Key, columns: Sequence[str]) -> None:
        row, patience = self.rows[key], PATIENCE.get(columns[0], USUAL_PATIENCE)
        row["microseconds"] |= self._worker.call("time", key, row["bytes"], columns, patience=patience)

    def compile_peers(self, jobs: Sequence[tuple[Key, str]]) -> None:
        """In several processes at once. The timing then finds the kernels in Inductor's cache."""
        waiting: queue.SimpleQueue[tuple[Key, str]] = queue.SimpleQueue()
        for job in jobs:
            waiting.put(job)

        def drain() -> None:
            with closing(Worker(self._create)) as worker, suppress(queue.Empty):
                while job := waiting.get_nowait():
                    with suppress(WorkerError):  # The timing meets it again, and reports it.
                        worker.call("compile", *job, patience=2 * PATIENCE[job[1]])

        with ThreadPoolExecutor(MOST_COMPILERS) as pool:
            count = min(len(jobs), len(os.sched_getaffinity(0)), MOST_COMPILERS)
            for done in [pool.submit(drain) for _ in range(count)]:
                done.result()


def _line(key: Key, row: dict[str, Any]) -> str:
    if "failed" in row:
        return f"{key[1]:58} FAILED {row['failed'].strip().splitlines()[0][:200]}"
    ratios = (f"{column} {ratio(row, column):.2f}" for column in row["microseconds"] if column != "floor")
    notes = [f"{peer} FAILED" for peer in row.get("peers_failed", ())]
    notes += [f"WRONG: {row['wrong']}"] if "wrong" in row else []
    return "  ".join([f"{key[1]:58} {row['microseconds']['floor']:6.1f} us", *ratios, *notes])


def _arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("suites", nargs="+", choices=suites.NAMES)
    add("--only", default="", metavar="REGEX", help="run the cases whose names match")
    add("--peers", nargs="+", default=[], choices=PEERS, help="time these too")
    add(
        "--compile-above",
        type=float,
        metavar="RATIO",
        help="time torch.compile where opdsl is slower than this",
    )
    add("--verify", action="store_true", help="then run `opdsl verify --quick` on the ops")
    add("--seed", type=int, default=0, help="of the survey")
    add("--count", type=int, default=suites.Selection.count, help="of the survey's cases")
    add("--json", type=Path, metavar="FILE", help="write the times here, with each case's plan")
    add("--dry-run", nargs="?", const="reference", metavar="TARGET", help="run tiny cases on the CPU")
    return parser.parse_args()


def main() -> int:
    arguments = _arguments()
    # torch.compile must not keep the launch settings that it chose while the GPU was shared.
    os.environ |= {"TORCHINDUCTOR_AUTOTUNE_LOCAL_CACHE": "0", "TORCHINDUCTOR_COMPILE_THREADS": "1"}
    selection = suites.Selection(
        arguments.suites, arguments.only, arguments.seed, arguments.count, bool(arguments.dry_run)
    )
    compiled = [peer for peer in arguments.peers if peer.startswith("compiled")]
    target = arguments.dry_run or "gpu"
    with closing(Run(selection, target, arguments.json)) as run:
        run.measure_ours([peer for peer in arguments.peers if peer not in compiled])
        print(summary(run.suites), flush=True)
        timed = {key: row for key, row in run.rows.items() if "failed" not in row}
        if arguments.compile_above is not None:
            compiled = compiled or ["compiled"]
            timed = {key: row for key, row in timed.items() if ratio(row, "opdsl") > arguments.compile_above}
        if compiled:
            run.compile_peers([(key, peer) for key in timed for peer in compiled])
            for key in timed:
                run.measure_peers(key, compiled)
            print(summary(run.suites))
        is_verified = not arguments.verify or run.verify(target)
        return int(not is_verified or any("failed" in row or "wrong" in row for row in run.rows.values()))


if __name__ == "__main__":
    raise SystemExit(main())
