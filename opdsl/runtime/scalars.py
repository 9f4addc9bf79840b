"""Python numbers, rounded to a dtype without an array library."""

import math
from fractions import Fraction
from typing import Any

from opdsl.model import DType
from opdsl.runtime.target import Number


def round_float(number: int | float, dtype: DType) -> float:
    """Rounds once, to nearest even."""
    bits, least = dtype.digits, dtype.least_exponent
    size = abs(number)
    if isinstance(size, int):
        spacing = 1 << max(size.bit_length() - bits, 0)
        size = round(Fraction(size, spacing)) * spacing
    elif size < dtype.highest * 2:
        size -= math.remainder(size, math.ldexp(1, max(math.frexp(size)[1] - bits, least)))
    if size > dtype.highest:
        size = dtype.highest if dtype.saturates else math.inf
    if size == 0 and dtype.endswith("fnuz"):
        return 0.0
    return math.copysign(size, number if isinstance(number, float) else -(number < 0))


def attribute_value(name: str, given: Any, dtype: DType) -> Number:
    number = given.item() if getattr(given, "shape", None) == () else given
    kind = float if dtype.is_float else int if dtype.is_integer else bool
    if not isinstance(number, (int, float) if kind is float else kind):
        wanted = {float: "a number", int: "an integer", bool: "a bool"}[kind]
        raise TypeError(f"`{name}` must be {wanted}, and is of type {type(given).__name__}")
    assert isinstance(number, int | float)
    if dtype.is_float:
        return round_float(number, dtype)
    if not dtype.lowest <= number <= dtype.highest:
        raise ValueError(f"`{name}` does not fit in {dtype}, which holds {dtype.lowest} to {dtype.highest}")
    return int(number) if dtype.is_integer else number
