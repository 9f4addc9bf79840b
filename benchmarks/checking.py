"""Holds an op's results against those of its PyTorch peer."""

from typing import Any

import torch
from torch import Tensor

from benchmarks.suites.case import Case, Peer, Tensors, as_tuple

# PyTorch rounds each step of an expression to bf16, and so differs by more in the coarse steps of fp8.
TOLERANCES = {torch.float8_e4m3fn: 2e-2, torch.bfloat16: 5e-3, torch.float16: 1e-3, torch.float32: 1e-5}


def outcome(case: Case, function: Peer, device: str) -> tuple[Tensors, Tensors]:
    """The inputs as a call leaves them, and its results. The inputs start out the same every time."""
    torch.manual_seed(0)
    inputs = case.inputs(device)
    return inputs, as_tuple(function(*inputs))


def difference(found: Tensor, expected: Tensor) -> float:
    """Of floats, the relative error in the 2-norm. Of integers, the share that differ."""
    if not expected.is_floating_point():
        return float((found != expected).sum()) / max(expected.numel(), 1)
    found, expected = found.float(), expected.float()
    is_same = (found == expected) | (found.isnan() & expected.isnan())
    error = torch.linalg.vector_norm(torch.where(is_same, 0, found - expected), dtype=torch.float64)
    size = torch.linalg.vector_norm(expected.nan_to_num(0, 0, 0), dtype=torch.float64)
    return float(error / size.clamp(min=1e-30))


def check(case: Case, function: Peer, device: str) -> dict[str, Any]:
    """Gives "bytes" and "error", and "wrong" with the reason if the two disagree."""
    (inputs, found), (peer_inputs, expected) = (
        outcome(case, function, device),
        outcome(case, case.precise_peer or case.peer, device),
    )
    verdict: dict[str, Any] = {"bytes": case.bytes_moved(peer_inputs, expected), "error": 0.0}
    op = case.op
    changed = [at for at, parameter in enumerate(op.parameters) if parameter.mutable]
    names = [op.parameters[at].name for at in changed] + [result.name for result in op.results]
    if len(expected) == len(found):
        expected = (*(peer_inputs[at] for at in changed), *expected)
    for name, ours, theirs in zip(names, (*(inputs[at] for at in changed), *found), expected, strict=True):
        if (ours.dtype, ours.shape) != (theirs.dtype, theirs.shape):
            verdict["wrong"] = (
                f"{name} is {ours.dtype}{list(ours.shape)}, not {theirs.dtype}{list(theirs.shape)}"
            )
        elif not case.is_random:
            error = difference(ours, theirs)
            verdict["error"] = max(verdict["error"], error)
            if not error <= max(case.tolerance, TOLERANCES.get(theirs.dtype, 0)):
                verdict["wrong"] = f"{name} differs from PyTorch's by {error:.2g}"
    return verdict
