"""Built-in functions of constants, evaluated as Python would: integers exactly, and floats in f64."""

import math
import operator
from collections.abc import Callable, Sequence
from fractions import Fraction
from typing import Any, TypeAlias

from opdsl.model.functions import Function, Rule

Number: TypeAlias = bool | int | float

_F64_BITS = 1024
"""An integer of more bits than this is past the range of f64."""


def accepts(function: Function, numbers: Sequence[Number]) -> bool:
    """Whether they are of kinds that the function takes."""
    if function.rule in (Rule.BITWISE, Rule.SHIFT):
        return not any(isinstance(number, float) for number in numbers)
    return all(isinstance(number, bool) for number in numbers[: function.conditions])


def fold(function: Function, numbers: Sequence[Number]) -> Number:
    """For numbers that it `accepts`. Raises `ArithmeticError`, with a message for the user."""
    if function.rule is Rule.SHIFT and numbers[1] < 0:
        raise ArithmeticError("the count of this shift is negative")
    try:
        result = _evaluate(function, numbers)
        _require_in_range(function, numbers, result)
    except OverflowError:
        raise ArithmeticError("this constant is past the range of f64") from None
    return result


def _evaluate(function: Function, numbers: Sequence[Number]) -> Number:
    conditions, others = numbers[: function.conditions], numbers[function.conditions :]
    if function.rule is not Rule.COMPARE:
        least = int if function.rule in (Rule.ARITHMETIC, Rule.SHIFT) else bool
        kind = max([least, *map(type, others)], key=[bool, int, float].index)
        others = [kind(number) for number in others]
    implementation = _UNLIKE_MATH.get(function.name) or getattr(math, function.name)
    try:
        result: Number = implementation(*conditions, *others)
    except ValueError:  # Outside the function's domain.
        return math.nan
    return result


def _require_in_range(function: Function, numbers: Sequence[Number], result: Number) -> None:
    """Infinities and zeros are in range where they are exact, as those of a zero divisor are."""
    overflows = math.isinf(result) and function.name not in _LOGARITHMS
    vanishes = isinstance(result, float) and result == 0 and function.name in _NEVER_ZERO
    if (overflows or vanishes) and all(number != 0 and math.isfinite(number) for number in numbers):
        raise OverflowError


def _divide(a: float, b: float) -> float:
    return a / b if b else a * math.copysign(math.inf, b)


def _floor_divide(a: float, b: float) -> float:
    return a // b if b else _divide(a, b) if isinstance(b, float) else 0


def _remainder(a: float, b: float) -> float:
    return a % b if b else math.nan if isinstance(b, float) else 0


def _power(base: float, exponent: float) -> Any:
    if base == 0 and exponent < 0:
        return _divide(1, _power(base, -exponent))
    if isinstance(base, float) or isinstance(exponent, float):
        return math.pow(base, exponent)
    if abs(base) == 1:
        return base ** (exponent % 2)
    if (base.bit_length() - 1) * exponent > _F64_BITS and exponent > 0:
        raise OverflowError
    return base**exponent


def _fma(a: float, b: float, c: float) -> float:
    if isinstance(a, int) or not (a and b and math.isfinite(a) and math.isfinite(b)):
        return a * b + c
    return float(Fraction(a) * Fraction(b) + Fraction(c)) if math.isfinite(c) else c


def _extreme(choose: Callable[..., float]) -> Callable[[float, float], float]:
    return lambda a, b: math.nan if a != a or b != b else choose(a, b, key=lambda x: (x, math.copysign(1, x)))


def _rounding(to_integer: Callable[[float], int]) -> Callable[[float], float]:
    return lambda x: math.copysign(to_integer(x), x) if isinstance(x, float) and math.isfinite(x) else x


def _logarithm(log: Callable[[float], float], pole: int) -> Callable[[float], float]:
    return lambda x: -math.inf if x == pole else log(x)


def _sigmoid(x: float) -> float:
    small = math.exp(-abs(x))
    return (small if x < 0 else 1) / (1 + small)


_LOGARITHMS = {
    "log": _logarithm(math.log, 0),
    "log2": _logarithm(math.log2, 0),
    "log1p": _logarithm(math.log1p, -1),
}
_NEVER_ZERO = ("multiply", "divide", "power", "exp", "exp2", "sigmoid")
"""Of operands that are finite and not zero."""
_UNLIKE_MATH: dict[str, Callable[..., Any]] = {
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "divide": _divide,
    "floor_divide": _floor_divide,
    "remainder": _remainder,
    "power": _power,
    "negative": operator.neg,
    "equal": operator.eq,
    "not_equal": operator.ne,
    "less": operator.lt,
    "less_equal": operator.le,
    "greater": operator.gt,
    "greater_equal": operator.ge,
    "logical_and": operator.and_,
    "logical_or": operator.or_,
    "logical_not": operator.not_,
    "bitwise_and": operator.and_,
    "bitwise_or": operator.or_,
    "bitwise_xor": operator.xor,
    "invert": lambda x: not x if isinstance(x, bool) else ~x,
    "left_shift": lambda x, count: x << min(count, _F64_BITS),
    "right_shift": operator.rshift,
    "fma": _fma,
    "where": lambda condition, a, b: a if condition else b,
    "min": _extreme(min),
    "max": _extreme(max),
    "abs": abs,
    "sign": lambda x: x if x != x else type(x)((x > 0) - (x < 0)),
    "floor": _rounding(math.floor),
    "ceil": _rounding(math.ceil),
    "round": _rounding(round),
    "rsqrt": lambda x: _divide(1, math.sqrt(x)),
    "sigmoid": _sigmoid,
    **_LOGARITHMS,
}
"""Every other function is that of `math`."""
