"""Carries out a plan of checks: solves the extents of a call, and refuses wrong shapes and overlaps.

It needs only the standard library, since emitted packages hold a copy of it. `checks.h` does the same in C,
with the same verdicts and messages.
"""

import itertools
import math
import operator
from collections.abc import Callable, Container, Mapping, Sequence
from typing import Any, NamedTuple

LEADING = "..."
MAX_RANK = 8
_SEARCH_STEPS = 1_000_000
"""Whether two views overlap is NP-complete, though the slices of one tensor take only a few steps."""
_TOO_INTRICATE = ": the strides are too intricate to tell; pass a copy"


class Tensor(NamedTuple):
    """A parameter or a result. Each of `dimensions` lists its axes, outermost first."""

    name: str
    declared: str
    dimensions: Sequence[Sequence[str]] = ()
    leading: bool = False
    optional: bool = False
    mutable: bool = False
    result: bool = False
    like: str | None = None
    may_be: Sequence[str] = ()
    """The inputs of which it may be the very same view. If it is written, it may overlap nothing else."""

    @property
    def is_written(self) -> bool:
        return self.mutable or self.result

    def is_needed(self, passed: Container[str]) -> bool:
        """Whether a call must have it, given the tensors that were passed."""
        return self.like in passed if self.like else not self.optional


class Term(NamedTuple):
    """A part of a formula: a `constant`, an `attribute`, a `size`, or a function of two earlier terms."""

    kind: str
    value: Any = 0
    left: int = 0
    right: int = 0


class Axis(NamedTuple):
    """`term` numbers the term that computes its extent, unless the tensors give that."""

    name: str
    term: int | None = None
    declared: str = ""
    must_be_positive: bool = False


class Compute(NamedTuple):
    """Computes the extent of an axis."""

    axis: int


class Fit(NamedTuple):
    """If the tensor was passed, solves the one unknown axis of this dimension, or else checks it."""

    tensor: int
    dimension: int


class Plan(NamedTuple):
    """With every tensor passed, `steps` work in order. A step that lacks an extent is tried again later."""

    tensors: Sequence[Tensor] = ()
    axes: Sequence[Axis] = ()
    terms: Sequence[Term] = ()
    steps: Sequence[Compute | Fit] = ()


class ShapeError(ValueError):
    """A call's shapes do not fit.

    `argument` names the tensor, attribute or axis that does not fit, or the result that must be passed.
    """

    def __init__(self, message: str, argument: str) -> None:
        super().__init__(message)
        self.argument = argument


class Sizes(NamedTuple):
    """How sizes are compared. A framework whose sizes may be symbolic gives its own functions."""

    is_known: Callable[[Any], bool] = bool
    """False for a condition that cannot be decided yet."""
    may_assume: Callable[[Any], bool] = bool
    """True for a condition that cannot be decided yet, which it must then check at run time."""
    minimum: Callable[[Any, Any], Any] = min
    maximum: Callable[[Any, Any], Any] = max


_INTEGERS = Sizes()


class Extents:
    """The shape of `...` and the extent `of` every axis, from the passed tensors. Raises `ShapeError`."""

    def __init__(
        self,
        plan: Plan,
        shapes: Mapping[str, Sequence[Any]],
        attributes: Mapping[str, Any],
        sizes: Sizes = _INTEGERS,
    ) -> None:
        self._plan, self._shapes, self._attributes, self._sizes = plan, shapes, attributes, sizes
        self._passed = [tensor for tensor in plan.tensors if tensor.name in shapes]
        self._computed = [axis.name for axis in plan.axes if axis.term is not None]
        self._origins: dict[str, str] = {}
        self._has_empty_axes = False
        for tensor in self._passed:
            self._check_rank(tensor)
        self.leading = self._broadcast()
        self.of: dict[str, Any] = {LEADING: _product(self.leading, LEADING)}
        waiting = self._take_steps(plan.steps)
        if len(self.of) <= len(plan.axes):
            self._empty_unfixed_axes()
            waiting = self._take_steps(waiting)
        for step in waiting:
            if isinstance(step, Fit):
                tensor = plan.tensors[step.tensor]
                axes = tensor.dimensions[step.dimension]
                unknown = " and ".join(f"`{axis}`" for axis in axes if axis not in self.of)
                raise self._misfit(tensor, f"the arguments do not fix {unknown}{self._facts(axes, 'given')}")

    def shape_of(self, result: Tensor) -> tuple[Any, ...]:
        """The shape to allocate for a result that is needed."""
        if result.like:
            return tuple(self._shapes[result.like])
        named = (_product([self.of[axis] for axis in axes], result.name) for axes in result.dimensions)
        shape = (*(self.leading if result.leading else ()), *named)
        _check_rank_limit(result.name, shape)
        return shape

    def _misfit(self, tensor: Tensor, reason: str) -> ShapeError:
        shape = list(self._shapes[tensor.name])
        message = f"`{tensor.name}` has shape {shape}, which does not fit {tensor.declared}: {reason}"
        return ShapeError(message, tensor.name)

    def _facts(self, axes: Sequence[str], word: str) -> str:
        facts = [
            f"{axis} = {self.of[axis]}"
            + (f" (from `{self._origins[axis]}`)" if axis in self._origins else "")
            for axis in axes
            if axis in self.of
        ]
        return f", {word} {' and '.join(facts)}" if facts else ""

    def _check_rank(self, tensor: Tensor) -> None:
        shape, rank = self._shapes[tensor.name], len(tensor.dimensions)
        _check_rank_limit(tensor.name, shape)
        if len(shape) < rank or (len(shape) > rank and not tensor.leading):
            raise self._misfit(tensor, f"its rank must be {'at least ' * tensor.leading}{rank}")

    def _leading_of(self, tensor: Tensor) -> Sequence[Any]:
        shape = self._shapes[tensor.name]
        return shape[: len(shape) - len(tensor.dimensions)]

    def _are_equal(self, one: Sequence[Any], other: Sequence[Any]) -> bool:
        return len(one) == len(other) and all(map(self._sizes.may_assume, map(operator.eq, one, other)))

    def _broadcast(self) -> tuple[Any, ...]:
        having = [tensor for tensor in self._passed if tensor.leading and not tensor.like]
        sources = [tensor for tensor in having if not tensor.result] or having[:1]
        is_known, may_assume = self._sizes.is_known, self._sizes.may_assume
        leading: tuple[Any, ...] = ()
        for count, tensor in enumerate(sources):
            pairs = list(itertools.zip_longest(leading[::-1], self._leading_of(tensor)[::-1], fillvalue=1))
            if not all(is_known(a == 1) or is_known(b == 1) or may_assume(a == b) for a, b in pairs):
                names = ", ".join(f"`{earlier.name}`" for earlier in sources[:count])
                raise self._misfit(tensor, f"`...` does not broadcast with {list(leading)}, from {names}")
            leading = tuple(b if is_known(a == 1) else a for a, b in reversed(pairs))
        for tensor in self._passed:
            if tensor.like:
                self._check_likeness(tensor, tensor.like)
            elif (
                tensor.leading
                and tensor.is_written
                and not self._are_equal(self._leading_of(tensor), leading)
            ):
                raise self._misfit(tensor, f"it is written, so `...` must be all of {list(leading)}")
        return leading

    def _check_likeness(self, result: Tensor, source: str) -> None:
        if source not in self._shapes:
            raise ShapeError(f"`{result.name}` is like `{source}`, which was not passed", result.name)
        if not self._are_equal(self._shapes[result.name], self._shapes[source]):
            raise self._misfit(result, f"`{source}` has shape {list(self._shapes[source])}")

    def _take_steps(self, steps: Sequence[Compute | Fit]) -> Sequence[Compute | Fit]:
        """Gives those that still have to wait."""
        while True:
            left = [s for s in steps if not (self._fit(*s) if isinstance(s, Fit) else self._compute(*s))]
            if len(left) in (0, len(steps)):
                return left
            steps = left

    def _fit(self, number: int, dimension: int) -> bool:
        tensor = self._plan.tensors[number]
        if tensor.name not in self._shapes:
            return True
        axes = tensor.dimensions[dimension]
        size = self._shapes[tensor.name][dimension - len(tensor.dimensions)]
        unknown = [axis for axis in axes if axis not in self.of]
        known = _product([self.of[axis] for axis in axes if axis in self.of], tensor.name)
        if not unknown:
            if not self._sizes.may_assume(size == known):
                raise self._misfit(tensor, f"{size} must be {known}{self._facts(axes, 'since')}")
            return True
        if len(unknown) > 1 or unknown[0] in self._computed or self._sizes.is_known(known == 0):
            return False
        if not self._sizes.may_assume(size % known == 0):
            raise self._misfit(tensor, f"{size} must be a multiple of {known}{self._facts(axes, 'since')}")
        self.of[unknown[0]], self._origins[unknown[0]] = size // known, tensor.name
        return True

    def _compute(self, number: int) -> bool:
        axis = self._plan.axes[number]
        assert axis.term is not None
        if (extent := self._evaluate(axis.term, axis.name)) is None:
            return False
        if (term := self._plan.terms[axis.term]).kind == "attribute":
            self._origins[axis.name] = term.value
            if not self._sizes.may_assume(extent >= int(axis.must_be_positive)):
                raise ShapeError(f"`{term.value}` is {extent}, and an extent must be positive", term.value)
        elif self._has_empty_axes and not self._holder(axis.name, needed_too=True):
            extent = self._sizes.maximum(extent, 0)
        elif not self._sizes.may_assume(extent >= 0):
            message = f"the extent of `{axis.name}`, {axis.declared}, is {extent}, and may not be negative"
            raise ShapeError(message, axis.name)
        self.of[axis.name] = extent
        return True

    def _evaluate(self, number: int, axis: str) -> Any:
        """None while it needs an extent that is unknown."""
        term = self._plan.terms[number]
        if term.kind == "constant":
            return term.value
        if term.kind == "size":
            return self.of.get(term.value)
        if term.kind == "attribute":
            return self._attributes[term.value]
        if (a := self._evaluate(term.left, axis)) is None or (b := self._evaluate(term.right, axis)) is None:
            return None
        if term.kind in ("min", "max"):
            return self._sizes.minimum(a, b) if term.kind == "min" else self._sizes.maximum(a, b)
        if term.kind in ("floor_divide", "remainder") and self._sizes.is_known(b == 0):
            return 0
        return _in_range(_ARITHMETIC[term.kind](a, b), axis)

    def _holder(self, axis: str, needed_too: bool) -> Tensor | None:
        """The first tensor of the call that has the axis."""
        for tensor in self._plan.tensors:
            is_there = tensor.name in self._shapes or (needed_too and tensor.is_needed(self._shapes))
            if is_there and any(axis in axes for axes in tensor.dimensions):
                return tensor
        return None

    def _empty_unfixed_axes(self) -> None:
        """An axis that only absent tensors have is empty."""
        for name, term, *_ in self._plan.axes:
            if term is None and name not in self.of and not self._holder(name, needed_too=False):
                if result := self._holder(name, needed_too=True):
                    message = f"no argument fixes the extent of `{name}`; pass `{result.name}`"
                    raise ShapeError(message, result.name)
                self.of[name], self._has_empty_axes = 0, True


_ARITHMETIC = {
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "floor_divide": operator.floordiv,
    "remainder": operator.mod,
}


def _in_range(number: Any, owner: str) -> Any:
    if isinstance(number, int) and not -(2**63) <= number < 2**63:
        raise ShapeError(f"an extent of `{owner}` overflows 64 bits", owner)
    return number


def _product(factors: Sequence[Any], owner: str) -> Any:
    product = 1
    for factor in factors:
        product = _in_range(product * factor, owner)
    return product


def _check_rank_limit(name: str, shape: Sequence[Any]) -> None:
    if len(shape) > MAX_RANK:
        raise ShapeError(f"`{name}` has {len(shape)} dimensions; the limit is {MAX_RANK}", name)


class View(NamedTuple):
    """A tensor in memory. Its strides count bytes."""

    address: int
    shape: Sequence[int]
    strides: Sequence[int]
    element_bytes: int
    dtype: object

    def steps(self) -> list[tuple[int, int]]:
        """The stride and the last index of each dimension that has more than one."""
        return [(stride, size - 1) for stride, size in zip(self.strides, self.shape, strict=True) if size > 1]

    def bounds(self) -> tuple[int, int]:
        """Its lowest and its highest byte."""
        reaches = [stride * last for stride, last in self.steps()]
        below = sum(reach for reach in reaches if reach < 0)
        return self.address + below, self.address + sum(reaches) - below + self.element_bytes - 1

    def is_same_as(self, other: "View") -> bool:
        return (self.address, self.dtype, tuple(self.shape), self.steps()) == (
            (other.address, other.dtype, tuple(other.shape), other.steps())
        )


def check_overlaps(plan: Plan, views: Mapping[str, View]) -> None:
    """Raises `ValueError` if a written tensor may share memory with itself or with another."""
    used = {each.name: views[each.name] for each in plan.tensors if each.name in views}
    bounds = {name: view.bounds() for name, view in used.items() if 0 not in view.shape}
    for tensor in reversed(plan.tensors):
        if not tensor.is_written or tensor.name not in bounds:
            continue
        view, (first, last), opening = used[tensor.name], bounds[tensor.name], f"`{tensor.name}` is written"
        if (answer := _overlaps_itself(view)) is None:
            raise ValueError(f"{opening}, and its elements may share their memory{_TOO_INTRICATE}")
        if answer:
            raise ValueError(f"{opening}, but some of its elements share their memory")
        for name, (other_first, other_last) in bounds.items():
            if name == tensor.name or last < other_first or other_last < first:
                continue
            if name in tensor.may_be and view.is_same_as(used[name]):
                continue
            if (answer := _overlap(view, used[name], other_last - first)) is None:
                raise ValueError(f"{opening}, and may overlap `{name}`{_TOO_INTRICATE}")
            if answer:
                hint = " without being the very same view" * (name in tensor.may_be)
                raise ValueError(f"{opening}, but overlaps `{name}`{hint}")


def _overlap(a: View, b: View, distance: int) -> bool | None:
    # Steps up from the first byte of one, and down from the last of the other, must meet.
    steps = a.steps() + b.steps()
    unit = math.gcd(a.element_bytes, b.element_bytes, distance + 1, *(stride for stride, _ in steps))
    steps += [(unit, view.element_bytes // unit - 1) for view in (a, b)]
    return _is_sum([(stride // unit, last) for stride, last in steps], distance // unit)


def _overlaps_itself(view: View) -> bool | None:
    unit = math.gcd(view.element_bytes, *(stride for stride, _ in view.steps()))
    steps = [(abs(stride) // unit, last) for stride, last in view.steps()]
    steps += [(1, view.element_bytes // unit - 1)] * (unit < view.element_bytes)
    # Two elements that coincide differ first in some dimension, and the later ones make up for that.
    for place, (stride, last) in enumerate(steps):
        later = steps[place + 1 :]
        if (target := sum(each * most for each, most in later) - stride) >= 0:
            answer = _is_sum([(stride, last - 1), *((each, 2 * most) for each, most in later)], target)
            if answer is not False:
                return answer
    return False


def _is_sum(steps: Sequence[tuple[int, int]], target: int) -> bool | None:
    """Whether `target` is a sum of strides, each taken at most so many times. None if the search gives up."""
    counts: dict[int, int] = {}
    for stride, most in steps:
        if stride and most:
            counts[abs(stride)] = counts.get(abs(stride), 0) + most
    strides = [*sorted(counts, reverse=True), 0, 0]
    mosts = [counts.get(stride, 0) for stride in strides]
    reaches = [sum(map(operator.mul, strides[i:], mosts[i:])) for i in range(len(strides))]
    divisors = [math.gcd(*strides[i:]) for i in range(len(strides))]
    effort = _SEARCH_STEPS

    # It looks only for the sum that prefers large strides, so none in which some of the next stride could be
    # traded for more of this one. That keeps the search short however long the dimensions are.
    def search(i: int, target: int, most: int) -> bool:
        nonlocal effort
        if target <= 0 or target > reaches[i] or target % divisors[i]:
            return target == 0
        stride, smaller, common = strides[i], strides[i + 1], math.gcd(strides[i], strides[i + 1])
        for times in range(min(most, target // stride), -1, -1):
            if (effort := effort - 1) < 0:
                break
            can_trade = times + smaller // common <= mosts[i]
            most_next = min(mosts[i + 1], stride // common - 1) if can_trade else mosts[i + 1]
            if (rest := target - times * stride) > most_next * smaller + reaches[i + 2]:
                break
            if search(i + 1, rest, most_next):
                return True
        return False

    return search(0, target, mosts[0]) or (None if effort < 0 else False)
