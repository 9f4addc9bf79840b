"""The growing list of a body's values, and what the checker knows about each."""

import functools
import operator
from collections.abc import Iterable
from typing import TypeAlias

from attrs import evolve, frozen

from opdsl import limits
from opdsl.check.constants import folded
from opdsl.check.faults import require_at_most
from opdsl.diagnostics import Span, did_you_mean, fault
from opdsl.model import FUNCTIONS, LEADING, Element, Op, Parameter
from opdsl.model import body as nodes
from opdsl.model.inference import check_position, is_negated_power


@frozen
class Number:
    """An expression of literals. Each use becomes a value of its own, since each may give it another type."""

    value: bool | int | float
    span: Span


@frozen
class TensorView:
    """A tensor with some subscripts, yet to be read: more may follow, or a `??`."""

    tensor: Parameter
    span: Span
    fixed: tuple[tuple[str, int], ...] = ()
    gathered: tuple[tuple[str, nodes.ValueId], ...] = ()
    name: str | None = None
    """The `let` that names it."""

    @property
    def free_axes(self) -> list[str]:
        taken = {axis for axis, _ in self.fixed + self.gathered}
        return [axis for axis in self.tensor.shape.axes if axis not in taken]


@frozen
class Computed:
    id: nodes.ValueId


@frozen
class Axes:
    names: tuple[str, ...]


@frozen
class DTypeArgument:
    element: Element


Meaning: TypeAlias = Number | TensorView | Computed | Axes | DTypeArgument
"""What an expression stands for."""


def show_axes(axes: list[str] | tuple[str, ...]) -> str:
    return axes[0] if len(axes) == 1 else f"({', '.join(axes)})"


class Values:
    def __init__(self, op: Op) -> None:
        self.op = op
        self.order = {name: place for place, name in enumerate([LEADING, *(axis.name for axis in op.axes)])}
        self.list: list[nodes.Value] = []
        self.bare: list[dict[str, Span]] = []
        """Per value, the optional tensors that it reads without `??`."""
        self.in_place: list[int] = []
        """Per value, a bit for each input and axis that it still reads at the position being computed."""
        self.inputs = {tensor.name: place for place, tensor in enumerate(op.inputs)}
        self.stored: dict[str, int] = {}
        """Per written tensor, the `in_place` bits of all that is written to it."""
        self.read_elsewhere: set[str] = set()
        self.constant: set[nodes.ValueId] = set()
        """The values that are made of literals and dtype limits alone."""
        self.weak: set[nodes.ValueId] = set()
        """The values that, in some instance, may take their type from their use."""
        self.used: set[nodes.ValueId] = set()
        self.copies = 0

    def axes(self, value: nodes.ValueId) -> tuple[str, ...]:
        return self.list[value].axes

    def bits(self, axes: Iterable[str], tensor: str | None = None) -> int:
        """The bits of `in_place` for these axes of one input, or of all."""
        width = len(self.inputs)
        column = (1 << width) - 1 if tensor is None else 1 << self.inputs[tensor]
        return sum(column << (width * self.order[axis]) for axis in axes)

    def add(
        self, node: nodes.Node, span: Span, own: list[str] | None = None, without: tuple[str, ...] = ()
    ) -> nodes.ValueId:
        """Adds a value with the axes of its operands, plus `own` and less `without`."""
        operands = nodes.operands_of(node)
        axes = {axis for operand in operands for axis in self.axes(operand)}.union(own or ()).difference(
            without
        )
        self.list.append(nodes.Value(node, tuple(sorted(axes, key=self.order.__getitem__)), span))
        self.bare.append({name: at for operand in operands for name, at in self.bare[operand].items()})
        inherited = functools.reduce(operator.or_, (self.in_place[operand] for operand in operands), 0)
        self.in_place.append(inherited & ~self.bits(without))
        self.classify(value := len(self.list) - 1)
        return value

    def classify(self, value: nodes.ValueId) -> None:
        match node := self.list[value].node:
            case nodes.Immediate() | nodes.Limit() | nodes.Apply() if self.constant.issuperset(
                nodes.operands_of(node)
            ):
                self.constant.add(value)
                self.weak.add(value)
            case nodes.Apply("where", (_, *branches)) if self.weak.issuperset(branches):
                self.weak.add(value)
            case nodes.Apply(function) if function == "power" or is_negated_power(node, self.list):
                self.weak.add(value)

    def copy(self, root: nodes.ValueId) -> nodes.ValueId:
        """A weak value anew, with the weak values that it is made of, so that it can take another type."""
        originals = [root]
        for value in originals:
            self.copies += 1
            require_at_most(limits.EXPANSION, self.copies, "terms, with its `let`s expanded", self.op.span)
            if value not in self.constant:
                originals += filter(self.weak.__contains__, nodes.operands_of(self.list[value].node))
        copies: dict[nodes.ValueId, nodes.ValueId] = {}
        for value in sorted(originals):
            original = self.list[value]
            node = original.node
            if isinstance(node, nodes.Apply):
                node = evolve(node, operands=tuple(copies.get(each, each) for each in node.operands))
            copies[value] = self.add(node, original.span)
            self.list[-1] = evolve(self.list[-1], name=original.name)
        return copies[root]

    def call(
        self, function: str, arguments: Iterable[tuple[Meaning, Span]], at: Span, whole: Span
    ) -> Meaning:
        """Applies a function, whose operator or call is `at`, in the expression `whole`."""
        arguments = tuple(arguments)
        numbers = [meaning.value for meaning, _ in arguments if isinstance(meaning, Number)]
        if (
            len(numbers) == len(arguments)
            and (number := folded(FUNCTIONS[function], numbers, at)) is not None
        ):
            return Number(number, whole)
        return Computed(self.add(nodes.Apply(function, tuple(self.use(*each) for each in arguments)), at))

    def name(self, value: nodes.ValueId, name: str) -> None:
        if self.list[value].name is None:
            self.list[value] = evolve(self.list[value], name=name)

    def use(self, meaning: Meaning, span: Span) -> nodes.ValueId:
        """The value of an expression that must have one."""
        match meaning:
            case Computed(value) if value in self.weak and value in self.used:
                return self.copy(value)
            case Computed(value):
                self.used.add(value)
                return value
            case Number(number, written):
                return self.add(nodes.Immediate(number), written)
            case TensorView():
                value = self.read(meaning)
                if meaning.tensor.optional:
                    self.bare[value][meaning.tensor.name] = span
                return value
            case Axes(names):
                axes = show_axes(names)
                hint = f"its extent is `size({axes})`, and the position along it `index({axes})`"
                raise fault(span, "not-a-value", f"`{span.text}` is an axis, not a value", hint)
        raise fault(span, "not-a-value", f"`{span.text}` is a dtype, not a value")

    def read(self, view: TensorView) -> nodes.ValueId:
        tensor = view.tensor
        if self.is_result(tensor):
            value = self.add(nodes.Stored(tensor.name), view.span, list(tensor.shape.axes))
            # A result that is read back is computed again, from the same reads.
            self.in_place[value] = self.stored.get(tensor.name, 0)
            for axis, position in view.fixed:
                value = self.slice(value, axis, position, view.span)
        else:
            if view.gathered or any(self.op.constant_extent(axis) is None for axis, _ in view.fixed):
                self.note_read_elsewhere(tensor, view.span)
            value = self.add(nodes.Load(tensor.name, view.fixed, view.gathered), view.span, view.free_axes)
            self.in_place[value] |= self.bits(view.free_axes, tensor.name)
        if view.name:
            self.name(value, view.name)
        return value

    def store(self, tensor: str, value: nodes.ValueId) -> None:
        self.stored[tensor] = self.stored.get(tensor, 0) | self.in_place[value]

    def is_result(self, tensor: Parameter) -> bool:
        return any(tensor is result for result in self.op.results)

    def slice(self, value: nodes.ValueId, axis: str, position: int, span: Span) -> nodes.ValueId:
        if self.op.constant_extent(axis) is None:
            for tensor in self.op.inputs:
                if self.in_place[value] & self.bits([axis], tensor.name):
                    self.note_read_elsewhere(tensor, span)
        return self.add(nodes.Slice(value, axis, position), span, without=(axis,))

    def note_read_elsewhere(self, tensor: Parameter, span: Span) -> None:
        """Notes a read of elements other than the one being computed."""
        if tensor.mutable:
            hint = (
                "a `mut` tensor is read in place, through constant slices of constant axes, or in reductions"
            )
            raise fault(span, "racy-read", f"this read of `{tensor.name}` would race with its writes", hint)
        self.read_elsewhere.add(tensor.name)

    def require_axis(self, axis: str, present: list[str] | tuple[str, ...], span: Span) -> None:
        if axis not in present:
            hint = did_you_mean(axis, present) or (
                f"it has {show_axes(present)}" if present else "it has no axes"
            )
            raise fault(span, "missing-axis", f"this value has no axis `{axis}`", hint)

    def position(self, axis: str, number: Number) -> int:
        """A constant subscript."""
        if type(number.value) is not int:
            raise fault(number.span, "needs-integer", "a subscript needs an integer")
        check_position(self.op, axis, number.value, number.span)
        return number.value
