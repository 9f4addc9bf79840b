"""The syntax tree: what a file says, before any name is resolved."""

from collections.abc import Mapping
from typing import TypeAlias

from attrs import field, frozen

from opdsl.diagnostics import Source, Span


@frozen
class Node:
    span: Span = field(eq=False, repr=False)
    depth: int = field(default=1, kw_only=True, eq=False, repr=False)


@frozen
class Name(Node):
    text: str


@frozen
class Literal(Node):
    value: bool | int | float | str


@frozen
class Leading(Node):
    """`...`"""


@frozen
class Unary(Node):
    operator: str
    operand: "Expr"


@frozen
class Binary(Node):
    operator: str
    left: "Expr"
    right: "Expr"
    operator_span: Span = field(eq=False, repr=False)


@frozen
class Call(Node):
    function: Name
    arguments: tuple["Expr", ...]


@frozen
class Parenthesised(Node):
    inner: "Expr"


@frozen
class Tuple(Node):
    items: tuple["Expr", ...]


@frozen
class List(Node):
    items: tuple["Expr", ...]


@frozen
class Entry(Node):
    """`key = value`, in subscripts, annotations and records."""

    key: Name
    value: "Expr"


@frozen
class Record(Node):
    entries: tuple[Entry, ...]


@frozen
class Subscripted(Node):
    base: "Expr"
    subscripts: tuple[Entry, ...]


Expr: TypeAlias = (
    Name | Literal | Leading | Unary | Binary | Call | Parenthesised | Tuple | List | Record | Subscripted
)


@frozen
class Axis(Node):
    name: Name
    extent: Expr | None


@frozen
class Split(Node):
    axes: tuple[Axis, ...]


@frozen
class AnyShape(Node):
    """`*`"""


Dimension: TypeAlias = Leading | AnyShape | Literal | Axis | Split


@frozen
class TypeCall(Node):
    function: Name
    arguments: tuple["Type", ...]


@frozen
class TensorType(Node):
    element: Name | TypeCall
    dimensions: tuple[Dimension, ...]


Type: TypeAlias = Name | TypeCall | TensorType


@frozen
class Mark(Node):
    name: Name
    argument: Expr | None


@frozen
class Parameter(Node):
    mutable: bool
    name: Name
    type: Type
    optional: bool
    marks: tuple[Mark, ...]
    default: Expr | None


@frozen
class TypeParameter(Node):
    name: Name
    members: tuple[Name, ...]
    default: Name | None


@frozen
class Let(Node):
    name: Name
    value: Expr


@frozen
class Write(Node):
    target: Name
    subscripts: tuple[Entry, ...]
    value: Expr
    adds: bool
    """Whether it is a `+=`."""


@frozen
class Body(Node):
    statements: tuple[Let | Write, ...]


@frozen
class Annotation(Node):
    backend: Name
    entries: tuple[Entry, ...]


@frozen
class Import(Node):
    path: Literal


@frozen
class TypeSet(Node):
    name: Name
    members: tuple[Name, ...]


@frozen
class Fn(Node):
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


Item: TypeAlias = Import | TypeSet | Fn | Op


@frozen(eq=False)
class File:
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
        if isinstance(node, Op):
            starts = [*(annotation.span.start for annotation in node.annotations), node.keyword.start]
        return "\n".join(self.docs[start] for start in starts if start in self.docs)
