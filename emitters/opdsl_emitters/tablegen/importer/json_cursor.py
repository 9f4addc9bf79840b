"""Reads JSON of a known shape. Unlike `json.loads`, it knows where each string is, and never recurses."""

import json
import re
from collections.abc import Iterator

from attrs import frozen

from opdsl.api import Source, SourceError, Span, fault

_SPACE = re.compile(r"[ \t\r\n]*")
_DECODER = json.JSONDecoder()


@frozen
class Text:
    """A string, and where it stands."""

    value: str
    span: Span


class JsonCursor:
    """Reads JSON from front to back, and knows its place."""

    def __init__(self, source: Source) -> None:
        self._source = source
        self._offset = 0

    def peek(self) -> str:
        """The first character of the next token, or nothing at the end."""
        space = _SPACE.match(self._source.text, self._offset)
        assert space is not None
        self._offset = space.end()
        return self._source.text[self._offset : self._offset + 1]

    def string(self, what: str) -> Text:
        """Without the spaces around it, which Paddle's scripts leave when they cut names out of C++."""
        if self.peek() != '"':
            raise self.expected(f"{what} in double quotes")
        start = self._offset
        try:
            value, self._offset = _DECODER.raw_decode(self._source.text, start)
        except json.JSONDecodeError as error:
            problem = error.msg.removesuffix(" at").removesuffix(" starting")
            raise fault(Span(self._source, error.pos, error.pos + 1), "syntax", problem.lower()) from None
        return Text(value.strip(), Span(self._source, start, self._offset))

    def items(self, what: str, opening: str = "[", closing: str = "]") -> Iterator[None]:
        """Stops before each item of an array, which the caller then reads."""
        self._take(opening, f"`{opening}` to start {what}")
        if self.peek() != closing:
            yield
            while self.peek() != closing:
                self._take(",", f"`,` or `{closing}`")
                yield
        self._offset += 1

    def keys(self, what: str, key_is: str, *, may_repeat: bool = False) -> Iterator[Text]:
        """Stops before each value of an object, which the caller then reads."""
        seen: dict[str, Text] = {}
        for _ in self.items(what, "{", "}"):
            key = self.string(key_is)
            if (first := seen.setdefault(key.value, key)) is not key and not may_repeat:
                message = f"the key {key.span.text} stands twice"
                raise fault(key.span, "duplicate-name", message, f"the first is at {first.span}")
            self._take(":", "`:`")
            yield key

    def expected(self, what: str, code: str = "syntax", hint: str | None = None) -> SourceError:
        found = f"`{character}`" if (character := self.peek()) else "the end of the file"
        here = Span(self._source, self._offset, self._offset + len(character))
        return fault(here, code, f"expected {what}, found {found}", hint)

    def _take(self, character: str, what: str) -> None:
        if self.peek() != character:
            raise self.expected(what)
        self._offset += 1
