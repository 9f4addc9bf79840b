"""Times a forward and a backward pass together, beside PyTorch's and Liger-Kernel's.

    python -m benchmarks.training [--only REGEX] [--peers eager compiled liger] [--json FILE]
    python -m benchmarks.training --dry-run sim

The floor streams what two fused passes must move: forward, the inputs and the results; backward, the inputs,
the results' gradients and the inputs' gradients. `saved` is the MiB that a forward pass keeps beside its
inputs and results. Everything is built side by side before the first case is timed.
"""

import argparse
import functools
import importlib.util
import json
import multiprocessing
import os
import re
import statistics
import traceback
from collections.abc import Callable, Iterable
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

import opdsl
from benchmarks.suites.case import (
    BF16,
    DTYPES,
    EXAMPLES,
    F16,
    F32,
    Peer,
    Tensors,
    as_tuple,
    model_of,
    size_of,
)
from opdsl.bench.timing import cpu_microseconds, gpu_floor, gpu_microseconds, set_count
from opdsl.grad.signature import Names
from opdsl.grad.training import derived_training, kinds_of
from opdsl.model import Instance, Op
from opdsl.runtime import target_named
from opdsl.runtime.instances import choose_instance

SOURCE = EXAMPLES / "training.opdsl"
PEERS = ("eager", "compiled", "liger")

Shapes = tuple[tuple[int, ...], ...]


class Case(NamedTuple):
    """An op of the examples, and the PyTorch function that means the same."""

    op: str
    peer: Peer
    shapes: Shapes
    tiny: Shapes
    """For a dry run."""
    dtype: torch.dtype = BF16

    def inputs(self, shapes: Shapes, device: str, dtype: torch.dtype | None = None) -> Tensors:
        """Each input of the op's type parameter has the dtype. Integers are positions in the first."""

        def drawn(element: str, shape: tuple[int, ...]) -> Tensor:
            if element == "i64":
                return torch.randint(shapes[0][-1], shape, device=device)
            return torch.randn(shape, device=device, dtype=F32 if element == "f32" else dtype or self.dtype)

        elements = (str(each.element) for each in model_of(SOURCE).op(self.op).inputs)
        return tracked(map(drawn, elements, shapes))


def rms_norm(x: Tensor, weight: Tensor) -> Tensor:
    return functional.rms_norm(x, weight.shape, weight, 1e-6)


def add_rms_norm(x: Tensor, residual: Tensor, weight: Tensor) -> Tensors:
    return rms_norm(total := x + residual, weight), total


def layer_norm(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    return functional.layer_norm(x, weight.shape, weight, bias, 1e-5)


def modulate(x: Tensor, shift: Tensor, scale: Tensor) -> Tensor:
    return functional.layer_norm(x, x.shape[-1:], eps=1e-6) * (1 + scale[:, None]) + shift[:, None]


def swiglu(gate: Tensor, up: Tensor) -> Tensor:
    return functional.silu(gate) * up


def bias_gelu(x: Tensor, bias: Tensor) -> Tensor:
    return functional.gelu(x + bias, approximate="tanh")


def cross_entropy(logits: Tensor, target: Tensor) -> Tensor:
    return functional.cross_entropy(logits.float(), target, reduction="none")


def rope(x: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
    first, second = x.float().chunk(2, -1)
    cos, sin = cos[:, None].detach(), sin[:, None].detach()
    return torch.cat([first * cos - second * sin, second * cos + first * sin], -1).to(x.dtype)


def group_norm(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    return functional.group_norm(x, 32, weight, bias)


_ROWS, _ROW = (3, 24), (24,)
CASES = {
    "rms_norm": Case("rms_norm", rms_norm, ((16384, 4096), (4096,)), (_ROWS, _ROW)),
    "rms_norm heads": Case("rms_norm", rms_norm, ((8192, 32, 128), (128,)), ((2, *_ROWS), _ROW)),
    "add_rms_norm": Case(
        "add_rms_norm", add_rms_norm, ((8192, 7168), (8192, 7168), (7168,)), (_ROWS, _ROWS, _ROW)
    ),
    "layer_norm": Case("layer_norm", layer_norm, ((65536, 768), (768,), (768,)), (_ROWS, _ROW, _ROW)),
    "modulate": Case(
        "modulate", modulate, ((4, 4096, 3072), (4, 3072), (4, 3072)), ((3, 5, 24), _ROWS, _ROWS)
    ),
    "swiglu": Case("swiglu", swiglu, ((4096, 14336), (4096, 14336)), (_ROWS, _ROWS)),
    "bias_gelu": Case("bias_gelu", bias_gelu, ((8192, 8192), (8192,)), (_ROWS, _ROW)),
    "softmax": Case("softmax", lambda x: x.softmax(-1), ((16384, 4096),), (_ROWS,)),
    "cross_entropy": Case("cross_entropy", cross_entropy, ((2048, 128256), (2048,)), (_ROWS, (3,))),
    "rope": Case("rope", rope, ((8192, 32, 128), (8192, 64), (8192, 64)), ((3, 2, 48), _ROWS, _ROWS)),
    "group_norm": Case(
        "group_norm", group_norm, ((32, 320, 64, 64), (320,), (320,)), ((2, 64, 3, 4), (64,), (64,)), F16
    ),
    "add bias": Case("add", torch.add, ((16384, 4096), (4096,)), (_ROWS, _ROW)),
}


def liger_peers() -> dict[str, Peer]:
    """By op."""
    if importlib.util.find_spec("liger_kernel") is None:
        return {}
    liger = importlib.import_module("liger_kernel.transformers.functional")
    return {
        "rms_norm": lambda x, w: liger.liger_rms_norm(x, w, 1e-6),
        "add_rms_norm": lambda x, r, w: liger.liger_fused_add_rms_norm(x, r, w, 1e-6),
        "layer_norm": lambda x, w, b: liger.liger_layer_norm(x, w, b, 1e-5),
        "swiglu": liger.liger_swiglu,
        "softmax": liger.liger_softmax,
        "group_norm": lambda x, w, b: liger.liger_group_norm(x, w, b, x.shape[1], 32, 1e-5),
    }


def tracked(inputs: Iterable[Tensor]) -> Tensors:
    return tuple(x.detach().requires_grad_(x.is_floating_point()) for x in inputs)


def both_passes(function: Peer, inputs: Tensors, gradients: Tensors) -> list[Tensor | None]:
    """The results, and then the gradients of the inputs."""
    inputs = tracked(inputs)
    results = as_tuple(function(*inputs))
    found = torch.autograd.grad(results, [x for x in inputs if x.requires_grad], gradients, allow_unused=True)
    return [*(y.detach() for y in results), *found]


def gradients_for(case: Case, inputs: Tensors) -> Tensors:
    return tuple(map(torch.randn_like, as_tuple(case.peer(*inputs))))


def saved_mib(function: Peer, inputs: Tensors) -> float:
    before = torch.cuda.memory_allocated()
    results = as_tuple(function(*inputs))
    return (torch.cuda.memory_allocated() - before - sum(map(size_of, results))) / 2**20


def kernels_of(case: Case) -> list[tuple[Op, Instance]]:
    """Those that the two passes run."""
    ops = {op.name: op for op in model_of(SOURCE).ops}
    instance = choose_instance(op := ops[case.op], {op.inputs[0].name: DTYPES[case.dtype]}, {})
    training = derived_training(op, kinds_of(instance), Names(ops))
    ops |= {each.name: each for each in training.ops}
    return [(ops[name], instance) for name in (training.passes.forward, training.passes.backward.op)]


def compile_peer(name: str) -> None:
    """Fills the caches of torch.compile, in a process of its own."""
    inputs = (case := CASES[name]).inputs(case.shapes, "cuda")
    both_passes(torch.compile(case.peer, dynamic=False), inputs, gradients_for(case, inputs))


def build(names: list[str], target: str, compiles_peers: bool) -> None:
    """A failure is met again, and reported, with its case."""
    builder, cores = target_named(target), len(os.sched_getaffinity(0))
    with (
        ThreadPoolExecutor(cores) as threads,
        ProcessPoolExecutor(cores, multiprocessing.get_context("spawn")) as processes,
    ):
        for case in {CASES[name].op: CASES[name] for name in names}.values():
            for kernel in kernels_of(case):
                threads.submit(builder.prepare, *kernel)
        for name in names if compiles_peers else ():
            processes.submit(compile_peer, name)


def worst_error(case: Case, ours: Peer, inputs: Tensors, gradients: Tensors) -> float:
    """Against the peer in f32, relative to the norm of each result and gradient."""
    wide = [tuple(x.float() if x.is_floating_point() else x for x in each) for each in (inputs, gradients)]
    pairs = zip(both_passes(ours, inputs, gradients), both_passes(case.peer, *wide), strict=True)
    errors = [(a.float() - b).norm() / b.norm() for a, b in pairs if a is not None and b is not None]
    return float(torch.stack(errors).max())


def measure(case: Case, contenders: dict[str, Peer], device: str) -> dict[str, Any]:
    shapes = case.shapes if device == "cuda" else case.tiny
    gradients = gradients_for(case, inputs := case.inputs(shapes, device))
    if (
        not (error := worst_error(case, contenders["opdsl"], inputs, gradients))
        <= torch.finfo(case.dtype).eps
    ):
        raise ValueError(f"a result or a gradient has a relative error of {error:.3g}")
    moved = [*inputs, *inputs, *gradients, *both_passes(case.peer, inputs, gradients)]
    size = sum(size_of(x) for x in moved if x is not None)
    del moved
    others = range(set_count(size) - 1 if device == "cuda" else 0)
    sets = [
        (inputs, gradients),
        *((case.inputs(shapes, device), gradients_for(case, inputs)) for _ in others),
    ]
    timer: Callable[..., float] = (
        gpu_microseconds if device == "cuda" else functools.partial(cpu_microseconds, replays=1)
    )
    times = {"floor": gpu_floor(size) if device == "cuda" else timer([inputs[0].neg])}
    times |= {
        name: timer([functools.partial(both_passes, f, *each) for each in sets])
        for name, f in contenders.items()
    }
    saved = {name: saved_mib(function, inputs) for name, function in contenders.items() if device == "cuda"}
    return {"bytes": size, "error": error, "microseconds": times, "saved_mib": saved}


def line(name: str, row: dict[str, Any]) -> str:
    times, saved = dict(row["microseconds"]), row["saved_mib"]
    floor = times.pop("floor")
    cells = (f"{key} {time / floor:.2f} (saved {saved.get(key, 0):.1f})" for key, time in times.items())
    return "  ".join([f"{name:16} {floor:7.1f} us", *cells])


def summary(rows: Iterable[dict[str, Any]]) -> Iterable[str]:
    timed = [row["microseconds"] for row in rows if "failed" not in row]
    for column in ("opdsl", *PEERS):
        if ratios := [times[column] / times["floor"] for times in timed if column in times]:
            mean = statistics.geometric_mean(ratios)
            yield f"{column} / floor, geometric mean of {len(ratios)}: {mean:.2f}"
    if shares := [t["opdsl"] / min(t[p] for p in PEERS if p in t) for t in timed if t.keys() & PEERS]:
        yield f"opdsl / its best peer, at worst: {max(shares):.2f}"


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--only", default="", metavar="REGEX", help="run the cases whose names match")
    parser.add_argument(
        "--peers", nargs="*", default=PEERS, choices=PEERS, help="time these too (default: all)"
    )
    parser.add_argument("--json", type=Path, metavar="FILE", help="write the times here")
    parser.add_argument(
        "--dry-run", nargs="?", const="reference", metavar="TARGET", help="run tiny cases on the CPU"
    )
    arguments = parser.parse_args()
    # torch.compile must not keep the launch settings that it chose while the GPU was shared.
    os.environ |= {"TORCHINDUCTOR_AUTOTUNE_LOCAL_CACHE": "0", "TORCHINDUCTOR_COMPILE_THREADS": "1"}
    target, device = (arguments.dry_run, "cpu") if arguments.dry_run else ("gpu", "cuda")
    peers = {"eager"}.intersection(arguments.peers) if arguments.dry_run else set(arguments.peers)
    names = [name for name in CASES if re.search(arguments.only, name)]
    build(names, target, "compiled" in peers)

    ops, liger = opdsl.build(model_of(SOURCE), target), liger_peers() if "liger" in peers else {}
    rows: dict[str, dict[str, Any]] = {}
    machine = {
        "device": torch.cuda.get_device_name() if device == "cuda" else "CPU",
        "torch": str(torch.__version__),
    }
    print(*machine.values())
    for name in names:
        case = CASES[name]
        others = {"eager": case.peer, "liger": liger.get(case.op)}
        if "compiled" in peers:
            torch.compiler.reset()
            others["compiled"] = torch.compile(case.peer, dynamic=False)
        contenders = {"opdsl": ops[case.op]} | {key: f for key, f in others.items() if f and key in peers}
        try:
            rows[name] = measure(case, contenders, device)
            print(line(name, rows[name]), flush=True)
        except Exception:
            rows[name] = {"failed": traceback.format_exc()[-2000:]}
            print(f"{name:16} FAILED {rows[name]['failed']}", flush=True)
        torch.cuda.empty_cache()
        if arguments.json:
            arguments.json.write_text(
                json.dumps({**machine, "suites": {"training": rows}}, indent=1) + "\n", encoding="utf-8"
            )
    print(*summary(rows.values()), sep="\n")
    return int(any("failed" in row for row in rows.values()))


if __name__ == "__main__":
    raise SystemExit(main())
