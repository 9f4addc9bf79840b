"""`to_bits` and `from_bits` on arrays."""

import numpy as np

from opdsl.model import DType
from opdsl.runtime.arrays import NUMPY_DTYPES, Array, convert, widen

_E2M1 = np.array([0, 0.5, 1, 1.5, 2, 3, 4, 6], np.float32)
"""The magnitudes of `f4e2m1fn`, by their three bits."""
_E8M0 = np.append(np.ldexp(1.0, np.arange(-127, 128)), np.nan).astype(np.float32)


def to_bits(values: Array, of: DType) -> Array:
    rounded = convert(values, of)
    if of is DType.F4E2M1FN:
        return np.asarray(np.searchsorted(_E2M1, np.abs(rounded)) + 8 * np.signbit(rounded), np.int32)
    if of.is_float:
        rounded = np.where(np.isnan(widen(rounded)), np.array(np.nan).astype(rounded.dtype), rounded)
    return rounded.view(f"u{of.size}").astype(np.int64 if of.bits == 64 else np.int32)


def from_bits(integers: Array, of: DType) -> Array:
    low = integers.astype(f"u{of.size}")
    if of is DType.F4E2M1FN:
        return np.asarray(np.concatenate([_E2M1, -_E2M1])[low & 15])
    if of is DType.F8E8M0FNU:
        return np.asarray(_E8M0[low])
    return np.asarray(low != 0) if of is DType.BOOL else widen(low.view(NUMPY_DTYPES[of]))
