"""Asks the emitted launch code for its plan, about tensors that are only described."""

import math
from collections.abc import Mapping
from typing import Any

from opdsl.api import Op
from opdsl.api.toolchains import sim_toolchain
from opdsl.targets import Call, LayoutTarget, TensorLayout, bind
from opdsl_emitters.hip.targets.library import View
from opdsl_emitters.hip.targets.simulated_gpu import SimulatedGpu
from opdsl_emitters.hip.targets.target import NativeTarget

SPACING = 1 << 52
"""Bytes between the made-up addresses of two tensors, so that none overlap."""


class Planner(LayoutTarget, NativeTarget):
    """A target whose tensors are `TensorLayout`s, each in a buffer of its own."""

    def __init__(self, gpu: SimulatedGpu, wave_size: int) -> None:
        super().__init__()
        self.gpu = gpu
        self.wave_size = wave_size
        self.toolchain = sim_toolchain(("-O0",))
        self.buffers: dict[str, int] = {}
        self.plan = ""

    def plan_for(self, op: Op, arguments: Mapping[str, Any]) -> str:
        self.run(bind(op, self, (), arguments))
        return self.plan

    def view(self, name: str, tensor: TensorLayout) -> View:
        reaches = (abs(stride) * size for stride, size in zip(tensor.strides, tensor.shape, strict=True))
        if max((tensor.offset + sum(reaches)) * tensor.dtype.size, math.prod(tensor.shape)) >= SPACING // 2:
            raise ValueError(f"`{name}` is larger than any GPU's memory")
        buffer = self.buffers.setdefault(name, len(self.buffers) + 1)
        return View(
            buffer * SPACING + tensor.offset * tensor.dtype.size, tensor.dtype, tensor.shape, tensor.strides
        )

    def run(self, call: Call) -> None:
        arguments = self.arguments(call)
        library = self.library(call.op, call.instance, self.toolchain)
        self.plan = self.gpu.select(library, self.wave_size).explain(arguments)
