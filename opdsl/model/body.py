"""An op's body: a flat list of values, with its helpers expanded, and the writes that use them.

A value refers to earlier ones by their position in the list, so one loop visits operands before their uses.
"""

from collections.abc import Hashable
from typing import TypeAlias

from attrs import evolve, field, frozen

from opdsl.diagnostics import Span
from opdsl.model.types import Element

ValueId: TypeAlias = int


@frozen
class Literal:
    """It has a single use, from which it takes its type."""

    value: bool | int | float = field(eq=repr)  # A NaN is then itself, 1 is not 1.0, and 0.0 is not -0.0.


@frozen
class Limit:
    element: Element
    highest: bool


@frozen
class AttributeValue:
    name: str


@frozen
class Presence:
    tensor: str


@frozen
class Extent:
    """The product of the extents of `axes`."""

    axes: tuple[str, ...]


@frozen
class Position:
    axis: str


@frozen
class Read:
    """A tensor parameter as it was on entry. Where it is absent, or a subscript is out of range, 0.

    The subscripts apply at once, so an axis of a gather's index is never itself fixed or gathered.
    """

    tensor: str
    fixed: tuple[tuple[str, int], ...] = ()
    gathered: tuple[tuple[str, ValueId], ...] = ()


@frozen
class Stored:
    """A result as written, whether or not it was passed. All of its writes use earlier values."""

    tensor: str


@frozen
class Slice:
    """A computed value with one axis fixed; 0 where the position is out of range."""

    operand: ValueId
    axis: str
    position: int


@frozen
class Call:
    function: str
    """A key of `FUNCTIONS`."""
    operands: tuple[ValueId, ...]


@frozen
class Rounding:
    """`cast(operand, element)`."""

    operand: ValueId
    element: Element


@frozen
class Reduction:
    function: str
    """A key of `REDUCTIONS`."""
    operand: ValueId
    axes: tuple[str, ...]


Node: TypeAlias = (
    Literal
    | Limit
    | AttributeValue
    | Presence
    | Extent
    | Position
    | Read
    | Stored
    | Slice
    | Call
    | Rounding
    | Reduction
)


def operands_of(node: Node) -> tuple[ValueId, ...]:
    match node:
        case Call():
            return node.operands
        case Read():
            return tuple(index for _, index in node.gathered)
        case Slice() | Rounding() | Reduction():
            return (node.operand,)
    return ()


@frozen
class Value:
    node: Node
    axes: tuple[str, ...]
    """In the order of the op's axes."""
    span: Span = field(eq=False, repr=False)
    name: str | None = None
    """The `let` that names it."""


@frozen
class Write:
    tensor: str
    fixed: tuple[tuple[str, int], ...]
    value: ValueId
    span: Span = field(eq=False, repr=False)


@frozen
class Body:
    values: tuple[Value, ...]
    writes: tuple[Write, ...]
    scattered: tuple[str, ...]
    """The inputs that are read as no `mut` tensor may be, so that no result may be a view of them."""


def value_numbers(body: Body) -> list[int]:
    """One number for all the values that are the same expression, however often it is written out."""
    numbers: dict[Hashable, int] = {}
    same: list[int] = []
    for value in body.values:
        match node := value.node:
            case Call(function, operands):
                node = Call(function, tuple(same[operand] for operand in operands))
            case Read():
                node = evolve(node, gathered=tuple((axis, same[index]) for axis, index in node.gathered))
            case Slice() | Rounding() | Reduction():
                node = evolve(node, operand=same[node.operand])
        same.append(numbers.setdefault(node, len(numbers)))
    return same
