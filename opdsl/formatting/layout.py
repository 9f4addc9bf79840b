"""Documents that say where lines may break, and the choice of those that do."""

from enum import Enum, auto
from itertools import chain
from typing import TypeAlias

from attrs import frozen

WIDTH = 110
_INDENT = 4


class Break(Enum):
    """A place in a document where a line may end, or must."""

    SOFT = auto()
    """A new line if its group is broken."""
    SPACE = auto()
    """A new line if its group is broken, else a space."""
    COMMA = auto()
    """A comma if its group is broken."""
    LINE = auto()
    """What follows starts a line."""
    PARAGRAPH = auto()
    """What follows starts a line, after an empty one."""


@frozen
class Remark:
    """A comment at the end of the line; only a comma may still come before it."""

    text: str


@frozen
class Indent:
    """Its content's lines start one level further in."""

    content: "Document"


@frozen
class Group:
    """Stays on one line if it fits, unless it is `broken`."""

    content: "Document"
    broken: bool = False


Document: TypeAlias = "str | Break | Remark | Indent | Group | list[Document]"
_Task: TypeAlias = "tuple[Document, int, bool]"
"""A document, its indentation, and whether its group is broken."""


def render(document: Document) -> str:
    page = _Page()
    tasks: list[_Task] = [(document, 0, True)]
    while tasks:
        part, indent, broken = tasks.pop()
        match part:
            case str():
                page.write(part, indent)
            case list():
                tasks += [(each, indent, broken) for each in reversed(part)]
            case Group(content):
                split = part.broken or (broken and not _fits(content, tasks, WIDTH - page.column(indent)))
                tasks.append((content, indent, split))
            case Indent(content):
                tasks.append((content, indent + _INDENT, broken))
            case Remark(text):
                page.remark = f"  {text}"
            case Break.COMMA:
                page.write("," * broken, indent)
            case Break.SOFT | Break.SPACE if not broken:
                page.write(" " * (part is Break.SPACE), indent)
            case _:
                page.end_line(blank=part is Break.PARAGRAPH)
    page.end_line()
    return "".join(f"{line}\n" for line in page.lines)


def _fits(content: Document, rest: list[_Task], room: int) -> bool:
    """Whether `content` on one line, and what follows up to the next possible break, fit in `room`."""
    for document, _, broken in chain([(content, 0, False)], reversed(rest)):
        pending = [document]
        while pending and room >= 0:
            match part := pending.pop():
                case str():
                    room -= len(part)
                case list():
                    pending += reversed(part)
                case Group() | Indent():
                    pending.append(part.content)
                case Break.COMMA:
                    room -= broken
                case Break.SOFT | Break.SPACE if not broken:
                    room -= part is Break.SPACE
                case Break():
                    return True
        if room < 0:
            return False
    return True


class _Page:
    def __init__(self) -> None:
        self.lines: list[str] = []
        self.line = ""
        self.remark = ""

    def column(self, indent: int) -> int:
        return len(self.line) if self.line and not self.remark else indent

    def write(self, text: str, indent: int) -> None:
        if self.remark and text not in ("", ","):
            self.end_line()
        if self.line:
            self.line += text
        elif text.strip(" "):
            self.line = " " * indent + text.lstrip(" ")

    def end_line(self, blank: bool = False) -> None:
        if self.line:
            self.lines.append(self.line.rstrip(" ") + self.remark)
        if blank and self.lines and self.lines[-1]:
            self.lines.append("")
        self.line = self.remark = ""
