"""`opdsl bench`."""

import argparse
import importlib.util
import json
from typing import Any

from opdsl.api.toolchains import BuildError
from opdsl.bench.measuring import Measurement, measure
from opdsl.cli.arguments import add_against, load_model
from opdsl.cli.calls import add_call, parse_call
from opdsl.cli.commands import UsageError
from opdsl.diagnostics import Reporter
from opdsl.host import select_ops
from opdsl.runtime.finding import TARGETS, target_named
from opdsl.verify.against.function import Adapter, UnfitFunctionError, find_function, likely_devices
from opdsl.verify.table import Table

_HEADINGS = ["", "   time, us", "    GB/s", "over the floor"]


def configure(parser: argparse.ArgumentParser) -> None:
    add_call(parser)
    parser.add_argument(
        "--target", choices=TARGETS.names(), help="where to run (default: gpu if PyTorch finds one, else cpu)"
    )
    add_against(parser)
    parser.add_argument(
        "--format", choices=("table", "json"), default="table", help="how to print (default: table)"
    )


def run(arguments: argparse.Namespace, reporter: Reporter) -> int:
    (op,) = select_ops(load_model([arguments.path], reporter), [arguments.op])
    if op.body is None:
        raise UsageError(f"`{op.name}` is declared without a body, so there is nothing to time")
    if arguments.tensors and not arguments.against:
        raise UsageError("--tensors goes with --against")
    name = arguments.target or ("gpu" if _has_gpu() else "cpu")
    try:
        call = parse_call(op, arguments.arguments)
        adapter = Adapter(find_function(arguments.against), op) if arguments.against else None
        target = target_named(name)
        devices = likely_devices(adapter.function, arguments.tensors) if adapter else []
        devices = [device for device in devices if (device == "cuda") == (target.device == "cuda")]
        if adapter and not devices:
            raise UsageError(f"the function must run where the target {name} does")
        measurement = measure(op, call, target, adapter, devices)
    except (TypeError, ValueError, UnfitFunctionError) as error:
        raise UsageError(f"{op.name}: {str(error).removeprefix(f'{op.name}: ')}") from None
    except (RuntimeError, MemoryError, ImportError) as error:
        reporter.error(None, "build-failed" if isinstance(error, BuildError) else "system", str(error))
        return 1
    report = {"op": op.name, "target": name, **_figures(measurement, arguments.against)}
    if arguments.format == "json":
        print(json.dumps(report, indent=1))
    else:
        _print_table(report)
    return 0


def _has_gpu() -> bool:
    return bool(importlib.util.find_spec("torch") and importlib.import_module("torch").cuda.is_available())


def _figures(found: Measurement, against: str | None) -> dict[str, Any]:
    def speed(time: float) -> dict[str, float]:
        return {
            "microseconds": time,
            "gigabytes_per_second": found.bytes / time / 1000,
            "over_floor": time / found.floor,
        }

    return {
        "bytes": found.bytes,
        **speed(found.op),
        "floor": speed(found.floor),
        "against": None if found.function is None else {"function": against, **speed(found.function)},
        "reasons": found.reasons,
        "plan": found.plan,
    }


def _print_table(report: dict[str, Any]) -> None:
    print(f"{report['op']} on {report['target']} moves {report['bytes']:,} bytes")
    rows = [("floor", report["floor"], ""), (report["op"], report, "")]
    if against := report["against"]:
        rows.append(
            (
                against["function"],
                against,
                f"{against['microseconds'] / report['microseconds']:.2f} times the op's time",
            )
        )
    table = Table(_HEADINGS, (name for name, _, _ in rows), last="")
    for name, row, remark in rows:
        table.print(
            [
                name,
                f"{row['microseconds']:.1f}",
                f"{row['gigabytes_per_second']:.1f}",
                f"{row['over_floor']:.2f}",
            ],
            remark,
        )
    if report["reasons"]:
        print("\nWhat keeps it from the floor:", *report["reasons"], sep="\n  ")
    if report["plan"]:
        print(f"\n{report['plan'].rstrip()}")
