"""By how much the language lets a back end differ in a sum, a mean or a product, however it is folded."""

from typing import Any

import numpy as np

from opdsl.model import DType
from opdsl.runtime import builtins
from opdsl.runtime.arrays import Array
from opdsl.verify.folds import Fold, Over
from opdsl.verify.ranges import Range

_MOST_SHIFTED_ROUNDINGS = 64


def reduce(function: str, terms: Range, dimensions: tuple[int, ...]) -> Range:
    """Holds for any order and grouping of the terms."""
    fold = Over(dimensions)
    if function in ("sum", "prod"):
        return total(terms, fold) if function == "sum" else product(terms, fold)
    if function == "mean":
        return _mean(terms, fold)
    ends = (builtins.reduce(function, end, dimensions) for end in terms.ends)
    return Range.hull(ends, _any(fold, terms.everywhere_free))


def centre(terms: Range, rounded: Range, dimensions: tuple[int, ...]) -> Range:
    """A mean that may sum the differences from any one term. On a constant finite row, it is that term."""
    fold = Over(dimensions)
    mean = _mean(terms, fold, shift=fold(np.maximum, terms.magnitude, 0))
    least, most = fold(np.minimum, rounded.low, np.inf), fold(np.maximum, rounded.high, -np.inf)
    is_constant = (least == most) & np.isfinite(least) & (least != 0) & ~_any(fold, rounded.everywhere_free)
    low, high = (np.where(is_constant, least, end) for end in (mean.low, mean.high))
    return Range(low, high, mean.free & ~is_constant)


def spread(function: str, squares: Range, dimensions: tuple[int, ...]) -> Range:
    """The sum or mean of `(v - mean(v)) ** 2`, which may come from the sums of differences from one term.

    Those sums are as large as if every square were the largest. They are allowed the roundings of a tree, not
    of a chain, so that a long row is still judged closely.
    """
    fold, dtype = Over(dimensions), squares.dtype
    count, largest = fold.count(squares.low), fold(np.maximum, squares.magnitude, 0)
    error = (
        3 * growth(min(count, _MOST_SHIFTED_ROUNDINGS), dtype) * largest * (count if function == "sum" else 1)
    )
    found = reduce(function, squares, dimensions).widened(error, dtype)
    may_overflow = (4 * count * fold(np.maximum, squares.high, 0) >= dtype.highest) & ~np.isnan(found.low)
    return Range(np.maximum(found.low, 0), found.high, found.free | may_overflow)


def total(terms: Range, fold: Fold) -> Range:
    if not terms.dtype.is_float:
        return Range.exact(fold(np.add, terms.low.astype(np.int64)), _any(fold, terms.is_unsure))
    found, mass = _totals(terms, fold)
    return found.widened(rounding_error(terms, fold, mass), terms.dtype)


def product(terms: Range, fold: Fold) -> Range:
    if not terms.dtype.is_float:
        return Range.exact(fold(np.multiply, terms.low), _any(fold, terms.is_unsure))
    limits = np.finfo(terms.low.dtype)
    near = np.minimum(np.abs(terms.low), np.abs(terms.high), dtype=np.float64)
    far = np.maximum(np.abs(terms.low), np.abs(terms.high), dtype=np.float64)
    sign = fold(np.multiply, np.where(np.signbit(terms.low), -1, 1))
    # Some grouping multiplies all the large factors first, or all the small ones.
    largest = fold(np.multiply, np.where(np.isfinite(far) & (far > 1), far, 1))
    smallest = fold(np.multiply, np.where((near > 0) & (near < 1), near, 1))
    free = (largest > limits.max / 2) | (smallest < limits.smallest_normal * 2)
    free = free | _any(fold, np.signbit(terms.low) & ~np.signbit(terms.high))
    ends = (np.asarray(sign * fold(np.multiply, sizes)) for sizes in (near, far))
    found = Range.hull(ends, (free & ~_any(fold, np.isnan(terms.low))) | _any(fold, terms.everywhere_free))
    # No order rounds if the factors have few enough digits between them.
    digits = fold(np.add, np.log2(np.where(np.isfinite(far) & (far > 0), far / quantum(terms), 1)))
    error = (digits >= limits.nmant) * found.magnitude * growth(fold.count(terms.low), terms.dtype)
    return found.widened(error, terms.dtype)


def growth(count: Any, dtype: DType) -> Any:
    """The relative error after a rounding per term, and a few for rescaling. In f64, our own count too."""
    roundings = (count + 4) * (2 if dtype is DType.F64 else 1)
    return np.expm1(roundings * 2.0**-dtype.digits)


def quantum(terms: Range) -> Array:
    """The largest power of two of which each is a multiple: infinity for a zero, and 0 for a wide range."""
    fraction, exponent = np.frexp(np.where(np.isfinite(terms.low), terms.low, 0).astype(np.float64))
    digits = np.ldexp(np.abs(fraction), 53).astype(np.int64)
    lowest = np.ldexp((digits & -digits).astype(np.float64), exponent - 53)
    return np.where(terms.is_wide, 0, np.where(digits == 0, np.inf, lowest))


def rounding_error(terms: Range, fold: Fold, mass: Array) -> Array:
    """Of a sum with partial sums up to `mass`. None rounds if all terms are multiples of its spacing."""
    rounds = ~(fold(np.minimum, quantum(terms), np.inf) >= np.spacing(mass.astype(terms.low.dtype)))
    count = fold.count(terms.low)
    is_one_number = (count == 1) & ~_any(fold, terms.is_wide)
    return np.where(rounds & ~is_one_number, mass * growth(count, terms.dtype), 0)


def _any(fold: Fold, mask: Array) -> Array:
    return fold(np.logical_or, mask)


def _totals(terms: Range, fold: Fold, shift: Array | int = 0) -> tuple[Range, Array]:
    """The sum in f64, and a bound on every partial sum of terms that are moved by up to `shift`."""
    count = fold.count(terms.low)
    mass = np.asarray(fold(np.add, terms.magnitude) + count * shift)
    may_overflow = (mass * (1 + growth(count, terms.dtype)) >= terms.dtype.highest) & (count > 1)
    ends = [fold(np.add, end.astype(np.float64)) for end in terms.ends]
    # A sum of nothing but -0 keeps that sign unless it starts from +0.
    is_negative = fold(np.logical_and, np.signbit(terms.low)) & (count > 0)
    ends += [np.where(is_negative, -np.abs(ends[0]), ends[0]), np.asarray(ends[-1] + 0.0)]
    free = (may_overflow & ~_any(fold, np.isnan(terms.low))) | _any(fold, terms.everywhere_free)
    return Range.hull(ends, free), mass


def _mean(terms: Range, fold: Fold, shift: Array | int = 0) -> Range:
    found, mass = _totals(terms, fold, shift)
    count = np.float64(fold.count(terms.low))
    mean = Range.hull((np.asarray(end / count) for end in found.ends), found.free)
    underflow = (mass > 0) * count * float(np.finfo(terms.low.dtype).smallest_subnormal)
    return mean.widened(mass / count * growth(count, terms.dtype) + underflow, terms.dtype)
