"""Several op files as one list of ops with distinct names."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

from attrs import evolve

from opdsl.api import Constant, Namer, Op, Reporter, Source, SourceError
from opdsl_emitters.paddle.declaration import DEFAULT_FILE
from opdsl_emitters.paddle.importer.entries import Entry, annotated, read_entries
from opdsl_grammar import RESERVED


def read_files(paths: Sequence[Path], reporter: Reporter) -> list[Entry]:
    """Raises `SourceError` with the faults of all the files. An empty one is a fault only if all are."""
    unique = list({Path(os.path.abspath(path)): path for path in paths}.items())  # noqa: PTH100, keeps links
    files: dict[str, list[Entry]] = {}
    empty = []
    for label, (_, path) in zip(_labels([absolute for absolute, _ in unique]), unique, strict=True):
        errors_before = reporter.error_count
        try:
            source = Source.read(path)
        except SourceError as error:
            reporter.add(*error.diagnostics)
            continue
        files[label] = read_entries(source, reporter)
        _require_distinct([entry.op for entry in files[label]], reporter)
        if not files[label] and reporter.error_count == errors_before:
            empty.append(source)
    say = reporter.error if len(empty) == len(unique) else reporter.warning
    for source in empty:
        say(source.start, "empty-file", f"{source.path} is empty: it holds no ops")
    reporter.raise_errors()
    return _renamed(files)


def _labels(paths: list[Path]) -> list[str]:
    """Each file's name, with as many folders as tell it from the other files of that name."""
    names = {path.name for path in paths}
    roots = {name: os.path.commonpath([p.parent for p in paths if p.name == name]) for name in names}
    return [path.relative_to(roots[path.name]).as_posix() for path in paths]


def _require_distinct(ops: list[Op], reporter: Reporter) -> None:
    seen: dict[str, Op] = {}
    for op in ops:
        if (first := seen.setdefault(op.name, op)) is not op:
            hint = f"the first is at {first.span}"
            reporter.error(op.span, "duplicate-name", f"the op `{op.name}` is defined twice", hint)


def _prefix(label: str) -> str:
    """`sparse_ops.yaml` and `sparse_backward.yaml` both give `sparse`."""
    words = re.findall(r"[A-Za-z0-9]+", label.rpartition(".")[0] or label)
    prefix = "_".join([word for word in words if word not in ("ops", "backward")] or words)
    return prefix if prefix[:1].isalpha() else f"paddle_{prefix}".rstrip("_")


def _renamed(files: dict[str, list[Entry]]) -> list[Entry]:
    """The first op of a name keeps it, and no new name takes that of an op further on."""
    namer = Namer(entry.op.name for entries in files.values() for entry in entries)
    taken = set(RESERVED)
    merged = []
    for label, entries in files.items():
        for entry in entries:
            op = entry.op
            keys: dict[str, Constant] = {}
            if op.name in taken:
                keys["name"] = op.name
                op = evolve(op, name=namer.fresh(f"{_prefix(label)}_{op.name}"))
            if label != DEFAULT_FILE:
                keys["file"] = label
            taken.add(op.name)
            merged.append(evolve(entry, op=annotated(op, keys | op.annotation("paddle"))))
    return merged
