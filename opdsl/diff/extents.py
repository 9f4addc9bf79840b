"""Tells whether two extents are the same, however they are spelled."""

import itertools
from collections import Counter
from collections.abc import Hashable, Mapping
from typing import TypeAlias

from opdsl.model import Extent
from opdsl.model.body import Size

Polynomial: TypeAlias = Counter[frozenset[tuple[Hashable, int]]]
"""The factor of each product of powers."""

_MOST_TERMS = 256


def are_equal(old: Extent | None, new: Extent | None, renamed: Mapping[str, str]) -> bool:
    """As polynomials, in which a division, a `min` or a `max` counts as one more variable."""
    if old is None or new is None:
        return old is new
    return _polynomial(old, renamed) == _polynomial(new, {})


def _product_of(*variables: Hashable) -> Polynomial:
    return Counter({frozenset(Counter(variables).items()): 1})


def _polynomial(extent: Extent, renamed: Mapping[str, str]) -> Polynomial:
    match extent:
        case int():
            return Counter({frozenset(): extent})
        case str():
            return _product_of(extent)
        case Size(axes):
            return _product_of(*(Size((renamed.get(axis, axis),)) for axis in axes))
    left, right = (_polynomial(operand, renamed) for operand in extent.operands)
    if extent.function in ("add", "subtract"):
        (left.update if extent.function == "add" else left.subtract)(right)
        return left
    if extent.function == "multiply" and len(left) * len(right) <= _MOST_TERMS:
        product: Polynomial = Counter()
        for (a, m), (b, n) in itertools.product(left.items(), right.items()):
            product[frozenset((Counter(dict(a)) + Counter(dict(b))).items())] += m * n
        return product
    operands = tuple(frozenset(term for term in each.items() if term[1]) for each in (left, right))
    return _product_of(
        (extent.function, frozenset(operands) if extent.function in ("min", "max") else operands)
    )
