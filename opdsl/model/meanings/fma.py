"""`a * b + c` with one rounding, which NumPy lacks."""

import math
from fractions import Fraction

import numpy as np

from opdsl.model.meanings.arrays import Array

_SAFE = 2.0**450
"""Between this and its reciprocal, no partial product of two f64 factors overflows or loses a bit."""


def fma(a: Array, b: Array, c: Array) -> Array:
    """Of three arrays of one compute type."""
    if a.dtype.kind != "f":
        return np.asarray(a * b + c)
    dtype = a.dtype
    a, b, c = np.broadcast_arrays(*(each.astype(np.float64) for each in (a, b, c)))
    # With a factor that is 0, infinite or NaN, the product needs no rounding.
    rounds = np.isfinite(a) & np.isfinite(b) & (a != 0) & (b != 0)
    result = np.where(rounds, c, a * b + c)
    rounds &= np.isfinite(c)
    a, b, c = a[rounds], b[rounds], c[rounds]
    result[rounds] = _add_to_odd(a * b, c) if dtype == np.float32 else _fma_f64(a, b, c)
    return result.astype(dtype)


def _fma_f64(a: Array, b: Array, c: Array) -> Array:
    """The algorithm of Boldo and Melquiond, and fractions where it would leave the range of f64."""
    product = a * b
    (a_high, a_low), (b_high, b_low) = _split(a), _split(b)
    lost = a_high * b_high - product + a_high * b_low + a_low * b_high + a_low * b_low
    total, error = _two_sum(product, c)
    result: Array = total + _add_to_odd(error, lost)
    larger, smaller = np.maximum(abs(a), abs(b)), np.minimum(abs(a), abs(b))
    extreme = (larger > _SAFE) | (smaller < 1 / _SAFE) | (abs(c) > _SAFE**2)
    result[extreme] = list(map(_with_fractions, a[extreme], b[extreme], c[extreme]))
    return result


def _with_fractions(a: float, b: float, c: float) -> float:
    exact = Fraction(a) * Fraction(b) + Fraction(c)
    try:
        return float(exact)
    except OverflowError:
        return math.inf if exact > 0 else -math.inf


def _split(x: Array) -> tuple[Array, Array]:
    """Two halves whose products are exact."""
    scaled = x * (2.0**27 + 1)
    high = scaled - (scaled - x)
    return high, x - high


def _two_sum(a: Array, b: Array) -> tuple[Array, Array]:
    """The rounded sum, and what that lacks."""
    total = a + b
    from_b = total - a
    return total, (a - (total - from_b)) + (b - from_b)


def _add_to_odd(a: Array, b: Array) -> Array:
    """An inexact sum goes to its odd neighbour, so that a later, coarser rounding is the only one."""
    total, error = _two_sum(a, b)
    moves = (error != 0) & (total.view(np.int64) & 1 == 0)
    return np.where(moves, np.nextafter(total, np.copysign(np.inf, error)), total)
