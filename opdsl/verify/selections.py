"""`argmax`, `argmin`, `argtopk` and `cutoff` of ranges, along the last dimension.

Positions are exact unless ranges overlap. They then go from the lowest to the highest that may be chosen.
"""

import numpy as np

from opdsl.model.meanings import rows
from opdsl.runtime.arrays import Array
from opdsl.verify import reductions
from opdsl.verify.folds import Running, Runs
from opdsl.verify.ranges import Range


def select(function: str, terms: Range, *others: Range) -> Range:
    return _cutoff(terms, *others) if function == "cutoff" else _best(function == "argmax", terms)


def _best(is_largest: bool, terms: Range) -> Range:
    worst, best = (terms.low, terms.high) if is_largest else (terms.high, terms.low)
    leader = np.asarray((rows.argmax if is_largest else rows.argmin)(worst), np.int64)
    free = np.asarray(terms.everywhere_free.any(-1))
    if not terms.is_wide.any():
        return Range.exact(leader, free)
    bar, positions = np.take_along_axis(worst, leader[..., None], -1), np.arange(worst.shape[-1])
    beats = best > bar if is_largest else best < bar
    may_win = beats | ((best == bar) & (positions < leader[..., None])) | (positions == leader[..., None])
    return Range(np.asarray(may_win.argmax(-1)), np.asarray((may_win * positions).argmax(-1)), free)


def top_k(terms: Range, count: int) -> Range:
    length = terms.low.shape[-1]
    free = terms.everywhere_free.any(-1, keepdims=True) & (np.arange(count) < length)
    low = rows.argtopk(terms.low, count)
    if not terms.is_wide.any():
        return Range.exact(low, free)
    # Ranks among the ends of all ranges. A run of places is settled once no later range reaches into it.
    ends = np.stack([terms.high, terms.low], -1).reshape(*terms.low.shape[:-1], 2 * length)
    ranks, order = np.argsort(rows.falling_order(ends), -1), rows.falling_order(terms.low)
    highs, lows = (np.take_along_axis(ranks[..., end::2], order, -1) for end in (0, 1))
    opens_a_run = np.ones(order.shape, bool)
    opens_a_run[..., 1:] = Running()(np.minimum, highs[..., ::-1])[..., -2::-1] > lows[..., :-1]
    runs, high = Runs(np.flatnonzero(opens_a_run)), low.copy()
    for bound, ufunc in ((low, np.minimum), (high, np.maximum)):
        of_run = np.repeat(runs(ufunc, order.ravel()), runs.count(order))
        bound[..., :length] = of_run.reshape(order.shape)[..., :count]
    return Range(low, high, free)


def _cutoff(terms: Range, weights: Range, wanted: Range) -> Range:
    """It rises with the terms and the weights, and falls as more is wanted. A negative weight voids it."""
    counts = ~np.isnan(terms.low)
    free = terms.free | wanted.free | (counts & (weights.free | ~(weights.high >= 0) | (weights.low < 0)))
    if not weights.dtype.is_float:
        may_wrap = (weights.magnitude * counts).sum(-1, keepdims=True) >= 2.0**62
        ends = [(terms.low, weights.low, wanted.high), (terms.high, weights.high, wanted.low)]
        return Range.hull((_as(terms, rows.cutoff(*end)) for end in ends), (free | may_wrap).any(-1))

    def end(values: Array, amounts: Array, goal: Array, side: int) -> Array:
        order = rows.falling_order(values)
        falling = Range.exact(np.take_along_axis(np.where(counts, amounts, 0), order, -1))
        mass = Running()(np.add, falling.magnitude)
        # One that is wide may round, though its end would not.
        error = np.maximum(
            reductions.rounding_error(falling, Running(), mass),
            weights.is_wide.any(-1, keepdims=True)
            * mass
            * reductions.growth(Running().count(mass), weights.dtype),
        )
        reached = np.where((side > 0) & (mass + error >= weights.dtype.highest), -np.inf, goal - side * error)
        return _as(
            terms, rows.cutoff(values, amounts.astype(np.float64), np.where(goal == goal, reached, goal))
        )

    ends_found = [end(terms.low, weights.low, wanted.high, -1), end(terms.high, weights.high, wanted.low, 1)]
    return Range.hull(ends_found, free.any(-1))


def _as(terms: Range, found: Array) -> Array:
    return np.asarray(found, terms.low.dtype)
