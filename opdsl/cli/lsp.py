"""`opdsl lsp`."""

import argparse

from opdsl.diagnostics import Reporter


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--stdio", action="store_true", help="the only transport; some editors pass it anyway"
    )


def run(arguments: argparse.Namespace, reporter: Reporter) -> int:
    from opdsl.lsp.server import serve  # So that `--help` works without pygls.

    return serve()
