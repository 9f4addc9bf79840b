"""Chooses an op's instance, allocates its results, and launches its kernels."""

import contextlib
import math
import numbers
import struct
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import torch

from ._launching import launch
from ._tensors import DTYPES, require_plain_tensor, view_of
from .checks import LEADING, Extents, Plan, Tensor, check_overlaps

_NAMES = {dtype: name for name, dtype in DTYPES.items()}
_NAMES |= dict.fromkeys([torch.float4_e2m1fn_x2, torch.float8_e8m0fnu], "u8")
_AS_BITS = {"bool": torch.uint8, "bf16": torch.int16} | {name: torch.uint8 for name in DTYPES if "f8" in name}
"""The kernels convert these themselves."""


@dataclass(frozen=True)
class Op:
    """An op's signature and launchers. Calling it runs the op."""

    name: str
    plan: Plan
    type_parameters: dict[str, str | None]
    """With their defaults."""
    instances: list[tuple[dict[str, str], Callable[["Binding"], None]]]
    """The dtype of each type parameter, parameter and result; and the function that launches the kernels."""

    def __call__(self, arguments: Mapping[str, Any]) -> Any:
        try:
            call = Binding(self, {name: value for name, value in arguments.items() if value is not None})
        except (TypeError, ValueError) as error:
            raise (TypeError if isinstance(error, TypeError) else ValueError)(
                f"{self.name}: {error}"
            ) from None
        with torch.cuda.device(call.device) if call.device.type == "cuda" else contextlib.nullcontext():
            call.launcher(call)
        written = (each.name for each in self.plan.tensors if each.is_written)
        torch.autograd.graph.increment_version(
            [call.tensors[name] for name in written if name in call.tensors]
        )
        results = tuple(call.tensors.get(each.name) for each in self.plan.tensors if each.result)
        return results[0] if len(results) == 1 else results or None


@dataclass
class View:
    """What a kernel gets as a pointer, and strides along rows and columns. With no tensor, only those."""

    tensor: torch.Tensor | None
    strides: dict[str, tuple[int, ...]] = field(default_factory=dict)
    """By axis; `...` has one for each of its dimensions."""


class Binding:
    """One checked call, with what its launcher needs."""

    def __init__(self, op: Op, arguments: Mapping[str, Any]) -> None:
        self.declared = {each.name: each for each in op.plan.tensors}
        self.tensors = {name: value for name, value in arguments.items() if name in self.declared}
        for name, each in self.declared.items():
            if name in self.tensors or not (each.optional or each.result):
                require_plain_tensor(name, self.tensors.get(name))
                if self.tensors[name].device != (device := next(iter(self.tensors.values())).device):
                    raise ValueError(f"`{name}` is on {self.tensors[name].device}, and not on {device}")
        self.device = next((tensor.device for tensor in self.tensors.values()), None) or _default_device()
        self.dtypes, self.launcher = self._choose_instance(op, arguments)
        scalars = (
            name for name in self.dtypes if name not in self.declared and name not in op.type_parameters
        )
        self.attributes = {name: _attribute(name, arguments.get(name), self.dtypes[name]) for name in scalars}
        shapes = {name: tuple(tensor.shape) for name, tensor in self.tensors.items()}
        solved = Extents(op.plan, shapes, self.attributes)
        self.leading, self.extents = solved.leading, solved.of
        check_overlaps(op.plan, {name: view_of(tensor) for name, tensor in self.tensors.items()})
        for name, each in self.declared.items():
            if name not in self.tensors and not each.optional:
                self._allocate(each)

    def _choose_instance(self, op: Op, arguments: Mapping[str, Any]) -> tuple[dict[str, str], Any]:
        given = {name: arguments[name] for name in op.type_parameters if name in arguments}
        given |= {name: _NAMES.get(tensor.dtype, tensor.dtype) for name, tensor in self.tensors.items()}
        instances = op.instances
        for name, dtype in given.items():
            if dtype not in (possible := list(dict.fromkeys(dtypes[name] for dtypes, _ in instances))):
                raise TypeError(f"`{name}` is {dtype}, and must be {' or '.join(possible)}")
            instances = [instance for instance in instances if instance[0][name] == dtype]
        for name, default in op.type_parameters.items():
            instances = [instance for instance in instances if instance[0][name] == default] or instances
            if default is None and len({dtypes[name] for dtypes, _ in instances}) > 1:
                raise TypeError(f"no argument fixes `{name}`; pass it by name")
        return instances[0]

    def _allocate(self, tensor: Tensor) -> None:
        shape, dtype = self._full_shape(tensor), DTYPES[self.dtypes[tensor.name]]
        self.tensors[tensor.name] = torch.empty(shape, dtype=dtype, device=self.device)

    # The rest is for the launchers.

    def temporary(self, name: str, dtype: str, *axes: str) -> None:
        self.dtypes = self.dtypes | {name: dtype}
        self.declared[name] = Tensor(name, "", [[axis] for axis in axes if axis != LEADING], LEADING in axes)
        self._allocate(self.declared[name])

    def size(self, *axes: str) -> int:
        return math.prod(size for axis in axes for size in self._sizes(axis))

    def present(self, name: str) -> int:
        return int(name in self.tensors)

    def index(self, axis: str) -> View:
        return View(None, {axis: (1,)})

    def stride(self, name: str, axis: str) -> int:
        return self.view(name).strides.get(axis, (0,))[0]

    def view(self, name: str, fixed: Mapping[str, int] | None = None) -> View:
        """Each fixed axis moves the pointer, and then has no stride. One that is gathered is fixed at 0."""
        each, dtype = self.declared[name], _AS_BITS.get(self.dtypes[name], DTYPES[self.dtypes[name]])
        if name not in self.tensors or not self.tensors[name].numel():
            return View(torch.empty(1, dtype=dtype, device=self.device))
        tensor = self.tensors[name].detach().view(dtype).expand(self._full_shape(each))
        count = tensor.ndim - len(each.dimensions)
        strides = {LEADING: tensor.stride()[:count]} if each.leading else {}
        for axes, stride in zip(each.dimensions, tensor.stride()[count:], strict=True):
            strides |= {axis: (stride * self.size(*axes[place + 1 :]),) for place, axis in enumerate(axes)}
        start = sum(position * strides.pop(axis)[0] for axis, position in (fixed or {}).items())
        return View(tensor.as_strided((1,), (1,), int(tensor.storage_offset()) + start), strides)

    def launch(self, kernel: Any, outer: list[str], inner: list[str], tile: int, *arguments: Any) -> None:
        """With inner axes, a program takes whole rows. Without, the last dimension serves as the columns."""
        views = [argument for argument in arguments if isinstance(argument, View)]
        rows, columns = self._dimensions(outer, views), self._dimensions(inner, views)
        if not inner:
            rows, columns = rows[:-1], rows[-1:]
        # One tuple for the shape, and then one with the strides of each view.
        single = [(1, *[0] * len(views))]
        by_row, by_column = zip(*rows or single, strict=True), zip(*columns or single, strict=True)
        row_shape, column_shape = next(by_row), next(by_column)
        row_count, column_count = math.prod(row_shape), math.prod(column_shape)
        width = min(tile, 1 << max(column_count - 1, 15).bit_length())
        height = tile // width
        programs = -(-row_count // height) * (1 if inner else -(-column_count // width))
        # No offset depends on an outermost extent, and Triton would compile again for some of its values.
        flat = [row_count, (1, *row_shape[1:]), column_count, (1, *column_shape[1:])]
        for argument in arguments:
            if not isinstance(argument, View):
                flat.append(argument)
            else:
                flat += [argument.tensor] * (argument.tensor is not None) + [next(by_row), next(by_column)]
        if programs:
            # Only `fma` may fuse a product with a sum.
            launch(kernel, programs, *flat, ROWS=height, COLUMNS=width, enable_fp_fusion=False)

    def _full_shape(self, tensor: Tensor) -> tuple[int, ...]:
        return self.leading * tensor.leading + tuple(self.size(*axes) for axes in tensor.dimensions)

    def _sizes(self, axis: str) -> tuple[int, ...]:
        return self.leading if axis == LEADING else (self.extents[axis],)

    def _dimensions(self, axes: list[str], views: list[View]) -> list[tuple[int, ...]]:
        """Each is a size, and then a stride per view. Neighbours are merged where every view allows it."""
        merged: list[tuple[int, ...]] = []
        for axis in axes:
            for place, size in enumerate(self._sizes(axis)):
                strides = [view.strides[axis][place] if axis in view.strides else 0 for view in views]
                if merged and list(merged[-1][1:]) == [stride * size for stride in strides]:
                    merged[-1] = (merged[-1][0] * size, *strides)
                elif size != 1:
                    merged.append((size, *strides))
        return merged


def _default_device() -> torch.device:
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


def _attribute(name: str, value: Any, dtype: str) -> int:
    """An integer as it is, and a float as the bits of an f64."""
    if DTYPES[dtype].is_floating_point:
        if not isinstance(value, numbers.Real):
            raise TypeError(f"`{name}` must be a number")
        return int(struct.unpack("q", struct.pack("d", value))[0])
    if not isinstance(value, bool if dtype == "bool" else numbers.Integral):
        raise TypeError(f"`{name}` must be {'a bool' if dtype == 'bool' else 'an integer'}")
    if dtype != "bool" and not torch.iinfo(DTYPES[dtype]).min <= int(value) <= torch.iinfo(DTYPES[dtype]).max:
        raise ValueError(f"`{name}` does not fit in {dtype}")
    return int(value)
