"""Diagnostics as text for people, and as JSON for tools."""

import json
import unicodedata
from collections.abc import Iterable

from opdsl.diagnostics import Diagnostic, Span

_CONTEXT = 60
"""Characters that are shown on each side of the marked text, and of that text itself."""


def render(diagnostics: Iterable[Diagnostic], style: str, encoding: str = "utf-8") -> str:
    """`style` is full, concise or json. Carets allow for the escapes that `encoding` makes necessary."""
    if style == "json":
        return json.dumps(list(map(_as_data, diagnostics)), indent=2) + "\n"
    if style == "concise":
        return "".join(_headline(each) + "\n" for each in diagnostics)
    return "".join(_full(each, encoding) for each in diagnostics)


def _headline(diagnostic: Diagnostic) -> str:
    return _spelled_out(str(diagnostic).replace("\n", " "))


def _full(diagnostic: Diagnostic, encoding: str) -> str:
    lines = [_headline(diagnostic)]
    span = diagnostic.span
    margin = " " * (len(str(span.line)) + 1 if span else 1)
    if span and span.source.text.strip():
        before, marked, after = (_visible(part, encoding) for part in _excerpt(span))
        lines.append(f" {span.line} | {before}{marked}{after}".rstrip())
        lines.append(f"{margin} | {' ' * _width(before)}{'^' * max(1, _width(marked))}")
    if diagnostic.hint:
        lines.append(f"{margin} = hint: {_spelled_out(diagnostic.hint)}")
    return "\n".join(lines) + "\n"


def _excerpt(span: Span) -> tuple[str, str, str]:
    """The span's first line in three parts, with the far ends of a long one cut."""
    line, start = span.source.line(span.line).removesuffix("\r"), span.column - 1
    end = start + min(span.end - span.start, _CONTEXT)
    before, marked, after = line[:start], line[start:end], line[end:]
    if len(line) > 3 * _CONTEXT:
        before = before if len(before) <= _CONTEXT else "..." + before[-_CONTEXT:]
        after = after if len(after) <= _CONTEXT else after[:_CONTEXT] + "..."
    return before, marked, after


def _spelled_out(text: str) -> str:
    """A character that cannot be seen may be the fault, so messages show its number."""
    return "".join(c if c.isprintable() or c == "\t" else f"U+{ord(c):04X}" for c in text)


def _visible(text: str, encoding: str) -> str:
    return _spelled_out(text.replace("\t", "    ")).encode(encoding, "backslashreplace").decode(encoding)


def _width(text: str) -> int:
    """Cells on a terminal."""
    spacing = (character for character in text if unicodedata.category(character) not in ("Mn", "Me"))
    return sum(2 if unicodedata.east_asian_width(character) in "WF" else 1 for character in spacing)


def _as_data(diagnostic: Diagnostic) -> dict[str, object]:
    span = diagnostic.span
    end_line, end_column = span.source.position(span.end) if span else (None, None)
    return {
        "file": span.source.path if span else None,
        "line": span.line if span else None,
        "column": span.column if span else None,
        "end_line": end_line,
        "end_column": end_column,
        "severity": diagnostic.severity,
        "code": diagnostic.code,
        "message": diagnostic.message,
        "hint": diagnostic.hint,
    }
