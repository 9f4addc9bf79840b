"""What a folder holds of a project, so that a run on a part of that project does not drop the rest."""

import os
import re
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path, PurePosixPath

from attrs import field, frozen

from opdsl.model import Op

UNKNOWN = ""
"""The source of an op that was kept by a run on other sources."""


@frozen
class Scope:
    """What one back end was run on, as the manifest records it."""

    ops: Mapping[str, str] = field(factory=dict)
    """The source of each op, as a path from the folder that all the sources share."""
    lists: Mapping[str, tuple[str, ...]] = field(factory=dict)
    """The list options that were set. They are the ones that choose, as `instances` does."""
    config: str | None = None
    """The path from the folder to the `opdsl.yaml` above it that asked for this output."""


@frozen
class Narrowing:
    """How the command line cuts a run short. What `opdsl.yaml` or a source leaves out is meant to go."""

    ops: Mapping[str, str] = field(factory=dict)
    """The ops of the input that `--op` passes over, with their sources."""
    files: tuple[Path, ...] = ()
    """The sources, unless `opdsl.yaml` gives them."""
    omits_inputs: bool = False
    """Whether those lack an input of `opdsl.yaml`."""
    lists: frozenset[str] = frozenset()
    """The list options that `opdsl.yaml` has no say in."""


def sources_of(ops: Iterable[Op], files: Collection[Path]) -> dict[str, str]:
    """As `Scope.ops`, which reads the same wherever the project lies."""
    shared = os.path.commonpath([_absolute(file).parent for file in files])
    return {op.name: os.path.relpath(op.span.source.path, shared) for op in ops}


def left_out(held: Scope, run: Scope, narrowing: Narrowing) -> dict[str, str]:
    """The ops of `held` that the run lacks only because of its command line, with their sources."""
    unread = (
        _unread(set(held.ops.values()) - {UNKNOWN}, narrowing.files) | {UNKNOWN} if narrowing.files else ()
    )
    return {
        name: narrowing.ops.get(name, UNKNOWN)
        for name, source in held.ops.items()
        if name not in run.ops and (name in narrowing.ops or source in unread)
    }


def changed_lists(held: Scope, run: Scope, narrowing: Narrowing) -> list[str]:
    return sorted(key for key in narrowing.lists if held.lists.get(key) != run.lists.get(key))


def belongs_to(path: str, ops: Collection[str]) -> bool:
    """Whether the file is one op's own, by its name or by its folder's. Any other may serve them all."""
    return any(part.partition(".")[0] in ops for part in path.split("/"))


def mentioned(ops: Iterable[str], texts: Iterable[str]) -> set[str]:
    """Those whose names stand in the texts as words, or between underscores."""
    text = "\n".join(texts)
    return {name for name in ops if re.search(rf"(?<![^\W_]){name}(?![^\W_])", text)}


def _unread(sources: set[str], files: Iterable[Path]) -> set[str]:
    """The recorded sources that are not among the files, unless they are known to be deleted."""
    read = dict.fromkeys(map(_absolute, files))
    # One source that is read shows where the others lie. The longest path is the surest match.
    for parts in sorted((PurePosixPath(source).parts for source in sorted(sources)), key=len, reverse=True):
        for file in read:
            if parts and file.parts[-len(parts) :] == parts:
                shared = file.parents[len(parts) - 1]
                return {each for each in sources if shared / each not in read and (shared / each).exists()}
    return sources


def _absolute(path: Path) -> Path:
    return Path(os.path.abspath(path))  # noqa: PTH100, as `resolve` would follow links
