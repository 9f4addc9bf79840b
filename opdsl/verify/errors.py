"""By how much the language lets a back end differ, for each function."""

import itertools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from opdsl.model import FUNCTIONS, DType
from opdsl.model.functions import Trait
from opdsl.runtime import builtins
from opdsl.runtime.arrays import Array, convert
from opdsl.verify import integers
from opdsl.verify.ranges import Range

RELATIVE_ERRORS = {name: row.error for name, row in FUNCTIONS.items() if row.error}
"""In units of the compute type's epsilon. Those with an exponential get more, for scaling to base 2."""

_SUBNORMAL_STEPS = 2


def relative_errors(own: Mapping[str, float]) -> dict[str, float]:
    for function in own.keys() - RELATIVE_ERRORS.keys():
        raise ValueError(f"`{function}` has no error to give; these have: {', '.join(RELATIVE_ERRORS)}")
    return {**RELATIVE_ERRORS, **own}


def apply(function: str, *operands: Range) -> Range:
    """A function that is monotonic in each operand takes its extremes at the corners of their ranges."""
    dtype = operands[-1].dtype
    if function == "where":
        return _select(*operands)
    if function in ("equal", "not_equal"):
        equal = apply("logical_and", apply("less_equal", *operands), apply("greater_equal", *operands))
        return equal if function == "equal" else apply("logical_not", equal)
    result, traits = _corners(function, operands), FUNCTIONS[function].traits
    may_jump = Trait.JUMPS in traits or (dtype.is_integer and Trait.KEEPS_ORDER not in traits)
    if may_jump and np.any(is_wide := _anywhere(operand.is_wide for operand in operands)):
        is_safe = integers.is_monotonic(function, operands) if dtype.is_integer else np.False_
        result = result.unless(is_wide & ~is_safe)
    return result


def _anywhere(masks: Any) -> Any:
    return sum(masks, np.False_)


def _corners(function: str, operands: tuple[Range, ...]) -> Range:
    turns = Trait.TURNS_AT_ZERO in FUNCTIONS[function].traits
    points = [each.ends + (each.zeros_inside() if turns else []) for each in operands]
    candidates = (builtins.apply(function, *corner) for corner in itertools.product(*points))
    return Range.hull(candidates, _anywhere(operand.free for operand in operands))


def _select(condition: Range, a: Range, b: Range) -> Range:
    candidates = [np.where(c, *pair) for c in condition.ends for pair in ((a.low, b.low), (a.high, b.high))]
    return Range.hull(candidates, condition.free | (condition.high & a.free) | (~condition.low & b.free))


def _within(x: Range, epsilons: Any, dtype: DType) -> Range:
    """Allows a relative error, or that of `_SUBNORMAL_STEPS` if it is more. No value changes its sign."""
    limits = np.finfo(np.float32 if dtype is DType.F32 else np.float64)
    candidates = []
    for end in x.ends:
        size = np.abs(end, dtype=np.float64)
        least = np.minimum(size, _SUBNORMAL_STEPS * float(limits.smallest_subnormal))
        error = np.where(np.isfinite(size), np.maximum(size * (epsilons * float(limits.eps)), least), 0)
        candidates += [convert(np.asarray(np.copysign(size + e, end)), dtype) for e in (-error, error)]
    return Range.hull(candidates, x.free)


def approximate(function: str, operands: Sequence[Range], epsilons: Any) -> Range:
    x, dtype = operands[0], operands[0].dtype
    precise = _corners(function, tuple(operand.cast(DType.F64) for operand in operands))
    if function in ("exp", "sigmoid", "normal_cdf"):
        reach = x.magnitude if function == "exp" else -np.minimum(x.low, 0)
        exponent = np.fmin(reach.astype(np.float64), 1000)
        epsilons = epsilons + (exponent**2 if function == "normal_cdf" else exponent)
    elif function in ("sin", "cos"):
        # Their slope is at most 1.
        precise = precise.widened(np.where(x.is_wide, x.high.astype(np.float64) - x.low, 0), DType.F64)
    elif function == "power":
        precise = precise.unless(operands[1].is_wide & np.signbit(x.low))
    return _within(precise, epsilons, dtype)


def unrounded_product(a: Range, b: Range) -> Range:
    """A product that may be fused into a sum: from its exact value rounded down to that rounded up."""
    corners = itertools.product(a.ends + a.zeros_inside(), b.ends + b.zeros_inside())
    first, *others = (_neighbours(x, y) for x, y in corners)
    if not others:
        return Range(*first, np.asarray(a.free | b.free))
    return Range.hull(itertools.chain(first, *others), a.free | b.free)


def _neighbours(x: Array, y: Array) -> tuple[Array, Array]:
    """Two floats with the exact product between them."""
    rounded = builtins.apply("multiply", x, y)
    precise = x.astype(np.float64) * y.astype(np.float64)
    is_below, is_above = precise < rounded, precise > rounded
    if rounded.dtype == np.float64:
        # An f64 product is known to be exact only if both factors are short.
        is_long = (x.astype(np.float32) != x) | (y.astype(np.float32) != y)
        is_below = is_above = is_long & np.isfinite(x) & np.isfinite(y) & (x != 0) & (y != 0)
    infinity = rounded.dtype.type(np.inf)
    low = np.nextafter(rounded, -infinity, out=rounded.copy(), where=is_below)
    return low, np.nextafter(rounded, infinity, out=rounded.copy(), where=is_above)


def through_reciprocal(a: Range, b: Range) -> Range:
    """A quotient that may be computed as a times an approximate 1 / b."""
    inverse = _corners("divide", (Range.exact(np.ones((), b.low.dtype)), b))
    product = _corners("multiply", (a, _within(inverse, 1, b.dtype)))
    quotient = _within(_corners("divide", (a, b)), 2, b.dtype)
    return Range.hull(product.ends + quotient.ends, product.free | quotient.free)
