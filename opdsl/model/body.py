"""An op's body: a flat list of values, with its helpers expanded, and the writes that use them.

A value refers to earlier ones by their position in the list, so one loop visits operands before their uses.
"""

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, TypeAlias, assert_never

from attrs import evolve, field, frozen

from opdsl.diagnostics import Span
from opdsl.model.types import Element

if TYPE_CHECKING:
    from opdsl.model.ops import Parameter

ValueId: TypeAlias = int
Fixed: TypeAlias = tuple[tuple[str, int], ...]
"""A constant position on each of some axes."""
Positions: TypeAlias = tuple[tuple[str, ValueId], ...]
"""A computed position on each of some axes. All apply at once, so a position may have any of those axes."""


@frozen
class Immediate:
    """A literal. It has a single use, from which it takes its type."""

    value: bool | int | float = field(eq=repr)  # A NaN is then itself, 1 is not 1.0, and 0.0 is not -0.0.


@frozen
class Limit:
    """`highest(element)` or `lowest(element)`."""

    element: Element
    highest: bool


@frozen
class Attribute:
    """A scalar argument, rounded to its declared dtype."""

    parameter: str


@frozen
class Present:
    """Whether an optional tensor was passed."""

    tensor: str


@frozen
class Size:
    """The product of some extents."""

    of: tuple[str, ...]


@frozen
class Index:
    """The position along an axis."""

    axis: str


@frozen
class Load:
    """A tensor parameter as it was on entry. Where it is absent, or a subscript is out of range, 0."""

    tensor: str
    fixed: Fixed = ()
    gathered: Positions = ()


@frozen
class Stored:
    """A result, passed or not, or a local target, after all of its writes. Those use earlier values only."""

    tensor: str


@frozen
class Slice:
    """A computed value with one axis fixed; 0 where the position is out of range."""

    operand: ValueId
    axis: str
    position: int


@frozen
class Gather:
    """A computed value at computed positions; 0 where one is out of range."""

    operand: ValueId
    gathered: Positions


@frozen
class Apply:
    """A function or an operator, element by element."""

    function: str
    """A key of `FUNCTIONS`."""
    operands: tuple[ValueId, ...]


@frozen
class Cast:
    """Rounds its operand to a dtype, and widens that to its compute type."""

    operand: ValueId
    to: Element


@frozen
class ToBits:
    """Rounds its operand to a dtype, and gives the bits of that as an integer."""

    operand: ValueId
    of: Element


@frozen
class FromBits:
    """Reads the low bits of an integer as a dtype, and widens that to its compute type."""

    operand: ValueId
    of: Element


@frozen
class Reduce:
    """Combines all positions of some axes. A position that it gives is flat, in the order of `over`."""

    function: str
    """A key of `REDUCTIONS`."""
    operands: tuple[ValueId, ...]
    over: tuple[str, ...]


@frozen
class Scan:
    """Combines, for each position of an axis, that position and all before it."""

    function: str
    """A key of `SCANS`."""
    operands: tuple[ValueId, ...]
    along: str


@frozen
class TopK:
    """`argtopk`: the flat positions in `over` of the largest values, largest first, along another axis."""

    operand: ValueId
    over: tuple[str, ...]
    along: str


Leaf: TypeAlias = Immediate | Limit | Attribute | Present | Size | Index | Stored
Node: TypeAlias = Leaf | Load | Slice | Gather | Apply | Cast | ToBits | FromBits | Reduce | Scan | TopK


def operands_of(node: Node) -> tuple[ValueId, ...]:
    """In the order of `Typing.operands`: positions come last."""
    match node:
        case Apply() | Reduce() | Scan():
            return node.operands
        case Immediate() | Limit() | Attribute() | Present() | Size() | Index() | Stored():
            return ()
        case Load():
            return tuple(position for _, position in node.gathered)
        case Gather():
            return (node.operand, *(position for _, position in node.gathered))
        case Slice() | Cast() | ToBits() | FromBits() | TopK():
            return (node.operand,)
    assert_never(node)


def renumber(node: Node, new: Callable[[ValueId], ValueId]) -> Node:
    """The node with each operand replaced."""
    match node:
        case Apply() | Reduce() | Scan():
            return evolve(node, operands=tuple(map(new, node.operands)))
        case Immediate() | Limit() | Attribute() | Present() | Size() | Index() | Stored():
            return node
        case Load():
            return evolve(node, gathered=tuple((axis, new(at)) for axis, at in node.gathered))
        case Gather():
            return Gather(new(node.operand), tuple((axis, new(at)) for axis, at in node.gathered))
        case Slice() | Cast() | ToBits() | FromBits() | TopK():
            return evolve(node, operand=new(node.operand))
    assert_never(node)


def own_axes(node: Node, tensors: "Mapping[str, Parameter]") -> Iterable[str]:
    """The axes that a node has whatever its operands are."""
    match node:
        case Load(tensor, fixed, gathered):
            taken = dict(fixed + gathered)
            return (axis for axis in tensors[tensor].shape.axes if axis not in taken)
        case Apply() | Cast() | ToBits() | FromBits() | Slice() | Gather() | Reduce():
            return ()
        case Immediate() | Limit() | Attribute() | Present() | Size():
            return ()
        case Stored(tensor):
            return tensors[tensor].shape.axes
        case Index(axis) | Scan(along=axis) | TopK(along=axis):
            return (axis,)
    assert_never(node)


def consumed_axes(node: Node) -> tuple[str, ...]:
    """The axes of its operands that a node does away with. A gather's positions keep theirs."""
    match node:
        case Apply() | Cast() | ToBits() | FromBits() | Load() | Scan():
            return ()
        case Immediate() | Limit() | Attribute() | Present() | Size() | Index() | Stored():
            return ()
        case Slice(_, axis):
            return (axis,)
        case Gather(_, gathered):
            return tuple(axis for axis, _ in gathered)
        case Reduce(over=over) | TopK(over=over):
            return over
    assert_never(node)


def axes_through(node: Node, operand: int, axes: Iterable[str]) -> list[str]:
    """Of the axes of a node's first, second or later operand, those that the node has too."""
    consumed = () if isinstance(node, Gather) and operand > 0 else consumed_axes(node)
    return [axis for axis in axes if axis not in consumed]


@frozen
class Value:
    """A node, with the axes that it varies along and the text that it came from."""

    node: Node
    axes: tuple[str, ...]
    """In the order of the op's axes."""
    span: Span = field(eq=False, repr=False)
    name: str | None = None
    """The `let` that names it."""


@frozen
class Store:
    """One statement that writes a result, a `mut` tensor or a local target."""

    tensor: str
    fixed: Fixed
    value: ValueId
    span: Span = field(eq=False, repr=False)
    scattered: Positions = ()
    """Where one of these is out of range, nothing is written."""
    adds: bool = False
    """Whether it is a `+=`."""

    @property
    def operands(self) -> tuple[ValueId, ...]:
        """The value, then the positions."""
        return (self.value, *(position for _, position in self.scattered))

    def axes(self, target: "Parameter", values: Sequence[Value]) -> set[str]:
        """It writes once for each point of these: the axes of its positions, and the target's other axes."""
        taken = dict(self.fixed + self.scattered)
        others = {axis for axis in target.shape.axes if axis not in taken}
        return others.union(*(values[position].axes for _, position in self.scattered))


@frozen
class Body:
    """What an op computes."""

    values: tuple[Value, ...]
    writes: tuple[Store, ...]
    """In the order of their statements."""
    read_elsewhere: tuple[str, ...] = ()
    """The inputs that are read at other positions than the one being computed, so no result may be them."""
    locals: "tuple[Parameter, ...]" = ()
    """The targets that `zeros` declares."""

    def is_scattered(self, tensor: str) -> bool:
        """Whether a scatter or a `+=` writes it. A result then starts as 0."""
        return any(write.tensor == tensor and (write.scattered or write.adds) for write in self.writes)


def conversions(body: Body) -> set[Element]:
    """The dtypes that its casts and its conversions to and from bits name."""
    named = (value.node for value in body.values)
    return {n.to if isinstance(n, Cast) else n.of for n in named if isinstance(n, Cast | ToBits | FromBits)}


def value_numbers(body: Body) -> list[int]:
    """One number for all the values that are the same expression, however often it is written out."""
    numbers: dict[Hashable, int] = {}
    same: list[int] = []
    for value in body.values:
        same.append(numbers.setdefault(renumber(value.node, same.__getitem__), len(numbers)))
    return same
