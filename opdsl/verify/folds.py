"""Which terms go into each result: those of a reduction, of a scan, or of a scatter that adds."""

import math
from typing import Any, Protocol

import numpy as np
from attrs import frozen

from opdsl.runtime.arrays import Array


class Fold(Protocol):
    """Combines terms with a ufunc."""

    def __call__(self, ufunc: np.ufunc, terms: Any, identity: Any = None) -> Array:
        """`identity` is for a ufunc that has none."""

    def count(self, terms: Array) -> Any:
        """How many terms each result has."""


@frozen
class Over:
    """All positions of some dimensions."""

    dimensions: tuple[int, ...]

    def __call__(self, ufunc: np.ufunc, terms: Any, identity: Any = None) -> Array:
        initial = ufunc.identity if identity is None else identity
        return np.asarray(ufunc.reduce(terms, self.dimensions, initial=initial))

    def count(self, terms: Array) -> Any:
        return math.prod(terms.shape[dimension] for dimension in self.dimensions)


class Running:
    """Each position of the last dimension, and all before it."""

    def __call__(self, ufunc: np.ufunc, terms: Any, identity: Any = None) -> Array:
        return ufunc.accumulate(terms, -1)

    def count(self, terms: Array) -> Any:
        return np.arange(1, terms.shape[-1] + 1)


@frozen(eq=False)
class Runs:
    """Runs of a flat array, none of them empty."""

    starts: Array

    def __call__(self, ufunc: np.ufunc, terms: Any, identity: Any = None) -> Array:
        return ufunc.reduceat(terms, self.starts)

    def count(self, terms: Array) -> Any:
        return np.diff(self.starts, append=terms.size)
