"""A body's values to scalar steps: slices move into the loads, and short sliced axes are unrolled."""

import itertools
import math
from collections.abc import Iterable, Iterator
from typing import Any, TypeAlias, TypeVar

from opdsl import limits
from opdsl.diagnostics import fault
from opdsl.lower import kernel as k
from opdsl.lower.means import centering_means
from opdsl.lower.slicing import SlicePlan
from opdsl.lower.temporaries import Temporaries
from opdsl.model import DType, Instance, Op, Parameter, infer_types
from opdsl.model import body as nodes

_Fixed: TypeAlias = tuple[tuple[str, int], ...]
"""Positions on some axes, sorted by axis."""
_Use: TypeAlias = tuple[nodes.ValueId, _Fixed]
_S = TypeVar("_S", bound=k.Step)

_UNROLLED_EXTENT = 8
_UNROLLED_COPIES = 16
_COMBINE = {
    "sum": "add",
    "prod": "multiply",
    "amax": "max",
    "amin": "min",
    "any": "logical_or",
    "all": "logical_and",
}


def lower_body(op: Op, instance: Instance, temporaries: Temporaries) -> tuple[list[k.Step], list[k.Store]]:
    """Steps, operands first, and stores; not yet divided into stages."""
    lowering = _Lowering(op, instance, temporaries)
    stores = lowering.run()
    return list(lowering.steps.values()), stores


class _Lowering:
    def __init__(self, op: Op, instance: Instance, temporaries: Temporaries) -> None:
        assert op.body is not None
        self.op = op
        self.body = op.body
        self.instance = instance
        self.types = infer_types(op, instance)
        self.centering = centering_means(op.body)
        self.steps: dict[tuple[Any, ...], k.Step] = {}
        self.lowered: dict[_Use, k.Step] = {}
        self.name: str | None = None
        self.unrolled = {axis for axis in self.sliced_axes() if 0 < self.extent(axis) <= _UNROLLED_EXTENT}
        self.temporaries = temporaries
        self.slicing = SlicePlan(op, lambda v: (each for each, _ in self.operands(v, {})), _UNROLLED_COPIES)

    def sliced_axes(self) -> Iterator[str]:
        """One work-item takes all positions of such an axis, so it can read them all before it writes any."""
        for item in (*self.body.writes, *(value.node for value in self.body.values)):
            if isinstance(item, nodes.Store | nodes.Load):
                yield from dict(item.fixed)
            elif isinstance(item, nodes.Slice):
                yield item.axis

    def extent(self, axis: str) -> int:
        """0 unless it is constant."""
        return self.op.constant_extent(axis) or 0

    def unroll(self, axes: tuple[str, ...]) -> list[dict[str, int]]:
        chosen: list[str] = []
        for axis in axes:
            if axis in self.unrolled and math.prod(map(self.extent, [*chosen, axis])) <= _UNROLLED_COPIES:
                chosen.append(axis)
        positions = itertools.product(*(range(self.extent(axis)) for axis in chosen))
        return [dict(zip(chosen, each, strict=True)) for each in positions]

    def use(self, value: nodes.ValueId, fixed: dict[str, int]) -> _Use:
        axes = self.body.values[value].axes
        return value, tuple(sorted(pair for pair in fixed.items() if pair[0] in axes))

    def run(self) -> list[k.Store]:
        targets = []
        for write in self.body.writes:
            free = (a for a in self.op.parameter(write.tensor).shape.axes if a not in dict(write.fixed))
            targets += [(write, dict(write.fixed) | fixed) for fixed in self.stored_slices(write.value, free)]

        # A backward sweep finds the slices that each value is needed at; a forward one builds them.
        needed: list[dict[_Fixed, None]] = [{} for _ in self.body.values]
        for write, fixed in targets:
            needed[write.value][self.use(write.value, fixed)[1]] = None
        count, most = 0, _UNROLLED_COPIES * limits.EXPANSION
        reloaded: dict[nodes.ValueId, list[_Fixed]] = {}
        for value in reversed(range(len(needed))):
            if value in self.slicing.kept and needed[value]:
                reloaded[value] = list(needed[value])
                parts = self.stored_slices(value, self.body.values[value].axes)
                needed[value] = {self.use(value, part)[1]: None for part in parts}
            if (count := count + len(needed[value])) > most:
                message = f"with a term for each slice of each value, this op has over {most:,} terms"
                raise fault(self.op.span, "limit", message, "split it into several ops")
            for at in needed[value]:
                for operand, operand_at in self.operands(value, dict(at)):
                    needed[operand][operand_at] = None
        stores = []
        for value, slices in enumerate(needed):
            for at in slices:
                operands = [self.lowered[use] for use in self.operands(value, dict(at))]
                self.lowered[value, at] = self.lower(value, dict(at), operands)
            if value in reloaded:
                stores += self.keep(value, list(slices), reloaded[value])
        self.name = None
        return stores + [self.store(write, fixed) for write, fixed in targets]

    def stored_slices(self, value: nodes.ValueId, axes: Iterable[str]) -> list[dict[str, int]]:
        return self.unroll(self.slicing.best_to_unroll(value, axes))

    def keep(self, value: nodes.ValueId, computed: list[_Fixed], used: list[_Fixed]) -> list[k.Store]:
        """Stores a value in a temporary, from which its users then load their slices."""
        whole = self.temporaries.add(self.lowered[value, computed[0]].dtype, self.body.values[value].axes)

        def part(at: _Fixed) -> k.Access:
            return k.Access(whole.tensor, whole.dtype, tuple(a for a in whole.axes if a not in dict(at)), at)

        stores = [k.Store(part(at), self.lowered[value, at]) for at in computed]
        for at in used:
            self.lowered[value, at] = self.make(k.Load, whole.dtype, own=part(at).axes, access=part(at))
        return stores

    def operands(self, value: nodes.ValueId, fixed: dict[str, int]) -> list[_Use]:
        if self.types[value].constant is not None:
            return []
        match node := self.body.values[value].node:
            case nodes.Slice(operand, axis, position):
                return [self.use(operand, fixed | {axis: position})]
            case nodes.Reduce(_, (operand,), axes):
                return [self.use(operand, fixed | part) for part in self.unroll(axes)]
            case nodes.Stored(tensor):
                return [self.use(w.value, fixed | dict(w.fixed)) for w in self.writes_to(tensor, fixed)]
        return [self.use(operand, fixed) for operand in nodes.operands_of(node)]

    def writes_to(self, tensor: str, fixed: dict[str, int]) -> list[nodes.Store]:
        writes = (write for write in self.body.writes if write.tensor == tensor)
        return [w for w in writes if all(fixed.get(axis, position) == position for axis, position in w.fixed)]

    def lower(self, value: nodes.ValueId, fixed: dict[str, int], operands: list[k.Step]) -> k.Step:
        node, typing = self.body.values[value].node, self.types[value]
        if typing.constant is not None:
            self.name = self.body.values[value].name
            return self.immediate(typing.constant, typing.result)
        self.name = None
        if isinstance(node, nodes.Reduce):
            operands = [self.cast(operand, typing.operands[0]) for operand in operands]
        elif isinstance(node, nodes.Apply | nodes.Load):
            operands = [self.cast(*pair) for pair in zip(operands, typing.operands, strict=True)]
        self.name = self.body.values[value].name
        match node:
            case nodes.Attribute(name):
                return self.make(k.Attribute, typing.result, parameter=name)
            case nodes.Present(tensor):
                return self.make(k.Present, DType.BOOL, tensor=tensor)
            case nodes.Size(axes):
                return self.size(axes)
            case nodes.Index(axis):
                return self.index(axis, fixed)
            case nodes.Load():
                return self.read(node, fixed, operands)
            case nodes.Stored(tensor):
                return self.stored(self.op.parameter(tensor), fixed, operands)
            case nodes.Slice(_, axis, position):
                return self.zero_outside(operands[0], axis, position)
            case nodes.Cast(_, element):
                return self.cast(operands[0], self.instance.resolve(element))
            case nodes.Apply("floor" | "ceil" | "round") if not typing.result.is_float:
                return operands[0]
            case nodes.Apply("fma") if not typing.result.is_float:
                product = self.apply("multiply", typing.result, *operands[:2])
                return self.apply("add", typing.result, product, operands[2])
            case nodes.Apply(function):
                return self.apply(function, typing.result, *operands)
            case nodes.Reduce("mean"):
                return self.mean(node, operands, is_centering=value in self.centering)
            case nodes.Reduce(function):
                return self.reduce(function, node, operands)
        raise AssertionError(node)

    def make(
        self, kind: type[_S], dtype: DType, *operands: k.Step, own: tuple[str, ...] = (), **fields: Any
    ) -> k.Step:
        """The one step of that description."""
        # By repr, since 0.0 equals -0.0 and a NaN does not equal itself.
        key = (kind, dtype, operands, *(repr(v) if isinstance(v, float) else v for v in fields.values()))
        if key not in self.steps:
            axes = frozenset(own).union(*(operand.axes for operand in operands)) - fields.get(
                "over", frozenset()
            )
            self.steps[key] = kind(dtype=dtype, axes=axes, operands=operands, name=self.name, **fields)
        return self.steps[key]

    def immediate(self, number: bool | int | float, dtype: DType) -> k.Step:
        if dtype is DType.F32 and isinstance(number, int):
            # Rounding to odd on the way through a Python float keeps the rounding to f32 the only one.
            spacing = 1 << max(number.bit_length() - 52, 0)
            number = (number // spacing | (number % spacing != 0)) * spacing
        convert = bool if dtype is DType.BOOL else float if dtype.is_float else int
        return self.make(k.Immediate, dtype, value=convert(number))

    def apply(self, function: str, dtype: DType, *operands: k.Step) -> k.Step:
        return self.make(k.Apply, dtype, *operands, function=function)

    def cast(self, step: k.Step, to: DType) -> k.Step:
        if step.dtype is to or (isinstance(step, k.Cast) and step.to is to):
            return step
        return self.make(k.Cast, to.compute, step, to=to)

    def size(self, axes: tuple[str, ...]) -> k.Step:
        if 0 < (count := math.prod(map(self.extent, axes))) < 2**63:
            return self.immediate(count, DType.I64)
        return self.make(k.Size, DType.I64, of=axes)

    def index(self, axis: str, fixed: dict[str, int]) -> k.Step:
        if axis in fixed:
            return self.immediate(fixed[axis], DType.I64)
        return self.make(k.Index, DType.I64, own=(axis,), axis=axis)

    def access(self, tensor: Parameter, fixed: dict[str, int], indexed: tuple[str, ...] = ()) -> k.Access:
        declared = [axis for axis in tensor.shape.axes if axis not in indexed]
        free = tuple(axis for axis in declared if axis not in fixed)
        positions = tuple((axis, fixed[axis]) for axis in declared if axis in fixed)
        return k.Access(tensor.name, self.instance.resolve(tensor.element), free, positions, tensor.optional)

    def read(self, node: nodes.Load, outside: dict[str, int], indices: list[k.Step]) -> k.Step:
        tensor = self.op.parameter(node.tensor)
        fixed = outside | dict(node.fixed)
        gathered = {axis: index for (axis, _), index in zip(node.gathered, indices, strict=True)}
        for axis in tensor.shape.axes:
            # Only at run time is it known whether such a position is in range.
            if axis in fixed and axis not in gathered and not self.extent(axis):
                gathered[axis] = self.immediate(fixed[axis], DType.I64)
        access = self.access(tensor, fixed, tuple(gathered))
        if not gathered:
            return self.make(k.Load, access.dtype.compute, own=access.axes, access=access)
        return self.make(
            k.Gather,
            access.dtype.compute,
            *gathered.values(),
            own=access.axes,
            access=access,
            indexed=tuple(gathered),
        )

    def zero_outside(self, step: k.Step, axis: str, position: int) -> k.Step:
        if self.extent(axis):
            return step
        inside = self.apply("less", DType.BOOL, self.immediate(position, DType.I64), self.size((axis,)))
        return self.apply("where", step.dtype, inside, step, self.immediate(0, step.dtype))

    def stored(self, result: Parameter, fixed: dict[str, int], values: list[k.Step]) -> k.Step:
        """Computes a result again rather than load it, choosing among its slices by position."""
        self.name = result.name
        dtype = self.instance.resolve(result.element)
        *others, (_, chosen) = zip(self.writes_to(result.name, fixed), values, strict=True)
        chosen = self.cast(chosen, dtype)
        for write, value in others:
            inside = self.immediate(True, DType.BOOL)
            for axis, position in write.fixed:
                here = self.apply(
                    "equal", DType.BOOL, self.index(axis, fixed), self.immediate(position, DType.I64)
                )
                inside = self.apply("logical_and", DType.BOOL, inside, here)
            chosen = self.apply("where", dtype.compute, inside, self.cast(value, dtype), chosen)
        return chosen

    def reduce(self, function: str, node: nodes.Reduce, parts: list[k.Step]) -> k.Step:
        total, dtype = parts[0], parts[0].dtype
        for part in parts[1:]:
            total = self.apply(_COMBINE[function], dtype, total, part)
        if not (over := frozenset(node.over) - set(self.unroll(node.over)[0])):
            return total
        is_product = isinstance(total, k.Apply) and total.function == "multiply" and dtype.is_float
        if function == "sum" and is_product and self.is_rounded(node.operands[0]):
            total = self.make(k.Cast, dtype, total, to=dtype)
        return self.make(k.Reduce, dtype, total, function=function, over=over)

    def is_rounded(self, value: nodes.ValueId) -> bool:
        """Whether the source rounds it, by a cast or a write."""
        while isinstance(node := self.body.values[value].node, nodes.Slice):
            value = node.operand
        return isinstance(node, nodes.Cast | nodes.Stored)

    def mean(self, node: nodes.Reduce, parts: list[k.Step], is_centering: bool) -> k.Step:
        name, self.name, dtype = self.name, None, parts[0].dtype
        total, count = self.reduce("sum", node, parts), self.cast(self.size(node.over), dtype)
        if not is_centering:
            self.name = name
            return self.apply("divide", dtype, total, count)
        least, greatest = self.reduce("amin", node, parts), self.reduce("amax", node, parts)
        is_constant = self.apply("equal", DType.BOOL, least, greatest)
        quotient = self.apply("divide", dtype, total, count)
        self.name = name
        return self.apply("where", dtype, is_constant, greatest, quotient)

    def store(self, write: nodes.Store, fixed: dict[str, int]) -> k.Store:
        access = self.access(self.op.parameter(write.tensor), fixed)
        value = self.lowered[self.use(write.value, fixed)]
        # A result that is read back is stored from the step that its readers see.
        is_read_back = any(each.node == nodes.Stored(write.tensor) for each in self.body.values)
        if is_read_back or value.dtype is not access.dtype.compute:
            value = self.cast(value, access.dtype)
        return k.Store(access, value)
