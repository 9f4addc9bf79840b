"""One call of an op, as the command line spells it."""

import argparse
import ast
import re
from pathlib import Path
from typing import Any

from opdsl.diagnostics import did_you_mean
from opdsl.model import DType, Op
from opdsl.runtime.target import TensorLayout, row_major

_TENSOR_FORM = "DTYPE[SHAPE], then if need be :[STRIDES] and +OFFSET, as in bf16[4,8]:[1,4]+2"
_TENSOR = re.compile(r"(\w+)\[((?:\d+,?)*+)\](?::\[((?:-?\d+,?)*+)\])?(?:\+(\d+))?", re.ASCII)


def add_call(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("path", type=Path, metavar="FILE")
    parser.add_argument("op", metavar="OP")
    parser.add_argument(
        "arguments",
        nargs="*",
        metavar="NAME=VALUE",
        help=f"an attribute, a type parameter, or a tensor as {_TENSOR_FORM}",
    )


def parse_call(op: Op, words: list[str]) -> dict[str, Any]:
    """The arguments by name, with a `TensorLayout` for each tensor. Raises `ValueError`."""
    tensors, attributes = ({each.name for each in group} for group in (op.tensors, op.attributes))
    parsed: dict[str, Any] = {}
    for word in words:
        name, equals, text = "".join(word.split()).partition("=")
        if not equals:
            raise ValueError(f"`{word}` must have the form NAME=VALUE")
        if name in parsed:
            raise ValueError(f"`{name}` is passed twice")
        parse = _tensor if name in tensors else _number if name in attributes else None
        parsed[name] = parse(name, text) if parse else text
    return parsed


def _tensor(name: str, text: str) -> TensorLayout:
    if not (match := _TENSOR.fullmatch(text)):
        raise ValueError(f"`{name}` must be {_TENSOR_FORM}; it is `{text}`")
    known = [str(dtype) for dtype in DType if dtype.is_computable]
    if match[1] not in known:
        hint = did_you_mean(match[1], known) or f"there are {', '.join(known)}"
        raise ValueError(f"`{match[1]}` is no dtype; {hint}")
    dtype, shape = DType(match[1]), _integers(match[2])
    strides = row_major(shape) if match[3] is None else _integers(match[3])
    if len(strides) != len(shape):
        raise ValueError(f"`{name}` has {len(shape)} dimensions, and {len(strides)} strides")
    return TensorLayout(dtype, shape, strides, int(match[4] or 0))


def _integers(text: str) -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"-?\d+", text)))


def _number(name: str, text: str) -> Any:
    try:
        return ast.literal_eval({"true": "True", "false": "False"}.get(text, text))
    except (SyntaxError, ValueError):
        raise ValueError(f"`{name}` must be a number, true or false; it is `{text}`") from None
