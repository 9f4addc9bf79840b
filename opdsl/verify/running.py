"""Runs a target's kernels on the hard cases, and prints a row for each op and wave size."""

import functools
import json
import os
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor

from attrs import define, field

from opdsl.api.toolchains import BuildError, MissingToolchainError
from opdsl.diagnostics import SourceError
from opdsl.host.running import require_features
from opdsl.model import Instance, Op
from opdsl.runtime import Target, target_named
from opdsl.runtime.finding import target_spec
from opdsl.runtime.progress import counted, shown_progress
from opdsl.verify.case import Tally
from opdsl.verify.catalogue import covering_instances
from opdsl.verify.table import Result, Table, not_checked
from opdsl.verify.trial import Outcome, Trial
from opdsl.verify.worker import TargetMakers, Worker

_HEADINGS = ["op", "wave", "instances", "  cases", " exact", "bounded", "unjudged"]
_MOST_FAILURES = 10


def run_ops(ops: Sequence[Op], target: str, wave_sizes: Sequence[int | None], *, quick: bool) -> list[Result]:
    """An op without a body gets a row, and no result."""
    makers: TargetMakers = {wave: functools.partial(target_named, target, wave) for wave in wave_sizes}
    try:
        builder = makers[wave_sizes[0]]()
    except (RuntimeError, ImportError) as error:
        return [not_checked(target, str(error))]
    print(f"{target}, against the reference")
    worker = Worker(makers, builder.device)
    run = _Run(target, builder, worker, Table(_HEADINGS, (op.name for op in ops)))
    chosen = [covering_instances(op) if quick else list(op.instances()) for op in ops]
    results: list[Result] = []
    pool = ThreadPoolExecutor(os.cpu_count())
    try:
        builds = [_start_builds(pool, builder, *pair) for pair in zip(ops, chosen, strict=True)]
        for op, instances, own in zip(ops, chosen, builds, strict=True):
            results += run.rows(op, instances, own)
    finally:
        worker.stop()
        pool.shutdown(cancel_futures=True)
    for report in run.reports.values():
        print(f"\n{report.rstrip()}")
    return results


def _start_builds(
    pool: ThreadPoolExecutor, builder: Target, op: Op, instances: list[Instance]
) -> list[Future[object]]:
    """They run ahead and side by side, and leave their libraries in the cache for the worker."""
    return [pool.submit(builder.prepare, op, instance) for instance in instances if op.body is not None]


@define
class _Run:
    name: str
    target: Target
    worker: Worker
    table: Table
    reports: dict[str, str] = field(factory=dict)
    """Of each op's first failure."""

    def rows(self, op: Op, instances: list[Instance], builds: list[Future[object]]) -> Iterator[Result]:
        if op.body is None:
            self.table.row([op.name], Result.NOT_CHECKED, "it has no body")
            return
        try:
            if backend := target_spec(self.name).backend:
                require_features(backend, op)
            with shown_progress(
                lambda: f"{op.name}: {sum(each.done() for each in builds)} of {len(builds)} built"
            ):
                for build in builds:
                    build.result()
        except SourceError as error:
            yield self.table.row([op.name], Result.NOT_CHECKED, error.diagnostics[0].message)
        except MissingToolchainError as error:
            yield self.table.row([op.name], Result.NOT_CHECKED, str(error))
        except BuildError as error:
            self.reports[op.name] = f"{op.name} does not build: {error}"
            yield self.table.row([op.name], Result.FAILED, "it does not build")
        else:
            kernels = [functools.partial(self.worker.run, wave) for wave in self.worker.makers]
            trial = Trial(op, self.worker.device is None, _MOST_FAILURES, errors=self.target.errors)
            with counted(instances, f"{op.name}: instance") as each:
                outcomes = trial.run(kernels, each, self.target.case_elements)
            for wave, outcome in zip(self.worker.makers, outcomes, strict=True):
                yield self.row(op, wave, outcome)

    def row(self, op: Op, wave: int | None, outcome: Outcome) -> Result:
        cells = [
            op.name,
            wave or "-",
            f"{len(outcome.instances)} of {len(list(op.instances()))}",
            outcome.cases,
        ]
        if failure := outcome.failure:
            self.reports.setdefault(op.name, failure.describe(self.expression(op, wave), self.worker.device))
            others = f", and {outcome.failed - 1} more" * (outcome.failed > 1)
            return self.table.row(cells, Result.FAILED, failure.case.name + others)
        if outcome.doubt:
            return self.table.row(cells, Result.NOT_CHECKED, outcome.doubt)
        tally = sum(outcome.tallies.values(), Tally())
        shares = (f"{count / tally.elements:.1%}" for count in (tally.exact, tally.bounded, tally.unjudged))
        return self.table.row([*cells, *shares], Result.PASSED)

    def expression(self, op: Op, wave: int | None) -> str:
        """The op's function, for a script."""
        path = json.dumps(op.span.source.path, ensure_ascii=False)
        return f'opdsl.build({path}, "{self.name}"{f", wave_size={wave}" if wave else ""})["{op.name}"]'
