"""Builds the syntax tree as the parser reduces: one method per rule of the grammar."""

import json
import math
from collections.abc import Callable
from typing import Any, TypeVar

from lark import Token

from opdsl.diagnostics import Span, fault
from opdsl.syntax import precedence, tree
from opdsl.syntax.precedence import Pending, depth_above

_N = TypeVar("_N", bound=tree.Node)
_STRINGS = json.JSONDecoder(strict=False)


def span_of(part: Token | tree.Node) -> Span:
    """The parser stores each token's span as its value."""
    span: Span = part.value if isinstance(part, Token) else part.span
    return span


def _between(*parts: Token | tree.Node | None) -> Span:
    present = list(filter(None, parts))
    return span_of(present[0]).to(span_of(present[-1]))


def _nodes(parts: tuple[Token | _N, ...]) -> tuple[_N, ...]:
    return tuple([part for part in parts if not isinstance(part, Token)])


def _number(text: str) -> int | float:
    if not text.isascii():
        raise ValueError(text)
    is_float = text[:2].lower() != "0x" and any(mark in text for mark in ".eE")
    return float(text) if is_float else int(text, 0)


class Callbacks:
    """Hands `Builder` the parts of a rule as arguments, as lark's `v_args` would with two more calls each."""

    def __getattr__(self, rule: str) -> Callable[[list[Any]], Any]:
        method = getattr(Builder(), rule)
        return lambda parts: method(*parts)


class Builder:
    """Each method gets the parts of the rule of its name, and gives its node."""

    def items(self, earlier: list[tree.Item] | None = None, item: tree.Item | None = None) -> list[tree.Item]:
        if earlier is None or item is None:
            return []
        earlier.append(item)
        return earlier

    def sequence(self, *parts: Token | _N) -> tuple[_N, ...]:
        return _nodes(parts)

    names = type_set = annotations = type_parameters = marks = sequence

    def import_item(self, keyword: Token, path: Token) -> tree.Import:
        return tree.Import(_between(keyword, path), self.string(path))

    def type_item(self, keyword: Token, name: tree.Name, _: Token, members: Any) -> tree.TypeSet:
        return tree.TypeSet(_between(keyword, members[-1]), name, members)

    def fn_item(self, keyword: Token, name: tree.Name, names: Any, _: Token, value: tree.Expr) -> tree.Fn:
        return tree.Fn(_between(keyword, value), name, names, value)

    def op_item(
        self,
        annotations: tuple[tree.Annotation, ...],
        keyword: Token,
        name: tree.Name,
        type_parameters: tuple[tree.TypeParameter, ...] | None,
        parameters: tuple[tuple[tree.Parameter, ...], Token],
        results: tuple[tuple[tree.Parameter, ...], Token] | None,
        body: tree.Body | None,
    ) -> tree.Op:
        span = _between(*annotations, keyword, (results or parameters)[1], body)
        signature = type_parameters or (), parameters[0], results[0] if results else ()
        return tree.Op(span, annotations, span_of(keyword), name, *signature, body)

    def derived_item(
        self, annotations: tuple[tree.Annotation, ...], keyword: Token, name: tree.Name, _: Token, *call: Any
    ) -> tree.DerivedOp:
        span = _between(*annotations, keyword, call[-1])
        return tree.DerivedOp(span, annotations, span_of(keyword), name, self.call(*call))

    def enclosed(self, *parts: Token | _N) -> tuple[tuple[_N, ...], Token | _N]:
        """A list, and its closing bracket."""
        return _nodes(parts), parts[-1]

    parameters = shape = subscripts = enclosed

    def annotation(self, at: Token, backend: tree.Name, *rest: Token | tree.Entry) -> tree.Annotation:
        return tree.Annotation(_between(at, backend, *rest), backend, _nodes(rest))

    def entry(self, key: tree.Name | tree.Literal, value: tree.Expr) -> tree.Entry:
        name = key if isinstance(key, tree.Name) else tree.Name(key.span, str(key.value))
        return tree.Entry(_between(key, value), name, value, depth=value.depth)

    subscript = entry

    def type_parameter(self, name: tree.Name, members: Any, default: tree.Name | None) -> tree.TypeParameter:
        return tree.TypeParameter(_between(name, members[-1], default), name, members, default)

    def parameter(
        self,
        mut: Token | None,
        name: tree.Name,
        declared: tree.Type,
        optional: Token | None,
        marks: tuple[tree.Mark, ...],
        default: tree.Expr | None,
    ) -> tree.Parameter:
        span = _between(mut, name, declared, optional, *marks, default)
        return tree.Parameter(span, mut is not None, name, declared, optional is not None, marks, default)

    def mark(self, name: tree.Name, *rest: Any) -> tree.Mark:
        return tree.Mark(_between(name, *rest), name, rest[1] if rest else None)

    def tensor_type(self, element: tree.Name | tree.TypeCall, shape: Any) -> tree.TensorType:
        return tree.TensorType(_between(element, shape[1]), element, shape[0], depth=element.depth)

    def type_call(self, function: tree.Name, *rest: Any) -> tree.TypeCall:
        arguments = _nodes(rest)
        depth = depth_above(function.span, *arguments)
        return tree.TypeCall(_between(function, rest[-1]), function, arguments, depth=depth)

    def dimension(self, first: Token | tree.Axis, *rest: Token | tree.Axis) -> tree.Dimension:
        if isinstance(first, tree.Axis):
            return first
        if rest:
            return tree.Split(_between(first, *rest), _nodes(rest))
        if first.type == "NUMBER":
            return self.number(first)
        return tree.AnyShape(span_of(first)) if str(first) == "*" else tree.Leading(span_of(first))

    def axis(self, name: tree.Name, extent: tree.Expr | None) -> tree.Axis:
        return tree.Axis(_between(name, extent), name, extent)

    def body(self, *parts: Any) -> tree.Body:
        return tree.Body(_between(*parts), _nodes(parts))

    def let(self, keyword: Token, name: tree.Name, _: Token, value: tree.Expr) -> tree.Let:
        return tree.Let(_between(keyword, value), name, value)

    def write(self, target: tree.Name, subscripts: Any, sign: Token, value: tree.Expr) -> tree.Write:
        entries = subscripts[0] if subscripts else ()
        return tree.Write(_between(target, value), target, entries, value, adds=str(sign) == "+=")

    def pending(self) -> Pending:
        return []

    def prefix(self, pending: Pending, token: Token) -> Pending:
        precedence.add_prefix(pending, str(token), span_of(token))
        return pending

    def infix(self, pending: Pending, operand: tree.Expr, token: Token) -> Pending:
        precedence.add_infix(pending, operand, str(token), span_of(token))
        return pending

    def expr(self, pending: Pending, operand: tree.Expr) -> tree.Expr:
        return precedence.complete(pending, operand)

    def subscripted(self, base: tree.Expr, subscripts: Any) -> tree.Subscripted:
        entries, close = subscripts
        return tree.Subscripted(
            _between(base, close), base, entries, depth=depth_above(base.span, base, *entries)
        )

    def call(self, function: tree.Name, *rest: Any) -> tree.Call:
        arguments = _nodes(rest)
        depth = depth_above(function.span, *arguments)
        return tree.Call(_between(function, rest[-1]), function, arguments, depth=depth)

    def group(self, *parts: Any) -> tree.Parenthesised | tree.Tuple:
        span, items = _between(*parts), _nodes(parts)
        if len(parts) == 3:
            return tree.Parenthesised(span, items[0], depth=depth_above(span, *items))
        return tree.Tuple(span, items, depth=depth_above(span, *items))

    def list_literal(self, *parts: Any) -> tree.List:
        span, items = _between(*parts), _nodes(parts)
        return tree.List(span, items, depth=depth_above(span, *items))

    def record_literal(self, *parts: Any) -> tree.Record:
        span, entries = _between(*parts), _nodes(parts)
        return tree.Record(span, entries, depth=depth_above(span, *entries))

    def name(self, token: Token) -> tree.Name:
        return tree.Name(span_of(token), str(token))

    def boolean(self, token: Token) -> tree.Literal:
        return tree.Literal(span_of(token), str(token) == "true")

    def leading(self, token: Token) -> tree.Leading:
        return tree.Leading(span_of(token))

    def number(self, token: Token) -> tree.Literal:
        text, span = str(token), span_of(token)
        try:
            value = _number(text)
        except ValueError:
            hint = "numbers are spelled as in Python, without a suffix"
            raise fault(span, "bad-number", f"`{text[:40]}` is not a number", hint) from None
        vanished = isinstance(value, float) and value == 0 and text.lower().partition("e")[0].strip("0._")
        if vanished or (value.bit_length() > 1023 if isinstance(value, int) else math.isinf(value)):
            raise fault(span, "out-of-range", "this number does not fit in any dtype")
        return tree.Literal(span, value)

    def string(self, token: Token) -> tree.Literal:
        try:
            value = _STRINGS.decode(str(token))
            value.encode()  # Refuses half of a surrogate pair.
        except ValueError as error:
            if "Unterminated" in str(error):
                raise fault(span_of(token), "bad-string", "this string is never closed") from None
            hint = r"the escapes are those of JSON: \" \\ \n \t \uXXXX"
            raise fault(span_of(token), "bad-string", "this string has an invalid escape", hint) from None
        return tree.Literal(span_of(token), value)
