"""Functions of arrays of one compute type, where the language differs from NumPy."""

import math
from typing import Any, TypeAlias

import numpy as np
import numpy.typing as npt

from opdsl.model.meanings import numbers
from opdsl.model.meanings.philox import philox_words

Array: TypeAlias = npt.NDArray[Any]

erf = np.vectorize(math.erf, otypes=[np.float64])
normal_cdf = np.vectorize(numbers.normal_cdf, otypes=[np.float64])


def power(base: Array, exponent: Array) -> Any:
    if base.dtype.kind == "f":
        # Unlike `np.power`, it never takes a square root for 0.5, which differs at -0 and -inf.
        return np.float_power(base, exponent).astype(base.dtype)
    raised = np.power(base, np.where(exponent < 0, exponent & 1, exponent))
    return np.where((exponent < 0) & (np.abs(base) != 1), 0, raised)


def minimum(a: Array, b: Array) -> Any:
    return np.where(a == b, np.where(np.signbit(a), a, b), np.minimum(a, b))


def maximum(a: Array, b: Array) -> Any:
    return np.where(a == b, np.where(np.signbit(a), b, a), np.maximum(a, b))


def rsqrt(x: Array) -> Any:
    return 1 / np.sqrt(x)


def sigmoid(x: Array) -> Any:
    small = np.exp(-np.abs(x))
    return np.where(x < 0, small, 1) / (1 + small)


def uniform(seed: Array, counter: Array) -> Any:
    words = philox_words(np.atleast_1d(seed).astype(np.uint64), np.atleast_1d(counter // 4).astype(np.uint64))
    word = np.choose(counter % 4, words).reshape(np.broadcast_shapes(seed.shape, counter.shape))
    return (word >> np.uint64(8)).astype(np.float32) * np.float32(2**-24)
