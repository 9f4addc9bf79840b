"""The host's time for one call, beside PyTorch's; docs/torch.md gives the method.

python -m benchmarks.host_time [--json FILE]
"""

import argparse
import importlib
import json
import operator
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

import opdsl
from benchmarks.suites import Selection
from benchmarks.suites.case import EXAMPLES, rand

DECODE = {case.name: case for case in Selection(["llm"], "^decode").cases().values()}
ADD_LIMIT, DECODE_LIMIT = 1.2, 1.0
ROUNDS, SUSTAINED_CALLS = 15, 2000
# Few enough that the stream's queue never fills, which would make the host wait for the GPU.
QUEUED_CALLS = 100

Function = Callable[..., Any]


def install_package(folder: str) -> Any:
    instances = {f"{case.op_name}:{'_'.join(case.instance().values())}" for case in DECODE.values()}
    emit = ["opdsl", "emit", "--backend=torch", str(EXAMPLES / "llm.opdsl"), f"--output={folder}/source"]
    emit += ["--option=derivatives=0"]
    emit += [
        f"--option=instances={','.join(instances)}",
        *(f"--op={case.op_name}" for case in DECODE.values()),
    ]
    pip = [
        "pip",
        "install",
        "-q",
        "--no-deps",
        "--no-build-isolation",
        f"--target={folder}",
        f"{folder}/source",
    ]
    for command in (emit, pip):
        subprocess.run([sys.executable, "-m", *command], check=True, stdout=subprocess.DEVNULL)
    sys.path.insert(0, folder)
    importlib.import_module("opdsl_ops")
    return torch.ops.opdsl_ops


def microseconds(function: Function, inputs: tuple[Tensor, ...], *, sustained: bool) -> float:
    calls = SUSTAINED_CALLS if sustained else QUEUED_CALLS
    torch.cuda.synchronize()
    start = time.perf_counter()
    for _ in range(calls):
        function(*inputs)
    if sustained:
        torch.cuda.synchronize()
    return (time.perf_counter() - start) * 1e6 / calls


def compare(ours: Function, theirs: Function, inputs: tuple[Tensor, ...]) -> dict[str, dict[str, float]]:
    expected = theirs(*inputs)
    for _ in range(2):  # The first call builds, and takes another way than the rest.
        copies = tuple(tensor.clone() for tensor in inputs)
        returned = ours(*copies)
        torch.testing.assert_close(
            copies[:2] if returned is None else returned, expected, rtol=2e-2, atol=1e-6
        )
    row = {}
    for method in ("sustained", "queued"):
        rounds = [
            [microseconds(function, inputs, sustained=method == "sustained") for function in (ours, theirs)]
            for _ in range(ROUNDS)
        ]
        row[method] = dict(
            zip(("opdsl", "eager"), map(statistics.median, zip(*rounds, strict=True)), strict=True)
        )
    return row


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--json", type=Path, help="write the times here")
    arguments = parser.parse_args()

    add = opdsl.build(EXAMPLES / "binary.opdsl", target="gpu").add
    rows = {"add": compare(add, operator.add, (rand(16, 1024).cuda(), rand(16, 1024).cuda()))}
    with tempfile.TemporaryDirectory() as folder:
        ops = install_package(folder)
        rows |= {
            name: compare(getattr(ops, case.op_name), case.peer, case.inputs("cuda"))
            for name, case in DECODE.items()
        }

    print(torch.cuda.get_device_name(), "with torch", torch.__version__)
    missed = []
    for name, row in rows.items():
        for method, times in row.items():
            ratio = times["opdsl"] / times["eager"]
            print(
                f"{name:26} {method:9} {times['opdsl']:6.2f} us, eager {times['eager']:6.2f} us: {ratio:.2f}"
            )
            if method == "sustained" and ratio > (ADD_LIMIT if name == "add" else DECODE_LIMIT):
                missed.append(name)
    if arguments.json:
        run = {"device": torch.cuda.get_device_name(), "torch": torch.__version__, "microseconds": rows}
        arguments.json.write_text(json.dumps(run, indent=1) + "\n")
    if missed:
        raise SystemExit(f"over the limit: {', '.join(missed)}")


if __name__ == "__main__":
    main()
