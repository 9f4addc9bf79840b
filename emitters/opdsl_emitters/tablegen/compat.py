"""`opdsl compat pten-tablegen`: a kernel registry straight to infrt's two TableGen files."""

import argparse
from pathlib import Path

from opdsl.api import Op, Reporter
from opdsl.commands import add_force, add_format, run_backend, write_standing_in
from opdsl_emitters.tablegen.importer.command import add_registry, registry_ops
from opdsl_emitters.tablegen.placement import INFRT_TARGETS, placement_of

_DEFAULT_KERNELS = ("sign", "dot", "digamma", "conj")
"""Those that Paddle's script takes, and marks as free of side effects."""


def configure(parser: argparse.ArgumentParser) -> None:
    add_registry(parser)
    parser.add_argument(
        "-o",
        "--output",
        type=Path,
        default=Path("../../paddle/infrt/dialect/phi/ir"),
        metavar="DIR",
        help="where the two files go (default: %(default)s)",
    )
    parser.add_argument(
        "--all-ops", action="store_true", help=f"every kernel, and not only {', '.join(_DEFAULT_KERNELS)}"
    )
    add_format(parser)
    add_force(parser)


def run(arguments: argparse.Namespace, reporter: Reporter) -> int:
    ops = registry_ops(arguments, reporter, None if arguments.all_ops else _DEFAULT_KERNELS, _DEFAULT_KERNELS)
    served = {op.annotation("tablegen").get("name", op.name) for op in ops if _has_infrt_target(op)}
    if missing := [name for name in _DEFAULT_KERNELS if name not in served and not arguments.all_ops]:
        say = reporter.warning if served else reporter.error
        say(None, "no-input", f"{arguments.file} has no CPU or GPU kernel for {', '.join(missing)}")
    elif not served:
        reporter.error(None, "no-input", f"{arguments.file} has no CPU or GPU kernel")
    reporter.raise_errors()
    emission = run_backend("tablegen", ops, {"style": "infrt"})
    reporter.add(*emission.diagnostics)
    files = {arguments.output / path: file for path, file in emission.files.items()}
    reporter.raise_errors()
    write_standing_in(files, force=arguments.force)
    return 0


def _has_infrt_target(op: Op) -> bool:
    return any(target in INFRT_TARGETS for target in placement_of(op, ()).targets)
