"""Values for tensors."""

from enum import StrEnum

import numpy as np

from opdsl.model import DType
from opdsl.runtime.arrays import NUMPY_DTYPES, Array, convert


class Data(StrEnum):
    """The kinds of random value."""

    NORMAL = "normal"
    POSITIVE = "positive"
    """Inside the domain of every function."""
    WHOLE = "whole"
    """Small integers. Their sums are exact in any order, so even in a long row one lost term shows."""
    FAR = "far"
    """All negative and in the hundreds: squares overflow f16, and 0 is no identity for a maximum."""
    TINY = "tiny"
    """Around the dtype's smallest normal number, where some instructions flush to zero."""
    SPECIAL = "special"
    """With NaN, infinities, zeros and the dtype's limits here and there."""
    BITS = "bits"
    """Any bit pattern."""


def sample(
    rng: np.random.Generator, data: Data, dtype: DType, shape: tuple[int, ...], reach: int = 8
) -> Array:
    """Ordinary integers go from a little below 0 to a little above `reach`, since they may be indices."""
    if dtype is DType.BOOL:
        return np.asarray(rng.random(shape) < 0.5)
    if data is Data.BITS:
        bits = rng.integers(0, 2 ** (8 * dtype.size), shape, dtype=f"u{dtype.size}")
        return np.asarray(bits).view(NUMPY_DTYPES[dtype])
    values = np.array(_floats(rng, data, shape) if dtype.is_float else _integers(rng, data, shape, reach))
    if data is Data.TINY and dtype.is_float:
        precision, least = dtype.digits, dtype.least_exponent
        values = np.array(np.ldexp(values, least + precision - 1))
    if data is Data.SPECIAL:
        # Few enough that some rows have none, and some just one.
        chosen = rng.random(shape) < min(0.3, 1.5 / max((1, *shape[-1:])))
        values = np.where(chosen, rng.choice(_specials(dtype), shape), values)
    return convert(values, dtype)


def _floats(rng: np.random.Generator, data: Data, shape: tuple[int, ...]) -> Array:
    match data:
        case Data.POSITIVE:
            return rng.uniform(0.25, 2, shape)
        case Data.WHOLE:
            return rng.integers(-4, 5, shape).astype(np.float64)
        case Data.FAR:
            return rng.normal(-300, 4, shape)
    return rng.standard_normal(shape)


def _integers(rng: np.random.Generator, data: Data, shape: tuple[int, ...], reach: int) -> Array:
    low, high = {Data.POSITIVE: (1, max(reach, 2)), Data.FAR: (-120, -100)}.get(data, (-2, reach + 2))
    return rng.integers(low, high, shape)


def _specials(dtype: DType) -> list[int | float]:
    if not dtype.is_float:
        return [0, 1, -1, dtype.lowest, dtype.highest]
    least = 2.0**dtype.least_exponent
    return [np.nan, np.inf, -np.inf] * 2 + [0.0, -0.0, 0.5, -2.5, least, dtype.lowest, dtype.highest]
