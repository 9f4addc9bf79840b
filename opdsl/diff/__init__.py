"""The changes between two versions of a project that break the callers of the first."""

from collections.abc import Iterator

from opdsl.diagnostics import Reporter
from opdsl.diff.dtypes import dtype_changes
from opdsl.diff.libraries import report_library_changes
from opdsl.diff.outputs import report_output_changes
from opdsl.diff.parameters import Change, parameter_changes, shape_changes, shared
from opdsl.diff.project import Project
from opdsl.diff.values import computes_the_same
from opdsl.model import Model, Op, Record, spell_constant


def report_changes(old: Project, new: Project, reporter: Reporter) -> None:
    """An error for each change that makes a call fail or mean something else; a warning for one that may."""
    _report_op_changes(old.model, new.model, reporter)
    report_library_changes(old, new, reporter)
    report_output_changes(old, new, reporter)


def _report_op_changes(old: Model, new: Model, reporter: Reporter) -> None:
    successors = {op.name: op for op in new.ops}
    for op in old.ops:
        if (successor := successors.get(op.name)) is None:
            reporter.error(op.span, "breaking-change", f"`{op.name}` is removed")
            continue
        for span, message in (changes := list(_changes(op, successor))):
            reporter.error(span, "breaking-change", f"`{op.name}`: {message}")
        if not changes and op.body and successor.body and not computes_the_same(op, successor):
            message = f"`{op.name}` may give other values: its body, or a helper that it uses, has changed"
            reporter.note(successor.span, "changed-values", message)
        for backend in dict.fromkeys(each.backend for each in op.annotations + successor.annotations):
            if _annotation(op, backend) != _annotation(successor, backend):
                hint = "that back end's names or interface may differ"
                reporter.warning(
                    successor.span, "changed-annotation", f"`{op.name}`: `@{backend}` changed", hint
                )


def _annotation(op: Op, backend: str) -> str:
    return spell_constant(Record(tuple(sorted(op.annotation(backend).items()))))


def _changes(old: Op, new: Op) -> Iterator[Change]:
    yield from parameter_changes(old, new)
    yield from shape_changes(old, new)
    yield from dtype_changes(old, new)
    if old.body is not None and new.body is None:
        yield new.span, "its body is removed"
    elif old.body is not None and new.body is not None:
        for result, later in shared(old.results, new.results):
            for source, successor in shared(old.inputs, new.inputs):
                if old.may_share(result, source) and (
                    source.name in new.body.read_elsewhere or new.body.is_scattered(later.name)
                ):
                    yield successor.span, f"`{source.name}` can no longer be passed as `{result.name}` too"
