"""The gpu target: the emitted source, built for the tensors' GPU, on PyTorch's current stream."""

import functools
from types import ModuleType
from typing import Any

import torch

from opdsl.api import DType, Instance, Op
from opdsl.api.toolchains import Toolchain, cuda_toolchain, rocm_toolchain
from opdsl.targets import Call
from opdsl.targets.tensors import TorchTarget
from opdsl_emitters.hip.targets.library import Library, View
from opdsl_emitters.hip.targets.shortcut import NativeShortcut, has_shortcut, start_module
from opdsl_emitters.hip.targets.simulated_gpu import SimulatedGpu
from opdsl_emitters.hip.targets.target import NativeTarget
from opdsl_emitters.torch.runtime.compiler import untraced
from opdsl_emitters.torch.runtime.framework import DTYPE_NAMES, framework_for


@functools.cache
def toolchain_for(device: int) -> Toolchain:
    properties = torch.cuda.get_device_properties(device)
    if torch.version.hip:
        return rocm_toolchain(properties.gcnArchName, pytorch_hip=torch.version.hip)
    return cuda_toolchain(f"sm_{properties.major}{properties.minor}")


class GpuTarget(TorchTarget, NativeTarget):
    """Builds for the GPU that holds a call's tensors."""

    def __init__(self, device_type: str = "cuda") -> None:
        """With "cpu", and a `toolchain` and `stream` to match, it drives a simulated GPU."""
        if device_type == "cuda" and not torch.cuda.is_available():
            raise RuntimeError('the target "gpu" needs a GPU that PyTorch can use; "sim" runs without one')
        super().__init__()
        self.device = device_type
        self.framework = framework_for(device_type)

    def toolchain(self) -> Toolchain:
        return toolchain_for(torch.cuda.current_device())

    def stream(self) -> int:
        stream: int = torch.cuda.current_stream().cuda_stream
        return stream

    def view(self, name: str, tensor: torch.Tensor) -> View:
        dtype, device = DType(DTYPE_NAMES[tensor.dtype]), (self.framework.device_type, tensor.get_device())
        return View(tensor.data_ptr(), dtype, tuple(tensor.shape), tensor.stride(), device)

    def prepare(self, op: Op, instance: Instance) -> Library:
        """For the current device."""
        toolchain = self.toolchain()
        module = start_module(toolchain) if has_shortcut(op) else None
        library = self.library(op, instance, toolchain)
        if module:
            module.result()  # It was built meanwhile. A failure must come before anything is written.
        return library

    def run(self, call: Call) -> None:
        with _on_device_of(call):
            library, arguments = self.prepare(call.op, call.instance), self.arguments(call)
            size = library.workspace_size(arguments)
            workspace = torch.empty(size, dtype=torch.uint8, device=self.device)
            library.run(arguments, workspace.data_ptr(), size, self.stream())
        torch.autograd.graph.increment_version(self.written_tensors(call))

    def explain(self, call: Call) -> str:
        with _on_device_of(call):
            return self.prepare(call.op, call.instance).explain(self.arguments(call))

    def obstacles(self, call: Call) -> list[str]:
        from opdsl_emitters.hip.targets.planning import Planner  # Few callers need what that imports.

        card = torch.cuda.get_device_properties()
        shared_bytes = getattr(card, "shared_memory_per_block_optin", 0) or card.shared_memory_per_block
        return Planner(SimulatedGpu(card.multi_processor_count, shared_bytes), card.warp_size).obstacles(call)

    def untraced(self, function: Any) -> Any:
        return untraced(function)

    def shortcut(self, op: Op) -> NativeShortcut | None:
        def built(call: Call) -> tuple[ModuleType, Library]:
            with _on_device_of(call):
                return start_module(self.toolchain()).result(), self.prepare(call.op, call.instance)

        return NativeShortcut(self.framework, built) if has_shortcut(op) else None


def _on_device_of(call: Call) -> torch.cuda.device:
    """-1 leaves the current device as it is."""
    return torch.cuda.device(next((tensor.get_device() for tensor in call.tensors.values()), -1))
