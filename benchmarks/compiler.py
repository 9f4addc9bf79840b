"""What the compiler costs, as whole processes. docs/compiler-speed.md has the figures.

python -m benchmarks.compiler startup | scaling | limits | paddle OPS.yaml | files PATH ...
"""

import argparse
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from opdsl.host import backend_names
from tests.support.large_sources import AT_THE_LIMITS, PAST_THE_LIMITS

OUTPUT = Path("out")
SIGNATURE = "<T: Float>(x: T[..., d], y: T[..., d]) -> (out: T[..., d])"
BODIES = [
    "out = x * {n} + y",
    "let s = x + y\n    out = s * sigmoid(s * {n})",
    "out = x * rsqrt(mean(x * x, d) + {n}) * y",
    "let e = exp(x - amax(x, d))\n    out = y * e / (sum(e, d) + {n})",
]
OPTIONS = {"migraphx": ["--option", "shapes=x:8x1024,y:8x1024", "--option", "dtypes=T:f16"]}


class Run(NamedTuple):
    label: str
    arguments: list[str]
    """Those of `python`."""
    status: int = 0


class Cost(NamedTuple):
    wall: float
    cpu: float
    mebibytes: float


def measure(run: Run) -> Cost:
    """One run, with no earlier output."""
    shutil.rmtree(OUTPUT, ignore_errors=True)
    with tempfile.TemporaryFile() as log:
        start = time.perf_counter()
        process = subprocess.Popen([sys.executable, *run.arguments], stdout=log, stderr=log)
        _, status, usage = os.wait4(process.pid, 0)
        wall = time.perf_counter() - start
        if os.waitstatus_to_exitcode(status) != run.status:
            log.seek(0)
            sys.exit(
                f"{run.label} did not exit with {run.status}:\n{log.read(2000).decode(errors='replace')}"
            )
    return Cost(wall, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024)


def compare(runs: list[Run], repeats: int) -> None:
    """The runs take turns, so that a change in the machine's load meets them all. The first is the base."""
    rounds = [[measure(run) for run in runs] for _ in range(repeats)]
    for at, run in enumerate(runs):
        cost = Cost(*map(statistics.median, zip(*(costs[at] for costs in rounds), strict=True)))
        ratio = statistics.median(costs[at].cpu / costs[0].cpu for costs in rounds)
        cells = [run.label, f"{cost.wall:.2f}", f"{cost.cpu:.2f}", f"{ratio:.2f}" * (len(runs) > 1)]
        print(f"| {' | '.join(cells)} | {cost.mebibytes:.0f} |", flush=True)


def opdsl(label: str, *words: object, status: int = 0) -> Run:
    return Run(label, ["-m", "opdsl", *map(str, words)], status)


def emit(label: str, backend: str, source: Path) -> Run:
    return opdsl(label, "emit", "--backend", backend, source, "-o", OUTPUT, *OPTIONS.get(backend, ()))


def write_ops(count: int) -> Path:
    """Ops of three dtypes each, half of them with reductions, and no two alike."""
    ops = (f"## Op {n}.\nop op{n}{SIGNATURE} {{\n    {BODIES[n % 4].format(n=n)}\n}}\n" for n in range(count))
    path = Path(f"ops{count}.opdsl")
    path.write_text("type Float = f16 | bf16 | f32\n" + "".join(ops))
    return path


def startup(arguments: argparse.Namespace) -> Iterator[list[Run]]:
    imports = Run("imports alone", ["-c", "import lark, attrs, yaml, argparse, importlib.metadata"])
    yield [imports, *(emit(backend, backend, write_ops(4)) for backend in arguments.backend)]


def scaling(arguments: argparse.Namespace) -> Iterator[list[Run]]:
    for backend in arguments.backend:
        yield [emit(f"{backend}, {count:,} ops", backend, write_ops(count)) for count in arguments.ops]


def limits(arguments: argparse.Namespace) -> Iterator[list[Run]]:
    path = Path("main.opdsl")
    for verdict, sources, status in (("accepted", AT_THE_LIMITS, 0), ("refused", PAST_THE_LIMITS, 1)):
        for name, source in sources.items():
            path.write_text(source())
            yield [opdsl(f"{verdict}: {name}", "check", path, status=status)]


def paddle(arguments: argparse.Namespace) -> Iterator[list[Run]]:
    (ops,), source = arguments.paths, Path("paddle.opdsl")
    load = "import sys, yaml; yaml.load(open(sys.argv[1]), Loader=yaml.FullLoader)"
    yield [
        Run("yaml.FullLoader", ["-c", load, ops]),
        opdsl("import paddle-yaml", "import", "paddle-yaml", ops, "-o", source),
        emit("emit --backend paddle", "paddle", source),
    ]


def files(arguments: argparse.Namespace) -> Iterator[list[Run]]:
    """They must be formatted."""
    yield [
        opdsl("check", "check", *arguments.paths),
        opdsl("fmt --check", "fmt", "--check", *arguments.paths),
    ]


REPEATS = {startup: 15, scaling: 3, limits: 1, paddle: 15, files: 5}


def main() -> None:
    benchmarks = {each.__name__: each for each in REPEATS}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=benchmarks)
    parser.add_argument("paths", nargs="*", type=os.path.abspath)
    parser.add_argument("--backend", action="append", help="for startup and scaling (default: all installed)")
    parser.add_argument("--ops", type=int, nargs="+", default=[1_000, 10_000], help="for scaling")
    parser.add_argument("--repeats", type=int)
    arguments = parser.parse_args()
    arguments.backend = arguments.backend or backend_names()
    benchmark = benchmarks[arguments.what]

    print("| Run | Wall, s | CPU, s | CPU ratio | Peak MiB |\n" + "| --- " * 5 + "|")
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        # pip compiles what it installs, but not a checkout. One run of each gives every module its bytecode.
        os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
        os.environ["PYTHONPYCACHEPREFIX"] = f"{scratch}/bytecode"
        for run in next(startup(arguments)) + (next(paddle(arguments)) if benchmark is paddle else []):
            measure(run)
        for runs in benchmark(arguments):
            compare(runs, arguments.repeats or REPEATS[benchmark])


if __name__ == "__main__":
    main()
