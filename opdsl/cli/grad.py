"""`opdsl grad`."""

import argparse

from opdsl.check.derived import checked_derivative
from opdsl.cli.arguments import add_format, add_paths, load_model
from opdsl.diagnostics import Reporter
from opdsl.formatting.bodies import format_op
from opdsl.host import select_ops


def configure(parser: argparse.ArgumentParser) -> None:
    add_paths(parser)
    parser.add_argument(
        "--op", required=True, metavar="NAME", help="the op to differentiate, or one that `grad` defines"
    )
    parser.add_argument(
        "--input",
        action="append",
        default=[],
        metavar="NAME",
        help="an input whose gradient is wanted (default: all that hold floats); may be repeated",
    )
    add_format(parser)


def run(arguments: argparse.Namespace, reporter: Reporter) -> int:
    (op,) = select_ops(load_model(arguments.paths, reporter), [arguments.op])
    if op.derivative_of is None or arguments.input:
        inputs = dict.fromkeys(arguments.input, op.span)
        op = checked_derivative(op, f"{op.name}_backward", op.span, inputs, reporter)
    if not reporter.error_count:
        print(format_op(op), end="")
    return 0
