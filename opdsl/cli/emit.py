"""`opdsl emit`."""

import argparse
import contextlib
import os
import re
import sys
from collections.abc import Iterable
from pathlib import Path

from attrs import evolve

from opdsl.api.emitter import OutputFile
from opdsl.cli.arguments import add_config, add_force, add_format, add_paths, find_config, input_files
from opdsl.cli.commands import UsageError
from opdsl.cli.jobs import plan_jobs
from opdsl.diagnostics import Reporter, SourceError
from opdsl.host import Output, check_sources, manifest, replace_files, run_backend, select_ops, write_outputs
from opdsl.host.atomic import real_path
from opdsl.host.config import Config, user_path
from opdsl.host.depfile import require_depfile, spell_depfile
from opdsl.host.jobs import Job
from opdsl.host.leftovers import leftovers, way_back
from opdsl.host.plan import Plan
from opdsl.host.scope import Narrowing, Scope, sources_of
from opdsl.host.writer import survey_outputs
from opdsl.model import Model


def configure(parser: argparse.ArgumentParser) -> None:
    def repeatable(flag: str, metavar: str, summary: str) -> None:
        parser.add_argument(flag, action="append", default=[], metavar=metavar, help=f"{summary}; repeatable")

    add_paths(parser, str)
    repeatable("--backend", "NAME", "a back end to run (default: those of opdsl.yaml)")
    parser.add_argument(
        "-o",
        "--output",
        type=user_path,
        metavar="DIR",
        help="write into DIR, or into DIR/NAME for several back ends (default: generated/NAME)",
    )
    repeatable("--op", "NAME", "emit only this op")
    repeatable("--option", "KEY=VALUE", "for every back end that has KEY, or as NAME.KEY=VALUE for one")
    mode = parser.add_mutually_exclusive_group()
    mode.add_argument("--check", action="store_true", help="write nothing, and fail if a file is out of date")
    mode.add_argument("--list-outputs", action="store_true", help="write nothing, and print each file's path")
    mode.add_argument("--list-files", action="store_true", help="write, and print each input and each output")
    parser.add_argument(
        "--depfile", type=user_path, metavar="FILE", help="write a Make rule with every file read"
    )
    parser.add_argument(
        "--prune", action="store_true", help="drop the ops, instances and back ends that this run leaves out"
    )
    add_force(parser)
    add_config(parser)
    add_format(parser)


def run(arguments: argparse.Namespace, reporter: Reporter) -> int:
    if (arguments.list_outputs or arguments.list_files) and arguments.diagnostics_format == "json":
        raise UsageError("a list of files and --format json both need standard output")
    if arguments.depfile and arguments.depfile.suffix.lower() in (".opdsl", ".yaml"):
        raise UsageError(f"--depfile takes the file to write, and {arguments.depfile} is named like an input")
    _claim_words(arguments)
    config = find_config(arguments.paths, arguments.config)
    with contextlib.redirect_stdout(sys.stderr):  # A plugin's `print` must not reach a tool that reads us.
        jobs = plan_jobs(arguments, config)
        files = input_files(arguments.paths, config)
        model = check_sources(files, reporter, plugins=[job.plugin for job in jobs])
        reporter.raise_errors()
        if not model.ops:
            reporter.warning(
                None, "no-input", "the input has no ops", "`import` does not bring in a file's ops"
            )
        outputs = _run_jobs(jobs, model, files, reporter)
    if not arguments.prune:
        narrowing = _narrowing(arguments, config, model, files)
        outputs = [
            evolve(output, narrowing=evolve(narrowing, lists=job.unconfigured_lists(config)))
            for job, output in zip(jobs, outputs, strict=True)
        ]

    if config.file and not arguments.output:
        outputs = [
            _marked(output, config.file) if output.emission.backend in config.backends else output
            for output in outputs
        ]
    left = _leftovers(arguments, config, outputs)

    paths = (output.folder / name for output in outputs for name in output.emission.files)
    targets = list(dict.fromkeys(paths))
    sources = [*map(Path, model.files), *filter(None, [config.file])]
    sources += [path for job in jobs for path in job.option_files().values()]
    rule = _depfile_rule(arguments, targets, sources) if arguments.depfile else None
    if arguments.list_outputs:
        print(*targets, sep="\n", end="\n" if targets else "")
    elif arguments.check:
        _report_differences(survey_outputs(outputs, reporter, force=arguments.force), reporter)
        for output in left:
            backend = output.emission.backend
            message = f"{output.folder} holds {backend} output that {config.file} no longer asks for"
            reporter.error(None, "out-of-date", message, "remove it with `opdsl emit --prune`")
    else:
        plans = write_outputs(outputs + left, reporter, force=arguments.force)
        if arguments.list_files:
            print(*(f"input {path}" for path in sources), *(f"output {path}" for path in targets), sep="\n")
        elif arguments.diagnostics_format != "json":
            print(*map(_summary, plans), sep="\n")
    if rule and not reporter.error_count:
        replace_files({arguments.depfile: OutputFile(rule)})
    return 0


def _claim_words(arguments: argparse.Namespace) -> None:
    """In `--op add sub ops.opdsl`, argparse takes `sub` for a path. A word that is no file is a value."""
    words, arguments.paths = arguments.paths, []
    for word in words:
        if arguments.op and word.isidentifier() and not os.path.lexists(word):
            arguments.op.append(word)
        elif arguments.option and re.match(r"[\w.-]+=", word) and not os.path.lexists(word):
            arguments.option.append(word)
        else:
            arguments.paths.append(Path(word))
    arguments.op = [name for word in arguments.op for name in word.split(",")]


def _run_jobs(jobs: Iterable[Job], model: Model, files: list[Path], reporter: Reporter) -> list[Output]:
    outputs = []
    for job in jobs:
        try:
            ops = model.ops if job.ops is None else select_ops(model, job.ops)
            emission = run_backend(job.plugin, ops, job.options, job.ops or ())
        except SourceError as error:
            reporter.add(*error.diagnostics)
        else:
            reporter.add(*emission.diagnostics)
            lists = {key: value for key, value in job.options.items() if isinstance(value, tuple)}
            outputs.append(Output(job.folder, emission, Scope(sources_of(ops, files), lists)))
    reporter.raise_errors()
    return outputs


def _marked(output: Output, config: Path) -> Output:
    return evolve(output, scope=evolve(output.scope, config=way_back(output.folder, config)))


def _leftovers(arguments: argparse.Namespace, config: Config, outputs: list[Output]) -> list[Output]:
    """Only a run of all that the file asks for looks for them."""
    is_whole = not (arguments.backend or arguments.output or arguments.op)
    if config.file and is_whole and (arguments.check or arguments.prune):
        return list(leftovers(config.file, outputs))
    return []


def _narrowing(arguments: argparse.Namespace, config: Config, model: Model, files: list[Path]) -> Narrowing:
    passed_over = sources_of((op for op in model.ops if arguments.op and op.name not in arguments.op), files)
    if config.file and not arguments.paths:
        return Narrowing(passed_over)
    omitted: set[Path] = set()
    if config.file:
        with contextlib.suppress(SourceError):  # The paths stand in for its inputs, so there may be none.
            omitted = set(map(real_path, input_files([], config))) - set(map(real_path, files))
    return Narrowing(passed_over, tuple(files), omits_inputs=bool(omitted))


def _depfile_rule(arguments: argparse.Namespace, targets: list[Path], sources: list[Path]) -> str:
    depfile = arguments.depfile
    if depfile.name == manifest.NAME or real_path(depfile) in map(real_path, targets + sources):
        raise UsageError(f"--depfile needs a file of its own, and this run reads or writes {depfile}")
    if not arguments.force:
        require_depfile(depfile)
    return spell_depfile(depfile, targets, sources)


def _report_differences(plans: Iterable[Plan], reporter: Reporter) -> None:
    for plan in plans:
        for path in plan.writes:
            state = "out of date" if os.path.lexists(path) else "missing"
            reporter.error(None, "out-of-date", f"{path} is {state}")
        for path in filter(os.path.lexists, plan.removals):
            reporter.error(None, "out-of-date", f"{path} is no longer generated")


def _summary(plan: Plan) -> str:
    counts = {"written": len(plan.writes), "removed": len(plan.removals)}
    changes = ", ".join(f"{count} {action}" for action, count in counts.items() if count)
    return f"{plan.folder}: {changes or 'up to date'}"
