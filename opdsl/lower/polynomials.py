"""Integer expressions in a normal form, in which positions can be seen to be affine, equal or in range."""

import contextlib
import functools
import math
from collections import Counter
from collections.abc import Container, Iterable, Mapping
from typing import TypeAlias

from attrs import frozen

from opdsl.lower.kernel import Affine
from opdsl.model import FUNCTIONS, DType, Op
from opdsl.model.body import Index, Size
from opdsl.model.folding import fold
from opdsl.model.ops import Extent, Formula
from opdsl.model.types import ScalarType

Symbol: TypeAlias = Index | Size | str | Formula
"""An index, the extent of one axis, an attribute, or a formula that is no sum or product."""
_Product: TypeAlias = tuple[Symbol, ...]

_MOST_TERMS = 64
_LONGEST_WALK = 2**48
"""No kernel would get to the end of a longer axis. One that it only takes the size of may be any length."""


class TooManyTermsError(Exception):
    """Multiplied out, an expression would be too long to be worth it."""


@frozen
class Polynomial:
    """A sum of products of symbols, each with a coefficient that is not 0."""

    terms: tuple[tuple[_Product, int], ...] = ()

    @staticmethod
    def of(value: int | Symbol) -> "Polynomial":
        return _summed([((), value) if isinstance(value, int) else ((value,), 1)])

    def __add__(self, other: "Polynomial | int") -> "Polynomial":
        return _summed(self.terms + _polynomial(other).terms)

    def __sub__(self, other: "Polynomial | int") -> "Polynomial":
        return self + _polynomial(other) * -1

    def __mul__(self, other: "Polynomial | int") -> "Polynomial":
        pairs = ((a, b) for a in self.terms for b in _polynomial(other).terms)
        return _summed((tuple(sorted(a[0] + b[0], key=repr)), a[1] * b[1]) for a, b in pairs)

    @property
    def constant(self) -> int | None:
        return None if any(product for product, _ in self.terms) else sum(times for _, times in self.terms)

    @property
    def has_indices(self) -> bool:
        return any(isinstance(symbol, Index) for product, _ in self.terms for symbol in product)

    @property
    def is_never_negative(self) -> bool:
        """False also where that is not plain to see."""
        return all(
            times > 0 and all(isinstance(symbol, Index | Size) for symbol in product)
            for product, times in self.terms
        )

    def linear(self) -> "Linear | None":
        """None if two indices are multiplied."""
        parts: dict[str | None, list[tuple[_Product, int]]] = {None: []}
        for product, times in self.terms:
            axes = [symbol.axis for symbol in product if isinstance(symbol, Index)]
            if len(axes) > 1:
                return None
            rest = tuple(symbol for symbol in product if not isinstance(symbol, Index))
            parts.setdefault(axes[0] if axes else None, []).append((rest, times))
        return Linear({axis: _summed(terms) for axis, terms in parts.items() if axis}, _summed(parts[None]))

    def extent(self) -> Extent:
        """For one without indices."""
        summands: list[Extent] = []
        for product, times in self.terms:
            factors: list[Extent] = [symbol for symbol in product if not isinstance(symbol, Index)]
            summands.append(_joined("multiply", [times] * (times != 1 or not factors) + factors))
        return _joined("add", summands or [0])


@frozen
class Linear:
    """An affine position: a factor for the index of each of some axes, and an offset."""

    factors: Mapping[str, Polynomial]
    offset: Polynomial

    def affine(self) -> Affine:
        return Affine(
            tuple((axis, each.extent()) for axis, each in self.factors.items()), self.offset.extent()
        )

    def bounds(self, sizes: "Sizes") -> tuple[Polynomial, Polynomial] | None:
        """Its least and its greatest value, where it has any. None if the sign of a factor is unknown."""
        low = high = self.offset
        for axis, factor in self.factors.items():
            if factor.is_never_negative:
                high += factor * (sizes[axis] - 1)
            elif (factor * -1).is_never_negative:
                low += factor * (sizes[axis] - 1)
            else:
                return None
        return low, high

    def may_wrap(self, sizes: "Sizes") -> bool:
        """Whether its value in 64 bits may be another, of which its bounds would say nothing."""
        lengths = [sizes[axis] for axis in self.factors if sizes[axis].is_never_negative]
        walked = {symbol for length in lengths for product, _ in length.terms for symbol in product}
        spans = (
            sizes.magnitude(factor, walked) * (sizes[axis].constant or _LONGEST_WALK)
            for axis, factor in self.factors.items()
        )
        return sizes.magnitude(self.offset, walked) + sum(spans) >= 2**63

    def sides_kept(self, axis: str, sizes: "Sizes") -> tuple[bool, bool]:
        """Whether it is plain to see that it is never before the start of an axis, and never past its end."""
        with contextlib.suppress(TooManyTermsError):
            if bounds := self.bounds(sizes):
                sides = bounds[0].is_never_negative, (sizes[axis] - 1 - bounds[1]).is_never_negative
                if all(sides) or not self.may_wrap(sizes):
                    return sides
        return False, False

    def avoids(self, other: "Linear", axis: str, sizes: "Sizes") -> bool:
        """Whether one ends before the other starts along an axis, or they interleave."""
        factors = [each.constant for each in (*self.factors.values(), *other.factors.values())]
        distance = (self.offset - other.offset).constant
        # A power of two divides a position even after that has wrapped.
        common = math.gcd(*(1 if factor is None else factor for factor in factors), 2**32)
        if distance is not None and distance % common:
            return True
        if any(each.may_wrap(sizes) and not all(each.sides_kept(axis, sizes)) for each in (self, other)):
            return False
        with contextlib.suppress(TooManyTermsError):
            if (mine := self.bounds(sizes)) and (theirs := other.bounds(sizes)):
                return any(
                    gap.is_never_negative for gap in (theirs[0] - mine[1] - 1, mine[0] - theirs[1] - 1)
                )
        return False

    def is_dense(self, sizes: "Sizes") -> bool:
        """Whether it takes each value between its bounds exactly once, as the digits of a number do."""
        left, place = dict(self.factors), Polynomial.of(1)
        while digit := next((axis for axis, each in left.items() if each in (place, place * -1)), None):
            del left[digit]
            place *= sizes[digit]
        return not left


class Sizes(dict[str, Polynomial]):
    """The extent of each axis of an op, in terms of those that its tensors give."""

    def __init__(self, op: Op) -> None:
        self.declared = {axis.name: axis.extent for axis in op.axes}
        self.narrow = {each.name for each in op.attributes if each.type == ScalarType(DType.I32)}

    def __missing__(self, axis: str) -> Polynomial:
        self[axis] = Polynomial.of(Size((axis,)))
        if (extent := self.declared.get(axis)) is not None:
            try:
                expanded = self.expand(extent)
            except TooManyTermsError:
                return self[axis]
            # A symbol for an extent is known not to be negative, which one for an attribute is not.
            if expanded.is_never_negative or expanded.constant is not None or _has_sizes_only(expanded):
                self[axis] = expanded
        return self[axis]

    def linear(self, affine: Affine) -> Linear:
        return Linear(
            {axis: self.expand(factor) for axis, factor in affine.factors}, self.expand(affine.offset)
        )

    def magnitude(self, polynomial: Polynomial, walked: Container[Symbol]) -> int:
        """The most that one without indices is from 0, given the sizes of axes that a kernel walks along."""

        def of_symbol(symbol: Symbol) -> int:
            if symbol in walked:
                return _LONGEST_WALK
            if not isinstance(symbol, Formula):
                return 2**31 if symbol in self.narrow else 2**63
            first, second = map(self.expand, symbol.operands)
            a, b = (min(self.magnitude(each, walked), 2**63) for each in (first, second))
            if symbol.function == "floor_divide":
                return a // abs(second.constant or 1) + 1
            return b if symbol.function == "remainder" else max(a, b)

        return sum(abs(times) * math.prod(map(of_symbol, product)) for product, times in polynomial.terms)

    def expand(self, extent: Extent) -> Polynomial:
        if isinstance(extent, Size):
            return functools.reduce(Polynomial.__mul__, (self[axis] for axis in extent.of), Polynomial.of(1))
        if not isinstance(extent, Formula):
            named = (axis for axis, declared in self.declared.items() if declared == extent)
            return Polynomial.of(
                Size((axis,)) if isinstance(extent, str) and (axis := next(named, "")) else extent
            )
        return combine(extent.function, *map(self.expand, extent.operands))


def combine(function: str, a: Polynomial, b: Polynomial) -> Polynomial:
    """A function of `Formula`. Only a sum or a product may have indices among its operands."""
    match function:
        case "add":
            return a + b
        case "subtract":
            return a - b
        case "multiply":
            return a * b
    if a.constant is not None and b.constant is not None:
        return Polynomial.of(int(fold(FUNCTIONS[function], [a.constant, b.constant])))
    return Polynomial.of(Formula(function, (a.extent(), b.extent())))


def _has_sizes_only(polynomial: Polynomial) -> bool:
    return all(isinstance(symbol, Size) for product, _ in polynomial.terms for symbol in product)


def _polynomial(value: Polynomial | int) -> Polynomial:
    return Polynomial.of(value) if isinstance(value, int) else value


def _summed(terms: Iterable[tuple[_Product, int]]) -> Polynomial:
    totals: Counter[_Product] = Counter()
    for product, times in terms:
        totals[product] += times
    kept = [(product, times) for product, times in totals.items() if times]
    if len(kept) > _MOST_TERMS or any(len(product) > 8 or abs(times) >= 2**62 for product, times in kept):
        raise TooManyTermsError
    return Polynomial(tuple(sorted(kept, key=lambda term: (not term[0], repr(term[0])))))


def _joined(function: str, operands: list[Extent]) -> Extent:
    return functools.reduce(lambda a, b: Formula(function, (a, b)), operands)
