"""Writing source text: indentation, expressions with just the parentheses they need, and users' text."""

import contextlib
import re
from collections.abc import Iterable, Iterator, Mapping

from attrs import frozen


class CodeWriter:
    """Collects indented lines."""

    def __init__(self, indent: str = "    ", width: int = 110) -> None:
        self._unit = indent
        self._width = width
        self._prefix = ""
        self._lines: list[str] = []

    def line(self, *lines: str) -> None:
        """Adds lines at the current depth; each may hold several."""
        for text in lines:
            for part in text.split("\n"):
                self._lines.append(part and self._prefix + part)

    def blank(self) -> None:
        """Leaves one empty line, except at the start of the file or of a block."""
        if self._lines and self._lines[-1] and not self._lines[-1].endswith(("{", ":")):
            self._lines.append("")

    def call(self, opening: str, items: Iterable[str], closing: str) -> None:
        """Adds a list on one line if it fits, and else an item to a line."""
        listed = list(items)
        whole = f"{opening}{', '.join(listed)}{closing}"
        if len(self._prefix + whole) <= self._width or not listed:
            self.line(whole)
        else:
            with self.block(opening, None):
                self.line(",\n".join(listed) + closing)

    def fill(self, opening: str, items: Iterable[str], closing: str) -> None:
        """Adds a list with as many items to a line as fit."""
        lines = [opening]
        for number, item in enumerate(items):
            if number and len(f"{self._prefix}{lines[-1]}, {item}{closing}") > self._width:
                lines[-1:] = [f"{lines[-1]},", (" " if len(opening) == 1 else self._unit) + item]
            else:
                lines[-1] += f", {item}" if number else item
        self.line("\n".join(lines) + closing)

    @contextlib.contextmanager
    def block(self, opening: str | None, closing: str | None = "}") -> Iterator[None]:
        """Indents what is written inside. Either line may be None."""
        if opening is not None:
            self.line(opening)
        outer, self._prefix = self._prefix, self._prefix + self._unit
        yield
        self._prefix = outer
        if closing is not None:
            self.line(closing)

    def text(self) -> str:
        return "\n".join(self._lines).rstrip("\n") + "\n"


_ATOM = 100


@frozen
class Expression:
    """Text, with how tightly it binds."""

    text: str
    precedence: int = _ATOM

    def __str__(self) -> str:
        return self.text


@frozen
class Operators:
    """A language's left-associative binary operators, from the loosest to the tightest."""

    levels: Mapping[str, int]
    unclear: frozenset[str] = frozenset()
    """Operators whose compound operands get parentheses anyway, as compilers and readers ask."""

    @classmethod
    def ranked(cls, *levels: str, unclear: str = "") -> "Operators":
        ranks = {operator: rank for rank, level in enumerate(levels, 1) for operator in level.split()}
        return cls(ranks, frozenset(unclear.split()))

    def binary(self, left: Expression, operator: str, right: Expression) -> Expression:
        level = self.levels[operator]
        needs = (_ATOM - 1, _ATOM - 1) if operator in self.unclear else (level, level + 1)
        return Expression(f"{self._bind(left, needs[0])} {operator} {self._bind(right, needs[1])}", level)

    def unary(self, operator: str, operand: Expression) -> Expression:
        return Expression(operator + self._bind(operand, _ATOM), _ATOM - 1)

    def call(self, function: str, *arguments: Expression) -> Expression:
        return Expression(f"{function}({', '.join(map(str, arguments))})")

    def _bind(self, operand: Expression, needed: int) -> str:
        is_signed = operand.text.startswith("-") and needed == _ATOM
        return operand.text if operand.precedence >= needed and not is_signed else f"({operand})"


C_OPERATORS = Operators.ranked(
    "||",
    "&&",
    "|",
    "^",
    "&",
    "== !=",
    "< <= > >=",
    "<< >>",
    "+ -",
    "* / %",
    unclear="|| | ^ & == != < <= > >= << >>",
)
PYTHON_OPERATORS = Operators.ranked(
    "or", "and", "== != < <= > >=", "|", "^", "&", "<< >>", "+ -", "* / // %", unclear="== != < <= > >="
)


_CONTROLS = re.compile(r"[\0-\x08\n-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufeff\ufffe\uffff]")
"""What ends or reorders a line, or may not stand in a text file. Joiners are part of words."""


def printable(text: str) -> str:
    """One line of text, with controls (bidirectional ones too) spelled out as `U+XXXX`."""
    return _CONTROLS.sub(lambda control: f"U+{ord(control[0]):04X}", text)


def c_comment(text: str, marker: str = "//") -> list[str]:
    """Comment lines for C, C++ or TableGen. A final backslash would take the next line too."""
    lines = (f"{marker} {printable(line)}".rstrip() for line in text.split("\n") if text)
    return [line + " ." if line.endswith(("\\", "??/")) else line for line in lines]


def c_string(text: str) -> str:
    """A C or C++ string literal, in ASCII, of the UTF-8 bytes of `text`."""
    named = {'"': '\\"', "\\": "\\\\", "\n": "\\n", "\t": "\\t"}
    escaped = "".join(named.get(chr(b)) or (chr(b) if 32 <= b < 127 else f"\\{b:03o}") for b in text.encode())
    return '"' + re.sub(r"(?<=\?)\?", r"\\?", escaped) + '"'
