"""`opdsl import phi-kernels`."""

import argparse
from collections.abc import Collection
from pathlib import Path

from opdsl.api import Op, Reporter, Source
from opdsl.commands import add_format, add_imported_file, require_apart, write_imported
from opdsl_emitters.paddle.importer import read_files
from opdsl_emitters.tablegen.importer import declare, read_registry, spell_ops


def configure(parser: argparse.ArgumentParser) -> None:
    add_registry(parser)
    add_imported_file(parser)
    add_format(parser)


def run(arguments: argparse.Namespace, reporter: Reporter) -> int:
    require_apart(arguments.output, [arguments.file, *arguments.names])
    text = spell_ops(registry_ops(arguments, reporter), str(arguments.output))
    reporter.raise_errors()
    write_imported(arguments.output, text, force=arguments.force)
    return 0


def add_registry(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", type=Path, metavar="FILE", help="the kernel registry, as JSON")
    parser.add_argument(
        "--names",
        nargs="+",
        action="extend",
        default=[],
        type=Path,
        metavar="YAML",
        help="Paddle's op files, which name the kernels' arguments (default: in0, attr0, out0, ...)",
    )


def registry_ops(
    arguments: argparse.Namespace,
    reporter: Reporter,
    only: Collection[str] | None = None,
    pure: Collection[str] = (),
) -> list[Op]:
    """The ops that `add_registry` stands for."""
    kernels = read_registry(Source.read(arguments.file), reporter, only)
    entries = read_files(arguments.names, reporter) if arguments.names else []
    return declare(kernels, [entry.op for entry in entries], pure)
