"""`opdsl compat ck-tile`: the scaffold of an op that has a name and nothing else yet."""

import argparse
import re
from pathlib import Path

from opdsl.api import Op, Reporter, Source, Span
from opdsl.commands import UsageError, replace_files, run_backend


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "-d", "--directory", type=Path, default=Path(), help="where the op's folder goes (default: here)"
    )
    parser.add_argument("-p", "--op_name", default="foo", help="the op's name (default: foo)")


def run(arguments: argparse.Namespace, reporter: Reporter) -> int:
    if not re.fullmatch("[A-Za-z_][A-Za-z0-9_]*", arguments.op_name):
        raise UsageError(
            f"--op_name takes letters, digits and `_`, with no digit first: {arguments.op_name!r}"
        )
    name = arguments.op_name.lower()
    span = Span(Source("--op_name", name), 0, len(name))
    op = Op(
        name, "", type_parameters=(), parameters=(), results=(), axes=(), body=None, annotations=(), span=span
    )
    emission = run_backend("ck_tile", [op])
    reporter.add(*emission.diagnostics)
    reporter.add(*replace_files({arguments.directory / path: file for path, file in emission.files.items()}))
    return 0
