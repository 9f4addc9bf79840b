"""Finds the steps of i64 that 32 bits would hold, as they do most arithmetic on indices and sizes.

A GPU takes several times as long over 64 bits. Those steps are computed in the type `Position`, which has 32
bits unless the kernel is the wide one. A call with a longer axis than was assumed here gets that kernel.
"""

import itertools
import operator
from collections.abc import Callable, Iterable
from typing import NamedTuple

from opdsl.api import DType, Op
from opdsl.api import kernel as k

_LONGEST_AXES = (2**31 - 1, 2**30, 2**29, 2**28)
"""What may be assumed. Any less would send ordinary calls to the wide kernel."""


class Bounds(NamedTuple):
    """The least and the greatest value of an integer."""

    low: int
    high: int

    @classmethod
    def around(cls, numbers: Iterable[int]) -> "Bounds":
        listed = sorted(numbers)
        return cls(listed[0], listed[-1])

    @classmethod
    def of(cls, dtype: DType) -> "Bounds":
        return cls(0, 1) if dtype is DType.BOOL else cls(int(dtype.lowest), int(dtype.highest))

    def fits(self, dtype: DType) -> bool:
        return Bounds.of(dtype).low <= self.low and self.high <= Bounds.of(dtype).high


class Positions(NamedTuple):
    steps: frozenset[k.Step] = frozenset()
    axes: frozenset[str] = frozenset()
    longest: int = _LONGEST_AXES[0]
    """The extent that none of those axes may pass."""


def find_positions(op: Op, stage: k.Stage, is_per_element: Callable[[k.Step], bool]) -> Positions:
    """What is computed once for a row would gain nothing."""
    candidates = [
        step
        for step in stage.steps
        if isinstance(step, k.Apply)
        and step.operands[-1].dtype is DType.I64
        and (step.function in FUNCTION_BOUNDS or step.dtype is DType.BOOL)
        and is_per_element(step)
    ]
    if not candidates:
        return Positions()

    def small_steps(longest: int) -> frozenset[k.Step]:
        bounds = _bounds(op, stage, longest)
        return frozenset(
            step
            for step in candidates
            if all(bounds[each].fits(DType.I32) for each in (step, *step.operands))
        )

    steps = small_steps(_LONGEST_AXES[-1])
    longest = next(each for each in _LONGEST_AXES if small_steps(each) == steps)
    axes = filter(None, map(_counted_axis, stage.needed_for(steps)))
    return Positions(steps, frozenset(axis for axis in axes if not op.constant_extent(axis)), longest)


def _counted_axis(step: k.Step) -> str | None:
    match step:
        case k.Index(axis=axis) | k.Size(of=(axis,)) | k.FlatIndex(of=(axis,)):
            return axis
    return None


def _bounds(op: Op, stage: k.Stage, longest: int) -> dict[k.Step, Bounds]:
    bounds: dict[k.Step, Bounds] = {}
    for step in (each for each in stage.steps if not each.dtype.is_float):
        own = None
        match step:
            case _ if axis := _counted_axis(step):
                own = Bounds(0, (op.constant_extent(axis) or longest) - (not isinstance(step, k.Size)))
            case k.Immediate(value=value):
                own = Bounds(int(value), int(value))
            case k.Load(access=access) | k.Gather(access=access):
                own = Bounds.of(access.dtype)
            case k.Cast(to=to, operands=(source,)):
                own = bounds[source] if source in bounds and bounds[source].fits(to) else Bounds.of(to)
            case k.Apply(function=function) if function in FUNCTION_BOUNDS and step.dtype.is_integer:
                own = FUNCTION_BOUNDS[function](*(bounds[each] for each in step.operands))
        # Otherwise it may have wrapped.
        bounds[step] = own if own and own.fits(step.dtype) else Bounds.of(step.dtype)
    return bounds


def _at_corners(function: Callable[..., int]) -> Callable[..., Bounds]:
    """For a function that is monotonic in each operand."""
    return lambda *operands: Bounds.around(itertools.starmap(function, itertools.product(*operands)))


def _any_bits(a: Bounds, b: Bounds) -> Bounds:
    reach = 1 << max(max(end, ~end).bit_length() for end in (*a, *b))
    return Bounds(-reach if min(a.low, b.low) < 0 else 0, reach - 1)


def _masked(a: Bounds, b: Bounds) -> Bounds:
    masks = [each.high for each in (a, b) if each.low >= 0]
    return Bounds(0, min(masks)) if masks else _any_bits(a, b)


def _quotient(a: Bounds, b: Bounds) -> Bounds:
    if b.low > 0:
        return _at_corners(operator.floordiv)(a, b)
    return Bounds.around((0, *a) if b.low == 0 else (*a, -a.low, -a.high))


def _shifted_left(a: Bounds, count: Bounds) -> Bounds:
    if count.high >= 32:
        return Bounds.of(DType.I64)
    return Bounds.around([0, *(end << max(count.high, 0) for end in a)])


FUNCTION_BOUNDS: dict[str, Callable[..., Bounds]] = {
    "add": _at_corners(operator.add),
    "subtract": _at_corners(operator.sub),
    "multiply": _at_corners(operator.mul),
    "negative": _at_corners(operator.neg),
    "invert": _at_corners(operator.invert),
    "min": _at_corners(min),
    "max": _at_corners(max),
    "abs": lambda a: Bounds(0, max(map(abs, a))),
    "sign": lambda a: Bounds(-1, 1),
    "where": lambda condition, a, b: Bounds.around((*a, *b)),
    "floor_divide": _quotient,
    "remainder": lambda a, b: Bounds(min(b.low + 1, 0), max(b.high - 1, 0)),
    "bitwise_and": _masked,
    "bitwise_or": _any_bits,
    "bitwise_xor": _any_bits,
    "left_shift": _shifted_left,
    "right_shift": lambda a, count: Bounds.around((0, *a)),
}
"""Those of each function's value, from those of its operands."""
