"""`opdsl codes`."""

import argparse

from opdsl.cli.commands import UsageError
from opdsl.codes import CODES
from opdsl.diagnostics import Reporter, did_you_mean


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("codes", nargs="*", metavar="CODE", help="describe only this code")


def run(arguments: argparse.Namespace, reporter: Reporter) -> int:
    causes = {code: cause for group in CODES.values() for code, cause in group.items()}
    for code in arguments.codes:
        if code not in causes:
            hint = did_you_mean(code, causes)
            raise UsageError(f"there is no code `{code}`" + (f"; {hint}" if hint else ""))
    for code in arguments.codes or causes:
        print(f"{code}: {causes[code]}")
    return 0
