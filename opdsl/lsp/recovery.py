"""Makes the most of a file that is being typed, by leaving out the parts of items that do not parse."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

from attrs import evolve

from opdsl.check import load_modules
from opdsl.check.faults import StopCheckingError
from opdsl.check.modules import Files, Loader, Module
from opdsl.diagnostics import Diagnostic, Reporter, Source, SourceError, Span
from opdsl.syntax import lex, parse, tree
from opdsl.syntax.tokens import CLOSERS

_CUTS = 30
"""How many tokens before an error may go."""


class Silence(Reporter):
    """Keeps nothing, so no number of errors stops the checker."""

    def add(self, *diagnostics: Diagnostic) -> None:
        pass


def load_with_recovery(path: Path, files: Files) -> Module | None:
    with contextlib.suppress(StopCheckingError):
        return next(iter(load_modules([path], _RecoveringLoader(Silence(), files))), None)
    return None


class _RecoveringLoader(Loader):
    def parse(self, source: Source) -> tree.File:
        file = super().parse(source)
        recovered = [item for whole, error in file.unfinished if (item := _recover(whole, error))]
        items = sorted([*file.items, *recovered], key=lambda item: item.span.start)
        return evolve(file, items=tuple(items))


def _recover(whole: Span, error: Span) -> tree.Item | None:
    # Spaces in front keep every offset and line as in the file.
    margin = "\n".join(" " * len(line) for line in whole.source.text[: whole.start].split("\n"))
    for text in _attempts(whole.text, max(0, error.start - whole.start), error.text in CLOSERS):
        source, reporter = Source(whole.source.path, margin + text), Reporter()
        with contextlib.suppress(SourceError):
            items = parse(source, reporter).items
            if len(items) == 1 and not reporter.error_count:
                source.text = whole.source.text  # Columns are counted over the real characters.
                return evolve(items[0], span=whole)
    return None


def _attempts(text: str, error: int, may_be_unclosed: bool) -> Iterator[str]:
    """The item less the line of its error, or the one before; then ever shorter, with its brackets closed."""
    start = text.rfind("\n", 0, error) + 1
    for first in (start, text.rfind("\n", 0, len(text[:start].rstrip())) + 1):
        end = first + len(text[first:].partition("\n")[0])
        yield text[:first] + " " * (end - first) + text[end:]
    closers = ""
    cuts: list[tuple[int, str]] = []
    for token in lex(Source("", text)):
        if token in CLOSERS:
            closers = CLOSERS[token] + closers
        closers = closers.removeprefix(token)
        if token.type != "COMMENT" and (may_be_unclosed or token.value.start < error):
            cuts.append((token.value.end, closers))
    yield from (text[:end] + closers for end, closers in reversed(cuts[-_CUTS:]))
