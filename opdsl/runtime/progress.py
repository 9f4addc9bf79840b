"""A line on the terminal that says what is going on, once that takes more than a moment."""

import contextlib
import sys
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

T = TypeVar("T")

PATIENCE = 1.0
"""Seconds before the line appears."""

_under_way: list[Callable[[], str]] = []


@contextlib.contextmanager
def shown_progress(describe: Callable[[], str]) -> Iterator[None]:
    """Shows a line of progress on the terminal.

    Print nothing meanwhile. Only the main thread shows it, and of nested ones the innermost.
    """
    if threading.current_thread() is not threading.main_thread() or not (sys.stderr and sys.stderr.isatty()):
        yield
        return
    with contextlib.ExitStack() as stack:
        _under_way.append(describe)
        stack.callback(_under_way.pop)
        if len(_under_way) == 1:
            has_ended = threading.Event()
            drawing = threading.Thread(target=_draw, args=(has_ended,))
            drawing.start()
            stack.callback(drawing.join)
            stack.callback(has_ended.set)
        yield


@contextlib.contextmanager
def counted(items: Sequence[T], label: str) -> Iterator[Iterator[T]]:
    """Gives the items, and shows which one was taken last."""
    taken: list[T] = []

    def take() -> Iterator[T]:
        for item in items:
            taken.append(item)
            yield item

    with shown_progress(lambda: f"{label} {len(taken)} of {len(items)}"):
        yield take()


def _draw(has_ended: threading.Event) -> None:
    start = time.monotonic()
    if has_ended.wait(PATIENCE):
        return
    from rich.console import Console
    from rich.live import Live
    from rich.text import Text

    def line() -> Text:
        text = f"opdsl: {_under_way[-1]()}, {time.monotonic() - start:.0f} s"
        return Text(text, no_wrap=True, overflow="ellipsis")

    console = Console(file=sys.stderr)
    with Live(
        get_renderable=line, console=console, transient=True, redirect_stdout=False, redirect_stderr=False
    ):
        has_ended.wait()
