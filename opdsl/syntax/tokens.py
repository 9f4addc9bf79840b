"""The parser's tables, and the tokens of a file."""

import contextlib
import fcntl
import functools
import importlib.util
import itertools
import sys
from collections import deque
from collections.abc import Iterable, Iterator
from pathlib import Path

from lark import Lark, Token

from opdsl import limits
from opdsl.diagnostics import Source, Span
from opdsl.syntax.builder import Callbacks
from opdsl_grammar import LARK_GRAMMAR

END = "$END"
CLOSERS = {"(": ")", "[": "]", "{": "}"}
_AFTER_ITEM_NAME = {"op": ("(", "<"), "fn": ("(",), "type": ("=",)}


@functools.cache
def tables() -> Lark:
    """Building them takes a quarter of a small run, so they are kept where, and if, Python keeps bytecode."""
    kept = Path(importlib.util.cache_from_source(LARK_GRAMMAR)).with_suffix(".tables")
    with LARK_GRAMMAR.open(encoding="utf-8") as grammar:
        with contextlib.suppress(OSError):
            fcntl.flock(grammar, fcntl.LOCK_EX)  # Lark rewrites that file in place.
        return Lark(
            grammar.read(),
            parser="lalr",
            lexer="basic",
            start=["items", "trivia"],
            transformer=Callbacks(),
            cache=not sys.dont_write_bytecode and str(kept),
        )


def lex(source: Source) -> Iterator[Token]:
    """Every token, comments and stray characters included. The value of each is its span."""
    for token in tables().lex(source.text):
        assert token.start_pos is not None
        token.value = Span(source, token.start_pos, token.start_pos + len(token))
        yield token


def starts_line(token: Token) -> bool:
    span: Span = token.value
    return not span.source.text[span.start - span.column + 1 : span.start].strip()


class Tokens:
    """The tokens that matter to the grammar, then the end for ever. Keeps the doc comments that it passes."""

    def __init__(self, source: Source, lexed: Iterable[Token]) -> None:
        self.docs: dict[int, str] = {}
        self.ahead: deque[Token] = deque()
        self.rest = self.significant(source, lexed)

    def significant(self, source: Source, lexed: Iterable[Token]) -> Iterator[Token]:
        doc: list[str] = []
        last = None
        for token in lexed:
            if token.type == "COMMENT":
                if token.startswith("##") and (last is None or token.line != last.line):
                    doc.append(token[2:].removeprefix(" ").rstrip())
                continue
            if doc and token.type not in ("COMMA", "SEMICOLON"):
                self.docs[token.value.start] = "\n".join(doc)
                doc = []
            yield (last := token)
        end = Token(END, "")
        end.value = source.start if last is None else Span(source, last.value.end, last.value.end)
        yield from itertools.repeat(end)

    def take(self) -> Token:
        return self.ahead.popleft() if self.ahead else next(self.rest)

    def put_back(self, *tokens: Token) -> None:
        self.ahead.extendleft(reversed(tokens))

    def peek(self) -> list[Token]:
        while len(self.ahead) < 3:
            self.ahead.append(next(self.rest))
        return [self.ahead[0], self.ahead[1], self.ahead[2]]

    def skip_item(self) -> bool:
        """Goes on to the next item. False if that is further than any item is long."""
        for _ in range(limits.ITEM_TOKENS):
            if self.at_boundary():
                return True
            self.take()
        return False

    def at_boundary(self) -> bool:
        """Whether the file ends here, or an item seems to start."""
        first, second, third = self.peek()
        if first == "@":
            return second.isidentifier() and str(third) in ("(", "@", "op") and starts_line(first)
        if first == "import":
            return second.type == "STRING"
        return first.type == END or (
            str(third) in _AFTER_ITEM_NAME.get(str(first), ()) and second.isidentifier()
        )
