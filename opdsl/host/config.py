"""A project's inputs, and what each back end makes of them, as `opdsl.yaml` says."""

import os
from pathlib import Path

from attrs import field, frozen

from opdsl.diagnostics import Span

CONFIG = Path("opdsl.yaml")


def user_path(text: str | Path) -> Path:
    """With `~` as a shell reads it, for where none does: in a file, and in `--flag=~/x`."""
    return Path(os.path.expanduser(text))  # noqa: PTH111, as the method raises for a name like `~draft`


@frozen
class Setting:
    """An option's value as written, for its back end to give a type."""

    value: str | tuple[str, ...]
    span: Span | None = None


@frozen
class BackendConfig:
    """One entry of `backends`."""

    span: Span | None = None
    output: Path | None = None
    ops: dict[str, Span] | None = None
    options: dict[str, Setting] = field(factory=dict)


@frozen
class Config:
    """Its paths start from the current folder, though the file writes them from its own."""

    file: Path | None = None
    inputs: tuple[Path, ...] = ()
    backends: dict[str, BackendConfig] = field(factory=dict)

    @property
    def folder(self) -> Path:
        return self.file.parent if self.file else Path()
