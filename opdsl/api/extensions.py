"""What a package may offer beside an emitter: run targets and commands."""

from collections.abc import Callable
from typing import Any

from attrs import frozen


@frozen(kw_only=True)
class TargetSpec:
    """A way to run ops, for `opdsl.build`, `verify` and `bench`. Its name is that of its entry point."""

    api_version: int
    summary: str
    create: Callable[..., Any]
    """Gives an `opdsl.targets.Target`. Import heavy libraries inside it."""
    backend: str | None
    """The back end whose output it runs, and so whose features it has. None if it interprets every op."""
    wave_sizes: tuple[int, ...] = ()
    """If it has any, `create` takes one of them. The last is the default."""


@frozen
class Command:
    """A command of `opdsl`. Its module is imported only when it is run.

    The module defines `configure(parser: argparse.ArgumentParser) -> None` and
    `run(arguments: argparse.Namespace, reporter: Reporter) -> int`, which gives the exit status.
    The reporter's diagnostics are printed afterwards, and any error among them makes the status 1, as does
    raising `SourceError`. Raising `UsageError` makes it 2.
    """

    module: str
    summary: str
    runs_long: bool = False
    """Whether it needs the garbage collector."""
