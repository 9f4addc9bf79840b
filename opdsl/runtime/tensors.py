"""PyTorch tensors as the arguments of a call."""

from typing import Any

import torch

from opdsl.model import DType
from opdsl.runtime.target import Target

TORCH_DTYPES: dict[DType, torch.dtype] = {
    dtype: getattr(torch, dtype.numpy_name) for dtype in DType if dtype.is_computable and not dtype.is_packed
}
DTYPES_OF_TORCH = {torch_dtype: dtype for dtype, torch_dtype in TORCH_DTYPES.items()}
DTYPES_OF_TORCH |= dict.fromkeys([torch.float4_e2m1fn_x2, torch.float8_e8m0fnu], DType.U8)


class TorchTarget(Target):
    """A target that takes PyTorch tensors. It lacks only `device` and `run`."""

    device: str

    def describe(self, name: str, tensor: Any) -> tuple[DType, tuple[int, ...]]:
        if not isinstance(tensor, torch.Tensor):
            raise TypeError(f"`{name}` must be a PyTorch tensor, and is of type {type(tensor).__name__}")
        if tensor.dtype not in DTYPES_OF_TORCH:
            raise TypeError(f"`{name}` has the dtype {tensor.dtype}, which no op computes with")
        if tensor.device.type != self.device:
            place = "the CPU" if self.device == "cpu" else "a GPU"
            raise ValueError(f"`{name}` must be on {place}, and is on {tensor.device}")
        if tensor.layout != torch.strided or tensor.is_nested or tensor.is_neg() or tensor._is_zerotensor():
            raise ValueError(f"`{name}` must be a plain strided tensor")
        return DTYPES_OF_TORCH[tensor.dtype], tuple(tensor.shape)

    def allocate(self, dtype: DType, shape: tuple[int, ...], beside: Any) -> torch.Tensor:
        device = self.device if beside is None else beside.device
        return torch.empty(shape, dtype=TORCH_DTYPES[dtype], device=device)
