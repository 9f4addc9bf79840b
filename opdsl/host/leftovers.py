"""Output that `opdsl.yaml` once asked for, and no longer does."""

import contextlib
import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from opdsl.diagnostics import SourceError
from opdsl.host import manifest
from opdsl.host.atomic import real_path
from opdsl.host.loading import is_foreign
from opdsl.host.plan import Output
from opdsl.host.running import Emission


def way_back(folder: Path, config: Path) -> str | None:
    """As `Scope.config`. None outside the project, from where it would differ among checkouts."""
    folder, project = real_path(folder), real_path(config.parent)
    return os.path.relpath(project / config.name, folder) if folder.is_relative_to(project) else None


def leftovers(config: Path, wanted: Iterable[Output]) -> Iterator[Output]:
    """An empty output for each, which removes its files if it is written."""
    current = {(real_path(output.folder), output.emission.backend) for output in wanted}
    for parent, folders, names in os.walk(config.parent):
        folders[:] = sorted(name for name in folders if not is_foreign(Path(parent, name)))
        if manifest.NAME not in names:
            continue
        with contextlib.suppress(SourceError, OSError):  # Then it is not known to be ours.
            held = manifest.read_manifest(folder := Path(parent))
            for backend, scope in held.scopes.items():
                is_left = (
                    scope.config == way_back(folder, config) and (real_path(folder), backend) not in current
                )
                if is_left and any(os.path.lexists(folder / name) for name in held.files.get(backend, ())):
                    yield Output(folder, Emission(backend, {}, ()))
