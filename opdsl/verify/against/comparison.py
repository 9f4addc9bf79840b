"""Tells a difference in rounding from one in meaning.

Where the two sides differ, the function must stay within what any rounding points could give. In a narrow
float that is a wide range, so it is called once more on the same values in the widest float that it takes.
"""

import contextlib
from collections.abc import Callable
from enum import IntEnum

import numpy as np
from attrs import evolve, frozen

from opdsl.model import DType, Element, Op
from opdsl.model import body as nodes
from opdsl.runtime.arrays import Array, convert, dtype_of
from opdsl.verify.against.calling import Answer, RefusalError
from opdsl.verify.against.cases import holding, largest
from opdsl.verify.against.rounding import WORKING_FLOATS, AnyRounding, in_f64, ulps, written
from opdsl.verify.case import Case

_FAR, _RARE = 2.0**-10, 0.05
_SAFE_FROM_OVERFLOW = 8
"""Up to here, even `exp` fits in f16."""


class Difference(IntEnum):
    """From the least to the gravest."""

    NONE = 0
    ROUNDING = 1
    EXTREME = 2
    """Beyond rounding, but where an overflow or a cancellation can explain it."""
    MEANING = 3


@frozen(eq=False)
class Finding:
    """How the two sides compare on one case."""

    case: Case
    difference: Difference = Difference.NONE
    detail: str = ""
    """The worst element, in words."""
    ulps: float = 0
    op_nearer: int = 0
    """The elements in which the op is nearer to the value in f64."""
    function_nearer: int = 0
    elements: int = 0
    unjudged: int = 0
    remarks: frozenset[str] = frozenset()


def compare(case: Case, function: Callable[[Case], Answer], is_extreme: bool) -> Finding:
    """Raises `RefusalError` if the function does not take the case."""
    answer, call = function(case), case.bound()
    ours = {name: array for name, array in written(call).items() if name in answer.tensors}
    remarks, theirs = set(), {}
    for name, array in ours.items():
        found = answer.tensors[name]
        if found.squeeze().shape != array.squeeze().shape:
            shapes = (
                f"the function's `{name}` has shape {list(found.shape)}, and the op's {list(array.shape)}"
            )
            return Finding(case, Difference.MEANING, shapes, ulps=np.inf)
        if found.shape != array.shape:
            remarks.add(f"The function's `{name}` has other dimensions of extent 1 than the op's.")
        if found.dtype != array.dtype:
            remarks.add(f"The function's `{name}` is {dtype_of(found)} where the op's is {dtype_of(array)}.")
        theirs[name] = convert(found.reshape(array.shape), dtype_of(array))
    finding = Finding(case, elements=sum(array.size for array in ours.values()), remarks=frozenset(remarks))
    apart = {name: _apart(ours[name], theirs[name], answer.tensors[name]) for name in ours}
    if not any(each.any() for each in apart.values()):
        return finding

    with np.errstate(all="ignore"):
        precise = in_f64(call)
        difference, shown, unjudged = _classify(case, function, answer, apart, precise)
        errors = [[np.abs(side[n].astype(np.float64) - precise[n]) for side in (ours, theirs)] for n in ours]
    if is_extreme:
        difference = min(difference, Difference.EXTREME)
    name = max(shown, key=lambda each: np.where(shown[each], apart[each], 0).max(initial=0))
    at = np.unravel_index(np.where(shown[name], apart[name], 0).argmax(), apart[name].shape)
    sides = ours[name][at], answer.tensors[name].reshape(ours[name].shape)[at], precise[name][at]
    return evolve(
        finding,
        difference=difference,
        detail="{}{} is {!s} in the op and {!s} in the function; in f64 the op gives {!s}".format(
            name, list(map(int, at)), *sides
        ),
        ulps=max(float(each.max(initial=0)) for each in apart.values()),
        op_nearer=sum(int((op < other).sum()) for op, other in errors),
        function_nearer=sum(int((other < op).sum()) for op, other in errors),
        unjudged=unjudged,
    )


def _classify(
    case: Case,
    function: Callable[[Case], Answer],
    answer: Answer,
    apart: dict[str, Array],
    precise: dict[str, Array],
) -> tuple[Difference, dict[str, Array], int]:
    """The kind of difference, the elements that show it, and the number that differ but cannot be judged."""
    call, is_large = case.bound(), largest(case) > _SAFE_FROM_OVERFLOW
    stored = {dtype_of(call.tensors[name]) for name in answer.tensors}.intersection(WORKING_FLOATS)
    wide, unjudged = _wide_answer(case, function), []
    narrow = None if wide and _accumulates(case.op) else evolve(answer, floats=answer.floats | stored)
    for each in filter(None, [wide, narrow]):
        ranges, beyond, free = AnyRounding(call, each.floats), {}, 0
        for name, found in each.tensors.items():
            outside, is_free = _beyond_rounding(ranges, name, found, precise[name])
            free += int((is_free & (apart[name] > 0)).sum())
            if (mask := outside & (apart[name] > 0)).any():
                beyond[name] = mask
        unjudged.append(free)
        if beyond:
            overflows = any(_overflows(each.tensors[n]).ravel()[m.ravel()].any() for n, m in beyond.items())
            is_narrow_only = wide is not None and each is not wide
            # No library says which integer a NaN becomes.
            is_open = _has_nan(case) and not any(dtype_of(call.tensors[name]).is_float for name in beyond)
            is_excused = is_open or ranges.has_tie or (is_large and (overflows or is_narrow_only))
            return Difference.EXTREME if is_excused else Difference.MEANING, beyond, 0
    return Difference.ROUNDING, {name: each > 0 for name, each in apart.items()}, min(unjudged)


def _apart(ours: Array, theirs: Array, unconverted: Array) -> Array:
    """A conversion to the op's integers must not hide a fraction or an overflow."""
    if dtype_of(ours).is_float:
        return ulps(ours, theirs)
    return ulps(ours, unconverted.reshape(ours.shape))


def _beyond_rounding(ranges: AnyRounding, name: str, found: Array, precise: Array) -> tuple[Array, Array]:
    """The elements of one tensor that no rounding explains, and those of which nothing can be said."""
    limits = ranges.passed(ranges.call.op.parameter(name))
    values, dtype = found.reshape(precise.shape), dtype_of(ranges.call.tensors[name])
    if dtype.is_float:
        values = convert(convert(values, dtype.compute if dtype in WORKING_FLOATS else dtype), dtype.compute)
    outside = (values < limits.low) | (values > limits.high) | (np.isnan(values) != np.isnan(limits.low))
    if not dtype.is_float and dtype_of(found).is_float:
        outside |= values != np.rint(values)
    outside, free = np.asarray(outside & ~limits.free), np.broadcast_to(limits.free, precise.shape)
    if ranges.dtypes != {DType.F32} or not free.any():
        return outside, free
    # A near tie may turn a selection, which leaves all that follows it open. But in f32 that is rare.
    expected = precise.astype(np.float64)
    is_finite = np.isfinite(expected) & np.isfinite(values)
    scale = np.abs(expected) + np.abs(expected[is_finite]).sum() / expected.size
    far = free & is_finite & (np.abs(values - expected) > _FAR * scale * dtype.is_float)
    return np.asarray(outside | (far & (far.mean() > _RARE))), np.zeros_like(free)


def _wide_answer(case: Case, function: Callable[[Case], Answer]) -> Answer | None:
    """None unless the function takes wider floats, and the op's meaning leaves them open."""
    assert case.op.body is not None
    if any(
        isinstance(value.node, nodes.Limit) and _is_working(case, value.node.element)
        for value in case.op.body.values
    ):
        return None
    if any(
        isinstance(value.node, nodes.ToBits) and _is_working(case, value.node.of)
        for value in case.op.body.values
    ):
        return None
    floats = {n: each.values for n, each in case.tensors.items() if dtype_of(each.buffer) in WORKING_FLOATS}
    shapes = {name: array.squeeze().shape for name, array in case.bound().tensors.items()}
    for dtype in (DType.F64, DType.F32):
        if any(dtype_of(array).size < dtype.size for array in floats.values()):
            with contextlib.suppress(RefusalError):
                answer = function(
                    holding(case, {name: convert(array, dtype) for name, array in floats.items()})
                )
                if all(array.squeeze().shape == shapes[name] for name, array in answer.tensors.items()):
                    return answer
    return None


def _accumulates(op: Op) -> bool:
    """Whether it keeps a running total, for which `AnyRounding` knows no bound in a narrow float."""
    assert op.body is not None
    steps = (value.node for value in op.body.values if isinstance(value.node, nodes.Reduce | nodes.Scan))
    has_step = any(isinstance(step, nodes.Scan) or step.function == "prod" for step in steps)
    return (
        has_step or any(write.adds for write in op.body.writes) or any(result.like for result in op.results)
    )


def _overflows(array: Array) -> Array:
    """Also where only f32 would."""
    return np.asarray(~(np.abs(array.astype(np.float64)) <= DType.F32.highest))


def _is_working(case: Case, element: Element) -> bool:
    return case.instance.resolve(element) in WORKING_FLOATS


def _has_nan(case: Case) -> bool:
    inputs = (
        placed.values for name, placed in case.tensors.items() if case.op.parameter(name) in case.op.inputs
    )
    return any(np.isnan(array).any() for array in inputs)
