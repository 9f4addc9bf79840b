"""A table that is printed row by row, since each row may take a while."""

from collections.abc import Iterable, Sequence
from enum import StrEnum


class Result(StrEnum):
    """How a row of `opdsl verify` ends."""

    PASSED = "passed"
    FAILED = "FAILED"
    NOT_CHECKED = "not checked"


_STYLES = {Result.PASSED: "green", Result.FAILED: "bold red", Result.NOT_CHECKED: "yellow"}
_ANY_WIDTH = 1 << 16


def not_checked(what: str, reason: str) -> Result:
    """In place of a whole table."""
    print(f"{what}: {_spelled(Result.NOT_CHECKED, reason)}")
    return Result.NOT_CHECKED


def _spelled(result: Result, reason: str) -> str:
    return f"{result}: {reason.splitlines()[0]}" if reason else result


class Table:
    """The first column holds names, and the last a remark. The others are as wide as their headings."""

    def __init__(self, headings: Sequence[str], names: Iterable[str], last: str = "result") -> None:
        self.widths = [max(map(len, [headings[0], *names])), *map(len, headings[1:])]
        self.print(headings, last, "bold")

    def row(self, cells: Sequence[object], result: Result, reason: str = "") -> Result:
        self.print(cells, _spelled(result, reason), _STYLES[result])
        return result

    def print(self, cells: Sequence[object], remark: str, style: str = "") -> None:
        """Missing cells get a dash. A line is never wrapped, so that a script can read it."""
        from rich import console, table, text

        grid = table.Table.grid(padding=(0, 2))
        for place, width in enumerate(self.widths):
            grid.add_column(min_width=width, justify="right" if place else "left")
        padded = [*map(str, cells), *"-" * (len(self.widths) - len(cells))]
        grid.add_row(*map(text.Text, padded), text.Text(remark, style))
        output = console.Console(width=_ANY_WIDTH)
        with output.capture() as captured:
            output.print(grid)
        print(captured.get().rstrip(), flush=True)
