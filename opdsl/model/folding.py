"""Built-in functions of constants, evaluated as Python would: integers exactly, and floats in f64."""

import math
from collections.abc import Sequence
from typing import Any

from opdsl.model.dtypes import DType, fits
from opdsl.model.functions import FUNCTIONS, Function, Rule, Trait
from opdsl.model.terms import Number, Term


def accepts(function: Function, numbers: Sequence[Number]) -> bool:
    """Whether they are of kinds that the function takes."""
    if function.rule in (Rule.BITWISE, Rule.SHIFT, Rule.RANDOM):
        return not any(isinstance(number, float) for number in numbers)
    return all(isinstance(number, bool) for number in numbers[: function.conditions])


def fold(function: Function, numbers: Sequence[Number]) -> Number:
    """For numbers that it `accepts`. Raises `ArithmeticError`, with a message for the user."""
    if function.rule is Rule.SHIFT and numbers[1] < 0:
        raise ArithmeticError("the count of this shift is negative")
    if function.rule is Rule.RANDOM and not all(fits(number, DType.I64) for number in numbers):
        raise ArithmeticError("a seed and a counter must fit in i64")
    try:
        result: Number = _Numbers().apply(function.name, *numbers)
        _require_in_range(function, numbers, result)
    except OverflowError:
        raise ArithmeticError("this constant is past the range of f64") from None
    return result


class _Numbers:
    """The algebra of Python's numbers."""

    def constant(self, value: Number, beside: Number | None) -> Number:
        return value

    def apply(self, function: str, *operands: Number) -> Any:
        row = FUNCTIONS[function]
        conditions, others = operands[: row.conditions], operands[row.conditions :]
        if row.rule is not Rule.COMPARE:
            least = int if row.rule in (Rule.ARITHMETIC, Rule.SHIFT) else bool
            kind = max([least, *map(type, others)], key=[bool, int, float].index)
            others = tuple(kind(number) for number in others)
        if row.on_numbers is None:
            assert row.definition is not None
            return row.definition(*(Term(self, each) for each in conditions + others)).value
        try:
            return row.on_numbers(*conditions, *others)
        except ValueError:  # Outside the function's domain.
            return math.nan


def _require_in_range(function: Function, numbers: Sequence[Number], result: Number) -> None:
    """Infinities and zeros are in range where they are exact, as those of a zero divisor are."""
    overflows = math.isinf(result) and Trait.HAS_POLE not in function.traits
    vanishes = isinstance(result, float) and result == 0 and Trait.NEVER_ZERO in function.traits
    if (overflows or vanishes) and all(number != 0 and math.isfinite(number) for number in numbers):
        raise OverflowError
