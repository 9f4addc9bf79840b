"""Which way a stage's vectors run if its tensors lie as they are declared, and how each operand then moves.

The aligned kernels are compiled for that. The runtime takes them whenever a call bears it out.
"""

import math
from collections import Counter
from collections.abc import Container, Sequence
from enum import StrEnum
from typing import NamedTuple, TypeAlias

from opdsl.api import DType, Extent, Formula
from opdsl.api import body as nodes
from opdsl.api import kernel as k
from opdsl_emitters.hip.unrolling import LONGEST_SELECTION
from opdsl_emitters.hip.work import is_draw

Memory: TypeAlias = k.Load | k.Gather | k.Store

VECTOR_BYTES = 16
_DRAWS_PER_CHUNK = 8
_MOST_MEMBERS, _MOST_MEMBER_AXES = 32, 5


class Motion(StrEnum):
    """How an operand's address changes from one element of an aligned chunk to the next."""

    NONE = "none"
    VECTOR = "vector"
    REVERSED = "reversed"
    STRIDED = "strided"


class Subscript(NamedTuple):
    """One axis of a gather or a scatter."""

    axis: str
    affine: k.Affine | None
    position: k.Step


def subscripts_of(item: Memory) -> list[Subscript]:
    if isinstance(item, k.Gather):
        return list(map(Subscript, item.indexed, item.affine, item.operands))
    return (
        list(map(Subscript, item.indexed, item.affine, item.positions)) if isinstance(item, k.Scatter) else []
    )


def _width_for_draws(stage: k.Stage) -> int:
    """A chunk's draws share their round keys. Stores of two vectors would lose more than that saves."""
    draws = sum(map(is_draw, stage.steps))
    return _DRAWS_PER_CHUNK // draws if draws and not any(map(stage.varies, stage.stores)) else 1


def _as_extent(step: k.Step) -> Extent | None:
    """If the host can compute it."""
    match step:
        case k.Immediate(value=int(value)):
            return value
        case k.Attribute(parameter=name) if step.dtype.is_integer:
            return name
        case k.Size(of=axes):
            return nodes.Size(axes)
        case k.Cast(to=DType.I64, operands=(source,)):
            return _as_extent(source)
        case k.Apply(dtype=DType.I64, function="add" | "subtract" | "multiply" | "floor_divide" as function):
            first, second = map(_as_extent, step.operands)
            return None if first is None or second is None else Formula(function, (first, second))
    return None


class Vectors:
    """The axis along which a stage's aligned chunks lie, and their width."""

    def __init__(self, kernel: k.Kernel, stage: k.Stage, ranked: Container[k.Step | k.Store]) -> None:
        self.op = kernel.op
        self.layouts = {tensor.name: tensor.shape.axes for tensor in self.op.tensors}
        # A copy is seldom made.
        self.layouts |= {
            t.name: self.layouts[t.copy.tensor] if t.copy else t.axes for t in kernel.temporaries
        }
        loads = [step for step in stage.steps if isinstance(step, k.Load | k.Gather) and step not in ranked]
        stores = [each for each in stage.stores if not (isinstance(each, k.PartialSums) or each in ranked)]
        items: list[Memory] = ([*loads, *stores] if stage.inner else [*stores, *loads]) or [*stage.stores]
        most = max(len(item.axes) for item in items)
        largest = [item for item in items if len(item.axes) == most]
        votes = Counter(axis for item in largest or items if (axis := self.fastest(item)[0]))
        domain = stage.outer + stage.inner
        self.axis = (
            None
            if stage.broadcast
            else next((axis for axis, _ in votes.most_common() if axis in domain), None)
        )
        sizes = (self.vector_step(item) for item in largest if self.motion(item) is not Motion.NONE)
        step_bytes = max(sizes, default=max(item.access.dtype.size for item in largest))
        # If a work-item stored two records that each fill a vector, each store would fill half a sector.
        fills_vectors = not stage.inner and any(self.vector_step(each) >= VECTOR_BYTES for each in stores)
        self.width = max(1 if fills_vectors else 2, VECTOR_BYTES // step_bytes)
        if self.axis in stage.inner:
            self.width = max(self.width, _width_for_draws(stage))
        row_length = self.op.constant_extent(stage.inner[0]) if stage.inner == (self.axis,) else None
        if row_length and row_length % 2 == 0:
            self.width = math.gcd(self.width, row_length)  # So that a row is whole vectors.
        self.groups = self._groups(stage, loads)
        """The quotients of the index that an aligned chunk has only one of, each with its divisor."""
        self._varying: set[k.Step] = set()
        for step in filter(self._changes, stage.steps):
            self._varying.add(step)

    def member_axes(self, access: k.Access) -> dict[str, int]:
        """The fixed axes whose slices are declared side by side, the innermost first, with their extents."""
        found: dict[str, int] = {}
        for axis in self.layouts[access.tensor][: -_MOST_MEMBER_AXES - 1 : -1]:
            extent = self.op.constant_extent(axis) or 0
            is_short = extent <= LONGEST_SELECTION and extent * math.prod(found.values()) <= _MOST_MEMBERS
            if not (is_short and axis in dict(access.fixed)):
                break
            found[axis] = extent
        return found

    def members(self, access: k.Access) -> int:
        return math.prod(self.member_axes(access).values())

    def fastest(self, item: Memory) -> tuple[str | None, Motion]:
        """The axis of the stage along which its elements are declared as neighbours, members aside."""
        members = self.member_axes(item.access)
        layout = [axis for axis in self.layouts[item.access.tensor] if axis not in members]
        if layout and layout[-1] in item.access.axes:
            return layout[-1], Motion.VECTOR
        windows = {axis.name for axis in self.op.axes if axis.is_local}
        for axis, affine, _ in subscripts_of(item):
            units = (
                [pair for pair in affine.factors if pair[1] in (1, -1)]
                if affine and axis == layout[-1]
                else []
            )
            if units:
                source, factor = min(units, key=lambda pair: (pair[0] != axis, pair[0] in windows))
                return source, Motion.VECTOR if factor == 1 else Motion.REVERSED
        return None, Motion.NONE

    def motion(self, item: Memory) -> Motion:
        """That of its address, apart from computed positions."""
        strided = [axis for each in subscripts_of(item) if each.affine for axis, _ in each.affine.factors]
        if self.axis not in (*item.access.axes, *strided):
            return Motion.NONE
        axis, motion = self.fastest(item)
        return (
            motion if axis == self.axis and [*item.access.axes, *strided].count(axis) == 1 else Motion.STRIDED
        )

    def vector_step(self, item: Memory) -> int:
        """The bytes from one element of a vector to the next, as far as they limit its length."""
        members = self.members(item.access)
        return item.access.dtype.size * (members & -members)

    def varies(self, step: k.Step) -> bool:
        """Whether it may differ among the elements of an aligned chunk."""
        return step in self._varying

    def counts_up(self, step: k.Step) -> bool:
        """Whether it is an i64 that rises by one from each element of an aligned chunk to the next."""
        while isinstance(step, k.Apply) and step.function in ("add", "subtract"):
            first, second = step.operands
            if self.varies(second) and (self.varies(first) or step.function == "subtract"):
                return False
            step = second if self.varies(second) else first
        return isinstance(step, k.Index) and step.axis == self.axis

    def _groups(self, stage: k.Stage, loads: Sequence[k.Step]) -> dict[k.Step, Extent]:
        """A length that only a call gives is taken to be whole chunks where it picks a whole tensor's scale.

        Without such a tensor, it is likelier to repeat by 2 or 3.
        """
        is_scaled = any(
            isinstance(each, k.Load) and each.axes >= {*stage.outer, *stage.inner} for each in loads
        )
        picking = stage.needed_for(each for each in loads if is_scaled and isinstance(each, k.Gather))
        found: dict[k.Step, Extent] = {}
        for step in stage.steps:
            match step:
                case k.Apply(function="floor_divide", operands=(k.Index(axis=self.axis), divisor)):
                    length = _as_extent(divisor)
                    if isinstance(length, int):
                        if length > 0 and length % self.width == 0:
                            found[step] = length
                    elif length is not None and step in picking:
                        found[step] = length
        return found

    def _changes(self, step: k.Step) -> bool:
        match step:
            case _ if step in self.groups:
                return False
            case k.Apply() | k.Cast() | k.ToBits() | k.FromBits():
                return any(map(self.varies, step.operands))
            case k.Gather():
                computed = (each.position for each in subscripts_of(step) if not each.affine)
                return self.motion(step) is not Motion.NONE or any(map(self.varies, computed))
        return self.axis in step.axes
