"""The record, in each output folder, of the files that opdsl wrote there."""

import hashlib
import json
import os
from pathlib import Path

from attrs import field, frozen

from opdsl.diagnostics import fault
from opdsl.host.scope import Scope

NAME = ".opdsl-manifest.json"
VERSION = 1


@frozen
class Entry:
    """The record of one file."""

    digests: frozenset[str] = frozenset()
    """Of what opdsl wrote. While a run is under way, both the old content and the new."""
    scaffold: bool = False

    def __or__(self, other: "Entry") -> "Entry":
        return Entry(self.digests | other.digests, self.scaffold or other.scaffold)


@frozen
class Manifest:
    """The record of one folder."""

    files: dict[str, dict[str, Entry]] = field(factory=dict)
    """By back end, and then by path."""
    scopes: dict[str, Scope] = field(factory=dict)
    """By back end. The format lets any be missing."""


def digest(content: bytes) -> str:
    # A checkout that converts line ends is no edit.
    return hashlib.sha256(content.replace(b"\r\n", b"\n")).hexdigest()


def is_output_path(path: str) -> bool:
    """Whether it names a file inside a folder, in one way only, and none of the writer's own."""
    return (
        path.isprintable()
        and "\\" not in path
        and all(part not in ("", ".", "..") and not part.startswith(".opdsl-") for part in path.split("/"))
    )


def read_manifest(folder: Path) -> Manifest:
    path = folder / NAME
    if not os.path.lexists(path):
        return Manifest()
    try:
        match json.loads(path.read_bytes()):
            case {"version": int(version)} if version > VERSION:
                raise fault(None, "bad-manifest", f"{path} is from a later version of opdsl", "upgrade opdsl")
            case {"version": 1, "backends": dict(backends), **rest} if isinstance(
                scopes := rest.get("scopes", {}), dict
            ):
                return Manifest(
                    {backend: _listing(files) for backend, files in backends.items()},
                    {backend: _scope(scope) for backend, scope in scopes.items()},
                )
    except (ValueError, TypeError, RecursionError):
        pass
    hint = "delete it; opdsl then takes over the files that are up to date, and names the others"
    raise fault(None, "bad-manifest", f"{path} is damaged", hint)


def spell_manifest(manifest: Manifest) -> bytes:
    backends = {
        backend: {
            path: {"sha256": sorted(entry.digests), "scaffold": entry.scaffold}
            for path, entry in files.items()
        }
        for backend, files in manifest.files.items()
    }
    scopes: dict[str, dict[str, object]] = {
        backend: {"ops": each.ops, "lists": each.lists} | ({"config": each.config} if each.config else {})
        for backend, each in manifest.scopes.items()
    }
    data = {"version": VERSION, "backends": backends, "scopes": scopes}
    return json.dumps(data, indent=1, sort_keys=True).encode() + b"\n"


def _listing(files: object) -> dict[str, Entry]:
    if not isinstance(files, dict) or not all(map(is_output_path, files)):
        raise ValueError(files)
    return {path: _entry(data) for path, data in files.items()}


def _entry(data: object) -> Entry:
    match data:
        case {"sha256": list(digests), "scaffold": bool(scaffold)}:
            return Entry(frozenset(map(str, digests)), scaffold)
    raise ValueError(data)


def _scope(data: object) -> Scope:
    match data:
        case {"ops": dict(ops), "lists": dict(lists), **rest}:
            sources = {name: str(source) for name, source in ops.items()}
            return Scope(
                sources,
                {key: tuple(items) for key, items in lists.items()},
                str(rest.get("config", "")) or None,
            )
    raise ValueError(data)
