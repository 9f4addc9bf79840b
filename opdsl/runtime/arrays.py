"""NumPy arrays as tensors: their dtypes, and the language's conversions between those."""

import sys
from collections.abc import Mapping
from typing import Any, TypeAlias

import ml_dtypes
import numpy as np
import numpy.typing as npt

from opdsl.model import DType
from opdsl.runtime import dlpack
from opdsl.runtime.target import Call, Target

Array: TypeAlias = npt.NDArray[Any]

NUMPY_DTYPES: dict[DType, np.dtype[Any]] = {
    dtype: np.dtype(getattr(ml_dtypes, dtype.numpy_name, dtype.numpy_name))
    for dtype in DType
    if dtype.is_computable
}
_DTYPES = {numpy_dtype: dtype for dtype, numpy_dtype in NUMPY_DTYPES.items()}


class NumpyTarget(Target):
    """A target that runs on NumPy arrays, and takes CPU tensors that speak DLPack. It lacks only `run`."""

    def adopt(self, name: str, tensor: Any) -> Any:
        if isinstance(tensor, np.ndarray) or not hasattr(tensor, "__dlpack__"):
            return tensor
        bits, dtype = dlpack.as_unsigned_array(name, tensor)
        return bits.view(NUMPY_DTYPES[dtype])

    def hand_back(self, call: Call) -> Mapping[str, Any]:
        """New results are of the kind of the first tensor that was passed."""
        for tensor in call.op.written:
            if dlpack.is_torch_tensor(written := call.given.get(tensor.name)):
                sys.modules["torch"].autograd.graph.increment_version(written)
        new = {name: array for name, array in call.tensors.items() if name not in call.given}
        first = next(iter(call.given.items()), None)
        if new and first and not isinstance(first[1], np.ndarray):
            convert = dlpack.converter_like(*first)
            new = {name: convert(dlpack.exported(array, dtype_of(array))) for name, array in new.items()}
        return {**call.given, **new}

    def require_writable(self, call: Call) -> None:
        for tensor in call.op.written:
            if tensor.name in call.tensors and not call.tensors[tensor.name].flags.writeable:
                raise ValueError(f"`{tensor.name}` is written, but is read-only")

    def describe(self, name: str, tensor: Any) -> tuple[DType, tuple[int, ...]]:
        if not isinstance(tensor, np.ndarray):
            raise TypeError(
                f"`{name}` must be a NumPy array or speak DLPack, and is of type {type(tensor).__name__}"
            )
        if tensor.dtype not in _DTYPES:
            raise TypeError(f"`{name}` has the dtype {tensor.dtype}, which no op computes with")
        return dtype_of(tensor), tensor.shape

    def allocate(self, dtype: DType, shape: tuple[int, ...], beside: Any) -> Array:
        return np.empty(shape, NUMPY_DTYPES[dtype])


def dtype_of(array: Array) -> DType:
    return _DTYPES[array.dtype]


def widen(array: Array) -> Array:
    """A copy, in the compute type."""
    with np.errstate(all="ignore"):
        return array.astype(NUMPY_DTYPES[dtype_of(array).compute])


def convert(array: Array, to: DType) -> Array:
    """What `cast` gives, as an array of that dtype; for a packed one, of its compute type."""
    source = dtype_of(array)
    if source is to:
        return array
    with np.errstate(all="ignore"):
        if to.is_float:
            array = _round(_to_odd_f64(array) if source is DType.I64 and to is not DType.F64 else array, to)
        elif source.is_float:
            array = _truncate(array.astype(np.float64), to) if to.is_integer else widen(array)
        if to is DType.F4E2M1FN:
            return np.where(np.isnan(array), 0, array).astype(np.float32)
        return np.asarray(array).astype(NUMPY_DTYPES[to])


def _to_odd_f64(integers: Array) -> Array:
    """Folds the bits that an f64 may lack into one that it has, so that the next rounding is the only one."""
    sticky = (integers & ~0x7FF) | np.where(integers & 0x7FF, 0x800, 0)
    return np.where((integers >= 2**53) | (integers <= -(2**53)), sticky, integers).astype(np.float64)


def _round(array: Array, to: DType) -> Array:
    """Rounds in f64, since ml_dtypes goes through f32 and does not saturate."""
    exact = array.astype(np.float64)
    bits, least = to.digits, to.least_exponent
    spacing = np.maximum(np.frexp(exact)[1] - bits, least)
    rounded: Array = np.ldexp(np.rint(np.ldexp(exact, -spacing)), spacing)
    return np.clip(rounded, to.lowest, to.highest) if to.saturates else rounded


def _truncate(floats: Array, to: DType) -> Array:
    # The highest i64 is no f64, so clipping alone would overflow.
    inside = np.clip(np.nan_to_num(floats), to.lowest, np.nextafter(float(to.highest + 1), 0))
    return np.where(floats >= to.highest, to.highest, np.asarray(inside).astype(np.int64))
