"""The cpu target: the emitted source, built for this processor."""

import ctypes
import sys
from collections.abc import Callable, Mapping
from types import ModuleType
from typing import Any

import numpy as np

from opdsl.api import Instance, Op
from opdsl.api.toolchains import cpu_toolchain
from opdsl.targets import Call, Shortcut, emitted_files
from opdsl.targets.arrays import Array, NumpyTarget, is_torch_tensor
from opdsl_emitters.cpu.output import library_files
from opdsl_emitters.hip.targets.library import Library, View
from opdsl_emitters.hip.targets.sim import view_of_array
from opdsl_emitters.hip.targets.target import NativeTarget


class CpuTarget(NumpyTarget, NativeTarget):
    """Once PyTorch is loaded, it takes as many threads as that does."""

    def __init__(self) -> None:
        super().__init__()
        self.toolchain = cpu_toolchain()

    def view(self, name: str, tensor: Array) -> View:
        return view_of_array(name, tensor)

    def sources(self, op: Op, instance: Instance) -> dict[str, str]:
        return emitted_files("cpu", op, {"instances": (f"{op.name}:{'_'.join(instance.values())}",)})

    def prepare(self, op: Op, instance: Instance) -> Library:
        return self.library(op, instance, self.toolchain)

    def run(self, call: Call) -> None:
        self.require_writable(call)
        library, arguments = self.prepare(call.op, call.instance), self.arguments(call)
        workspace = np.empty(library.workspace_size(arguments), np.uint8)
        threads = ctypes.c_int(sys.modules["torch"].get_num_threads() if "torch" in sys.modules else 0)
        library.run(
            arguments, workspace.ctypes.data, workspace.size, threads.value and ctypes.addressof(threads)
        )

    def explain(self, call: Call) -> str:
        return self.prepare(call.op, call.instance).explain(self.arguments(call))

    def shortcut(self, op: Op) -> Shortcut:
        return _TorchShortcut(self)


class _TorchShortcut:
    """The torch package's binding. It is built for the first call that repeats one on PyTorch's tensors."""

    def __init__(self, target: CpuTarget) -> None:
        self._target = target
        self._native: Shortcut | None = None
        self._has_been_called = False
        self.repeat: Callable[..., Any] = lambda positional, keywords: NotImplemented

    def learn(self, call: Call, positional: tuple[Any, ...], keywords: Mapping[str, Any]) -> None:
        is_repeated, self._has_been_called = self._has_been_called, True
        if not is_repeated or not any(map(is_torch_tensor, call.given.values())):
            return
        from opdsl_emitters.hip.targets.shortcut import NativeShortcut, has_shortcut, start_module
        from opdsl_emitters.torch.runtime.framework import framework_for

        def built(call: Call) -> tuple[ModuleType, Library]:
            module = start_module(self._target.toolchain, library_files).result()
            return module, self._target.prepare(call.op, call.instance)

        if has_shortcut(call.op):
            self._native = self._native or NativeShortcut(framework_for("cpu"), built)
            self._native.learn(call, positional, keywords)
            self.repeat = self._native.repeat
