"""`opdsl explain`."""

import argparse

from opdsl.api import Reporter
from opdsl.api.toolchains import BuildError
from opdsl.commands import UsageError, add_call, load_model, parse_call, select_ops
from opdsl_emitters.hip.targets.planning import Planner
from opdsl_emitters.hip.targets.simulated_gpu import SimulatedGpu


def configure(parser: argparse.ArgumentParser) -> None:
    add_call(parser)
    gpu = parser.add_argument_group("the GPU (default: an MI300X; an H100 has 132, 32 and 227)")
    gpu.add_argument("--compute-units", type=int, default=304, metavar="N", help="(default: 304)")
    gpu.add_argument("--wave-size", type=int, choices=(32, 64), default=64, help="(default: 64)")
    gpu.add_argument("--shared-kib", type=int, default=64, metavar="N", help="per workgroup (default: 64)")


def run(arguments: argparse.Namespace, reporter: Reporter) -> int:
    if not (1 <= arguments.compute_units <= 1 << 16 and 48 <= arguments.shared_kib <= 1 << 16):
        raise UsageError("--compute-units takes 1 to 65536, and --shared-kib 48 to 65536")
    (op,) = select_ops(load_model([arguments.path], reporter), [arguments.op])
    if op.body is None:
        raise UsageError(f"`{op.name}` is declared without a body, so it has no kernel")
    gpu = SimulatedGpu(arguments.compute_units, arguments.shared_kib << 10)
    try:
        plan = Planner(gpu, arguments.wave_size).plan_for(op, parse_call(op, arguments.arguments))
    except (TypeError, ValueError) as error:
        raise UsageError(f"{op.name}: {error}") from None
    except BuildError as error:
        reporter.error(None, "build-failed", str(error))
        return 1
    print(plan, end="")
    return 0
