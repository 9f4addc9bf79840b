"""The meaning of each built-in function and reduction, on arrays of the type that it works in."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from opdsl.model import FUNCTIONS
from opdsl.model.functions import Rule
from opdsl.runtime.arrays import Array, dtype_of
from opdsl.runtime.fma import fma


def _power(base: Array, exponent: Array) -> Any:
    if base.dtype.kind == "f":
        # Unlike `power`, it never takes a square root for 0.5, which differs at -0 and -inf.
        return np.float_power(base, exponent).astype(base.dtype)
    power = np.power(base, np.where(exponent < 0, exponent & 1, exponent))
    return np.where((exponent < 0) & (np.abs(base) != 1), 0, power)


def _min(a: Array, b: Array) -> Any:
    return np.where(a == b, np.where(np.signbit(a), a, b), np.minimum(a, b))


def _max(a: Array, b: Array) -> Any:
    return np.where(a == b, np.where(np.signbit(a), b, a), np.maximum(a, b))


def _sigmoid(x: Array) -> Any:
    small = np.exp(-np.abs(x))
    return np.where(x < 0, small, 1) / (1 + small)


_UNLIKE_NUMPY: dict[str, Callable[..., Any]] = {
    "power": _power,
    "fma": fma,
    "min": _min,
    "max": _max,
    "rsqrt": lambda x: 1 / np.sqrt(x),
    "erf": np.vectorize(math.erf, otypes=[np.float64]),
    "sigmoid": _sigmoid,
}
"""Every other function is NumPy's of the same name."""


def apply(function: str, *operands: Array) -> Array:
    """Float functions are evaluated in f64 and then rounded."""
    implementation = _UNLIKE_NUMPY.get(function) or getattr(np, function)
    with np.errstate(all="ignore"):
        if FUNCTIONS[function].rule is Rule.FLOAT:
            precise = implementation(*(operand.astype(np.float64) for operand in operands))
            return np.asarray(precise).astype(operands[0].dtype)
        return np.asarray(implementation(*operands))


def reduce(function: str, operand: Array, dimensions: tuple[int, ...]) -> Array:
    """Floats are accumulated in f64 and then rounded."""
    dtype = dtype_of(operand)
    options: dict[str, Any] = {}
    if function in ("amax", "amin"):
        ends = (-math.inf, math.inf) if dtype.is_float else (dtype.lowest, dtype.highest)
        options["initial"] = ends[function == "amin"]
    elif dtype.is_float:
        options["dtype"] = np.float64
    with np.errstate(all="ignore"):
        total = getattr(np, "sum" if function == "mean" else function)(operand, dimensions, **options)
        if function == "mean":
            total = total / math.prod(operand.shape[dimension] for dimension in dimensions)
            # Even in f64, a row of one number has that very mean.
            least, most = operand.min(dimensions, initial=np.inf), operand.max(dimensions, initial=-np.inf)
            total = np.where((least == most) & (least != 0), least, total)
        elif function in ("amax", "amin") and dtype.is_float:
            # NumPy keeps whichever zero comes first or last.
            zero = -0.0 if function == "amin" else 0.0
            has_it = ((operand == 0) & (np.signbit(operand) == np.signbit(zero))).any(dimensions)
            total = np.where(has_it & (total == 0), zero, total)
        return np.asarray(total).astype(operand.dtype)
