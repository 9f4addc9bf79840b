"""Running a back end on source text, in memory."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from attrs import field, frozen

from opdsl.api import Diagnostic, Emitter, Model, OutputFile, Reporter
from opdsl.check.modules import Files
from opdsl.host import Plugin, check_sources, load_plugin, replace_files, run_backend, select_ops
from opdsl.host.plugins import check_plugin


@frozen
class Emitted:
    """What `run_emitter` gives."""

    files: dict[str, Any]
    """The text or the bytes of each file, by its path inside the back end's folder."""
    scaffolds: frozenset[str]
    """The paths of the files that are a start for the user to edit."""
    diagnostics: tuple[Diagnostic, ...]
    """Warnings and notes."""
    model: Model = field(repr=False)

    def write_to(self, folder: str | os.PathLike[str]) -> Path:
        """Writes every file, with no manifest, and gives the folder."""
        replace_files({Path(folder, path): OutputFile(text) for path, text in self.files.items()})
        return Path(folder)


def model_of(source: str | os.PathLike[str], *plugins: Plugin) -> Model:
    """The checked model of some text, or of a file."""
    path = Path("test.opdsl" if isinstance(source, str) else source)
    reporter = Reporter()
    model = check_sources([path], reporter, Files({path: source} if isinstance(source, str) else {}), plugins)
    reporter.raise_errors()
    return model


def run_emitter(
    backend: str | Emitter,
    source: str | os.PathLike[str],
    *,
    options: Mapping[str, object] | None = None,
    only: Iterable[str] | None = None,
    name: str = "test",
) -> Emitted:
    """Does what `opdsl emit` does, short of writing. Raises `SourceError` where that would fail.

    `backend` is the name of an installed back end, or an `Emitter`, which then goes by `name`.
    `source` is text, which messages call `test.opdsl`, or the `Path` of a file.
    """
    plugin = load_plugin(backend) if isinstance(backend, str) else Plugin(name, "under test", backend)
    check_plugin(plugin)
    model = model_of(source, plugin)
    requested = () if only is None else tuple(only)
    ops = model.ops if only is None else select_ops(model, requested)
    emission = run_backend(plugin, ops, options, requested)
    return Emitted(
        {path: file.content for path, file in emission.files.items()},
        frozenset(path for path, file in emission.files.items() if file.scaffold),
        model.warnings + emission.diagnostics,
        model,
    )
