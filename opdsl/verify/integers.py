"""Integers and bits of which only a range is known, such as the exponent of an inexact peak."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from opdsl.model import DType
from opdsl.runtime import bits
from opdsl.verify.ranges import Range

_POLYNOMIALS = {"add": np.add, "subtract": np.add, "multiply": np.multiply, "negative": np.abs, "abs": np.abs}
"""Each with a bound on the size of its result, from those of its operands."""


def is_monotonic(function: str, operands: Sequence[Range]) -> Any:
    """Where a function that may wrap or jump still takes its extremes at the corners of the ranges."""
    first, last = operands[0], operands[-1]
    if function in _POLYNOMIALS:
        return _POLYNOMIALS[function](*(each.magnitude for each in operands)) < min(
            first.dtype.highest, 2**62
        )
    if function == "right_shift":
        return ~last.is_wide
    if function == "floor_divide":
        return ~last.is_wide & (last.low > 0)
    if function == "bitwise_and":
        return (~last.is_wide & _masks(last, first)) | (~first.is_wide & _masks(first, last))
    return np.False_


def _masks(mask: Range, value: Range) -> Any:
    """Whether it clears every bit that varies within the range."""
    varying: Any = value.low ^ value.high
    for reach in (1, 2, 4, 8, 16, 32):
        varying = varying | varying >> reach
    return varying & mask.low == 0


def to_bits(value: Range, of: DType) -> Range:
    """On either side of zero, the bits follow the order of the values, or its reverse."""
    rounded = value.cast(of)
    candidates = [bits.to_bits(each, of) for each in rounded.ends + rounded.zeros_inside()]
    has_minus_one = of.is_integer & (rounded.low < 0) & (rounded.high >= 0)
    return Range.hull(candidates, rounded.free | has_minus_one)


def from_bits(value: Range, of: DType) -> Range:
    return Range.exact(bits.from_bits(value.low, of), value.is_unsure)
