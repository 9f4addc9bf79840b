"""What each back end is to do, from `opdsl.yaml` and the command line together."""

import argparse
from collections.abc import Iterator

from opdsl.cli.commands import UsageError
from opdsl.diagnostics import Reporter, SourceError
from opdsl.host.config import Config
from opdsl.host.jobs import Job, configured_job
from opdsl.host.options import joined, option_named, option_value, overridden, unknown_key


def plan_jobs(arguments: argparse.Namespace, config: Config) -> list[Job]:
    """The command line wins over the file."""
    names = dict.fromkeys(arguments.backend or config.backends)
    if not names:
        raise UsageError("choose a back end with --backend NAME; `opdsl backends` lists them")
    jobs = list(_configured_jobs(list(names), config))
    for job in jobs:
        if arguments.output:
            job.folder = arguments.output if len(jobs) == 1 else arguments.output / job.plugin.name
        if arguments.op:
            job.ops = dict.fromkeys(arguments.op)
    try:
        # `backend.KEY` comes last, so that it wins over a bare `KEY`.
        for name, texts in sorted(_by_name(arguments.option).items(), key=lambda item: "." in item[0]):
            _set_option(name, texts, jobs)
    except SourceError as error:
        raise wrong_call(error) from None
    for job in jobs:
        job.options |= job.option_files()
    return jobs


def _configured_jobs(names: list[str], config: Config) -> Iterator[Job]:
    reporter = Reporter()
    for name in names:
        try:
            yield configured_job(name, config)
        except SourceError as error:
            if name not in config.backends and error.diagnostics[0].code == "unknown-backend":
                raise wrong_call(error) from None
            reporter.add(*error.diagnostics)
    reporter.raise_errors()


def _by_name(words: list[str]) -> dict[str, list[str]]:
    texts: dict[str, list[str]] = {}
    for word in words:
        name, equals, text = word.partition("=")
        if not name or not equals:
            raise UsageError(f"--option takes KEY=VALUE, not `{word}`")
        texts.setdefault(name, []).append(text)
    return texts


def _set_option(name: str, texts: list[str], jobs: list[Job]) -> None:
    backend, _, key = name.rpartition(".")
    chosen = [job for job in jobs if backend in ("", job.plugin.name)]
    if not chosen:
        raise UsageError(f"--option {name} is for the {backend} back end, which this run does not use")
    takers = [job for job in chosen if any(option.name == key for option in job.plugin.emitter.options)]
    if not takers:
        message = f"`{key}` is no option of {' or '.join(job.plugin.name for job in chosen)}"
        known = (option for job in chosen for option in job.plugin.emitter.options)
        raise unknown_key(None, "unknown-option", message, key, known)
    for job in takers:
        value = joined(job.plugin, key, [option_value(job.plugin, key, text) for text in texts])
        job.options[key] = overridden(option_named(job.plugin, key), job.options.get(key), value)
        job.flagged.add(key)


def wrong_call(error: SourceError) -> UsageError:
    cause = error.diagnostics[0]
    return UsageError("; ".join(filter(None, (cause.message, cause.hint))))
