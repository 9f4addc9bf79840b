"""Files and folders to the checked model."""

import os
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from attrs import evolve

from opdsl.check import check_files
from opdsl.check.modules import Files
from opdsl.diagnostics import Reporter, Span, did_you_mean, fault
from opdsl.host.annotations import check_annotations
from opdsl.host.plugins import Plugin
from opdsl.model import Model, Op


def load(*paths: str | os.PathLike[str]) -> Model:
    """The checked model of these files, and of the `.opdsl` files under these folders.

    Raises `SourceError` with every fault found. Warnings are in the model's `warnings`.
    """
    if not paths:
        raise TypeError("load() needs at least one file or folder")
    reporter = Reporter()
    model = check_sources(find_sources(map(Path, paths)), reporter)
    reporter.raise_errors()
    return model


def check_sources(
    paths: Iterable[Path],
    reporter: Reporter,
    files: Files | None = None,
    plugins: Iterable[Plugin] = (),
) -> Model:
    """As `load`, but the faults go to the reporter."""
    model = check_files(paths, reporter, files)
    check_annotations(model.ops, reporter, plugins)
    return evolve(model, warnings=reporter.diagnostics)


def find_sources(paths: Iterable[Path]) -> list[Path]:
    """The files given, with each folder replaced by the `.opdsl` files under it, sorted by path."""
    files = []
    for path in paths:
        found = sorted(_walk(path)) if os.path.isdir(path) else [path]  # noqa: PTH112, as is_dir can raise
        if not found:
            raise fault(None, "no-input", f"there is no .opdsl file under {path.absolute()}")
        files += found
    return files


def select_ops(model: Model, names: Mapping[str, Span | None] | Iterable[str]) -> tuple[Op, ...]:
    """The named ops, in the model's order. A mapping gives the place where each was named."""
    places = names if isinstance(names, Mapping) else dict.fromkeys(names)
    known = {op.name for op in model.ops}
    reporter = Reporter()
    for name, span in places.items():
        if name not in known:
            reporter.error(span, "unknown-op", f"there is no op named `{name}`", did_you_mean(name, known))
    reporter.raise_errors()
    return tuple(op for op in model.ops if op.name in places)


def _walk(folder: Path) -> Iterator[Path]:
    def refuse(error: OSError) -> None:
        raise fault(None, "unreadable-file", f"cannot read {error.filename}: {error.strerror}")

    for parent, folders, names in os.walk(folder, onerror=refuse):
        folders[:] = [name for name in folders if not is_foreign(Path(parent, name))]
        yield from (Path(parent, name) for name in names if _is_source(name))


def _is_source(name: str) -> bool:
    return name.lower().endswith(".opdsl") and not name.startswith(".")


def is_foreign(folder: Path) -> bool:
    """Hidden folders and virtual environments hold other people's sources."""
    return folder.name.startswith(".") or os.path.lexists(folder / "pyvenv.cfg")
