"""Changes to what `opdsl.yaml` makes of the ops.

What an option means is its back end's affair, so the back end is run with each value.
"""

import contextlib
import os
import re
from collections.abc import Iterable, Mapping

from opdsl.diagnostics import Reporter, SourceError, Span
from opdsl.diff.project import Project
from opdsl.host import Emission, run_backend, select_ops
from opdsl.host.jobs import Job, configured_job
from opdsl.host.plan import some_names
from opdsl.model import Op


def report_output_changes(old: Project, new: Project, reporter: Reporter) -> None:
    in_c: dict[str, list[str]] = {}
    for backend, settings in old.config.backends.items():
        if backend not in new.config.backends:
            reporter.error(settings.span, "breaking-change", f"the {backend} back end is no longer emitted")
            continue
        before, after = configured_job(backend, old.config), configured_job(backend, new.config)
        span = new.config.backends[backend].span
        had, has = ([op.name for op in _ops(*side)] for side in ((old, before), (new, after)))
        if dropped := [op.name for op in new.model.ops if op.name in had and op.name not in has]:
            reporter.error(
                span, "breaking-change", f"the {backend} back end no longer emits {some_names(dropped)}"
            )
        kept = [name for name in had if name in has]
        if after.plugin.emitter.keeps_order and kept != has[: len(kept)]:
            message = f"the order of the ops changes, which is part of the {backend} back end's interface"
            reporter.error(
                span, "breaking-change", message, "put new ops last, and keep the order of the inputs"
            )
        if after.plugin.emitter.takes_every_argument:
            for name in kept:
                in_c.setdefault(name, []).append(backend)
        folders = [
            os.path.relpath(job.folder, side.config.folder) for side, job in ((old, before), (new, after))
        ]
        if folders[0] != folders[1]:
            reporter.warning(
                span, "changed-option", f"the {backend} output moves from {' to '.join(folders)}"
            )
        _report_options(old, new, before, after, reporter)
    _report_appended(old, new, in_c, reporter)


def _ops(project: Project, job: Job) -> tuple[Op, ...]:
    return project.model.ops if job.ops is None else select_ops(project.model, job.ops)


def _report_appended(old: Project, new: Project, in_c: Mapping[str, list[str]], reporter: Reporter) -> None:
    """A parameter with a default breaks no call in Python, but comes before the results in a C function."""
    successors = {op.name: op for op in new.model.ops}
    for op in (op for op in old.model.ops if op.name in successors and op.body is not None):
        for added in successors[op.name].parameters[len(op.parameters) :]:
            if (added.default is None and not added.optional) or any(
                p.name == added.name for p in op.parameters
            ):
                continue
            message = f"`{op.name}`: the new parameter `{added.name}` lands in the middle of its C function"
            if op.name in in_c:
                reporter.error(
                    added.span,
                    "breaking-change",
                    message,
                    f"callers of the {' and '.join(in_c[op.name])} output must pass it",
                )
            elif not old.config.backends:
                reporter.warning(added.span, "breaking-change", message, "callers in C must pass it")


def _report_options(old: Project, new: Project, before: Job, after: Job, reporter: Reporter) -> None:
    backend = after.plugin.name
    settings = new.config.backends[backend]
    for key in sorted(before.options.keys() | after.options.keys()):
        if _value(before, key) == _value(after, key):
            continue
        span: Span | None = settings.options[key].span if key in settings.options else settings.span
        subject = f"the option `{key}` of the {backend} back end changes"
        if not (pair := _emissions(key, [(new, after, before), (old, before, after)])):
            reporter.warning(span, "changed-option", subject, "its effect could not be worked out")
        elif lost := sorted(pair[0].files.keys() - pair[1].files.keys()) or sorted(
            _words(pair[0]) - _words(pair[1])
        ):
            reporter.error(span, "breaking-change", f"{subject}, and its output loses {some_names(lost)}")
        elif pair[0].files != pair[1].files and pair[0].files.keys() == pair[1].files.keys():
            reporter.warning(span, "changed-option", subject, "its output differs, but keeps every name")


def _value(job: Job, key: str) -> object:
    path = job.option_files().get(key)
    return path.read_bytes() if path and path.is_file() else job.options.get(key)


def _emissions(key: str, sides: Iterable[tuple[Project, Job, Job]]) -> tuple[Emission, Emission] | None:
    """With the old value and the new one, on the first side whose ops suit both. The new side comes first."""
    for is_old, (project, job, other) in enumerate(sides):
        swapped = {name: value for name, value in job.options.items() if name != key}
        swapped |= {key: other.options[key]} if key in other.options else {}
        with contextlib.suppress(SourceError):
            own, theirs = (
                run_backend(job.plugin, _ops(project, job), each) for each in (job.options, swapped)
            )
            return (own, theirs) if is_old else (theirs, own)
    return None


def _words(emission: Emission) -> set[str]:
    return {word for file in emission.files.values() for word in re.findall(r"\b[A-Za-z_]\w*", file.text)}
