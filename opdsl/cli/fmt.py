"""`opdsl fmt`."""

import argparse
import os
from pathlib import Path

from opdsl.cli.arguments import add_format, add_paths, input_files
from opdsl.diagnostics import Reporter, Source, SourceError, Span, fault
from opdsl.formatting import format_source
from opdsl.host.atomic import edit_file, saved_meanwhile
from opdsl.syntax import require_text


def configure(parser: argparse.ArgumentParser) -> None:
    add_paths(parser)
    parser.add_argument("--check", action="store_true", help="change nothing; fail if a file would change")
    add_format(parser)


def run(arguments: argparse.Namespace, reporter: Reporter) -> int:
    for path in input_files(arguments.paths):
        try:
            _format(path, arguments.check)
        except SourceError as error:
            reporter.add(*error.diagnostics)
    return 0


def _format(path: Path, only_check: bool) -> None:
    source = Source.read(path)
    require_text(source)
    if (formatted := format_source(source)) == source.text:
        return
    if only_check:
        first = len(os.path.commonprefix([formatted, source.text]))  # noqa: RUF071, as these are no paths
        raise fault(
            Span(source, first, first), "not-formatted", f"{path} is not formatted", "run `opdsl fmt`"
        )

    def confirm() -> None:
        if Source.read(path).text != source.text:
            raise saved_meanwhile(path)

    edit_file(path, formatted, confirm)
