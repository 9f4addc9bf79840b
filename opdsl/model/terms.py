"""Expressions in Python's own notation, for the tables to define one function by others.

A definition is written once, as a lambda over `Term`s. An `Algebra` then makes of it the values of a body,
the steps of a kernel, or numbers.
"""

from collections.abc import Callable
from typing import Any, Protocol, TypeAlias, TypeVar

from attrs import frozen

Number: TypeAlias = bool | int | float
Operand: TypeAlias = "Term | Number"
V = TypeVar("V")


class Algebra(Protocol[V]):
    """What terms are made of."""

    def apply(self, function: str, *operands: V) -> V:
        """`function` is a key of `FUNCTIONS`."""

    def constant(self, value: Number, beside: V | None) -> V:
        """A literal, which takes the type of the operand beside it. Between literals alone, there is none."""


def _operator(function: str) -> Callable[["Term", Operand], "Term"]:
    return lambda left, right: apply(function, left, right)


def _reflected(function: str) -> Callable[["Term", Operand], "Term"]:
    return lambda right, left: apply(function, left, right)


@frozen(eq=False)
class Term:
    """A value of an algebra, with the language's operators. Write `fn.equal(a, b)` for `a == b`."""

    algebra: Algebra[Any]
    value: Any

    __add__, __radd__ = _operator("add"), _reflected("add")
    __sub__, __rsub__ = _operator("subtract"), _reflected("subtract")
    __mul__, __rmul__ = _operator("multiply"), _reflected("multiply")
    __truediv__, __rtruediv__ = _operator("divide"), _reflected("divide")
    __floordiv__, __rfloordiv__ = _operator("floor_divide"), _reflected("floor_divide")
    __mod__, __rmod__ = _operator("remainder"), _reflected("remainder")
    __pow__, __rpow__ = _operator("power"), _reflected("power")
    __lt__, __le__ = _operator("less"), _operator("less_equal")
    __gt__, __ge__ = _operator("greater"), _operator("greater_equal")
    __and__, __or__ = _operator("logical_and"), _operator("logical_or")

    def __neg__(self) -> "Term":
        return apply("negative", self)

    def __invert__(self) -> "Term":
        return apply("logical_not", self)

    def __bool__(self) -> bool:
        raise TypeError("a term has no truth value: write `fn.where(condition, a, b)`")


def apply(function: str, *operands: Operand) -> Term:
    """One operand at least must be a term."""
    algebra = next(each.algebra for each in operands if isinstance(each, Term))
    alike = operands[1:] if function == "where" else operands
    beside = next((each.value for each in alike if isinstance(each, Term)), None)
    values = [each.value if isinstance(each, Term) else algebra.constant(each, beside) for each in operands]
    return Term(algebra, algebra.apply(function, *values))


class _Functions:
    def __getattr__(self, function: str) -> Callable[..., Term]:
        return lambda *operands: apply(function, *operands)


fn = _Functions()
"""`fn.exp(x)` is `apply("exp", x)`."""
