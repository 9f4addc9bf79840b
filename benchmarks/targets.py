"""Every run target as one that takes PyTorch tensors."""

from typing import Any

import attrs
import torch

from benchmarks.suites.case import DTYPES
from opdsl.model import Instance, Op
from opdsl.runtime.arrays import NUMPY_DTYPES
from opdsl.runtime.finding import target_named
from opdsl.runtime.target import Call, Target
from opdsl.runtime.tensors import TorchTarget

_INTEGERS = {1: torch.int8, 2: torch.int16, 4: torch.int32, 8: torch.int64}


class _OverNumpy(TorchTarget):
    device = "cpu"

    def __init__(self, inner: Target) -> None:
        self._inner = inner

    def prepare(self, op: Op, instance: Instance) -> object:
        return self._inner.prepare(op, instance)

    def run(self, call: Call) -> None:
        self._inner.run(_with_arrays(call))

    def explain(self, call: Call) -> str:
        return self._inner.explain(_with_arrays(call))


def _with_arrays(call: Call) -> Call:
    def shared(tensor: torch.Tensor) -> Any:
        return tensor.view(_INTEGERS[tensor.element_size()]).numpy().view(NUMPY_DTYPES[DTYPES[tensor.dtype]])

    return attrs.evolve(call, tensors={name: shared(tensor) for name, tensor in call.tensors.items()})


def torch_target(name: str) -> Target:
    target = target_named(name)
    return target if target.device else _OverNumpy(target)
