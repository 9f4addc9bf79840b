"""Values for the tensors that give positions."""

from enum import StrEnum

import numpy as np

from opdsl.model import DType
from opdsl.runtime.arrays import Array, convert


class Pattern(StrEnum):
    """How the positions of a case lie."""

    DISTINCT = "distinct positions"
    """As many as there are. The rest are -1."""
    REPEATED = "repeated positions"
    EQUAL = "equal positions"
    PADDED = "negative positions"
    """Distinct, among others that are just out of range at either end."""
    HUGE = "huge positions"
    """Distinct, among others that are in range once they, or their offsets, are cut to 32 or 64 bits."""


def positions(
    rng: np.random.Generator, pattern: Pattern, dtype: DType, shape: tuple[int, ...], reach: int
) -> Array:
    """Those from 0 up to `reach` are in range."""
    count = int(np.prod(shape))
    values = np.full(count, -1)
    values[:reach] = rng.choice(reach, min(reach, count), replace=False)
    rng.shuffle(values)
    strays: Array = values
    match pattern:
        case Pattern.REPEATED | Pattern.EQUAL:
            values = rng.choice([reach - 1, 0, reach // 2][: 1 if pattern is Pattern.EQUAL else 3], count)
            strays = values
        case Pattern.PADDED:
            strays = rng.choice([-1, -1, -2, -reach, reach, reach + 1], count)
        case Pattern.HUGE:
            bits = rng.integers(dtype.bits // 2 - 4, dtype.bits, count)
            strays = np.where(
                rng.random(count) < 0.2,
                rng.choice([dtype.lowest, dtype.highest], count),
                values + (1 << bits),
            )
    return convert(np.where(rng.random(count) < 0.5, strays, values).reshape(shape), dtype)
