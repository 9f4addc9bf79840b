"""Markdown in which users' text stays text."""

import re
from collections.abc import Iterable, Sequence

from opdsl.api import printable

_CODE_SPAN = re.compile(r"(?<!`)`([^`]+)`(?!`)")
_BLANKS = re.compile(r"\s+", re.ASCII)
_MARKUP = re.compile(r"[\\`*_\[\]<>&#~$]|^[-+=]|(?<=\d)[.)](?= |$)")


def inline(text: str) -> str:
    """One line that reads as `text` does, with its `code` kept as code."""
    parts = _CODE_SPAN.split(printable(_BLANKS.sub(" ", text.strip())))
    return "".join(f"`{part}`" if at % 2 else _MARKUP.sub(r"\\\g<0>", part) for at, part in enumerate(parts))


def paragraphs(text: str) -> str:
    return "\n\n".join(map(inline, re.split(r"\n\s*\n", text)))


def code(text: str) -> str:
    padding = " " if "`" in text else ""
    return text and f"{_fence(text, 1)}{padding}{printable(text)}{padding}{_fence(text, 1)}"


def code_block(text: str) -> str:
    lines = map(printable, text.rstrip("\n").split("\n"))
    return "\n".join([_fence(text, 3), *lines, _fence(text, 3)])


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """Nothing, if there are no rows."""
    lines = [_row(header), _row(["---"] * len(header)), *map(_row, rows)]
    return "\n".join(lines) if len(lines) > 2 else ""


def _row(cells: Iterable[str]) -> str:
    return "| " + " | ".join(cell.replace("|", "\\|") for cell in cells) + " |"


def _fence(text: str, at_least: int) -> str:
    return "`" * max([at_least, *(len(run) + 1 for run in re.findall("`+", text))])
