"""The command line."""

import argparse
import atexit
import contextlib
import gc
import importlib
import io
import os
import sys
from collections.abc import Iterator, Sequence

from opdsl import __version__
from opdsl.api import Command
from opdsl.cli.commands import COMMANDS, Group, UsageError
from opdsl.diagnostics import Reporter, SourceError, fault
from opdsl.host.rendering import render

__all__ = ["UsageError", "main"]

_EXTRAS = {"numpy": "run", "ml_dtypes": "run", "pygls": "lsp", "lsprotocol": "lsp"}


def main(argv: Sequence[str] | None = None) -> int:
    """Gives the exit status; a wrong call raises `SystemExit(2)`, as argparse does."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    try:
        status = _run(list(sys.argv[1:] if argv is None else argv))
        sys.stdout.flush()
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:
        _abandon_output()
        return 141
    except OSError as error:
        _abandon_output()
        print(fault(None, "system", str(error)), file=sys.stderr)
        return 1
    return status


def _abandon_output() -> None:
    """Python flushes standard output once more on exit, and would complain if that fails."""
    try:
        sys.stdout.flush()
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def _run(words: list[str]) -> int:
    reporter = Reporter()
    arguments = argparse.Namespace()
    status = 1
    try:
        parser, command, words = _find_command(words)
        with contextlib.nullcontext() if command.runs_long else _without_collector():
            module = importlib.import_module(command.module)
            module.configure(parser)
            parser.parse_intermixed_args(words, arguments)
            reporter.is_strict = getattr(arguments, "strict", False)
            status = module.run(arguments, reporter)
    except UsageError as error:
        parser.error(str(error))
    except SourceError as error:
        reporter.add(*error.diagnostics)
    except ModuleNotFoundError as error:
        if error.name not in _EXTRAS:
            raise
        extra = _EXTRAS[error.name]
        hint = f"install opdsl with its `{extra}` extra, as opdsl[{extra}]"
        reporter.error(None, "missing-package", f"`{parser.prog}` needs the package {error.name}", hint)
    style = getattr(arguments, "diagnostics_format", "full")
    stream = sys.stdout if style == "json" else sys.stderr
    stream.write(render(reporter.diagnostics, style, stream.encoding or "utf-8"))
    return status or int(reporter.error_count > 0)


@contextlib.contextmanager
def _without_collector() -> Iterator[None]:
    """A model is many small objects that stay. Searching them for cycles takes a seventh of a large run."""
    atexit.register(gc.freeze)
    gc.disable()
    try:
        yield
    finally:
        gc.enable()


def _find_command(words: list[str]) -> tuple[argparse.ArgumentParser, Command, list[str]]:
    """Follows the first words through the table. Gives an empty parser, the command, and the other words."""
    found: Command | Group = COMMANDS
    name = "opdsl"
    while isinstance(found, Group):
        if not words or words[0] not in found:
            _menu(name, found).parse_args(words[:1])  # Exits, with help, the version or an error.
        name, found, words = f"{name} {words[0]}", found[words[0]], words[1:]
    return argparse.ArgumentParser(prog=name, description=found.summary), found, words


def _menu(name: str, group: Group) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog=name, description=group.summary)
    parser.add_argument("--version", action="version", version=f"opdsl {__version__}")
    choices = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for word in group.words():
        try:
            summary = group[word].summary
        except SourceError as error:
            summary = error.diagnostics[0].message
        choices.add_parser(word, help=summary.replace("%", "%%"))
    return parser
