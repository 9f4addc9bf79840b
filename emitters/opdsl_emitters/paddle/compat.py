"""`opdsl compat paddle-operants`."""

import argparse
from pathlib import Path

from opdsl.api import Reporter
from opdsl.commands import UsageError, add_force, real_path, run_backend, write_standing_in
from opdsl_emitters.paddle.declaration import Declaration
from opdsl_emitters.paddle.importer import read_files
from opdsl_emitters.paddle.methods import method_name

_DEFAULT_OPS = ("add", "subtract", "multiply", "divide")
_OUTPUTS = {
    "operants_base_path": "paddle/phi/api/include/operants_base.h",
    "phi_tensor_operants_header_path": "paddle/phi/api/include/tensor_operants.h",
    "phi_tensor_operants_source_path": "paddle/phi/api/lib/tensor_operants.cc",
    "operants_manager_header_path": "paddle/phi/api/include/operants_manager.h",
    "operants_manager_source_path": "paddle/phi/api/lib/operants_manager.cc",
}


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--api_yaml_path",
        nargs="+",
        type=Path,
        default=[Path("paddle/phi/api/yaml/ops.yaml")],
        metavar="FILE",
        help="the op files (default: paddle/phi/api/yaml/ops.yaml)",
    )
    for flag, default in _OUTPUTS.items():
        parser.add_argument(
            f"--{flag}", type=Path, default=default, metavar="FILE", help=f"default: {default}"
        )
    parser.add_argument(
        "--all-ops", action="store_true", help=f"every op, not just {', '.join(_DEFAULT_OPS)}"
    )
    add_force(parser)


def run(arguments: argparse.Namespace, reporter: Reporter) -> int:
    targets: dict[str, Path] = {emitted: getattr(arguments, flag) for flag, emitted in _OUTPUTS.items()}
    taken = set(map(real_path, arguments.api_yaml_path))
    for target in targets.values():
        if real_path(target) in taken:
            raise UsageError(f"{target} is given twice, and each output needs a file of its own")
        taken.add(real_path(target))
    ops = [entry.op for entry in read_files(arguments.api_yaml_path, reporter)]
    if not arguments.all_ops:
        named = [(method_name(Declaration.of(op)), op) for op in ops]
        ops = [op for name, op in named if name in _DEFAULT_OPS]
        if missing := [name for name in _DEFAULT_OPS if name not in dict(named)]:
            hint = "in February 2023 these are in legacy_ops.yaml: add it to --api_yaml_path"
            say = reporter.warning if ops else reporter.error
            say(None, "unknown-op", f"the op files lack {', '.join(missing)}", hint)
            reporter.raise_errors()
    emission = run_backend("paddle", ops, {"interface": "2023-02"})
    reporter.add(*emission.diagnostics)
    files = {target: emission.files[emitted] for emitted, target in targets.items()}
    write_standing_in(files, force=arguments.force)
    return 0
