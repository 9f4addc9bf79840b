"""The words that make sense at a place in a file."""

import re
import string
from collections.abc import Iterator
from typing import NamedTuple

from opdsl.api.emitter import Kind
from opdsl.check.builtins import ARITY
from opdsl.check.constants import NUMBERS
from opdsl.check.modules import Module
from opdsl.diagnostics import Source
from opdsl.host import backend_names
from opdsl.lsp.annotations import annotation_keys, backend_summary
from opdsl.lsp.symbols import Role, Symbol, grad_arguments, item_at, item_symbol, members, token_at
from opdsl.model import DType, FrameworkKind, spell_constant
from opdsl.syntax import lex, tree
from opdsl.syntax.messages import ITEM_WORDS
from opdsl.syntax.tokens import CLOSERS

_TYPE_WORDS = ("mut", "promote", "floating", "like", "list", *FrameworkKind)
_BODY_WORDS = ("and", "or", "not", "true", "false", *NUMBERS)


class Candidate(NamedTuple):
    """One completion."""

    text: str
    role: Role | None = None
    """None for a word of the language."""
    detail: str = ""
    doc: str = ""


def complete(source: Source, module: Module | None, offset: int) -> list[Candidate]:
    """The editor narrows them down by what has been typed. Each text stands once."""
    found: dict[str, Candidate] = {}
    for candidate in _candidates(source, module, offset):
        found.setdefault(candidate.text, candidate)
    return list(found.values())


def _candidates(source: Source, module: Module | None, offset: int) -> Iterator[Candidate]:
    token = token_at(source, offset)
    if token and token.type in ("COMMENT", "STRING") and token.value.start < offset:
        return
    before = source.text[:offset].rstrip(string.ascii_letters + string.digits + "_")
    if before.endswith("@"):
        names = filter(annotation_keys, backend_names())
        yield from (Candidate(name, Role.OP, backend_summary(name)) for name in names)
    elif (entries := _in_annotation(before)) is not None:
        yield from entries
    elif (
        module is None
        or (item := item_at(module, len(before))) is None
        or not before[item.span.start :].strip()
    ):
        yield from map(Candidate, ITEM_WORDS)
    else:
        yield from _in_item(item, module, offset)


def _in_annotation(before: str) -> list[Candidate] | None:
    """None unless the text ends inside the parentheses of an annotation."""
    *_, opening = None, *re.finditer(r"(?m)^[ \t]*@(\w+)\s*\(", before)
    if opening is None:
        return None
    depth, outer = 1, ["("]
    for token in lex(Source("", before[opening.end() :])):
        depth += (token in CLOSERS) - (token in CLOSERS.values())
        if depth == 0:
            return None
        if depth == 1 and token.type != "COMMENT":
            outer.append(token)
    keys = annotation_keys(opening[1])
    if depth == 1 and outer[-1] in ("(", ","):
        return [
            Candidate(key.name, Role.PARAMETER, key.kind, key.help) for key in keys if key.name not in outer
        ]
    current = [key for key in keys if outer[-2:] == [key.name, "="]]
    return [Candidate(spell_constant(value)) for key in current for value in _values(key.kind, key.choices)]


def _values(kind: Kind, choices: tuple[str, ...]) -> tuple[bool | str, ...]:
    return (True, False) if kind is Kind.FLAG else choices


def _offer(symbol: Symbol) -> Candidate:
    return Candidate(symbol.name.text, symbol.role, symbol.whole.text.partition("\n")[0], symbol.doc)


def _in_item(item: tree.Item, module: Module, offset: int) -> Iterator[Candidate]:
    in_body = isinstance(item, tree.Op) and item.body is not None and offset > item.body.span.start
    for symbol in members(item, module):
        if symbol.role is not Role.LET or symbol.whole.end < offset:
            yield _offer(symbol)
    if in_body or isinstance(item, tree.Fn):
        yield from (
            _offer(item_symbol(*helper))
            for name, helper in module.functions.items()
            if helper[1] is module or name[0] != "_"
        )
        yield from (Candidate(name, Role.HELPER, "built-in") for name in ARITY)
        yield from map(Candidate, ("let",) * in_body + _BODY_WORDS)
        yield from (
            Candidate(dtype, Role.SET, "dtype") for dtype in DType if dtype.is_computable or dtype.is_packed
        )
    elif isinstance(item, tree.DerivedOp):
        yield from map(_offer, grad_arguments(item, module, offset))
    elif not isinstance(item, tree.Import):
        yield from (_offer(item_symbol(*each)) for each in module.types.values())
        yield from (Candidate(dtype, Role.SET, "dtype") for dtype in DType if not dtype.is_packed)
        yield from map(Candidate, _TYPE_WORDS if isinstance(item, tree.Op) else ())
