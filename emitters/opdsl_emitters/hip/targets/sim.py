"""The sim target: the emitted source, launch code included, on a simulated GPU."""

import numpy as np

from opdsl.api import Instance, Op
from opdsl.api.toolchains import Toolchain, sim_toolchain
from opdsl.targets import Call
from opdsl.targets.arrays import Array, NumpyTarget, dtype_of
from opdsl_emitters.hip.targets.confinement import confined
from opdsl_emitters.hip.targets.library import Library, View
from opdsl_emitters.hip.targets.simulated_gpu import SimulatedGpu
from opdsl_emitters.hip.targets.target import NativeTarget

_POISON = 0x7B


def view_of_array(name: str, array: Array) -> View:
    if any(stride % array.itemsize for stride in array.strides):
        raise ValueError(f"`{name}` has a stride that is no whole number of elements")
    strides = tuple(stride // array.itemsize for stride in array.strides)
    return View(array.ctypes.data, dtype_of(array), array.shape, strides)


class SimTarget(NumpyTarget, NativeTarget):
    """Runs each work-item as a fibre on the CPU."""

    def __init__(
        self, wave_size: int, gpu: SimulatedGpu | None = None, toolchain: Toolchain | None = None
    ) -> None:
        """Another `toolchain` can turn a sanitizer on, for instance."""
        super().__init__()
        self.wave_size = wave_size
        self.gpu = gpu or SimulatedGpu()
        self.toolchain = toolchain or sim_toolchain()

    def view(self, name: str, tensor: Array) -> View:
        return view_of_array(name, tensor)

    def prepare(self, op: Op, instance: Instance) -> Library:
        return self.gpu.select(self.library(op, instance, self.toolchain), self.wave_size)

    def run(self, call: Call) -> None:
        self.require_writable(call)
        library, arguments = self.prepare(call.op, call.instance), self.arguments(call)
        workspace = np.full(library.workspace_size(arguments), _POISON, np.uint8)
        with confined(library, call.tensors.values(), [*self.written_tensors(call), workspace]):
            library.run(arguments, workspace.ctypes.data, workspace.size)

    def explain(self, call: Call) -> str:
        return self.prepare(call.op, call.instance).explain(self.arguments(call))

    def obstacles(self, call: Call) -> list[str]:
        from opdsl_emitters.hip.targets.planning import Planner  # Few callers need what that imports.

        return Planner(self.gpu, self.wave_size, self.toolchain).obstacles(call)
