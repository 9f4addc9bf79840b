"""Places in source files, and messages about them."""

import bisect
import difflib
import functools
import heapq
import io
import re
from collections.abc import Iterable
from enum import StrEnum
from pathlib import Path

from attrs import evolve, field, frozen

from opdsl import limits

_LONGEST_HINTED_NAME = 100
_HINT_CANDIDATES = 50


def _decode(content: bytes) -> str:
    return io.StringIO(content.decode("utf-8-sig"), newline=None).read()


class Source:
    """A file's text, under the path that messages call it by."""

    def __init__(self, path: str, text: str) -> None:
        self.path = path
        self.text = text

    @classmethod
    def read(cls, path: Path, named_at: "Span | None" = None) -> "Source":
        """Reads a UTF-8 file of any kind. Raises `SourceError`, at `named_at` if another file names it."""
        place = named_at or cls(str(path), "").start
        try:
            with path.open("rb") as file:
                content = file.read(limits.FILE_BYTES + 1)
        except (OSError, ValueError) as error:
            message = f"cannot read {path}: {getattr(error, 'strerror', error)}"
            raise fault(place, "unreadable-file", message) from None
        if len(content) > limits.FILE_BYTES:
            raise fault(place, "limit", f"{path} is larger than {limits.FILE_BYTES >> 20} MiB")
        try:
            return cls(str(path), _decode(content))
        except UnicodeDecodeError as error:
            before = _decode(error.object[: error.start])
            place = Span(cls(str(path), f"{before}\ufffd"), len(before), len(before) + 1)
            raise fault(place, "not-utf8", f"{path} is not UTF-8 text", "save it as UTF-8") from None

    @property
    def start(self) -> "Span":
        return Span(self, 0, 0)

    @functools.cached_property
    def line_starts(self) -> list[int]:
        return [0, *(match.end() for match in re.finditer("\n", self.text))]

    def position(self, offset: int) -> tuple[int, int]:
        """The line and the column of an offset, both from 1 and counted in characters."""
        line = bisect.bisect_right(self.line_starts, offset)
        return line, offset - self.line_starts[line - 1] + 1

    def line(self, number: int) -> str:
        start = self.line_starts[number - 1]
        end = self.text.find("\n", start)
        return self.text[start:] if end < 0 else self.text[start:end]


@frozen
class Span:
    """A range of characters in a source."""

    source: Source = field(repr=lambda source: source.path)
    start: int
    end: int

    @property
    def line(self) -> int:
        return self.source.position(self.start)[0]

    @property
    def column(self) -> int:
        return self.source.position(self.start)[1]

    @property
    def text(self) -> str:
        return self.source.text[self.start : self.end]

    def to(self, last: "Span") -> "Span":
        return Span(self.source, self.start, last.end)

    def __str__(self) -> str:
        return f"{self.source.path}:{self.line}:{self.column}"


class Severity(StrEnum):
    """The level of a diagnostic. Only an error fails a run."""

    ERROR = "error"
    WARNING = "warning"
    NOTE = "note"


@frozen
class Diagnostic:
    """One message, with its code and its place."""

    severity: Severity
    code: str
    message: str
    span: Span | None = None
    hint: str | None = None

    def __str__(self) -> str:
        return f"{self.span or 'opdsl'}: {self.severity}[{self.code}]: {self.message}"


class SourceError(Exception):
    """The input has faults. `diagnostics` holds all that were found, warnings included."""

    def __init__(self, diagnostics: Iterable[Diagnostic]) -> None:
        self.diagnostics = tuple(diagnostics)
        super().__init__(self.diagnostics)

    def __str__(self) -> str:
        return "\n".join(map(str, self.diagnostics))


class Reporter:
    """Collects diagnostics, each once, so that a run can go on after the first."""

    def __init__(self) -> None:
        self._found: dict[Diagnostic, None] = {}
        self.error_count = 0
        self.is_strict = False
        """Whether the warnings that follow become errors."""

    @property
    def diagnostics(self) -> tuple[Diagnostic, ...]:
        return tuple(self._found)

    def add(self, *diagnostics: Diagnostic) -> None:
        for diagnostic in diagnostics:
            if self.is_strict and diagnostic.severity is Severity.WARNING:
                diagnostic = evolve(diagnostic, severity=Severity.ERROR)
            self.error_count += diagnostic.severity is Severity.ERROR and diagnostic not in self._found
            self._found[diagnostic] = None

    def error(self, span: Span | None, code: str, message: str, hint: str | None = None) -> None:
        self.add(Diagnostic(Severity.ERROR, code, message, span, hint))

    def warning(self, span: Span | None, code: str, message: str, hint: str | None = None) -> None:
        self.add(Diagnostic(Severity.WARNING, code, message, span, hint))

    def note(self, span: Span | None, code: str, message: str, hint: str | None = None) -> None:
        self.add(Diagnostic(Severity.NOTE, code, message, span, hint))

    def raise_errors(self) -> None:
        if self.error_count:
            raise SourceError(self.diagnostics)


def fault(span: Span | None, code: str, message: str, hint: str | None = None) -> SourceError:
    """One error, to be raised."""
    return SourceError([Diagnostic(Severity.ERROR, code, message, span, hint)])


def did_you_mean(name: str, known: Iterable[str]) -> str | None:
    """A hint with the nearest known name, if one is near."""
    if len(name) > _LONGEST_HINTED_NAME:
        return None
    pairs = {name[at : at + 2] for at in range(len(name))}

    def likeness(other: str) -> int:
        """Rough, and far quicker than difflib among thousands of names."""
        return sum(map(other.__contains__, pairs)) - abs(len(other) - len(name))

    matches = difflib.get_close_matches(name, heapq.nlargest(_HINT_CANDIDATES, sorted(known), likeness), n=1)
    return f"did you mean `{matches[0]}`?" if matches else None
