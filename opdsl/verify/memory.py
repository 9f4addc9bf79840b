"""Tensors as views of buffers that have markers around and between their elements."""

import importlib
import mmap
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Protocol

import numpy as np
from attrs import frozen

from opdsl.runtime.arrays import NUMPY_DTYPES, Array, dtype_of

GUARD = 64
"""Markers at each end of a buffer are a multiple of this, which keeps any vector alignment."""
MARKER = 0x5A
"""Every byte of a marker."""
FAR = 1 << 32
"""An offset, in elements, that 32 bits do not hold."""
_MAP_NORESERVE = 0x4000  # Python names it from 3.13 on.


@frozen
class Layout:
    """All in elements."""

    shape: tuple[int, ...]
    strides: tuple[int, ...]
    offset: int
    length: int
    """Of the buffer."""
    far: tuple[int, int] | None = None
    """A dimension, and the huge stride that a kernel sees in place of its own. No buffer has that gap."""

    @property
    def actual_strides(self) -> tuple[int, ...]:
        dimension, stride = self.far or (None, 0)
        return tuple(stride if place == dimension else own for place, own in enumerate(self.strides))

    def view(self, buffer: Array) -> Array:
        strides = [stride * buffer.itemsize for stride in self.strides]
        return np.ndarray(
            self.shape, buffer.dtype, buffer.view(np.uint8), self.offset * buffer.itemsize, strides
        )


def lay_out(
    shape: tuple[int, ...],
    *,
    order: Sequence[int] | None = None,
    steps: Mapping[int, int] | None = None,
    padding: Mapping[int, int] | None = None,
    shift: int = 0,
) -> Layout:
    """Row-major unless `order` lists the dimensions otherwise, from the outermost in memory.

    By dimension, `steps` slices with a step, which may be negative or 0, and `padding` leaves a gap at the
    end. `shift` moves the start off its alignment.
    """
    strides, span, first = [0] * len(shape), 1, 0
    for dimension in reversed(range(len(shape)) if order is None else order):
        step, size = (steps or {}).get(dimension, 1), max(shape[dimension], 1)
        strides[dimension] = step * span
        first += max(-step, 0) * span * (size - 1)
        span *= max(abs(step) * size, 1) + (padding or {}).get(dimension, 0)
    guard = GUARD * (1 + max(shape, default=0) // GUARD)
    return Layout(shape, tuple(strides), guard + shift + first, span + shift + 2 * guard)


@frozen(eq=False)
class Placed:
    """A tensor's memory on entry. Two arguments that are one `Placed` are the very same view."""

    buffer: Array
    layout: Layout

    @classmethod
    def blank(cls, dtype: np.dtype[Any], layout: Layout) -> "Placed":
        return cls(np.full(layout.length * dtype.itemsize, MARKER, np.uint8).view(dtype), layout)

    @classmethod
    def holding(cls, values: Array, layout: Layout, *, written: bool) -> "Placed":
        """Floats that are only read lie among NaNs, which spoil any result of a stray read."""
        placed = cls.blank(values.dtype, layout)
        if dtype_of(values).is_float and not written:
            placed.buffer[:] = np.nan
        layout.view(placed.buffer)[...] = values
        return placed

    @property
    def values(self) -> Array:
        return self.layout.view(self.buffer)


class Memory(Protocol):
    """Where the tensors of the kernels under test live."""

    takes_negative_strides: bool

    def upload(self, buffer: Array, layout: Layout) -> tuple[Any, Any]:
        """A copy of the buffer, and the view of that copy."""

    def download(self, name: str, tensor: Any) -> Array:
        """Raises `TypeError` unless it is a tensor."""


class NumpyMemory:
    """NumPy's arrays."""

    takes_negative_strides = True

    def upload(self, buffer: Array, layout: Layout) -> tuple[Array, Array]:
        copy = buffer.copy()
        view = layout.view(copy)
        return copy, _sparse_copy(view, layout.actual_strides) if layout.far else view

    def download(self, name: str, tensor: Any) -> Array:
        if not isinstance(tensor, np.ndarray):
            raise TypeError(f"`{name}` is of type {type(tensor).__name__}, and no NumPy array")
        return tensor


def has_address_space(tensors: Iterable[Placed]) -> bool:
    """Far tensors take gigabytes of it, which `ulimit -v` or a ban on overcommitting may deny."""
    far = [each for each in tensors if each.layout.far]
    try:
        _reserved = [_sparse_pages(each.values, each.layout.actual_strides) for each in far]
    except OSError:
        return False
    return True


def _sparse_pages(values: Array, strides: tuple[int, ...]) -> mmap.mmap:
    """Only those that are touched take memory. An offset that wraps around still finds zeros."""
    length = FAR // 2 + sum(stride * extent for stride, extent in zip(strides, values.shape, strict=True))
    return mmap.mmap(
        -1, length * values.itemsize, flags=mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS | _MAP_NORESERVE
    )


def _sparse_copy(values: Array, strides: tuple[int, ...]) -> Array:
    pages, size = _sparse_pages(values, strides), values.itemsize
    view: Array = np.ndarray(
        values.shape, values.dtype, pages, FAR // 2 * size, [each * size for each in strides]
    )
    view[...] = values
    return view


class TorchMemory:
    """PyTorch's tensors, on one device."""

    takes_negative_strides = False

    def __init__(self, device: str) -> None:
        self.torch: Any = importlib.import_module("torch")
        self.device = device
        # The two libraries give their dtypes the same names.
        self.numpy_dtypes = {getattr(self.torch, dtype.name): dtype for dtype in NUMPY_DTYPES.values()}

    def upload(self, buffer: Array, layout: Layout) -> tuple[Any, Any]:
        copy = self.torch.tensor(buffer.view(np.uint8), device=self.device)
        copy = copy.view(getattr(self.torch, buffer.dtype.name))
        return copy, copy.as_strided(layout.shape, layout.strides, layout.offset)

    def download(self, name: str, tensor: Any) -> Array:
        if not isinstance(tensor, self.torch.Tensor):
            raise TypeError(f"`{name}` is of type {type(tensor).__name__}, and no PyTorch tensor")
        bits: Array = tensor.view(getattr(self.torch, f"int{8 * tensor.element_size()}")).cpu().numpy()
        return bits.view(self.numpy_dtypes[tensor.dtype])


def memory_for(device: str | None) -> Memory:
    """NumPy's, unless a device of PyTorch's is named."""
    return NumpyMemory() if device is None else TorchMemory(device)
