"""All that the binding's C++ knows of PyTorch and of an op's Python signature."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import torch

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
DTYPE_NAMES = {dtype: name for name, dtype in DTYPES.items()}
DTYPE_NAMES |= dict.fromkeys([torch.float4_e2m1fn_x2, torch.float8_e8m0fnu], "u8")

_DLPACK_CPU, _DLPACK_CUDA, _DLPACK_ROCM = 1, 2, 10


def _empty_like(model: torch.Tensor, dtype: torch.dtype) -> torch.Tensor:
    return torch.empty_like(model, dtype=dtype)


class Framework(NamedTuple):
    """The functions of PyTorch that the binding calls."""

    device_type: int
    empty_strided: Callable[..., Any]
    current_device: Callable[[], int]
    enter_device: Callable[[int], int]
    leave_device: Callable[[int], int]
    mark_written: Callable[..., None] = torch._C._increment_version
    thread_count: Callable[[], int] = torch.get_num_threads
    empty_like: Callable[..., Any] = _empty_like
    tensor_class: type = torch.Tensor
    dtypes: Mapping[str, torch.dtype] = DTYPES


def framework_for(device_type: str) -> Framework:
    # The allocators that `torch.compile`'s own code calls. `torch.empty` takes twice as long.
    allocators: Any = torch._C._dynamo.guards
    if device_type == "cpu":
        return Framework(_DLPACK_CPU, allocators._empty_strided_cpu, int, int, int)
    return Framework(
        _DLPACK_ROCM if torch.version.hip else _DLPACK_CUDA,
        allocators._empty_strided_cuda,
        torch.cuda.current_device,
        torch.cuda._exchange_device,
        torch.cuda._maybe_exchange_device,
    )


class Layout(NamedTuple):
    """Each argument has a slot: first the tensors, then the attributes, then the type parameters."""

    slots: dict[str, int]
    positions: tuple[int, ...]
    defaults: tuple[Any, ...]
    dtype_names: dict[Any, str]
    """By what callers pass for a type parameter."""
    models: dict[int, int]
    """By the slot of a result, a bit for each input that may give it its layout."""


def layout_of(
    defaults: Mapping[str, Any],
    positional: Sequence[str],
    dtype_names: dict[Any, str],
    laid_out_like: Mapping[str, Sequence[str]],
) -> Layout:
    """`defaults` has every argument, in the order of the slots."""
    slots = {name: slot for slot, name in enumerate(defaults)}
    positions = tuple(slots[name] for name in positional)
    models = {slots[name]: sum(1 << slots[each] for each in inputs) for name, inputs in laid_out_like.items()}
    return Layout(slots, positions, tuple(defaults.values()), dtype_names, models)
