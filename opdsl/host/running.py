"""Running one back end, in memory."""

import re
from collections.abc import Callable, Iterable, Mapping
from pathlib import PurePosixPath

from attrs import evolve, frozen

from opdsl.api.emitter import Context, OutputFile
from opdsl.diagnostics import Diagnostic, Reporter, SourceError, Span, fault
from opdsl.host.entry_points import blaming
from opdsl.host.features import first_unsupported
from opdsl.host.manifest import is_output_path
from opdsl.host.options import resolve_options
from opdsl.host.plugins import Plugin, load_plugin
from opdsl.model import Op, expand_definitions

_SURROGATE = re.compile("[\ud800-\udfff]")


@frozen
class Emission:
    """What one back end made."""

    backend: str
    files: Mapping[str, OutputFile]
    """By path inside the back end's folder, in the order of the paths."""
    diagnostics: tuple[Diagnostic, ...]
    """Warnings and notes."""


def run_backend(
    backend: str | Plugin,
    ops: Iterable[Op],
    options: Mapping[str, object] | None = None,
    requested: Iterable[str] = (),
) -> Emission:
    """Runs a back end in memory.

    Raises `SourceError` if the back end reports an error, or cannot serve an op named in `requested`.
    """
    plugin = load_plugin(backend) if isinstance(backend, str) else backend
    reporter = Reporter()
    reporter.add(*plugin.warnings)
    context = Context(plugin.name, (), resolve_options(plugin, options or {}), reporter, frozenset(requested))
    served = _served(plugin, ops, context)
    context = evolve(context, ops=served if plugin.emitter.keeps_order else _wherever_they_lie(served))
    with blaming(f"{plugin} failed"):
        _call(plugin, context)
        _check_diagnostics(plugin, reporter.diagnostics)
        reporter.raise_errors()
        _check_files(plugin, context.files)
    return Emission(plugin.name, dict(sorted(context.files.items())), reporter.diagnostics)


def require_features(backend: str, op: Op) -> None:
    """Raises `SourceError` if the op needs a part of the language that the back end does not declare."""
    context = Context(backend, (op,), {}, Reporter(), frozenset([op.name]))
    _served(load_plugin(backend), [op], context)
    context.report.raise_errors()


def _served(plugin: Plugin, ops: Iterable[Op], context: Context) -> tuple[Op, ...]:
    served = []
    for op in ops:
        if plugin.emitter.reads_bodies:
            op = expand_definitions(op, keep=plugin.emitter.functions)
        if obstacle := first_unsupported(op, plugin.emitter):
            context.skip(op, *obstacle)
        else:
            served.append(op)
    return tuple(served)


def _wherever_they_lie(ops: Iterable[Op]) -> tuple[Op, ...]:
    """Each file's ops stay in their order. The files go by their first op's name, and not by their paths."""
    by_file: dict[str, list[Op]] = {}
    for op in ops:
        by_file.setdefault(op.span.source.path, []).append(op)
    return tuple(op for own in sorted(by_file.values(), key=lambda own: own[0].name) for op in own)


def _call(plugin: Plugin, context: Context) -> None:
    emit: Callable[[Context], object] = plugin.emitter.emit
    try:
        if emit(context) is not None:
            message = f"{plugin} returns a value from `emit`, which must call `context.write` instead"
            context.report.error(None, "plugin-failed", message)
    except SourceError as error:
        context.report.add(*error.diagnostics)
        if not context.report.error_count:
            context.report.error(None, "plugin-failed", f"{plugin} failed, and gave no reason")


def _check_diagnostics(plugin: Plugin, diagnostics: Iterable[Diagnostic]) -> None:
    for each in diagnostics:
        texts = (each.code, each.message, each.hint or "")
        if not isinstance(each.span, Span | None) or not all(isinstance(text, str) for text in texts):
            raise fault(None, "plugin-failed", f"{plugin} reports a malformed diagnostic: {each!r}")


def _is_text(content: object) -> bool:
    return isinstance(content, str) and (content.isascii() or not _SURROGATE.search(content))


def _check_files(plugin: Plugin, files: Mapping[str, OutputFile]) -> None:
    folded: dict[str, str] = {}
    for path, file in files.items():
        if not isinstance(path, str) or not is_output_path(path):
            message = f"{plugin} writes {path!r}, which is no plain path inside its folder"
            raise fault(None, "plugin-failed", message)
        if not isinstance(file.content, bytes) and not _is_text(file.content):
            raise fault(
                None, "plugin-failed", f"{plugin} writes something other than text or bytes to {path}"
            )
        if (first := folded.setdefault(path.casefold(), path)) != path:
            message = f"{plugin} writes both {first} and {path}, which are one file where case is ignored"
            raise fault(None, "name-collision", message)
    for parent in sorted({str(parent) for path in folded for parent in PurePosixPath(path).parents}):
        if parent in folded:
            raise fault(None, "name-collision", f"{plugin} writes {folded[parent]} as a file and as a folder")
