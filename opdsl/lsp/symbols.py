"""What the names at a place in a file refer to. It needs only the syntax tree, so faults do not hinder it."""

import re
from collections.abc import Iterator
from enum import StrEnum

from attrs import frozen
from lark import Token

from opdsl.check.modules import Module
from opdsl.diagnostics import Source, Span
from opdsl.syntax import lex, tree


class Role(StrEnum):
    """What a name stands for."""

    OP = "op"
    HELPER = "fn"
    SET = "type"
    TYPE_PARAMETER = "type parameter"
    PARAMETER = "parameter"
    RESULT = "result"
    AXIS = "axis"
    LET = "let"


@frozen
class Symbol:
    """A name, at its definition."""

    role: Role
    name: tree.Name
    whole: Span
    """Its whole definition."""
    doc: str = ""


def item_at(module: Module, offset: int) -> tree.Item | None:
    items = reversed(module.file.items)
    return next((item for item in items if item.span.start <= offset <= item.span.end), None)


def token_at(source: Source, offset: int) -> Token | None:
    """The token that holds the offset, or else ends at it. Its value is its span."""
    number, column = source.position(offset)
    shift, found = offset - column + 1, None
    for token in lex(Source(source.path, source.line(number))):
        token.value = Span(source, token.value.start + shift, token.value.end + shift)
        if token.value.start <= offset <= token.value.end and not (found and found.isidentifier()):
            found = token
    return found


def item_symbol(item: tree.Op | tree.DerivedOp | tree.Fn | tree.TypeSet, owner: Module) -> Symbol:
    role = {tree.Fn: Role.HELPER, tree.TypeSet: Role.SET}.get(type(item), Role.OP)
    return Symbol(role, item.name, item.span, owner.file.doc(item))


def members(item: tree.Item | None, module: Module) -> list[Symbol]:
    """The names that an item defines for its own use, each at its first definition."""
    found: dict[str, Symbol] = {}
    for role, name, node in _definitions(item):
        found.setdefault(name.text, Symbol(role, name, node.span, module.file.doc(node)))
    return list(found.values())


def grad_arguments(item: tree.DerivedOp, module: Module, offset: int) -> list[Symbol]:
    """What `grad` may be given at this place: first an op, and then its parameters."""
    ops = [each for each in module.file.items if isinstance(each, tree.Op | tree.DerivedOp)]
    if offset <= (first := item.call.arguments[0].span).end:
        return [item_symbol(op, module) for op in ops if op is not item]
    source = next((op for op in ops if op.name.text == first.text), None)
    return [symbol for symbol in members(source, module) if symbol.role is Role.PARAMETER]


def symbol_at(module: Module, offset: int) -> Symbol | None:
    source, item = module.file.source, item_at(module, offset)
    if not (token := token_at(source, offset)) or not token.isidentifier():
        return None
    if item and not isinstance(item, tree.Import) and item.name.span.start == token.value.start:
        return item_symbol(item, module)
    if isinstance(item, tree.Op | tree.DerivedOp) and offset < item.name.span.start:
        return None
    if isinstance(item, tree.DerivedOp):
        named = (each for each in grad_arguments(item, module, offset) if each.name.text == token)
        return next(named, None) if offset > item.call.function.span.end else None
    if re.compile(r"\s*\(").match(source.text, token.value.end):
        return item_symbol(*module.functions[token]) if token in module.functions else None
    local = next((symbol for symbol in members(item, module) if symbol.name.text == token), None)
    return local or (item_symbol(*module.types[token]) if token in module.types else None)


def _definitions(item: tree.Item | None) -> Iterator[tuple[Role, tree.Name, tree.Node]]:
    if isinstance(item, tree.Fn):
        yield from ((Role.PARAMETER, name, name) for name in item.parameters)
    if not isinstance(item, tree.Op):
        return
    yield from ((Role.TYPE_PARAMETER, variable.name, variable) for variable in item.type_parameters)
    for role, parameters in ((Role.PARAMETER, item.parameters), (Role.RESULT, item.results)):
        for parameter in parameters:
            yield role, parameter.name, parameter
            yield from ((Role.AXIS, axis.name, axis) for axis in _axes(parameter.type))
    statements = item.body.statements if item.body else ()
    yield from ((Role.LET, each.name, each) for each in statements if isinstance(each, tree.Let))


def _axes(node: tree.Node) -> Iterator[tree.Axis]:
    match node:
        case tree.Axis():
            yield node
        case tree.TensorType(_, _, parts) | tree.Split(_, parts) | tree.TypeCall(_, _, parts):
            for part in parts:
                yield from _axes(part)
