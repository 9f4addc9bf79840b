"""Values on which a usual shortcut of arithmetic gives a wrong result."""

import math
from collections.abc import Sequence
from enum import StrEnum

import numpy as np

from opdsl.model import DType
from opdsl.model import body as nodes
from opdsl.runtime.arrays import Array, convert
from opdsl.verify.samples import Data, sample
from opdsl.verify.structure import Structure


class Trap(StrEnum):
    """Values on which a shortcut in arithmetic shows."""

    ZEROS = "signed zeros"
    CONSTANT = "constant rows"
    """Their sums round, and their means must not."""
    MASKED = "masked rows"
    """Of -1e9, where the rounding error of a product is large enough to overflow `exp`."""
    UNDERFLOW = "subnormal exponentials"
    RATIOS = "quantiser ties"
    """Simple fractions of a row's peak, which a rounded reciprocal moves across a step."""
    MIDPOINTS = "rounding ties"
    """At and beside the midpoints of a narrower float, where two roundings differ from one."""
    PEAKS = "tied peaks"
    """A few of a row's largest and least are equal, or one step apart. Some rows have NaNs, or only -inf."""
    SHARES = "probabilities"
    """Weights that sum to nearly 1 without rounding, so that `cutoff` falls anywhere in a row."""
    CARRIES = "long carries"
    """Nearly all are 1 or -1, so that a scan forgets nothing, until a 0 restarts it after a NaN."""


_UNDERFLOWS = [(-151, -126), (-105, -87), (-1076, -1022), (-746, -708)]
"""Where `exp2` and `exp` are subnormal, in f32 and in f64."""
_NORMAL_UNDERFLOWS = [(-14.3, -12.9), (-38.6, -37.5)]
"""The same for `normal_cdf`."""


def traps_for(structure: Structure) -> list[Trap]:
    applies = {
        Trap.ZEROS: any(typing.result.is_float for typing in structure.types),
        Trap.CONSTANT: structure.calls("sum", "mean"),
        Trap.MASKED: structure.calls("amax", "amin", "mean"),
        Trap.UNDERFLOW: structure.calls("exp", "exp2", "sigmoid", "normal_cdf", "power"),
        Trap.RATIOS: structure.calls("divide"),
        Trap.MIDPOINTS: structure.narrowings(),
        Trap.PEAKS: structure.selections() or structure.calls("cummax", "cummin"),
        Trap.SHARES: any(node.function == "cutoff" for _, node in structure.of_kind(nodes.Reduce)),
        Trap.CARRIES: structure.calls("cumprod", "linear_scan"),
    }
    return [trap for trap in Trap if applies[trap]]


def bait(
    rng: np.random.Generator,
    trap: Trap,
    dtype: DType,
    shape: tuple[int, ...],
    rows: tuple[int, ...],
    structure: Structure,
    *,
    is_weight: bool = False,
) -> Array:
    """`rows` is the shape with 1 for the dimensions along which a row runs."""
    if trap is Trap.MIDPOINTS and (targets := _narrower(dtype, structure)):
        return _midpoints(rng, dtype, shape, targets)
    if not dtype.is_float:
        return sample(rng, Data.NORMAL, dtype, shape)
    # In about half of the rows, a few elements are ordinary.
    is_ordinary = (rng.random(rows) < 0.5) & (rng.random(shape) < 0.3)
    values = rng.standard_normal(shape)
    match trap:
        case Trap.ZEROS:
            zeros = np.where(rng.random(shape) < rng.choice([0, 0.5, 0.5, 1], rows), -0.0, 0.0)
            values = np.where(is_ordinary, rng.choice([-1.0, 1.0], shape), zeros)
        case Trap.CONSTANT:
            values = np.broadcast_to(rng.standard_normal(rows) * 1000, shape)
        case Trap.MASKED:
            values = np.where(is_ordinary, values, max(-1e9, dtype.lowest))
        case Trap.UNDERFLOW:
            ranges = _NORMAL_UNDERFLOWS if structure.calls("normal_cdf") else []
            count = 2 if dtype is DType.F64 else 1
            ends = rng.choice(_UNDERFLOWS[: 2 * count] + ranges[:count], shape)
            values = np.where(rng.random(shape) < 0.3, 0, rng.uniform(ends[..., 0], ends[..., 1]))
        case Trap.RATIOS:
            values = _ratios(rng, shape, rows, structure.levels())
        case Trap.PEAKS:
            values = _peaks(rng, shape, rows, 2.0 ** (3 - dtype.digits))
        case Trap.SHARES:
            scale = 2.0 ** np.ceil(np.log2(128 * _length(shape, rows))) if is_weight else 256
            values = rng.integers(0, 256, shape) / scale
        case Trap.CARRIES:
            rare = rng.choice([0, 0, np.nan, np.inf, 2, 0.5], shape)
            values = np.where(_few(rng, 3, shape, rows), rare, rng.choice([1.0, 1.0, -1.0], shape))
    return convert(np.array(values), dtype)


def _length(shape: tuple[int, ...], rows: tuple[int, ...]) -> int:
    return max(math.prod(shape), 1) // max(math.prod(rows), 1)


def _few(rng: np.random.Generator, count: int, shape: tuple[int, ...], rows: tuple[int, ...]) -> Array:
    """About so many of each row."""
    return np.asarray(rng.random(shape) < min(0.4, count / max(_length(shape, rows), 1)))


def _peaks(rng: np.random.Generator, shape: tuple[int, ...], rows: tuple[int, ...], step: float) -> Array:
    """`step` is the spacing of the dtype at 4."""
    peaks = rng.choice([-1, 1], shape) * (4 + step * (rng.random(shape) < 0.4))
    values = np.where(_few(rng, 12, shape, rows), peaks, rng.uniform(-3, 3, shape))
    kind = np.arange(math.prod(rows)).reshape(rows) % 5
    values = np.where((kind == 1) & _few(rng, 6, shape, rows), rng.choice([np.nan, np.inf], shape), values)
    return np.where(kind == 2, -np.inf, values)


def _ratios(
    rng: np.random.Generator, shape: tuple[int, ...], rows: tuple[int, ...], levels: list[int]
) -> Array:
    """Multiples of half a unit, up to a peak of a level's units. Units are odd, and alike in all tensors."""
    level = rng.choice(levels or [4], rows)
    unit = 2 * (np.arange(level.size).reshape(rows) % 61) + 3
    anywhere, sixteenths = rng.integers(0, 2 * level + 1, shape) / 2, rng.integers(0, 17, shape) * level / 16
    steps = np.choose(rng.integers(0, 4, shape), [level, 1, anywhere, sixteenths])
    return np.asarray(unit * steps * rng.choice([1, 1, -1], shape))


def _narrower(dtype: DType, structure: Structure) -> list[DType]:
    """The floats that the body rounds to, and whose midpoints the dtype can hold."""
    digits = dtype.digits if dtype.is_float else 8 * dtype.size - 2
    return sorted({to for _, to in structure.narrowings() if to.digits < digits})


def _midpoints(
    rng: np.random.Generator, dtype: DType, shape: tuple[int, ...], targets: Sequence[DType]
) -> Array:
    bits, least = np.moveaxis(rng.choice([(to.digits, to.least_exponent) for to in targets], shape), -1, 0)
    odd = (2 * rng.integers(1 << (bits - 1), 1 << bits, shape) + 1) * rng.choice([-1, 1], shape)
    nudge = rng.integers(-1, 2, shape)
    if dtype.is_integer:
        return convert(np.asarray((odd << rng.integers(0, 8 * dtype.size - 1 - bits, shape)) + nudge), dtype)
    subnormal = np.ldexp(odd % 8, least - 1)
    middle = np.where(rng.random(shape) < 0.2, subnormal, np.ldexp(odd, rng.integers(-3, 6, shape) - bits))
    return convert(np.asarray(middle + np.ldexp(nudge, np.frexp(middle)[1] - dtype.digits)), dtype)
