"""Checking `@backend(…)` against the schema that the back end declares."""

import itertools
from collections.abc import Iterable, Mapping

from attrs import evolve

from opdsl.api.emitter import Option, Subject
from opdsl.diagnostics import Reporter, Severity, SourceError, did_you_mean
from opdsl.host.entry_points import blaming
from opdsl.host.options import unknown_key, value_problem
from opdsl.host.plugins import Plugin, backend_names, load_plugin
from opdsl.model import Annotation, AnnotationEntry, Op

_SHORT_NAME, _LONG_NAME = 3, 7


def check_annotations(ops: Iterable[Op], reporter: Reporter, known: Iterable[Plugin] = ()) -> None:
    """Imports the plugins that are named and not `known`. One that is missing or broken is reported once."""
    plugins: dict[str, Plugin | None] = {plugin.name: plugin for plugin in known}
    by_name = {op.name: op for op in ops}
    # After an error, an op that an annotation names may be missing for that reason.
    others = None if reporter.error_count else by_name
    for op in by_name.values():
        for annotation in op.annotations:
            if annotation.backend not in plugins:
                plugins[annotation.backend] = _load_or_report(annotation, reporter)
            if plugin := plugins[annotation.backend]:
                _check_entries(op, annotation, plugin, others, reporter)


def _load_or_report(annotation: Annotation, reporter: Reporter) -> Plugin | None:
    try:
        return load_plugin(annotation.backend, annotation.span)
    except SourceError as error:
        cause = error.diagnostics[-1]
        meant = [name for name in backend_names() if _is_slip(annotation.backend, name)]
        if meant and cause.code == "unknown-backend":
            reporter.add(evolve(cause, hint=f"did you mean `{meant[0]}`?"))
        else:
            message = f"`@{annotation.backend}` is not checked: {cause.message}"
            reporter.add(evolve(cause, severity=Severity.WARNING, message=message))
        return None


def _is_slip(written: str, name: str) -> bool:
    """Whether they differ by case, underscores and one slip of the keyboard; in a long name, by two."""
    written, name = (word.casefold().replace("_", "") for word in (written, name))
    if len(written) == len(name) <= _SHORT_NAME:  # Another letter makes another word, as in `cpu` and `npu`.
        return sorted(written) == sorted(name)
    slips = 2 if len(name) >= _LONG_NAME else 1
    return abs(len(written) - len(name)) <= slips and bool(
        _shortened(written, slips) & _shortened(name, slips)
    )


def _shortened(word: str, most: int) -> set[tuple[str, ...]]:
    """Two words share one of these if a letter was added, dropped, changed or moved."""
    lengths = range(max(len(word) - most, 0), len(word) + 1)
    return {kept for length in lengths for kept in itertools.combinations(word, length)}


def _check_entries(
    op: Op, annotation: Annotation, plugin: Plugin, ops: Mapping[str, Op] | None, reporter: Reporter
) -> None:
    schema = {option.name: option for option in plugin.emitter.annotation}
    for entry in annotation.entries:
        if entry.key not in schema:
            message = f"`@{plugin.name}` has no key `{entry.key}`"
            error = unknown_key(entry.span, "bad-annotation", message, entry.key, schema.values())
            reporter.add(*error.diagnostics)
        elif problem := value_problem(schema[entry.key], entry.value):
            reporter.error(entry.span, "bad-annotation", f"`{entry.key}` of `@{plugin.name}` {problem}")
        else:
            try:
                with blaming(f"{plugin} failed", entry.span):
                    _check_names(op, entry, schema[entry.key], reporter)
                    if ops and (check := schema[entry.key].check):
                        check(op, ops)
            except SourceError as error:
                reporter.add(*error.diagnostics)


def _check_names(op: Op, entry: AnnotationEntry, option: Option, reporter: Reporter) -> None:
    if option.names is None:
        return
    declared = _declared(op, option.names)
    for name in option.find_names(op, entry.value):
        if name not in declared:
            hint = did_you_mean(name, declared) or f"it has: {', '.join(declared) or 'none'}"
            reporter.error(entry.span, "bad-annotation", f"`{op.name}` has no {option.names} `{name}`", hint)


def _declared(op: Op, subject: Subject) -> list[str]:
    match subject:
        case Subject.TYPE_PARAMETER:
            return [each.name for each in op.type_parameters]
        case Subject.TENSOR:
            return [each.name for each in op.tensors]
        case Subject.ATTRIBUTE:
            return [each.name for each in op.attributes]
    return [each.name for each in op.parameters + op.results]
