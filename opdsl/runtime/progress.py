"""A line on the terminal that says what is being compiled, once that takes more than a moment."""

import contextlib
import shutil
import sys
import threading
import time
from collections.abc import Callable, Iterator

PATIENCE = 1.0
"""Seconds before the line appears."""
_REDRAW = 0.2
_ERASE_LINE = "\r\033[K"


@contextlib.contextmanager
def shown_progress(describe: Callable[[], str]) -> Iterator[None]:
    """Only the main thread shows it: other threads build while that one may be printing."""
    terminal = sys.stderr
    if threading.current_thread() is not threading.main_thread() or not (terminal and terminal.isatty()):
        yield
        return
    start, has_ended = time.monotonic(), threading.Event()

    def draw() -> None:
        if has_ended.wait(PATIENCE):
            return
        while not has_ended.is_set():
            line = f"opdsl: {describe()}, {time.monotonic() - start:.0f} s"
            print(
                _ERASE_LINE + line[: shutil.get_terminal_size().columns - 1],
                end="",
                file=terminal,
                flush=True,
            )
            has_ended.wait(_REDRAW)
        print(_ERASE_LINE, end="", file=terminal, flush=True)

    drawing = threading.Thread(target=draw)
    drawing.start()
    try:
        yield
    finally:
        has_ended.set()
        drawing.join()
