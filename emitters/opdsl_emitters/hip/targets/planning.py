"""Asks the emitted code for its plan and its traffic, about tensors that are only described."""

import math
import re

from opdsl.api import Instance, Op
from opdsl.api.toolchains import Toolchain, sim_toolchain
from opdsl.targets import Call, LayoutTarget, TensorLayout
from opdsl.targets.traffic import tensor_uses, typical_values
from opdsl_emitters.hip.targets.advice import advice
from opdsl_emitters.hip.targets.counting import count_launch
from opdsl_emitters.hip.targets.library import Arguments, Library, View, pack
from opdsl_emitters.hip.targets.simulated_gpu import SimulatedGpu
from opdsl_emitters.hip.targets.target import NativeTarget
from opdsl_emitters.hip.targets.tracing import SPACING, StandIn, traced
from opdsl_emitters.hip.targets.traffic import Traffic


class Planner(LayoutTarget, NativeTarget):
    """A target whose tensors are `TensorLayout`s, each in a buffer of its own."""

    def __init__(self, gpu: SimulatedGpu, wave_size: int, toolchain: Toolchain | None = None) -> None:
        super().__init__()
        self.gpu = gpu
        self.wave_size = wave_size
        self.toolchain = toolchain or sim_toolchain()

    def view(self, name: str, tensor: TensorLayout) -> View:
        """As if its buffer started at 0."""
        reaches = (abs(stride) * size for stride, size in zip(tensor.strides, tensor.shape, strict=True))
        if max((tensor.offset + sum(reaches)) * tensor.dtype.size, math.prod(tensor.shape)) >= SPACING // 2:
            raise ValueError(f"`{name}` is larger than any GPU's memory")
        return View(tensor.offset * tensor.dtype.size, tensor.dtype, tensor.shape, tensor.strides)

    def arguments(self, call: Call) -> Arguments:
        return pack(call.op, call.instance, self._views(call), call.attributes)

    def prepare(self, op: Op, instance: Instance) -> Library:
        return self.gpu.select(self.library(op, instance, self.toolchain), self.wave_size)

    def explain(self, call: Call) -> str:
        arguments = self.arguments(call)
        return self.prepare(call.op, call.instance).explain(arguments)

    def traffic(self, call: Call, *, exact: bool = False) -> Traffic:
        """Unless it is `exact`, a large launch is estimated from some of its workgroups."""
        views, values = self._views(call), typical_values(call)
        # Later launches may take positions from integers that earlier ones have written.
        tensors = [StandIn(view.address, values[name], view.dtype.is_integer) for name, view in views.items()]
        with traced(self.prepare(call.op, call.instance), self.arguments(call), tensors) as launches:
            counted = [count_launch(each, list(views), self.wave_size, exact=exact) for each in launches]
        packed = re.findall(r": packing\n(?: .*\n)*? +load (\w+):", self.explain(call))
        return Traffic(counted, tensor_uses(call), frozenset(packed))

    def obstacles(self, call: Call) -> list[str]:
        return advice(call, self.traffic(call))

    def _views(self, call: Call) -> dict[str, View]:
        views = {name: self.view(name, tensor) for name, tensor in call.tensors.items()}
        return {
            name: view._replace(address=number * SPACING + view.address)
            for number, (name, view) in enumerate(views.items(), 1)
        }
