"""The rules of differentiation that are too long for a row of the tables.

A rule takes the gradient of the result, the result and the operands. It gives each operand's gradient, or
None for 0. The rule of a reduction or a scan first takes an `Along`.
"""

from collections.abc import Callable
from typing import Protocol, TypeAlias

from opdsl.model.terms import Term, fn

Gradients: TypeAlias = tuple[Term | None, ...]
Derivative: TypeAlias = Callable[..., Gradients]


class Along(Protocol):
    """Works along the axes of the reduction or the scan that is being differentiated."""

    def count(self) -> Term: ...

    def reduce(self, function: str, terms: Term) -> Term: ...

    def is_first(self) -> Term: ...

    def previous(self, terms: Term) -> Term:
        """0 at the first position."""

    def from_the_end(self, terms: Term, factors: Term | None = None) -> Term:
        """Each term, plus the next position's result times that position's factor."""


def maximum(g: Term, out: Term, a: Term, b: Term) -> Gradients:
    share = g * fn.where(fn.equal(a, b), 0.5, 1)
    return fn.where(a < b, 0, share), fn.where(a > b, 0, share)


def minimum(g: Term, out: Term, a: Term, b: Term) -> Gradients:
    return maximum(g, out, a, b)[::-1]


def clamp(g: Term, out: Term, v: Term, low: Term, high: Term) -> Gradients:
    """Where the bounds cross, the result is the upper one."""
    is_low, is_high = (v < low) & (low <= high), fn.max(v, low) > high
    return fn.where((low <= v) & (v <= high), g, 0), fn.where(is_low, g, 0), fn.where(is_high, g, 0)


def power(g: Term, out: Term, base: Term, exponent: Term) -> Gradients:
    is_flat = fn.equal(base, 0) & (exponent >= 0)
    return (
        fn.where(fn.equal(exponent, 0), 0, g * exponent * base ** (exponent - 1.0)),
        fn.where(is_flat, 0, g * out * fn.log(base)),
    )


def atan2(g: Term, out: Term, y: Term, x: Term) -> Gradients:
    squared = x * x + y * y
    return g * x / squared, -g * y / squared


def extreme(along: Along, g: Term, out: Term, v: Term) -> Gradients:
    is_tied = fn.equal(v, out)
    return (fn.where(is_tied, g / along.reduce("sum", is_tied), 0),)


def product(along: Along, g: Term, out: Term, v: Term) -> Gradients:
    """The product of the other factors. One other zero stays a factor, for the second derivative to find."""
    is_zero = fn.equal(v, 0)
    zero, rest = fn.where(is_zero, v, 0), fn.where(is_zero, 1, v)
    other_zeros = along.reduce("sum", is_zero) - is_zero
    of_zeros = fn.where(fn.equal(other_zeros, 1), along.reduce("sum", zero) - zero, 0)
    return (g * fn.where(fn.equal(other_zeros, 0), 1, of_zeros) * along.reduce("prod", rest) / rest,)


def running_product(along: Along, g: Term, out: Term, v: Term) -> Gradients:
    return (fn.where(along.is_first(), 1, along.previous(out)) * along.from_the_end(g, v),)


def running_extreme(along: Along, g: Term, out: Term, v: Term) -> Gradients:
    """A new extreme gets the gradients of all positions up to the next one."""
    before = along.previous(out)
    is_new = along.is_first() | (fn.not_equal(out, before) & ~fn.isnan(before))
    return (fn.where(is_new, along.from_the_end(g, ~is_new), 0),)


def recurrence(along: Along, g: Term, out: Term, a: Term, b: Term) -> Gradients:
    carried = along.from_the_end(g, a)
    return carried * along.previous(out), carried
