"""The fake kernel: an op's results, from its declared dtypes and shapes. Any size may be symbolic."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import torch

from .framework import DTYPE_NAMES, DTYPES
from .signature import Signature, TensorParameter


def fake_results(signature: Signature, given: Mapping[str, Any], usual_device: str) -> list[torch.Tensor]:
    """Those that a call allocates."""
    dtypes, shapes = _dtypes(signature, given), _Shapes(signature, given)
    devices = [given[tensor.name].device for tensor in shapes.passed] or [torch.device(usual_device)]
    for tensor, device in zip(shapes.passed, devices, strict=False):
        if device != devices[0]:
            raise ValueError(f"{signature.name}: `{tensor.name}` is on {device}, and not on {devices[0]}")
    return [
        _allocate(tensor, given, shapes.of(tensor), DTYPES[dtypes[tensor.name]], devices[0])
        for tensor in signature.tensors
        if tensor.result and not tensor.optional and tensor.name not in given
    ]


def _allocate(
    result: TensorParameter,
    given: Mapping[str, Any],
    shape: list[Any],
    dtype: torch.dtype,
    device: torch.device,
) -> torch.Tensor:
    # Not at the top, where SymPy would add a second to importing the package.
    from torch.fx.experimental.symbolic_shapes import guard_or_false

    for model in (given[name] for name in result.laid_out_like if name in given):
        if model.dim() == len(shape) and all(
            guard_or_false(size == wanted) and not (guard_or_false(stride == 0) and guard_or_false(size > 1))
            for size, stride, wanted in zip(model.shape, model.stride(), shape, strict=True)
        ):
            return torch.empty_like(model, dtype=dtype)
    return torch.empty(shape, dtype=dtype, device=device)


def _dtypes(signature: Signature, given: Mapping[str, Any]) -> dict[str, str]:
    wanted = {}
    for variable in signature.types:
        if variable.name in given:
            wanted[variable.name] = given[variable.name]
        elif not any(name in given for name in variable.tensors):
            if variable.fallback is None:
                raise TypeError(f"{signature.name}: `{variable.name}` is required")
            wanted[variable.name] = DTYPES[variable.fallback]
    wanted |= {tensor.name: given[tensor.name].dtype for tensor in signature.tensors if tensor.name in given}

    instances = signature.dtypes_by_instance()
    for name, dtype in wanted.items():
        found, choices = DTYPE_NAMES.get(dtype, dtype), dict.fromkeys(each[name] for each in instances)
        if found not in choices:
            takes = " or ".join(choices)
            raise TypeError(f"{signature.name}: `{name}` is {found}, where this build takes {takes}")
        instances = [each for each in instances if each[name] == found]
    return instances[0]


class _Shapes:
    """Conditions go through `torch._check`, which keeps the ones that it cannot decide for run time."""

    def __init__(self, signature: Signature, given: Mapping[str, Any]) -> None:
        self.op = signature.name
        self.given = given
        self.passed = [tensor for tensor in signature.tensors if tensor.name in given]
        for tensor in self.passed:
            extra = given[tensor.name].dim() - len(tensor.dimensions)
            self._require(extra >= 0 if tensor.leading else extra == 0, tensor, "the rank is wrong")
        self.leading = self._broadcast()
        self.extents: dict[str, Any] = dict(signature.extents)
        for axis, source in signature.extents.items():
            if isinstance(source, str):
                self.extents[axis] = given.get(source, signature.attributes[source])
                dimensions = (axes for tensor in signature.tensors for axes in tensor.dimensions)
                least = int(any(axis in axes and axes[1:] for axes in dimensions))
                self._check(self.extents[axis] >= least, f"`{source}` is an extent, and must be positive")
        self._solve()

    def of(self, result: TensorParameter) -> list[Any]:
        for axis in (axis for axes in result.dimensions for axis in axes):
            self._check(
                axis in self.extents, f"no argument fixes the extent of `{axis}`; pass `{result.name}`"
            )
        named = [math.prod(self.extents[axis] for axis in axes) for axes in result.dimensions]
        return [*self.leading, *named] if result.leading else named

    def _check(self, condition: Any, message: str) -> None:
        torch._check_value(condition, lambda: f"{self.op}: {message}")

    def _require(self, condition: Any, tensor: TensorParameter, reason: str) -> None:
        # Without the sizes, since printing a symbolic one could fix its value.
        self._check(condition, f"`{tensor.name}` has a wrong shape: {reason}")

    def _split(self, tensor: TensorParameter) -> tuple[Sequence[Any], Sequence[Any]]:
        shape = self.given[tensor.name].shape
        count = len(shape) - len(tensor.dimensions)
        return shape[:count], shape[count:]

    def _broadcast(self) -> Sequence[Any]:
        having = [tensor for tensor in self.passed if tensor.leading]
        leading: Sequence[Any] = ()
        for tensor in [tensor for tensor in having if not tensor.result] or having[:1]:
            try:
                leading = torch.broadcast_shapes(leading, self._split(tensor)[0])
            except RuntimeError:
                self._require(False, tensor, "it does not broadcast with the tensors before it")
        for tensor in having:
            if tensor.is_written:
                own, reason = self._split(tensor)[0], "it is written, and so needs all of the broadcast shape"
                self._require(len(own) == len(leading), tensor, reason)
                for size, wanted in zip(own, leading, strict=True):
                    self._require(size == wanted, tensor, reason)
        return leading

    def _solve(self) -> None:
        waiting = [
            (tensor, axes, size)
            for tensor in self.passed
            for axes, size in zip(tensor.dimensions, self._split(tensor)[1], strict=True)
        ]
        while len(left := [each for each in waiting if not self._settle(*each)]) < len(waiting):
            waiting = left
        for tensor, axes, _ in waiting:
            self._require(False, tensor, f"nothing fixes the extents of ({', '.join(axes)})")

    def _settle(self, tensor: TensorParameter, axes: Sequence[str], size: Any) -> bool:
        """Checks a dimension, and solves for its unknown. False if that has to wait for other extents."""
        from torch.fx.experimental.symbolic_shapes import guard_or_false

        unknown = [axis for axis in axes if axis not in self.extents]
        known = math.prod(self.extents.get(axis, 1) for axis in axes)
        reason = f"its dimension ({', '.join(axes) or 1}) does not agree with the other extents"
        if len(unknown) > 1 or (unknown and guard_or_false(known == 0)):
            return False
        self._require(size % known == 0 if unknown else size == known, tensor, reason)
        if unknown:
            self.extents[unknown[0]] = size // known
        return True
