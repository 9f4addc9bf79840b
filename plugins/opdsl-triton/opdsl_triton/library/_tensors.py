"""PyTorch's tensors, as the checks of a call see them."""

import torch

from . import checks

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


def require_plain_tensor(name: str, tensor: object) -> None:
    if not isinstance(tensor, torch.Tensor):
        raise TypeError(f"`{name}` must be a PyTorch tensor")
    if tensor.layout != torch.strided or tensor.is_nested or tensor.is_neg() or tensor._is_zerotensor():
        raise ValueError(f"`{name}` must be a plain strided tensor")
    if tensor.requires_grad and torch.is_grad_enabled():
        raise ValueError(f"`{name}` requires a gradient, and there is no backward pass: use torch.no_grad()")


def view_of(tensor: torch.Tensor) -> checks.View:
    element = tensor.element_size()
    strides = [stride * element for stride in tensor.stride()]
    return checks.View(tensor.data_ptr(), tensor.shape, strides, element, tensor.dtype)
