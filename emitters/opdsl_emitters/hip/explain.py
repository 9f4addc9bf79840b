"""`opdsl explain`."""

import argparse
import textwrap

from opdsl.api import Reporter
from opdsl.api.toolchains import BuildError
from opdsl.commands import UsageError, add_call, load_model, parse_call, select_ops
from opdsl.targets import bind
from opdsl_emitters.hip.targets.advice import advice
from opdsl_emitters.hip.targets.planning import Planner
from opdsl_emitters.hip.targets.simulated_gpu import SimulatedGpu


def configure(parser: argparse.ArgumentParser) -> None:
    add_call(parser)
    extent = parser.add_mutually_exclusive_group()
    extent.add_argument("--plan-only", action="store_true", help="do not count the traffic")
    extent.add_argument("--exact", action="store_true", help="count every workgroup, however long that takes")
    gpu = parser.add_argument_group("the GPU (default: an MI300X; an H100 has 132, 32 and 227)")
    gpu.add_argument("--compute-units", type=int, default=304, metavar="N", help="of the GPU (default: 304)")
    gpu.add_argument("--wave-size", type=int, choices=(32, 64), default=64, help="its lanes (default: 64)")
    gpu.add_argument(
        "--shared-kib",
        type=int,
        default=64,
        metavar="N",
        help="its shared memory per workgroup (default: 64)",
    )


def run(arguments: argparse.Namespace, reporter: Reporter) -> int:
    if not (1 <= arguments.compute_units <= 1 << 16 and 48 <= arguments.shared_kib <= 1 << 16):
        raise UsageError("--compute-units takes 1 to 65536, and --shared-kib 48 to 65536")
    (op,) = select_ops(load_model([arguments.path], reporter), [arguments.op])
    if op.body is None:
        raise UsageError(f"`{op.name}` is declared without a body, so it has no kernel")
    gpu = SimulatedGpu(arguments.compute_units, arguments.shared_kib << 10)
    try:
        planner = Planner(gpu, arguments.wave_size)
        call = bind(op, planner, (), parse_call(op, arguments.arguments))
        plan = planner.explain(call)
    except (TypeError, ValueError) as error:
        raise UsageError(f"{op.name}: {error}") from None
    except BuildError as error:
        reporter.error(None, "build-failed", str(error))
        return 1
    print(plan, end="", flush=True)
    if not arguments.plan_only and (traffic := planner.traffic(call, exact=arguments.exact)).launches:
        print(f"\n{traffic}")
        if findings := advice(call, traffic):
            print("\nwhat to change:")
            for each in findings:
                print(textwrap.fill(each, 100, initial_indent="  - ", subsequent_indent="    "))
    return 0
