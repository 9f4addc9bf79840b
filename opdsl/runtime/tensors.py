"""PyTorch tensors as the arguments of a call."""

import re
from typing import Any

import torch

from opdsl.model import DType
from opdsl.runtime.target import Target

_FAMILIES = {"u": "uint", "i": "int", "f": "float", "bf": "bfloat"}


def _torch_name(dtype: DType) -> str:
    """As in `uint8` for u8, and `float8_e5m2` for f8e5m2."""
    if not (parts := re.fullmatch(r"([a-z]+)(\d+)(\w*)", dtype)):
        return dtype
    return f"{_FAMILIES[parts[1]]}{parts[2]}_{parts[3]}".rstrip("_")


TORCH_DTYPES: dict[DType, torch.dtype] = {
    dtype: getattr(torch, _torch_name(dtype))
    for dtype in DType
    if dtype.is_computable and hasattr(torch, _torch_name(dtype))
}
_DTYPES = {torch_dtype: dtype for dtype, torch_dtype in TORCH_DTYPES.items()}


class TorchTarget(Target):
    """A target that takes PyTorch tensors. It lacks only `device` and `run`."""

    device: str

    def describe(self, name: str, tensor: Any) -> tuple[DType, tuple[int, ...]]:
        if not isinstance(tensor, torch.Tensor):
            raise TypeError(f"`{name}` must be a PyTorch tensor, and is of type {type(tensor).__name__}")
        if tensor.dtype not in _DTYPES:
            raise TypeError(f"`{name}` has the dtype {tensor.dtype}, which no op computes with")
        if tensor.device.type != self.device:
            place = "the CPU" if self.device == "cpu" else "a GPU"
            raise ValueError(f"`{name}` must be on {place}, and is on {tensor.device}")
        if tensor.layout != torch.strided or tensor.is_nested or tensor.is_neg() or tensor._is_zerotensor():
            raise ValueError(f"`{name}` must be a plain strided tensor")
        return _DTYPES[tensor.dtype], tuple(tensor.shape)

    def allocate(self, dtype: DType, shape: tuple[int, ...], beside: Any) -> torch.Tensor:
        device = self.device if beside is None else beside.device
        return torch.empty(shape, dtype=TORCH_DTYPES[dtype], device=device)
