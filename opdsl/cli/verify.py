"""`opdsl verify`."""

import argparse
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from opdsl.api import Feature
from opdsl.cli.arguments import add_against, add_config, add_paths, add_strict, find_config, load_model
from opdsl.cli.commands import UsageError
from opdsl.cli.jobs import plan_jobs
from opdsl.diagnostics import Reporter
from opdsl.host import Emission, Plugin, run_backend, select_ops
from opdsl.model import Op
from opdsl.runtime.finding import TARGETS, target_spec
from opdsl.verify.compiling import compile_output
from opdsl.verify.table import Result, not_checked


def configure(parser: argparse.ArgumentParser) -> None:
    add_paths(parser)
    parser.add_argument("--op", action="append", default=[], metavar="NAME", help="only this op; repeatable")
    add_config(parser)
    add_strict(parser)

    running = parser.add_argument_group("running the kernels against the reference")
    running.add_argument(
        "--target",
        choices=TARGETS.names(),
        help="where to run (default: sim, unless --backend or --against is given)",
    )
    running.add_argument(
        "--wave-size", type=int, choices=(32, 64), help="the wave size of sim (default: both)"
    )
    running.add_argument("--quick", action="store_true", help="try each dtype once, not every combination")
    running.add_argument(
        "--grad", action="store_true", help="test the derivatives instead; with --against, compare them too"
    )

    comparing = parser.add_argument_group("comparing an op with a function of your own")
    add_against(comparing)

    compiling = parser.add_argument_group("compiling a back end's output")
    repeatable: dict[str, Any] = {"action": "append", "default": []}
    compiling.add_argument("--backend", metavar="NAME", help="compile its output; repeatable", **repeatable)
    compiling.add_argument("--option", metavar="KEY=VALUE", help="as for `opdsl emit`", **repeatable)
    compiling.add_argument(
        "-I", dest="includes", type=Path, metavar="DIR", help="an include folder", **repeatable
    )
    compiling.add_argument("--arch", metavar="NAME", help="the GPU, such as gfx1100 or sm_90")
    parser.set_defaults(output=None)


def run(arguments: argparse.Namespace, reporter: Reporter) -> int:
    target = arguments.target or (None if arguments.backend or arguments.against else "sim")
    _check_flags(arguments, target)
    arguments.op = [name for word in arguments.op for name in word.split(",")]
    config = find_config(arguments.paths, arguments.config)
    jobs = plan_jobs(arguments, config) if arguments.backend else []
    model = load_model(arguments.paths, reporter, config)

    results: list[Result] = []
    for job in jobs:
        ops = model.ops if job.ops is None else select_ops(model, job.ops)
        emission = run_backend(job.plugin, ops, job.options, job.ops or ())
        reporter.add(*emission.diagnostics)
        results += compile_output(emission, arguments.arch, arguments.includes)
        results += [not_checked(job.plugin.name, gap) for gap in _gaps(job.plugin, ops, emission)]
        print()
    if arguments.against:
        results += _compare(arguments, select_ops(model, arguments.op) if arguments.op else model.ops)
    if target:
        from opdsl.verify.running import run_ops  # Compiling alone needs no NumPy.

        ops = select_ops(model, arguments.op) if arguments.op else model.ops
        if arguments.grad:
            from opdsl.verify.derivatives import check_derivatives

            found, ops = check_derivatives(
                ops, {op.name: op for op in model.ops}, are_named=bool(arguments.op)
            )
            results += found
            print()
        sizes: Sequence[int | None] = (
            [arguments.wave_size] if arguments.wave_size else target_spec(target).wave_sizes or (None,)
        )
        results += run_ops(ops, target, sizes, quick=arguments.quick)
        print()
    counts = (f"{results.count(result)} {result}" for result in Result if result in results)
    print(", ".join(counts) or "nothing was checked")
    return 0 if set(results) == {Result.PASSED} else 1


def _compare(arguments: argparse.Namespace, ops: Sequence[Op]) -> list[Result]:
    from opdsl.grad import derivative
    from opdsl.verify.against.calling import Caller
    from opdsl.verify.against.function import Adapter, UnfitFunctionError, find_function, likely_devices
    from opdsl.verify.against.gradients import GradientCaller
    from opdsl.verify.against.report import report

    ops = [op for op in ops if op.body is not None]
    if not arguments.op and len(ops) > 1:
        name = re.split("[:.]", arguments.against)[-1]
        if not (ops := [op for op in ops if op.name == name]):
            raise UsageError(f"no op is named `{name}`, as the function is: choose one with --op")
    try:
        function = find_function(arguments.against)
        adapters = [Adapter(function, op) for op in ops]
    except UnfitFunctionError as error:
        raise UsageError(str(error)) from None
    results = []
    for adapter in adapters:
        op, devices = adapter.op, likely_devices(function, arguments.tensors)
        results += report(
            arguments.against, [Caller(adapter, each) for each in devices], quick=arguments.quick
        )
        print()
        if arguments.grad and devices == [None]:
            results.append(not_checked(f"grad({op.name})", "only a PyTorch function has gradients"))
        elif arguments.grad:
            backward = derivative(op, f"grad({op.name})", op.span)
            callers = [GradientCaller(adapter, each, backward) for each in devices if each]
            results += report(f"the autograd of {arguments.against}", callers, quick=arguments.quick)
            print()
    return results


def _gaps(plugin: Plugin, ops: Sequence[Op], emission: Emission) -> list[str]:
    """What the back end left out. One that needs bodies owes nothing for an op that has none."""
    needs_bodies = Feature.DECLARATIONS not in plugin.emitter.features
    excused = [op.span for op in ops if op.body is None and needs_bodies]
    return [d.message for d in emission.diagnostics if d.code == "unsupported" and d.span not in excused]


def _check_flags(arguments: argparse.Namespace, target: str | None) -> None:
    if not arguments.backend and (arguments.option or arguments.includes or arguments.arch):
        raise UsageError("--option, -I and --arch go with --backend")
    if arguments.wave_size and not (target and arguments.wave_size in target_spec(target).wave_sizes):
        raise UsageError("--wave-size goes with --target sim")
    if arguments.grad and not (target or arguments.against):
        raise UsageError("--grad goes with --target or --against")
    if arguments.tensors and not arguments.against:
        raise UsageError("--tensors goes with --against")
    if arguments.quick and not (target or arguments.against):
        raise UsageError("--quick goes with --target; to compile less, use the back end's options")
    for folder in arguments.includes:
        if not folder.is_dir():
            raise UsageError(f"-I takes a folder, and {folder} is none")
    if arguments.arch and not re.fullmatch(r"gfx[0-9a-f]+(:\w+[+-])*|sm_\d+[a-z]?", arguments.arch):
        raise UsageError(f"--arch takes a name such as gfx942 or sm_90, not `{arguments.arch}`")
