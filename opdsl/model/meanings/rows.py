"""Reductions, selections and scans of arrays, along their last dimension. Floats accumulate in f64."""

from typing import Any

import numpy as np

from opdsl.model.meanings.arrays import Array


def _wide(terms: Array) -> Any:
    return np.float64 if terms.dtype.kind == "f" else terms.dtype


def _limits(terms: Array) -> tuple[Any, Any]:
    if terms.dtype.kind == "f":
        return -np.inf, np.inf
    return (
        (False, True) if terms.dtype.kind == "b" else (np.iinfo(terms.dtype).min, np.iinfo(terms.dtype).max)
    )


def _with_zero(extreme: Any, zero: float, terms: Array, *, running: bool = False) -> Any:
    """NumPy keeps whichever zero comes first or last. This prefers the given one."""
    if terms.dtype.kind != "f":
        return extreme
    is_it = (terms == 0) & (np.signbit(terms) == np.signbit(zero))
    has_it = np.logical_or.accumulate(is_it, -1) if running else is_it.any(-1)
    return np.where(has_it & (extreme == 0), zero, extreme)


def total(terms: Array) -> Any:
    return terms.sum(-1, dtype=_wide(terms))


def product(terms: Array) -> Any:
    return terms.prod(-1, dtype=_wide(terms))


def mean(terms: Array) -> Any:
    # Even in f64, a row of one number has that very mean.
    least, most = terms.min(-1, initial=np.inf), terms.max(-1, initial=-np.inf)
    return np.where((least == most) & (least != 0), least, total(terms) / terms.shape[-1])


def amax(terms: Array) -> Any:
    return _with_zero(terms.max(-1, initial=_limits(terms)[0]), 0.0, terms)


def amin(terms: Array) -> Any:
    return _with_zero(terms.min(-1, initial=_limits(terms)[1]), -0.0, terms)


def any_of(terms: Array) -> Any:
    return terms.any(-1)


def all_of(terms: Array) -> Any:
    return terms.all(-1)


def argmax(terms: Array) -> Any:
    return terms.argmax(-1) if terms.shape[-1] else np.full(terms.shape[:-1], -1)


def argmin(terms: Array) -> Any:
    return terms.argmin(-1) if terms.shape[-1] else np.full(terms.shape[:-1], -1)


def falling_order(terms: Array) -> Any:
    """The positions from the largest to the least. NaN is the largest, and ties keep their order."""
    return terms.shape[-1] - 1 - np.argsort(terms[..., ::-1], -1, kind="stable")[..., ::-1]


def argtopk(terms: Array, count: int) -> Array:
    best = np.full((*terms.shape[:-1], count), -1, np.int64)
    best[..., : terms.shape[-1]] = falling_order(terms)[..., :count]
    return best


def cutoff(terms: Array, weights: Array, wanted: Array) -> Any:
    order = falling_order(terms)
    falling, weights = np.take_along_axis(terms, order, -1), np.take_along_axis(weights, order, -1)
    is_number = falling == falling
    reached = cumsum(np.where(is_number, weights, 0)).astype(weights.dtype) >= wanted
    reached[..., :-1] &= falling[..., :-1] != falling[..., 1:]  # Equal elements count together.
    reached &= is_number
    found = amax(np.where(reached, falling, _limits(terms)[0]))
    return np.where(reached.any(-1), _with_zero(found, 0.0, terms), amin(terms))


def cumsum(terms: Array) -> Any:
    return terms.cumsum(-1, dtype=_wide(terms))


def cumprod(terms: Array) -> Any:
    return terms.cumprod(-1, dtype=_wide(terms))


def cummax(terms: Array) -> Any:
    return _with_zero(np.maximum.accumulate(terms, -1), 0.0, terms, running=True)


def cummin(terms: Array) -> Any:
    return _with_zero(np.minimum.accumulate(terms, -1), -0.0, terms, running=True)


def linear_scan(factors: Array, terms: Array) -> Any:
    states = np.empty(terms.shape, _wide(terms))
    state = np.zeros(terms.shape[:-1], states.dtype)
    for step in range(terms.shape[-1]):
        a, b = factors[..., step], terms[..., step]
        states[..., step] = state = np.where(a == 0, b, a * state + b)
    return states
