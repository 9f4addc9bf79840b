"""By how much the language lets a back end differ in a scan. All work along the last dimension."""

from collections.abc import Callable
from typing import Any

import numpy as np

from opdsl.runtime import builtins
from opdsl.runtime.arrays import Array
from opdsl.verify import reductions
from opdsl.verify.folds import Running
from opdsl.verify.ranges import Range


def scan(function: str, *operands: Range) -> Range:
    """Holds for any grouping of neighbours."""
    terms = operands[-1]
    if function == "linear_scan":
        return _recurrence(*operands)
    if function in ("cumsum", "cumprod"):
        return (reductions.total if function == "cumsum" else reductions.product)(terms, Running())
    ends = (builtins.scan(function, terms.low.ndim - 1, end) for end in terms.ends)
    return Range.hull(ends, Running()(np.logical_or, terms.everywhere_free))


def _recurrence(a: Range, b: Range) -> Range:
    restarts = (a.low == 0) & (a.high == 0) & ~a.free
    if not a.dtype.is_float:
        integers = builtins.scan("linear_scan", a.low.ndim - 1, a.low, b.low)
        return Range.exact(integers, _since(restarts, a.is_unsure | b.is_unsure))

    is_nan = np.isnan(a.low) | np.isnan(b.low)
    must_be_nan = _since((a.low <= 0) & (a.high >= 0), is_nan)
    is_infinite = sum((np.isinf(end) for end in a.ends + b.ends), np.False_)
    states, may_overflow = _finite_recurrence(a, b, restarts)
    free = _since(restarts, a.free | b.free) | (
        _since(restarts, is_nan | is_infinite | may_overflow) & ~must_be_nan
    )
    low, high = (
        np.where(restarts, own, np.where(must_be_nan, np.nan, end).astype(end.dtype))
        for own, end in ((b.low, states.low), (b.high, states.high))
    )
    return Range(low, high, np.where(restarts, b.free, free))


def _finite_recurrence(a: Range, b: Range, restarts: Array) -> tuple[Range, Array]:
    """Takes all that is not finite for 0. Also gives where a state, or a product of factors, may overflow."""
    dtype, tiny = a.dtype, 2.0**a.dtype.least_exponent
    a_middle, b_middle = (np.nan_to_num(_middle(each), posinf=0, neginf=0) for each in (a, b))
    factors, steps = a.magnitude, np.arange(a.low.shape[-1]) - _latest(restarts).clip(0) + 1
    mass = _linear(factors, b.magnitude)
    carried = np.where(restarts, -np.inf, 0)
    peak = _largest(carried, mass)
    # A product of factors that underflows loses `tiny`, and then meets a state.
    underflow = tiny * (1 + peak) * (peak > 0)
    error = mass - _linear(np.abs(a_middle), np.abs(b_middle))
    error += mass * reductions.growth(2 * steps, dtype) + _linear(factors, underflow * (steps + 2))

    # No grouping rounds while all that is added is a multiple of the spacing at `mass`.
    fineness = (-np.log2(np.maximum(reductions.quantum(each), 2.0**-1074)) for each in (a, b))
    quantum = np.exp2(-_largest(*fineness))
    rounds = _since(restarts, ~(quantum >= np.maximum(np.spacing(mass.astype(a.low.dtype)), underflow)))
    states = _linear(a_middle, b_middle)
    ends = Range(np.where(states == 0, -0.0, states), states + 0.0, np.asarray(False))
    gain = _largest(np.log2(factors), np.log2(factors.clip(1)))
    may_overflow = ~(mass + error < dtype.highest) | (gain >= np.log2(dtype.highest) - 1)
    return ends.widened(np.where(rounds, error, 0), dtype), may_overflow


def _middle(value: Range) -> Array:
    return np.where(value.is_wide, value.low.astype(np.float64) / 2 + value.high / 2, value.low)


def _latest(mask: Array) -> Array:
    """The last position so far at which it holds, or -1."""
    return Running()(np.maximum, np.where(mask, np.arange(mask.shape[-1]), -1))


def _since(restarts: Array, mask: Any) -> Array:
    """Whether it has held at or after the last restart."""
    return _latest(np.broadcast_to(mask, restarts.shape)) >= _latest(restarts).clip(0)


def _linear(a: Array, b: Array) -> Array:
    """h = a * previous + b."""
    return _by_doubling(a, b, lambda x, y: np.where((x == 0) | (y == 0), 0, x * y), np.add)


def _largest(a: Array, b: Array) -> Array:
    """h = max(a + previous, b)."""
    return _by_doubling(a, b, np.add, np.fmax)


def _by_doubling(a: Array, b: Array, times: Callable[..., Array], plus: np.ufunc) -> Array:
    a, b, reach = a.astype(np.float64), b.astype(np.float64), 1
    while reach < b.shape[-1]:
        b[..., reach:] = plus(times(a[..., reach:], b[..., :-reach]), b[..., reach:])
        a[..., reach:] = times(a[..., reach:], a[..., :-reach])
        reach *= 2
    return b
