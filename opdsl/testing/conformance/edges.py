"""The values at which conversions and functions go wrong.

Each function gives the inputs of some calls. Of its long runs of like values, it takes every `step`th.
"""

import itertools
from collections.abc import Callable, Iterator, Mapping

import numpy as np

from opdsl.model import DType
from opdsl.runtime.arrays import NUMPY_DTYPES, Array, convert
from opdsl.testing.conformance.topics import DTYPES
from opdsl.verify.samples import Data, sample

Inputs = Mapping[str, DType]
Calls = Iterator[dict[str, Array]]

_WHOLE = [0, 1, -1, 2, -2, 3, -7, 31, 32, 63, 64]
_FRACTIONS = [-0.0, 0.1, 0.25, 0.5, -0.5, 1.5, 2.5, 1e-40, 1e-20, 88.7, -87.3, -104, np.inf, -np.inf, np.nan]
_EXACT_ROWS = [[-1e9, -1e9], [45.5, 889], [20.5, 41], [3.25, -1.21875]]
_EXACT_ROWS += [[1000.1, 1000.1], [0.0, -0.0], [-0.0, 0.0], [1, np.nan]]


def _pairs(inputs: Inputs, step: int) -> Calls:
    dtype, rng = inputs["x"], np.random.default_rng(0)
    edges = [*_WHOLE, dtype.lowest, dtype.highest, *_FRACTIONS * dtype.is_float]
    columns = np.array(list(itertools.product(edges, edges)), NUMPY_DTYPES[dtype]).T
    kinds = (Data.NORMAL, Data.POSITIVE, Data.BITS)
    yield {
        name: np.concatenate([column, *(sample(rng, data, dtype, (1100 // step,)) for data in kinds)])
        for name, column in zip(inputs, columns, strict=True)
    }


def _every_value(dtype: DType) -> Array:
    count = 2 if dtype is DType.BOOL else 256**dtype.size
    return np.arange(count).astype(f"u{dtype.size}").view(NUMPY_DTYPES[dtype])


def _patterns(inputs: Inputs, step: int) -> Calls:
    yield {name: np.resize(_every_value(dtype), 1 << 16)[::step] for name, dtype in inputs.items()}


def _roundings(inputs: Inputs, step: int) -> Calls:
    """The midpoints of every narrower float, the limits of the integers, and their neighbours."""
    dtype, rng = inputs["x"], np.random.default_rng(0)
    parts = [
        np.array([*np.arange(0, 7.5, 0.25), 65520, 3.3961775e38, 464, 248, 61440, *(2.0 ** np.arange(65))])
    ]
    with np.errstate(all="ignore"):
        for narrow in (each for each in DTYPES if each.is_float and each.size <= 2):
            values = _every_value(narrow).astype(np.float64)
            values = np.unique(values[np.isfinite(values) & (values >= 0)])
            parts.append(((values[1:] + values[:-1]) / 2)[:: 1 if narrow.size == 1 else 7 * step])
        points = convert(np.concatenate([*parts, *(-part for part in parts)]), dtype)
        if dtype.is_float:
            beside = [np.nextafter(points, points.dtype.type(side)) for side in (-np.inf, np.inf)]
        else:
            beside = [points - 1, points + 1]
    others = [
        sample(rng, data, dtype, (2000 // step, 1)).ravel() for data in (Data.BITS, Data.NORMAL, Data.SPECIAL)
    ]
    yield {"x": np.concatenate([points, *beside, *others])}


def _nans(inputs: Inputs, step: int) -> Calls:
    yield {"x": np.array([np.nan, 0, -np.nan, 2] * 4, NUMPY_DTYPES[inputs["x"]])}


def _exact(inputs: Inputs, step: int) -> Calls:
    for width in (768, 2, 4100)[: 3 if step == 1 else 2]:
        yield {"x": np.tile(np.array(_EXACT_ROWS, NUMPY_DTYPES[inputs["x"]]), width // 2)}


EDGES: dict[str, Callable[[Inputs, int], Calls]] = {
    "pairs": _pairs,
    "patterns": _patterns,
    "roundings": _roundings,
    "nans": _nans,
    "exact": _exact,
}
