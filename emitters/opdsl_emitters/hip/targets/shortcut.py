"""Repeats in C++ the kinds of call that the Python binder has accepted, at a small part of its cost."""

import functools
import importlib.util
import sysconfig
from collections.abc import Callable, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from types import ModuleType
from typing import Any

import torch
from torch.autograd import forward_ad

from opdsl.api import Op
from opdsl.api.toolchains import Toolchain
from opdsl.targets import Call, cached
from opdsl_emitters.hip.output import library_files
from opdsl_emitters.hip.targets.building import own_sources
from opdsl_emitters.hip.targets.library import Library
from opdsl_emitters.torch.output import MAX_ARGUMENTS, argument_count, binding_files
from opdsl_emitters.torch.runtime.framework import DTYPES, Framework, layout_of

_PYTHON_HEADERS = Path(sysconfig.get_path("include"))
_IS_POSSIBLE = hasattr(torch.Tensor, "__dlpack_c_exchange_api__") and (_PYTHON_HEADERS / "Python.h").exists()
_TESTS = (torch.nn.Parameter, torch.Tensor.is_neg, torch.is_grad_enabled, forward_ad)


def has_shortcut(op: Op) -> bool:
    return _IS_POSSIBLE and argument_count(op) <= MAX_ARGUMENTS


@functools.cache
def start_module(
    toolchain: Toolchain, library: Callable[[], dict[str, str]] = library_files
) -> Future[ModuleType]:
    """One serves every op: it is host code, which calls into the instances' libraries."""
    return ThreadPoolExecutor(1).submit(_build_module, toolchain, library())


def _build_module(toolchain: Toolchain, library: dict[str, str]) -> ModuleType:
    def make(folder: Path) -> None:
        toolchain.compile("shortcut.cpp", "shortcut.o", folder, [f"-I{_PYTHON_HEADERS}"])
        toolchain.link(["shortcut.o"], "shortcut.so", folder)

    sources = library | binding_files() | own_sources("shortcut.cpp")
    path = cached("shortcut.so", sources, toolchain.identity, make)
    spec = importlib.util.spec_from_file_location("shortcut", path)
    assert spec is not None and spec.loader is not None
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


class NativeShortcut:
    """Remembers the kinds of call that one op has accepted."""

    def __init__(self, framework: Framework, built: Callable[[Call], tuple[ModuleType, Library]]) -> None:
        self._framework = framework
        self._built = built
        self._by_library: dict[Library, object] = {}
        self._by_kind: dict[bytes, object] = {}
        self.repeat: Callable[..., Any] = lambda positional, keywords: NotImplemented

    def learn(self, call: Call, positional: tuple[Any, ...], keywords: Mapping[str, Any]) -> None:
        op, (module, library) = call.op, self._built(call)
        if library not in self._by_library:
            defaults = {each.name: each.default for each in op.tensors + op.attributes} | dict(call.instance)
            names = [each.name for each in op.parameters]
            layout = layout_of(defaults, names, {name: name for name in DTYPES}, laid_out_like={})
            self._by_library[library] = module.prepare(library.addresses(), self._framework, layout)
        given = self._by_library[library], _TESTS, self._by_kind
        module.learn(*given, positional, keywords)
        self.repeat = functools.partial(module.repeat, *given)
