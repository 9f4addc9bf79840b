"""Output that has no manifest ends in a seal: a comment with its digest, by which an edit is known."""

import re
from collections.abc import Mapping
from pathlib import Path

from opdsl.api.emitter import OutputFile
from opdsl.diagnostics import Reporter
from opdsl.host.atomic import read_present, replace_files
from opdsl.host.manifest import digest

_WORDS = "opdsl wrote this file, and replaces it only while it is unedited:"
_SEAL = re.compile(rf"^(?:#|//) {_WORDS} (\w+)\r?$\n?".encode(), re.MULTILINE)
_HINT = "move it, or pass --force to replace it"


def write_imported(path: Path, text: str, *, force: bool) -> None:
    """Writes an importer's file. Replaces only what an earlier import left."""
    present = read_present(path)
    reporter = Reporter()
    if present and not force and digest(present) != digest(text.encode()):
        if not _SEAL.search(present):
            reporter.error(
                None, "file-in-the-way", f"{path} is in the way, and opdsl did not write it", _HINT
            )
        _check_seal(path, present, reporter)
    reporter.raise_errors()
    replace_files({path: _sealed(text, "#")})


def write_standing_in(files: Mapping[Path, OutputFile], *, force: bool) -> None:
    """Writes a compat command's files, and never loses an edit.

    For C++ and TableGen. A file with no seal is that of the generator which opdsl stands in for.
    """
    reporter = Reporter()
    for path in () if force else files:
        _check_seal(path, read_present(path) or b"", reporter)
    reporter.raise_errors()
    replace_files({path: _sealed(file.text, "//") for path, file in files.items()})


def _sealed(text: str, comment: str) -> OutputFile:
    text += "\n" if text else ""
    return OutputFile(f"{text}{comment} {_WORDS} {_short_digest(text.encode())}\n")


def _check_seal(path: Path, content: bytes, reporter: Reporter) -> None:
    seal = _SEAL.search(content)
    if seal and seal[1].decode() != _short_digest(content.replace(seal[0], b"", 1)):
        reporter.error(None, "output-edited", f"{path} was edited, and this run would replace it", _HINT)


def _short_digest(content: bytes) -> str:
    return digest(content)[:16]
