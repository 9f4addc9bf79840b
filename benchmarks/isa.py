"""Counts the instructions that the kernels run on AMD's GPUs. It needs no GPU.

    python -m benchmarks.isa llm layouts serving [--only REGEX] [--architectures gfx942] [--json FILE]

Each case is run on the CPU, by the real planner and from the IR that clang has optimised for the GPU, and is
checked against PyTorch. That gives how often waves run each basic block; the machine code gives its length.
"""

import argparse
import functools
import json
from collections import Counter
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from benchmarks import suites
from benchmarks.checking import check
from benchmarks.machine_code import instructions_run, resource
from benchmarks.worker import Worker, WorkerError
from opdsl.runtime.cache import cached
from opdsl.runtime.ops import function_for
from tests.support.amd_target import EmulatedAmd
from tests.support.toolchains import run

LANES = 64
SHARE = 16
"""A large case has this many times fewer rows, on as many times fewer compute units."""
LARGE = 8e6

Key = tuple[str, str]


@dataclass(frozen=True)
class Card:
    """AMD's published peaks."""

    name: str
    compute_units: int
    hertz: float
    bytes_per_second: float
    shared_bytes: int

    @property
    def budget(self) -> float:
        """The vector instructions of one lane while 16 bytes move. A unit runs 64 lanes a cycle."""
        return 16 * self.compute_units * LANES * self.hertz / self.bytes_per_second


CARDS = {
    "gfx942": Card("MI300X", 304, 2.1e9, 5.3e12, 64 << 10),
    "gfx950": Card("MI355X", 256, 2.4e9, 8e12, 160 << 10),
}


def assembly_of(ir: Path, kernel: str, architecture: str) -> str:
    def make(folder: Path) -> None:
        run("llvm-extract-22", f"--func={kernel}", "--recursive", ir, "-o", folder / "kernel.bc")
        run("llc-22", "-O3", f"-mcpu={architecture}", "kernel.bc", cwd=folder)

    return cached("kernel.s", {}, f"{ir.name} {kernel} {architecture}", make).read_text()


class Counting:
    def __init__(self, selection: suites.Selection) -> None:
        self._cases = selection.cases()

    def is_sound(self) -> bool:
        return True

    def count(self, key: Key, architecture: str) -> dict[str, Any]:
        case, card = self._cases[key], CARDS[architecture]
        is_large = case.bytes_moved(case.inputs("meta"), ()) > LARGE and case.rows >= SHARE
        share = SHARE if is_large else 1
        case = replace(case, rows=case.rows // share)
        target = EmulatedAmd(architecture, card.compute_units // share, card.shared_bytes)
        row = check(case, function_for(case.op, target), "cpu") | {"is_large": is_large}
        runs = target.take_block_runs(case.op, case.instance())
        ir = target.ir_file(case.op, case.instance())
        assemblies = {kernel: assembly_of(ir, kernel, architecture) for kernel in runs}
        total = sum((instructions_run(assemblies[kernel], runs[kernel]) for kernel in runs), Counter[str]())
        per_16_bytes = {
            mnemonic: 16 * LANES * count / row["bytes"] for mnemonic, count in total.most_common()
        }
        return row | {
            "kernels": list(runs),
            "vector": sum(count for mnemonic, count in per_16_bytes.items() if mnemonic.startswith("v_")),
            "registers": max(resource(each, "TotalNumVgprs") for each in assemblies.values()),
            "occupancy": min(resource(each, "Occupancy") for each in assemblies.values()),
            "scratch": max(resource(each, "ScratchSize") for each in assemblies.values()),
            "mnemonics": {
                mnemonic: round(count, 2) for mnemonic, count in per_16_bytes.items() if count >= 0.005
            },
        }


def _cells(row: dict[str, Any], card: Card) -> list[str]:
    if fault := row.get("failed") or row.get("wrong"):
        return [f"failed: {fault.splitlines()[0]}", "", "", ""]
    vector = f"{row['vector']:.0f}"
    is_over = row["is_large"] and row["vector"] > card.budget
    return [
        f"**{vector}**" if is_over else vector,
        *(str(row[each]) for each in ("registers", "occupancy", "scratch")),
    ]


def _print_row(*cells: str) -> None:
    print(f"| {' | '.join(cells)} |", flush=True)


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("suites", nargs="+", choices=[name for name in suites.NAMES if name != "survey"])
    parser.add_argument("--only", default="", metavar="REGEX", help="count the cases whose names match")
    parser.add_argument("--architectures", nargs="+", default=list(CARDS), choices=CARDS)
    parser.add_argument("--json", type=Path, metavar="FILE", help="write the counts here, by mnemonic too")
    arguments = parser.parse_args()
    selection = suites.Selection(arguments.suites, arguments.only)
    cards = {name: CARDS[name] for name in arguments.architectures}
    titles = ["Registers", "Waves per SIMD", "Scratch"]
    _print_row(
        "Case", *(each for name, card in cards.items() for each in (f"{name}, of {card.budget:.0f}", *titles))
    )
    _print_row("---", *["---:"] * 4 * len(cards))
    rows: dict[str, dict[str, Any]] = {}
    with closing(Worker(functools.partial(Counting, selection))) as worker:
        for key in selection.cases():
            row = rows[key[1]] = {}
            for name in cards:
                try:
                    row[name] = worker.call("count", key, name, patience=600)
                except WorkerError as error:
                    row[name] = {"failed": str(error)}
            _print_row(key[1], *(cell for name, card in cards.items() for cell in _cells(row[name], card)))
            if arguments.json:
                arguments.json.write_text(json.dumps(rows, indent=1) + "\n", encoding="utf-8")
    counts = [each for row in rows.values() for each in row.values()]
    return int(any("failed" in each or "wrong" in each or each["scratch"] for each in counts))


if __name__ == "__main__":
    raise SystemExit(main())
