"""One call of an op, and the judgement of what a kernel makes of it."""

import math
from collections.abc import Callable, Container, Mapping
from typing import Any

import numpy as np
from attrs import field, frozen

from opdsl.model import Instance, Op, Parameter
from opdsl.runtime.arrays import NUMPY_DTYPES, Array, widen
from opdsl.runtime.binding import bind
from opdsl.runtime.interpreter import Interpreter
from opdsl.runtime.reference import ReferenceTarget
from opdsl.runtime.target import Call, Number
from opdsl.verify.allowed import Allowed
from opdsl.verify.memory import MARKER, Memory, NumpyMemory, Placed, lay_out


@frozen(eq=False)
class Case:
    """The arguments of one call, with the memory around them."""

    name: str
    op: Op = field(repr=lambda op: op.name)
    instance: Instance
    attributes: Mapping[str, Number]
    tensors: Mapping[str, Placed] = field(
        repr=lambda tensors: repr({n: t.layout for n, t in tensors.items()})
    )
    """Those that are passed."""

    def keywords(self, tensors: Mapping[str, Any]) -> dict[str, Any]:
        """The arguments. A type parameter is among them only if no passed tensor has it as its dtype."""
        given = {str(self.op.parameter(name).element) for name in tensors}
        by_name = {name: str(dtype) for name, dtype in self.instance.items() if name not in given}
        return {**tensors, **self.attributes, **by_name}

    @property
    def points(self) -> int:
        return points(self.op, self.bound().extents)

    def bound(self) -> Call:
        """As the reference sees it."""
        entry = {name: placed.values for name, placed in self.tensors.items()}
        return bind(self.op, ReferenceTarget(), (), self.keywords(entry))


def dense_case(name: str, op: Op, instance: Instance, inputs: Mapping[str, Array]) -> Case:
    """A call on these inputs, and on results that are row-major too. Attributes have their defaults."""
    tensors = {
        each: Placed.holding(values, lay_out(values.shape), written=op.parameter(each).mutable)
        for each, values in inputs.items()
    }
    allocated = Case(name, op, instance, {}, tensors).bound().tensors
    results = {each: array for each, array in allocated.items() if each not in inputs}
    blanks = {each: Placed.blank(array.dtype, lay_out(array.shape)) for each, array in results.items()}
    return Case(name, op, instance, {}, tensors | blanks)


def points(op: Op, extents: Mapping[str, int]) -> int:
    """The elements of the largest tensor or value: a measure of the work in a call."""
    assert op.body is not None
    spans = {value.axes for value in op.body.values} | {tensor.shape.axes for tensor in op.tensors}
    spans |= {tuple(write.axes(op.parameter(write.tensor), op.body.values)) for write in op.body.writes}
    return max((math.prod(extents[axis] for axis in axes) for axes in spans), default=1)


@frozen(eq=False)
class Effects:
    """What a call did."""

    fault: str | None = None
    """One that needs no look at the values."""
    hangs: bool = False
    buffers: Mapping[str, Array] = field(factory=dict)
    """The memory of each tensor that was passed."""
    allocated: Mapping[str, Array] = field(factory=dict)


@frozen
class Tally:
    """Elements that were written, by what was asked of them."""

    exact: int = 0
    bounded: int = 0
    unjudged: int = 0

    @property
    def elements(self) -> int:
        return self.exact + self.bounded + self.unjudged

    def __add__(self, other: "Tally") -> "Tally":
        return Tally(self.exact + other.exact, self.bounded + other.bounded, self.unjudged + other.unjudged)


@frozen
class Verdict:
    """What was wrong with a call, or else how much of it was judged."""

    fault: str | None = None
    tallies: Mapping[str, Tally] = field(factory=dict)
    """By written tensor."""

    @property
    def exact(self) -> int:
        return sum(tally.exact for tally in self.tallies.values())

    @property
    def bounded(self) -> int:
        return sum(tally.bounded for tally in self.tallies.values())

    @property
    def unjudged(self) -> int:
        return sum(tally.unjudged for tally in self.tallies.values())


def judge(case: Case, function: Callable[..., Any], memory: Memory | None = None) -> Verdict:
    """Any exception of the function's own is passed on."""
    return assess(case, Allowed(case.bound()), _effects(case, function, memory or NumpyMemory()))


def effects_or_error(case: Case, function: Callable[..., Any], memory: Memory) -> Effects:
    try:
        return _effects(case, function, memory)
    except Exception as error:
        return Effects(f"it raises {type(error).__name__}: {error}")


def _effects(case: Case, function: Callable[..., Any], memory: Memory) -> Effects:
    """Calls the function on a copy of the case."""
    copies = {placed: memory.upload(placed.buffer, placed.layout) for placed in case.tensors.values()}
    views = {name: copies[placed][1] for name, placed in case.tensors.items()}
    returned = function(**case.keywords(views))
    buffers = {name: memory.download(name, copies[placed][0]) for name, placed in case.tensors.items()}
    for name, placed in case.tensors.items():
        if placed.layout.far:
            placed.layout.view(buffers[name])[...] = views[name]

    results, allocated = returned if isinstance(returned, tuple) else (returned,), {}
    if case.op.results and len(results) != len(case.op.results):
        return Effects(f"it returns {len(results)} results, and not {len(case.op.results)}")
    for result, tensor in zip(case.op.results, results, strict=False):
        if result.name not in views and _is_allocated(result, views):
            allocated[result.name] = memory.download(result.name, tensor)
        elif tensor is not views.get(result.name):
            return Effects(f"it does not return `{result.name}` as it was passed")
    return Effects(buffers=buffers, allocated=allocated)


def _is_allocated(result: Parameter, passed: Container[str]) -> bool:
    return result.like in passed if result.like else not result.optional


def assess(case: Case, allowed: Allowed, effects: Effects) -> Verdict:
    if effects.fault:
        return Verdict(effects.fault)
    passed = {name: placed.layout.view(effects.buffers[name]) for name, placed in case.tensors.items()}
    found = {**passed, **effects.allocated}
    tallies: dict[str, Tally] = {}
    for tensor in case.op.written:
        if tensor.name in found:
            verdict = _compare(allowed, tensor, found[tensor.name])
            if verdict.fault:
                return verdict
            tallies |= verdict.tallies
    strays = (_stray_write(case, name, buffer) for name, buffer in effects.buffers.items())
    return Verdict(next(filter(None, strays), None), tallies)


def _compare(allowed: Allowed, tensor: Parameter, found: Array) -> Verdict:
    call = allowed.call
    dtype, shape = call.instance.resolve(tensor.element), call.tensors[tensor.name].shape
    if (found.dtype, found.shape) != (NUMPY_DTYPES[dtype], shape):
        return Verdict(f"`{tensor.name}` is {found.dtype}{list(found.shape)}, and not {dtype}{list(shape)}")
    limits, values = allowed.passed(tensor), widen(found)
    with np.errstate(all="ignore"):
        wrong = ~(limits.holds(values) | limits.free) | allowed.breaks_a_scatter(tensor, found)
        bounded = int((limits.is_wide & ~limits.free).sum())
    if found.dtype == bool:
        wrong |= found.view(np.uint8) > 1  # Still a marker.
    if not wrong.any():
        unjudged = int(limits.free.sum())
        return Verdict(None, {tensor.name: Tally(found.size - bounded - unjudged, bounded, unjudged)})
    at = tuple(map(int, np.argwhere(wrong)[0]))
    expected = Interpreter(call).passed(tensor)[at]
    leeway = f" (allowed: {limits.low[at]!s} to {limits.high[at]!s})" if limits.is_wide[at] else ""
    if (limits.holds(values) | limits.free)[at]:
        leeway = " (allowed: the bits of a value that is scattered there, or else those that it had)"
    is_marker = found.itemsize > 1 and set(found[at].tobytes()) == {MARKER}
    shown = "not written" if is_marker else str(values[at])
    return Verdict(
        f"{tensor.name}{list(at)} is {shown}, and the reference gives {expected!s}{leeway}; "
        f"{wrong.sum()} of {found.size} are wrong"
    )


def _stray_write(case: Case, name: str, after: Array) -> str | None:
    placed = case.tensors[name]
    bits = f"u{after.itemsize}"
    changed = after.view(bits) != placed.buffer.view(bits)
    owners = [tensor.name for tensor in case.op.written if case.tensors.get(tensor.name) is placed]
    if owners:
        placed.layout.view(changed)[...] = False
    if not changed.any():
        return None
    distance = int(changed.argmax()) - placed.layout.offset
    what = f"a marker beside `{owners[0]}`" if owners else f"the memory of the input `{name}`"
    return f"it writes to {what}, at offset {distance} from the tensor's first element"
