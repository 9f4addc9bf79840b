"""The built-in functions, reductions and scans, on arrays of the type that each works in."""

import math

import numpy as np

from opdsl.model import FUNCTIONS, REDUCTIONS, SCANS, Term
from opdsl.model.functions import WITH_OWN_MEANING, Rule
from opdsl.model.terms import Number
from opdsl.runtime.arrays import Array


class Arrays:
    """The algebra of arrays."""

    def apply(self, function: str, *operands: Array) -> Array:
        return apply(function, *operands)

    def constant(self, value: Number, beside: Array | None) -> Array:
        return np.array(value, None if beside is None else beside.dtype)


def apply(function: str, *operands: Array) -> Array:
    """Float functions are evaluated in f64 and then rounded."""
    row = FUNCTIONS[function]
    if row.definition and function not in WITH_OWN_MEANING:
        return np.asarray(row.definition(*(Term(Arrays(), operand) for operand in operands)).value)
    with np.errstate(all="ignore"):
        if row.rule is Rule.FLOAT:
            precise = row.array_function()(*(operand.astype(np.float64) for operand in operands))
            return np.asarray(precise).astype(operands[0].dtype)
        return np.asarray(row.array_function()(*operands))


def reduce(function: str, operand: Array, dimensions: tuple[int, ...], *others: Array) -> Array:
    """Floats are accumulated in f64 and then rounded. The operands broadcast."""
    row = REDUCTIONS[function]
    if row.definition:
        terms = (Term(Arrays(), each) for each in (operand, *others))
        total = row.definition(
            lambda name, v: Term(v.algebra, np.expand_dims(reduce(name, v.value, dimensions), dimensions)),
            *terms,
        )
        return np.asarray(total.value).squeeze(dimensions)
    rows = (as_rows(each, dimensions) for each in np.broadcast_arrays(operand, *others))
    with np.errstate(all="ignore"):
        found = row.array_function()(*rows)
        return np.asarray(found).astype(np.int64 if row.rule is Rule.POSITION else operand.dtype)


def scan(function: str, dimension: int, *operands: Array) -> Array:
    """Floats are accumulated in f64, and each is then rounded. The operands broadcast."""
    rows = (as_rows(each, (dimension,)) for each in np.broadcast_arrays(*operands))
    with np.errstate(all="ignore"):
        found: Array = SCANS[function].array_function()(*rows).astype(operands[0].dtype)
    return np.moveaxis(found, -1, dimension)


def as_rows(array: Array, dimensions: tuple[int, ...]) -> Array:
    """With those dimensions, in that order, flattened into the last."""
    kept = array.ndim - len(dimensions)
    moved = np.moveaxis(array, dimensions, range(kept, array.ndim))
    return moved.reshape(*moved.shape[:kept], math.prod(moved.shape[kept:]))
