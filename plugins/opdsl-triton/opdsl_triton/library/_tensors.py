"""Checks the arguments of a call against an op's signature."""

import itertools
import math
from collections.abc import Mapping
from dataclasses import dataclass

import torch

from ._overlaps import footprint_of, may_overlap, may_overlap_itself

LEADING = "..."
DTYPES = {
    "bool": torch.bool,
    "u8": torch.uint8,
    "i8": torch.int8,
    "i16": torch.int16,
    "i32": torch.int32,
    "i64": torch.int64,
    "f16": torch.float16,
    "bf16": torch.bfloat16,
    "f32": torch.float32,
    "f64": torch.float64,
    "f8e4m3fn": torch.float8_e4m3fn,
    "f8e4m3fnuz": torch.float8_e4m3fnuz,
    "f8e5m2": torch.float8_e5m2,
    "f8e5m2fnuz": torch.float8_e5m2fnuz,
}


@dataclass(frozen=True)
class Tensor:
    """A tensor of a signature. Each of `dimensions` lists its axes, outermost first."""

    name: str
    dimensions: list[list[str]]
    leading: bool = False
    optional: bool = False
    mutable: bool = False
    result: bool = False
    may_be: tuple[str, ...] = ()
    """The inputs of which this result may be the very same view."""

    def shape(self, leading: tuple[int, ...], extents: Mapping[str, int]) -> tuple[int, ...]:
        named = (math.prod(extents[axis] for axis in axes) for axes in self.dimensions)
        return (*(leading if self.leading else ()), *named)


def require_plain_tensor(name: str, tensor: object) -> None:
    if not isinstance(tensor, torch.Tensor):
        raise TypeError(f"`{name}` must be a PyTorch tensor")
    if tensor.layout != torch.strided or tensor.is_nested or tensor.is_neg() or tensor._is_zerotensor():
        raise ValueError(f"`{name}` must be a plain strided tensor")
    if tensor.requires_grad and torch.is_grad_enabled():
        raise ValueError(f"`{name}` requires a gradient, and there is no backward pass: use torch.no_grad()")


def solve_shapes(
    declared: list[Tensor], tensors: Mapping[str, torch.Tensor], extents: dict[str, int]
) -> tuple[int, ...]:
    """Gives the shape of `...`, and adds the other extents to those known."""
    passed = [(each, tuple(tensors[each.name].shape)) for each in declared if each.name in tensors]
    parts = [(each, shape[: len(shape) - len(each.dimensions)]) for each, shape in passed if each.leading]
    leading: tuple[int, ...] = ()
    for each, part in [pair for pair in parts if not pair[0].result] or parts[:1]:
        pairs = list(itertools.zip_longest(leading[::-1], part[::-1], fillvalue=1))
        if any(a != b and 1 not in (a, b) for a, b in pairs):
            raise ValueError(f"`{each.name}` does not broadcast with {list(leading)}")
        leading = tuple(b if a == 1 else a for a, b in reversed(pairs))
    dimensions = [
        pair for each, shape in passed for pair in zip(each.dimensions[::-1], shape[::-1], strict=False)
    ]
    for axes, size in dimensions * len(dimensions):
        unknown = [axis for axis in axes if axis not in extents]
        if len(unknown) == 1 and (known := math.prod(extents.get(axis, 1) for axis in axes)):
            extents[unknown[0]] = size // known
    for each in declared:
        for axis in (axis for axes in each.dimensions for axis in axes if axis not in extents):
            if each.name in tensors or not each.optional:
                raise ValueError(f"no argument fixes the extent of `{axis}`, in `{each.name}`")
    for each in declared:
        extents.update({axis: 0 for axes in each.dimensions for axis in axes if axis not in extents})
    for each, shape in passed:
        own = leading if each.mutable or each.result else shape[: max(len(shape) - len(each.dimensions), 0)]
        if shape != (wanted := each.shape(own, extents)):
            raise ValueError(f"`{each.name}` has shape {list(shape)}, where {list(wanted)} would fit")
    return leading


def refuse_overlaps(declared: list[Tensor], tensors: Mapping[str, torch.Tensor]) -> None:
    used = {name: footprint_of(tensor) for name, tensor in tensors.items() if tensor.numel()}
    for each in reversed(declared):
        if not (each.mutable or each.result) or each.name not in used:
            continue
        if may_overlap_itself(written := used[each.name]):
            raise ValueError(f"`{each.name}` is written, but some of its elements share their memory")
        for name, other in used.items():
            if name == each.name or (
                name in each.may_be and _view(tensors[each.name]) == _view(tensors[name])
            ):
                continue
            if may_overlap(written, other):
                raise ValueError(f"`{each.name}` is written, but overlaps `{name}`")


def _view(tensor: torch.Tensor) -> object:
    return footprint_of(tensor), tensor.dtype, tensor.shape
