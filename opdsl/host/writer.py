"""Writing back ends' output into folders that keep a manifest."""

import contextlib
import os
from collections.abc import Sequence
from pathlib import Path

from opdsl.diagnostics import Reporter, SourceError
from opdsl.host import manifest
from opdsl.host.atomic import discard_drafts, locked, replace_all, writing
from opdsl.host.plan import Output, Plan, confirm_plans, plan_outputs

__all__ = ["Output", "survey_outputs", "write_outputs"]


def survey_outputs(outputs: Sequence[Output], reporter: Reporter, *, force: bool = False) -> list[Plan]:
    """What `write_outputs` would do. Touches nothing."""
    while True:
        existing = _existing_folders(outputs)
        with locked(existing):
            # Another run may make a missing folder, and be half-way through it: then look again, locked.
            try:
                plans = plan_outputs(outputs, found := Reporter(), force)
            except SourceError:
                if existing == _existing_folders(outputs):
                    raise
            else:
                reporter.add(*found.diagnostics)
                return plans


def write_outputs(outputs: Sequence[Output], reporter: Reporter, *, force: bool = False) -> list[Plan]:
    """Brings the folders up to date. If a file is in the way, raises `SourceError` and changes none."""
    if len(_existing_folders(outputs)) < len(outputs):
        survey_outputs(outputs, reporter, force=force)  # A refusal must not leave new, empty folders.
    with locked(output.folder for output in outputs):
        plans = plan_outputs(outputs, reporter, force)
        for plan in plans:
            discard_drafts([plan.folder / manifest.NAME, *plan.interrupted, *plan.removals])
        # Files are recorded before they appear, so that the run after a killed one knows them as its own.
        replace_all(_manifests({plan.folder: _under_way(plan) for plan in plans}))
        writes = {path: content for plan in plans for path, content in plan.writes.items()}
        replace_all(writes, lambda: confirm_plans(plans))
        for plan in plans:
            for path in plan.removals:
                _remove(path, plan.folder)
        replace_all(_manifests({plan.folder: plan.after for plan in plans}))
    return plans


def _existing_folders(outputs: Sequence[Output]) -> list[Path]:
    return [output.folder for output in outputs if os.path.lexists(output.folder)]


def _under_way(plan: Plan) -> manifest.Manifest:
    merged: dict[str, dict[str, manifest.Entry]] = {}
    for backend, files in (*plan.before.files.items(), *plan.after.files.items()):
        listing = merged.setdefault(backend, {})
        for name, entry in files.items():
            listing[name] = listing.get(name, entry) | entry
    return manifest.Manifest(merged, plan.after.scopes)


def _manifests(by_folder: dict[Path, manifest.Manifest]) -> dict[Path, bytes]:
    """The contents of those that differ from what is on the disk."""
    return {
        folder / manifest.NAME: manifest.spell_manifest(wanted)
        for folder, wanted in by_folder.items()
        if manifest.read_manifest(folder) != wanted
    }


def _remove(path: Path, folder: Path) -> None:
    with writing(path), contextlib.suppress(NotADirectoryError):
        path.unlink(missing_ok=True)
    with contextlib.suppress(OSError):  # The first folder that is not empty ends this.
        for parent in path.relative_to(folder).parents[:-1]:
            (folder / parent).rmdir()
