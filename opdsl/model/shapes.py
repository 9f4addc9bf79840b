"""Plans the checks of a call from an op's signature. `checks.py` and `checks.h` carry the plan out."""

import math
import weakref
from collections.abc import Callable, Iterator, Mapping
from typing import TypeAlias

from opdsl.model import checks
from opdsl.model.body import Size
from opdsl.model.ops import Axis, Extent, Formula, Op, Parameter, leaves_of
from opdsl.model.spelling import spell_extent
from opdsl.model.types import LEADING

Sizes: TypeAlias = tuple[int, ...]
Rename: TypeAlias = Callable[[str], str]

_PLANS: dict[int, checks.Plan] = {}
"""By the op's identity, since its hash takes as long as its body is."""


def plan_checks(op: Op, rename: Rename = str) -> checks.Plan:
    """Plans the checks of a call.

    `rename` gives the names by which callers know the tensors and attributes.
    """
    terms: dict[checks.Term, int] = {}
    axes = [_axis(op, axis, terms, rename) for axis in op.axes]
    tensors = [_tensor(op, tensor, rename) for tensor in op.tensors]
    return checks.Plan(tensors, axes, list(terms), list(_ordered_steps(op)))


def plan_of(op: Op) -> checks.Plan:
    """The op's plan, made once."""
    if id(op) not in _PLANS:
        _PLANS[id(op)] = plan_checks(op)
        weakref.finalize(op, _PLANS.pop, id(op), None)
    return _PLANS[id(op)]


def solve_shapes(
    op: Op, shapes: Mapping[str, Sizes], attributes: Mapping[str, float]
) -> tuple[Sizes, dict[str, int]]:
    """The shape of `...` and all extents, given the shapes of the passed tensors. Raises `ShapeError`."""
    extents = solve_extents(op, shapes, attributes)
    return extents.leading, {axis: extents.of[axis] for axis in (LEADING, *(each.name for each in op.axes))}


def solve_extents(op: Op, shapes: Mapping[str, Sizes], attributes: Mapping[str, float]) -> checks.Extents:
    plan = plan_of(op)
    used = (term.value for term in plan.terms if term.kind == "attribute")
    return checks.Extents(plan, shapes, {name: int(attributes[name]) for name in used})


def full_shape(tensor: Parameter, leading: Sizes, extents: Mapping[str, int]) -> Sizes:
    """The shape that a tensor has unless it is broadcast."""
    named = tuple(math.prod(extents[axis] for axis in axes) for axes in tensor.shape.dimensions)
    return leading * tensor.shape.leading + named


def _tensor(op: Op, tensor: Parameter, rename: Rename) -> checks.Tensor:
    is_result = any(tensor is result for result in op.results)
    return checks.Tensor(
        name=rename(tensor.name),
        declared=f"like({tensor.like})" if tensor.like else str(tensor.shape),
        dimensions=tensor.shape.dimensions,
        leading=tensor.shape.leading,
        optional=tensor.optional,
        mutable=tensor.mutable,
        result=is_result,
        like=tensor.like and rename(tensor.like),
        may_be=tuple(rename(each.name) for each in op.inputs if is_result and op.may_share(tensor, each)),
    )


def _axis(op: Op, axis: Axis, terms: dict[checks.Term, int], rename: Rename) -> checks.Axis:
    if axis.extent is None:
        return checks.Axis(axis.name)
    # A factor of 0 would leave the other axes of its dimension open.
    must_be_positive = isinstance(axis.extent, str) and any(
        axis.name in axes and axes[1:] for tensor in op.tensors for axes in tensor.shape.dimensions
    )
    return checks.Axis(
        axis.name, _term(axis.extent, terms, rename), spell_extent(axis.extent), must_be_positive
    )


def _term(extent: Extent, terms: dict[checks.Term, int], rename: Rename) -> int:
    """Adds the terms of an extent, and gives the number of its own."""
    if isinstance(extent, Formula):
        left, right = (_term(operand, terms, rename) for operand in extent.operands)
        term = checks.Term(extent.function, left=left, right=right)
    elif isinstance(extent, Size) and len(extent.of) > 1:
        return _term(Formula("multiply", (Size(extent.of[:-1]), Size(extent.of[-1:]))), terms, rename)
    elif isinstance(extent, Size):
        term = checks.Term("size", extent.of[0])
    else:
        term = (
            checks.Term("constant", extent)
            if isinstance(extent, int)
            else checks.Term("attribute", rename(extent))
        )
    return terms.setdefault(term, len(terms))


def _ordered_steps(op: Op) -> Iterator[checks.Compute | checks.Fit]:
    """Each comes after those that it needs, if every tensor is passed. No computed axis is solved for."""
    computed = {axis.name for axis in op.axes if axis.extent is not None}
    waiting: dict[checks.Compute | checks.Fit, tuple[set[str], set[str]]] = {}  # What each needs, and has.
    for number, axis in enumerate(op.axes):
        if axis.extent is not None:
            sizes = (leaf for leaf in leaves_of(axis.extent) if isinstance(leaf, Size))
            waiting[checks.Compute(number)] = {name for size in sizes for name in size.of}, {axis.name}
    for number, tensor in enumerate(op.tensors):
        for place, axes in enumerate(() if tensor.like else tensor.shape.dimensions):
            waiting[checks.Fit(number, place)] = computed.intersection(axes), set(axes)
    known = {LEADING}
    while waiting:
        ready = (step for step, (needs, has) in waiting.items() if needs <= known and len(has - known) <= 1)
        step = next(ready, next(iter(waiting)))
        known |= waiting.pop(step)[1]
        yield step
