"""Knows when what was worked out from some files is out of date."""

import os
from collections.abc import Hashable, Mapping
from pathlib import Path

from opdsl.check.modules import Files
from opdsl.diagnostics import Source, Span


class WatchedFiles(Files):
    """Notes the version of each file that is asked for, whether it exists or not."""

    def __init__(self, texts: Mapping[Path, str]) -> None:
        super().__init__(texts)
        self.versions: dict[Path, Hashable] = {}

    def read(self, path: Path, named_at: Span | None) -> Source:
        self.versions[path] = _version(path, self)
        return super().read(path, named_at)

    def differ_from(self, now: Files) -> bool:
        return any(_version(path, now) != version for path, version in self.versions.items())


def _version(path: Path, files: Files) -> Hashable:
    if (text := files.texts.get(os.path.realpath(path))) is not None:
        return text
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
