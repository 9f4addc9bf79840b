"""What the sim and gpu targets share: an instance is built on its first use, and called through ctypes."""

import abc
from typing import Any

from opdsl.api import Instance, Op
from opdsl.api.toolchains import Toolchain
from opdsl.targets import Call, Target
from opdsl_emitters.hip.targets.building import build_library, emitted_sources
from opdsl_emitters.hip.targets.library import Arguments, Library, View, pack


class NativeTarget(Target):
    """A target whose instances are shared libraries."""

    def __init__(self) -> None:
        # By identity, since hashing an op walks its whole body. Holding the op keeps its `id` taken.
        self._libraries: dict[tuple[int, Instance, Toolchain], tuple[Op, Library]] = {}

    @abc.abstractmethod
    def view(self, name: str, tensor: Any) -> View: ...

    def sources(self, op: Op, instance: Instance) -> dict[str, str]:
        return emitted_sources(op, instance)

    def library(self, op: Op, instance: Instance, toolchain: Toolchain) -> Library:
        if (key := (id(op), instance, toolchain)) not in self._libraries:
            self._libraries[key] = op, Library(build_library(self.sources(op, instance), toolchain))
        return self._libraries[key][1]

    def arguments(self, call: Call) -> Arguments:
        views = {name: self.view(name, tensor) for name, tensor in call.tensors.items()}
        return pack(call.op, call.instance, views, call.attributes)

    def written_tensors(self, call: Call) -> list[Any]:
        return [call.tensors[tensor.name] for tensor in call.op.written if tensor.name in call.tensors]
