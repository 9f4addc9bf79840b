"""Functions of Python numbers, where the language differs from `math`."""

import math
from collections.abc import Callable
from fractions import Fraction
from typing import Any

from opdsl.model.meanings.philox import philox_words

_F64_BITS = 1024
"""An integer of more bits than this is past the range of f64."""


def divide(a: float, b: float) -> float:
    return a / b if b else a * math.copysign(math.inf, b)


def floor_divide(a: float, b: float) -> float:
    return a // b if b else divide(a, b) if isinstance(b, float) else 0


def remainder(a: float, b: float) -> float:
    return a % b if b else math.nan if isinstance(b, float) else 0


def power(base: float, exponent: float) -> Any:
    if base == 0 and exponent < 0:
        return divide(1, power(base, -exponent))
    if isinstance(base, float) or isinstance(exponent, float):
        return math.pow(base, exponent)
    if abs(base) == 1:
        return base ** (exponent % 2)
    if (base.bit_length() - 1) * exponent > _F64_BITS and exponent > 0:
        raise OverflowError
    return base**exponent


def fma(a: float, b: float, c: float) -> float:
    if isinstance(a, int) or not (a and b and math.isfinite(a) and math.isfinite(b)):
        return a * b + c
    return float(Fraction(a) * Fraction(b) + Fraction(c)) if math.isfinite(c) else c


def extreme(choose: Callable[..., float]) -> Callable[[float, float], float]:
    return lambda a, b: math.nan if a != a or b != b else choose(a, b, key=lambda x: (x, math.copysign(1, x)))


def rounding(to_integer: Callable[[float], int]) -> Callable[[float], float]:
    return lambda x: math.copysign(to_integer(x), x) if isinstance(x, float) and math.isfinite(x) else x


def logarithm(log: Callable[[float], float], pole: int) -> Callable[[float], float]:
    return lambda x: -math.inf if x == pole else log(x)


def normal_cdf(x: float) -> float:
    return math.erfc(-x * math.sqrt(0.5)) / 2


def sigmoid(x: float) -> float:
    small = math.exp(-abs(x))
    return (small if x < 0 else 1) / (1 + small)


def rsqrt(x: float) -> float:
    return divide(1, math.sqrt(x))


def sign(x: float) -> float:
    return x if x != x else type(x)((x > 0) - (x < 0))


def invert(x: int) -> int:
    return not x if isinstance(x, bool) else ~x


def left_shift(x: int, count: int) -> int:
    return x << min(count, _F64_BITS)


def where(condition: bool, a: float, b: float) -> float:
    return a if condition else b


def uniform(seed: int, counter: int) -> float:
    word: int = philox_words(seed % 2**64, counter // 4 % 2**64)[counter % 4]
    return (word >> 8) * 2.0**-24
