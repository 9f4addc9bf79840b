"""`opdsl compat aiter-binary`: the files of aiter's `generate_binaryop.py`, from its own flags."""

import argparse
import itertools
from pathlib import Path

from opdsl.api import Reporter, SourceError
from opdsl.commands import add_force, load, run_backend, select_ops, write_standing_in, wrong_call

_USUAL_DTYPES = ("float32", "bfloat16", "float16", "int32")


def _items(text: str) -> tuple[str, ...]:
    if items := tuple(filter(None, map(str.strip, text.split(",")))):
        return items
    raise argparse.ArgumentTypeError("the list is empty")


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "-w",
        "--working_path",
        type=Path,
        default=Path("generated"),
        metavar="DIR",
        help="where the files go (default: %(default)s)",
    )
    parser.add_argument(
        "-o",
        "--optype",
        type=_items,
        default="add",
        metavar="OPS",
        help="some of add,sub,mul,div, or all (default: %(default)s)",
    )
    parser.add_argument(
        "-t",
        "--dtypes",
        type=_items,
        default="float32_float32",
        metavar="PAIRS",
        help=f"pairs of input dtypes, or all for those of {', '.join(_USUAL_DTYPES)} (default: %(default)s)",
    )
    parser.add_argument("--all-ops", action="store_true", help="the same as --optype all")
    parser.add_argument(
        "--entry",
        choices=("torch", "aiter_tensor"),
        default="torch",
        help="what binary_op_dispatch takes: torch::Tensor, or aiter_tensor_t (default: %(default)s)",
    )
    add_force(parser)


def run(arguments: argparse.Namespace, reporter: Reporter) -> int:
    model = load(Path(__file__).with_suffix(".opdsl"))
    pairs = arguments.dtypes
    if pairs == ("all",):
        pairs = tuple(map("_".join, itertools.product(_USUAL_DTYPES, repeat=2)))
    try:
        is_all = arguments.all_ops or arguments.optype == ("all",)
        ops = model.ops if is_all else select_ops(model, arguments.optype)
        emission = run_backend("aiter", ops, {"dtypes": pairs, "entry": arguments.entry})
    except SourceError as error:
        raise wrong_call(error) from None
    reporter.add(*emission.diagnostics)
    files = {arguments.working_path / path: file for path, file in emission.files.items()}
    write_standing_in(files, force=arguments.force)
    return 0
