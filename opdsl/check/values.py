"""The growing list of a body's values, and what the checker knows about each."""

from collections.abc import Iterable, Sequence
from typing import TypeAlias

from attrs import frozen

from opdsl.check.constants import folded
from opdsl.diagnostics import Span, did_you_mean, fault
from opdsl.model import FUNCTIONS, BodyBuilder, Element, Op, Parameter
from opdsl.model import body as nodes
from opdsl.model.inference import check_position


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
    fixed: nodes.Fixed = ()
    gathered: nodes.Positions = ()
    name: str | None = None
    """The `let` that names it."""

    @property
    def free_axes(self) -> list[str]:
        taken = {axis for axis, _ in self.fixed + self.gathered}
        return [axis for axis in self.tensor.shape.axes if axis not in taken]


@frozen
class Computed:
    """A value of the body."""

    id: nodes.ValueId


@frozen
class Axes:
    """An axis, `...` or a tuple of those."""

    names: tuple[str, ...]


@frozen
class DTypeArgument:
    """A dtype, as `cast` takes one."""

    element: Element


Meaning: TypeAlias = Number | TensorView | Computed | Axes | DTypeArgument
"""What an expression stands for."""


def show_axes(axes: Sequence[str]) -> str:
    return axes[0] if len(axes) == 1 else f"({', '.join(axes)})"


class Values(BodyBuilder):
    """Turns what expressions stand for into the body's values."""

    def __init__(self, op: Op) -> None:
        super().__init__(op)
        self.bare: list[dict[str, Span]] = []
        """Per value, the optional tensors that it reads without `??`."""
        self.inputs = {tensor.name for tensor in op.inputs}

    def append(self, node: nodes.Node, span: Span, name: str | None) -> nodes.ValueId:
        self.bare.append({of: at for each in nodes.operands_of(node) for of, at in self.bare[each].items()})
        return super().append(node, span, name)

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

    def use(self, meaning: Meaning, span: Span) -> nodes.ValueId:
        """The value of an expression that must have one."""
        match meaning:
            case Computed(value):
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
        name = view.tensor.name
        if name in self.inputs:
            value = self.add(nodes.Load(name, view.fixed, view.gathered), view.span)
        else:
            value = self.subscript(
                self.add(nodes.Stored(name), view.span), view.fixed, view.gathered, view.span
            )
        self.name(value, view.name)
        return value

    def subscript(
        self, value: nodes.ValueId, fixed: nodes.Fixed, gathered: nodes.Positions, span: Span
    ) -> nodes.ValueId:
        for axis, position in fixed:
            value = self.add(nodes.Slice(value, axis, position), span)
        return self.add(nodes.Gather(value, gathered), span) if gathered else value

    def require_axis(self, axis: str, present: Sequence[str], span: Span) -> None:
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
