"""Registers the extension module's ops with `torch.library`."""

import functools
import importlib.util
from collections.abc import Callable
from typing import Any

import torch

from .autograd import is_differentiated, refuse_gradient
from .calling import not_a_value
from .compiler import prepare_compiler, untraced
from .conversions import autocasting, resolving_negation
from .fake import fake_results
from .framework import DTYPE_NAMES, DTYPES, framework_for, layout_of
from .platform import check_gpu, device_type_of
from .signature import Signature
from .training import Derivatives, Trainer

Kernel = Callable[..., Any]
Launcher = Callable[[tuple[Any, ...], dict[str, Any]], Any]
"""Takes the positional arguments and the keywords."""


def _as_kernel(launch: Launcher) -> Kernel:
    return untraced(lambda *positional, **keywords: launch(positional, keywords))


def _without_results(launch: Launcher) -> Launcher:
    def discard(positional: tuple[Any, ...], keywords: dict[str, Any]) -> None:
        launch(positional, keywords)

    return discard


class Registry:
    """Registers the ops of one package with PyTorch."""

    def __init__(self, package: str) -> None:
        self._package = package
        has_gpu = importlib.util.find_spec("..._native", __name__) is not None
        self._native = importlib.import_module("..._native" if has_gpu else "..._cpu", __name__)
        self._device_type = device_type_of(package, self._native.PLATFORM)
        self._checked_devices: set[int] = set()
        self._count = 0
        self._library = torch.library.Library(package, "DEF")
        # An op, so that `torch.compile` can trace a backward pass that may never run.
        refuse = self._define(
            "_refuse_gradient", "(Tensor gradient, SymInt[] shape, ScalarType dtype, str message) -> Tensor"
        )
        self._implement(
            refuse, refuse_gradient, lambda like, shape, dtype, message: like.new_empty(shape, dtype=dtype)
        )
        self._trainer = Trainer(package, refuse)

    def define(self, signature: Signature, derivatives: Derivatives, **schemas: str) -> None:
        """Takes a schema for each overload. Ops come in the extension module's order."""
        number, self._count = self._count, self._count + 1
        launchers = {self._device_type: self._launcher(self._native, self._device_type, number, signature)}
        launchers.setdefault("cpu", self._second_launcher(number, signature))
        has_stand_ins = any(tensor.like and tensor.optional for tensor in signature.tensors)
        overloads = {
            overload: self._define(signature.name, each, overload) for overload, each in schemas.items()
        }
        self._trainer.add(signature, overloads)
        for overload, op in overloads.items():
            discards = overload == "out" and has_stand_ins
            launch, *others = (_without_results(each) if discards else each for each in launchers.values())
            self._implement(op, _as_kernel(launch), self._fake(signature, op))
            for on_cpu in others:
                self._library.impl(op, _as_kernel(on_cpu), "CPU")
            self._library.impl(
                op, self._autograd(signature, derivatives, op, launch), "Autograd", with_keyset=True
            )
            self._library.impl(op, untraced(resolving_negation(signature, op)), "Negative")
            for device_type in launchers:
                key = f"Autocast{device_type.upper()}"
                self._library.impl(op, untraced(autocasting(signature, op, device_type, key)), key)

    def _define(self, name: str, schema: str, overload: str = "default") -> Any:
        suffix = "" if overload == "default" else f".{overload}"
        tags = [torch.Tag.pt2_compliant_tag, torch.Tag.needs_exact_strides]
        self._library.define(name + suffix + schema, tags=tags)
        return getattr(getattr(getattr(torch.ops, self._package), name), overload)

    def _implement(self, op: Any, kernel: Kernel, fake: Kernel) -> None:
        # For every device, so that the kernel can name a tensor that is on the wrong one.
        self._library.impl(op, kernel, "CompositeExplicitAutograd")
        torch.library.register_fake(op.name(), fake, lib=self._library)

    def _fake(self, signature: Signature, op: Any) -> Kernel:
        def fake(*positional: Any, **keywords: Any) -> Any:
            prepare_compiler(op, signature)
            for name, value in [*zip(signature.positional, positional, strict=False), *keywords.items()]:
                if value is None and isinstance(signature.attributes.get(name), bool):
                    raise not_a_value(signature.name, name)
            results = fake_results(signature, signature.passed(positional, keywords), self._device_type)
            if not op._schema.returns:
                return None
            return results[0] if len(results) == 1 else tuple(results)

        return fake

    def _second_launcher(self, number: int, signature: Signature) -> Launcher:
        """Beside a GPU's kernels, the CPU's are loaded on first use: they may be for another processor."""

        @functools.cache
        def loaded() -> Launcher:
            return self._launcher(importlib.import_module("..._cpu", __name__), "cpu", number, signature)

        return lambda positional, keywords: loaded()(positional, keywords)

    def _launcher(self, module: Any, device_type: str, number: int, signature: Signature) -> Launcher:
        defaults = {
            **{tensor.name: None for tensor in signature.tensors},
            **signature.attributes,
            **{each.name: each.fallback and DTYPES[each.fallback] for each in signature.types},
        }
        layout = layout_of(defaults, signature.positional, DTYPE_NAMES, signature.laid_out_like)
        prepared = module.prepare(number, framework_for(device_type), layout)
        checked = {0} if device_type == "cpu" else self._checked_devices
        return functools.partial(module.call, prepared, self._check_device, checked)

    def _check_device(self, device: int) -> None:
        check_gpu(self._package, self._native.ARCHITECTURES.split("+"), device)
        self._checked_devices.add(device)

    def _autograd(self, signature: Signature, derivatives: Derivatives, op: Any, launch: Launcher) -> Kernel:
        key, key_set = torch._C.DispatchKey, torch._C.DispatchKeySet
        backend = key.CPU if self._device_type == "cpu" else key.CUDA
        autograd = key.AutogradCPU if self._device_type == "cpu" else key.AutogradCUDA
        plain = (key_set(backend) | key_set(autograd)).raw_repr()

        def below(keys: Any, /, *positional: Any, **keywords: Any) -> Any:
            with torch._C._AutoDispatchBelowAutograd():
                return op.redispatch(keys & torch._C._after_autograd_keyset, *positional, **keywords)

        def dispatch(keys: Any, /, *positional: Any, **keywords: Any) -> Any:
            if is_differentiated(positional, keywords):
                given, plainly = (
                    signature.passed(positional, keywords),
                    functools.partial(below, keys, *positional, **keywords),
                )
                return self._trainer.call(signature, derivatives, given, plainly)
            # With no mode or subclass below, a second trip through the dispatcher would only cost time.
            if keys.raw_repr() == plain:
                return launch(positional, keywords)
            return below(keys, *positional, **keywords)

        return untraced(dispatch)
