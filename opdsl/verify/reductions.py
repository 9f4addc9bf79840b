"""By how much the language lets a back end differ, for each reduction."""

import math

import numpy as np

from opdsl.model import DType
from opdsl.runtime import builtins
from opdsl.runtime.arrays import Array
from opdsl.verify.ranges import Range


def reduce(function: str, terms: Range, dimensions: tuple[int, ...]) -> Range:
    """Holds for any order and grouping of the terms."""
    dtype, free = terms.dtype, terms.free.any(dimensions)
    if function in ("sum", "prod", "mean") and dtype.is_float:
        bound = _product if function == "prod" else _mean if function == "mean" else _sum
        return bound(terms, dimensions).unless(free)
    if function in ("sum", "prod"):
        free = free | terms.is_wide.any(dimensions)
    return Range.hull((builtins.reduce(function, end, dimensions) for end in terms.ends), free)


def centre(terms: Range, rounded: Range, dimensions: tuple[int, ...]) -> Range:
    """A mean that may sum the differences from any one term. On a constant finite row, it is that term."""
    shift = terms.magnitude.max(dimensions, initial=0)
    mean = _mean(terms, dimensions, shift).unless(terms.free.any(dimensions))
    least, most = rounded.low.min(dimensions, initial=np.inf), rounded.high.max(dimensions, initial=-np.inf)
    is_constant = (least == most) & np.isfinite(least) & (least != 0) & ~rounded.free.any(dimensions)
    low, high = (np.where(is_constant, least, end) for end in (mean.low, mean.high))
    return Range(low, high, mean.free & ~is_constant)


def _count(terms: Range, dimensions: tuple[int, ...]) -> int:
    return math.prod(terms.low.shape[dimension] for dimension in dimensions)


def _growth(terms: Range, dimensions: tuple[int, ...]) -> float:
    """The relative error after a rounding per term, and a few for rescaling. In f64, our own count too."""
    roundings = (_count(terms, dimensions) + 4) * (2 if terms.dtype is DType.F64 else 1)
    return math.expm1(roundings * float(np.finfo(terms.low.dtype).eps) / 2)


def _totals(terms: Range, dimensions: tuple[int, ...], shift: Array | int = 0) -> tuple[Range, Array]:
    """The sum in f64, and a bound on every partial sum of terms that are moved by up to `shift`."""
    mass = np.asarray(terms.magnitude.sum(dimensions) + _count(terms, dimensions) * shift)
    may_overflow = mass * (1 + _growth(terms, dimensions)) >= terms.dtype.highest
    ends = [np.asarray(end.sum(dimensions, dtype=np.float64)) for end in terms.ends]
    if _count(terms, dimensions):
        # A sum of nothing but -0 keeps that sign unless it starts from +0.
        ends.append(np.where(np.signbit(terms.low).all(dimensions), -np.abs(ends[0]), ends[0]))
    return Range.hull(ends, may_overflow & ~np.isnan(terms.low).any(dimensions)), mass


def _sum(terms: Range, dimensions: tuple[int, ...]) -> Range:
    total, mass = _totals(terms, dimensions)
    # No order rounds if all terms are multiples of the spacing at the largest possible partial sum.
    spacing = np.expand_dims(np.spacing(mass.astype(terms.low.dtype)), dimensions)
    rounds = (terms.is_wide | (np.rint(terms.low / spacing) * spacing != terms.low)).any(dimensions)
    return total.widened(rounds * mass * _growth(terms, dimensions), terms.dtype)


def _mean(terms: Range, dimensions: tuple[int, ...], shift: Array | int = 0) -> Range:
    total, mass = _totals(terms, dimensions, shift)
    count = np.float64(_count(terms, dimensions))
    mean = Range.hull((np.asarray(end / count) for end in total.ends), total.free)
    underflow = (mass > 0) * count * float(np.finfo(terms.low.dtype).smallest_subnormal)
    return mean.widened(mass / count * _growth(terms, dimensions) + underflow, terms.dtype)


def _product(terms: Range, dimensions: tuple[int, ...]) -> Range:
    limits = np.finfo(terms.low.dtype)
    near = np.minimum(np.abs(terms.low), np.abs(terms.high), dtype=np.float64)
    far = np.maximum(np.abs(terms.low), np.abs(terms.high), dtype=np.float64)
    sign = np.where(np.signbit(terms.low), -1, 1).prod(dimensions)
    # Some grouping multiplies all the large factors first, or all the small ones.
    largest = np.where(np.isfinite(far) & (far > 1), far, 1).prod(dimensions)
    smallest = np.where((near > 0) & (near < 1), near, 1).prod(dimensions)
    free = (largest > limits.max / 2) | (smallest < limits.smallest_normal * 2)
    free = free | (np.signbit(terms.low) & ~np.signbit(terms.high)).any(dimensions)
    ends = (np.asarray(sign * sizes.prod(dimensions)) for sizes in (near, far))
    product = Range.hull(ends, free & ~np.isnan(terms.low).any(dimensions))
    return product.widened(product.magnitude * _growth(terms, dimensions), terms.dtype)
