"""The syntax tree: what a file says, before any name is resolved."""

from collections.abc import Mapping
from typing import TypeAlias

from attrs import field, frozen

from opdsl.diagnostics import Source, Span


@frozen
class Node:
    """Any piece of a file. `depth` is how many levels of expression it holds."""

    span: Span = field(eq=False, repr=False)
    depth: int = field(default=1, kw_only=True, eq=False, repr=False)


@frozen
class Name(Node):
    """An identifier."""

    text: str


@frozen
class Literal(Node):
    """A number, a bool or a string."""

    value: bool | int | float | str


@frozen
class Leading(Node):
    """`...`"""


@frozen
class Unary(Node):
    """`operator operand`"""

    operator: str
    operand: "Expr"


@frozen
class Binary(Node):
    """`left operator right`"""

    operator: str
    left: "Expr"
    right: "Expr"
    operator_span: Span = field(eq=False, repr=False)


@frozen
class Call(Node):
    """`function(arguments)`"""

    function: Name
    arguments: tuple["Expr", ...]


@frozen
class Parenthesised(Node):
    """`(inner)`"""

    inner: "Expr"


@frozen
class Tuple(Node):
    """`(a, b)`"""

    items: tuple["Expr", ...]


@frozen
class List(Node):
    """`[a, b]`"""

    items: tuple["Expr", ...]


@frozen
class Entry(Node):
    """`key = value`, in subscripts, annotations and records."""

    key: Name
    value: "Expr"


@frozen
class Record(Node):
    """`{key = value}`"""

    entries: tuple[Entry, ...]


@frozen
class Subscripted(Node):
    """`base[axis = position]`"""

    base: "Expr"
    subscripts: tuple[Entry, ...]


Expr: TypeAlias = (
    Name | Literal | Leading | Unary | Binary | Call | Parenthesised | Tuple | List | Record | Subscripted
)


@frozen
class Axis(Node):
    """`name` or `name: extent`, in a shape."""

    name: Name
    extent: Expr | None


@frozen
class Split(Node):
    """`(outer, inner)`, in a shape."""

    axes: tuple[Axis, ...]


@frozen
class AnyShape(Node):
    """`*`"""


Dimension: TypeAlias = Leading | AnyShape | Literal | Axis | Split


@frozen
class TypeCall(Node):
    """`promote(A, B)`, `list(T)` and their like."""

    function: Name
    arguments: tuple["Type", ...]


@frozen
class TensorType(Node):
    """`element[dimensions]`"""

    element: Name | TypeCall
    dimensions: tuple[Dimension, ...]


Type: TypeAlias = Name | TypeCall | TensorType


@frozen
class Mark(Node):
    """`name` or `name(argument)`, after the type of a result."""

    name: Name
    argument: Expr | None


@frozen
class Parameter(Node):
    """A parameter or a result."""

    mutable: bool
    name: Name
    type: Type
    optional: bool
    marks: tuple[Mark, ...]
    default: Expr | None


@frozen
class TypeParameter(Node):
    """`name: members = default`"""

    name: Name
    members: tuple[Name, ...]
    default: Name | None


@frozen
class Let(Node):
    """`let name = value`"""

    name: Name
    value: Expr


@frozen
class Write(Node):
    """`target[subscripts] = value`"""

    target: Name
    subscripts: tuple[Entry, ...]
    value: Expr
    adds: bool
    """Whether it is a `+=`."""


@frozen
class Body(Node):
    """`{ statements }`"""

    statements: tuple[Let | Write, ...]


@frozen
class Annotation(Node):
    """`@backend(entries)`"""

    backend: Name
    entries: tuple[Entry, ...]


@frozen
class Import(Node):
    """`import "path"`"""

    path: Literal


@frozen
class TypeSet(Node):
    """`type name = members`"""

    name: Name
    members: tuple[Name, ...]


@frozen
class Fn(Node):
    """`fn name(parameters) = value`"""

    name: Name
    parameters: tuple[Name, ...]
    value: Expr


@frozen
class Op(Node):
    """Its span starts at its first annotation."""

    annotations: tuple[Annotation, ...]
    keyword: Span = field(eq=False, repr=False)
    name: Name
    type_parameters: tuple[TypeParameter, ...]
    parameters: tuple[Parameter, ...]
    results: tuple[Parameter, ...]
    body: Body | None


@frozen
class DerivedOp(Node):
    """`op name = grad(…)`. Its span starts at its first annotation."""

    annotations: tuple[Annotation, ...]
    keyword: Span = field(eq=False, repr=False)
    name: Name
    call: Call
    """Its arguments are names."""


Item: TypeAlias = Import | TypeSet | Fn | Op | DerivedOp


@frozen(eq=False)
class File:
    """The items that parsed, and what is known of those that did not."""

    source: Source
    items: tuple[Item, ...]
    docs: Mapping[int, str]
    """Doc comments, by the offset of the token that follows them."""
    broken: frozenset[str]
    """The names of the helpers and sets that a syntax error left out."""
    may_lack_names: bool
    """Whether one left out an import, or the rest of the file."""
    unfinished: tuple[tuple[Span, Span], ...]
    """The text of each item that was left out, and the place of its error."""

    def doc(self, node: Node) -> str:
        starts = [node.span.start]
        if isinstance(node, Op | DerivedOp):
            starts = [*(annotation.span.start for annotation in node.annotations), node.keyword.start]
        return "\n".join(self.docs[start] for start in starts if start in self.docs)
