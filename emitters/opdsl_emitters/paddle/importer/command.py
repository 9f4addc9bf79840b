"""`opdsl import paddle-yaml`."""

import argparse
from pathlib import Path

from opdsl.api import Reporter
from opdsl.commands import add_format, add_imported_file, require_apart, write_imported
from opdsl_emitters.paddle.importer import read_files, spell_entries


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("files", nargs="+", type=Path, metavar="FILE", help="op files, such as ops.yaml")
    add_imported_file(parser)
    add_format(parser)


def run(arguments: argparse.Namespace, reporter: Reporter) -> int:
    require_apart(arguments.output, arguments.files)
    entries = read_files(arguments.files, reporter)
    text = spell_entries(entries, str(arguments.output))
    reporter.raise_errors()
    write_imported(arguments.output, text, force=arguments.force)
    return 0
