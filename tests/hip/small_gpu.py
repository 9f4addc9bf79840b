"""The real GPU, planned for as sim is, so that small tensors take all the paths that large ones do."""

import torch

from opdsl.verify.memory import TorchMemory
from opdsl_emitters.hip.targets.gpu import GpuTarget
from opdsl_emitters.hip.targets.simulated_gpu import SimulatedGpu
from tests.hip.machines import Machine

_PRETEND = """
extern "C" OPDSL_EXPORT void Pretend(int compute_units, unsigned schedule_seed) {
    opdsl::Device& device = opdsl::current_device();
    device.compute_units = compute_units, device.schedule_seed = schedule_seed;
}
"""


class _Target(GpuTarget):
    gpu = SimulatedGpu()

    def sources(self, op, instance):
        sources = super().sources(op, instance)
        return sources | {"opdsl_runtime.cpp": sources["opdsl_runtime.cpp"] + _PRETEND}

    def prepare(self, op, instance):
        library = self.library(op, instance, self.toolchain())
        library.functions.Pretend(self.gpu.compute_units, self.gpu.schedule_seed)
        return library

    def shortcut(self, op):
        return None


def small_gpu():
    wave_size = torch.cuda.get_device_properties().warp_size
    return Machine(_Target(), TorchMemory("cuda"), _Target.gpu.compute_units, wave_size)
