"""Which elements of a tensor its writes have reached."""

import itertools
import math
from collections.abc import Mapping

from opdsl.diagnostics import Reporter, Span, fault
from opdsl.model import Op, Parameter
from opdsl.model.body import Store

Fixed = Mapping[str, int]


class Coverage:
    """Follows the writes and the reads of an op's targets, statement by statement."""

    def __init__(self, op: Op) -> None:
        self.op = op
        self.slices: dict[str, list[Fixed]] = {tensor.name: [] for tensor in op.written}
        """Those that plain writes have reached so far, by target."""
        self.written: set[str] = set()
        self.incomplete = {result.name for result in op.results}
        self.read: dict[str, Span] = {}
        """Where each result or local target is first read."""
        self.doubtful: set[str] = set()
        """Targets of faulty statements: nothing more is said about how much of them is written."""
        self._inputs = {tensor.name for tensor in op.inputs}

    def require_unwritten(self, tensor: str, fixed: Fixed, span: Span) -> None:
        for earlier in self.slices[tensor]:
            if _overlap(earlier, fixed):
                message = f"{show_slice(tensor, {**earlier, **fixed})} is written twice"
                raise fault(span, "written-twice", message, "name steps with `let`")

    def note_write(self, write: Store) -> None:
        if (read := self.read.get(write.tensor)) and write.tensor not in self.doubtful:
            message = f"`{write.tensor}` is read before its last write"
            hint = f"the write at {write.span} must come first; `+=` adds to what is there"
            raise fault(read, "read-before-write", message, hint)
        self.written.add(write.tensor)
        if write.scattered or write.adds:
            self.incomplete.discard(write.tensor)
        else:
            self.slices[write.tensor].append(dict(write.fixed))

    def note_read(self, tensor: Parameter, span: Span) -> None:
        if tensor.like:
            message = f"`{tensor.name}` is summed down to the shape of `{tensor.like}`, and so cannot be read"
            raise fault(span, "not-readable", message, "name its value with `let`, and read that")
        if gap := self.gap(tensor.name):
            message = f"`{tensor.name}` is read before all of it is written"
            raise fault(span, "read-before-write", message, f"write {gap} first")
        if tensor.name not in self._inputs:
            self.read.setdefault(tensor.name, span)

    def report_gaps(self, reporter: Reporter) -> None:
        for result in self.op.results:
            if gap := self.gap(result.name):
                reporter.error(result.span, "unwritten", f"{gap} is never written")
        for tensor in self.op.inputs:
            if tensor.mutable and tensor.name not in self.written | self.doubtful:
                reporter.warning(tensor.span, "unwritten", f"`{tensor.name}` is `mut`, and never written")

    def gap(self, tensor: str) -> str | None:
        """A slice of a result that is yet to be written."""
        if tensor not in self.incomplete or tensor in self.doubtful:
            return None
        if (gap := _find_gap(self.op, self.slices[tensor])) is not None:
            return show_slice(tensor, gap)
        self.incomplete.remove(tensor)
        return None


def show_slice(tensor: str, fixed: Fixed) -> str:
    subscripts = ", ".join(f"{axis} = {position}" for axis, position in fixed.items())
    return f"`{tensor}[{subscripts}]`" if fixed else f"`{tensor}`"


def _overlap(a: Fixed, b: Fixed) -> bool:
    return all(b.get(axis, position) == position for axis, position in a.items())


def _extent(op: Op, axis: str) -> int:
    extent = op.constant_extent(axis)
    assert extent is not None
    return extent


def _covers(op: Op, writes: list[Fixed], axes: list[str]) -> bool:
    """Since writes do not overlap, it is enough to count."""
    reached = sum(math.prod(_extent(op, axis) for axis in axes if axis not in fixed) for fixed in writes)
    return reached == math.prod(_extent(op, axis) for axis in axes)


def _find_gap(op: Op, writes: list[Fixed]) -> dict[str, int] | None:
    """A slice that none of the writes reaches, or None if they reach every element."""
    axes = list(dict.fromkeys(axis for fixed in writes for axis in fixed))
    if _covers(op, writes, axes):
        return None
    gap: dict[str, int] = {}
    while writes:
        axis = axes.pop(0)
        for position in itertools.count():
            inside = [fixed for fixed in writes if fixed.get(axis, position) == position]
            if not _covers(op, inside, axes):
                gap[axis], writes = position, inside
                break
    return gap
