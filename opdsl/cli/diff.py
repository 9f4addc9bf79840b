"""`opdsl diff`."""

import argparse
import contextlib
import os
from pathlib import Path

from opdsl.cli.arguments import add_format
from opdsl.diagnostics import Reporter, SourceError
from opdsl.diff import report_changes
from opdsl.diff.project import Project, read_project
from opdsl.diff.revisions import Checkout, CheckoutFiles, checked_out


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("old", metavar="OLD", help="the file, folder or git revision that callers rely on")
    parser.add_argument("new", metavar="NEW", nargs="?", default=".", help="what replaces it (default: .)")
    add_format(parser)


def run(arguments: argparse.Namespace, reporter: Reporter) -> int:
    words = arguments.old, arguments.new
    place = Path(next(filter(os.path.lexists, words), "."))
    found, checkouts = Reporter(), list[Checkout]()
    with contextlib.ExitStack() as stack:
        try:
            sides: list[Project] = []
            for word in words:
                path, files = Path(word), None
                if not os.path.lexists(word):
                    revision, _, inside = word.partition(":")
                    checkouts.append(checkout := stack.enter_context(checked_out(revision, place)))
                    start = Path() if inside.startswith(("./", "../")) else checkout.repository
                    path, files = (
                        checkout.copy_of(start / inside if inside else place),
                        CheckoutFiles(checkout),
                    )
                sides.append(read_project(path, files, is_current=bool(sides)))
            report_changes(sides[0], sides[1], found)
        except SourceError as error:
            found.add(*error.diagnostics)
    for diagnostic in found.diagnostics:
        for checkout in checkouts:
            diagnostic = checkout.relabelled(diagnostic)
        reporter.add(diagnostic)
    return 0
