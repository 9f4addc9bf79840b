"""A case as a short Python script."""

import textwrap
from collections.abc import Sequence

import numpy as np

from opdsl.api import PYTHON_RESERVED, Namer
from opdsl.model import DType
from opdsl.runtime.arrays import NUMPY_DTYPES, convert, dtype_of, widen
from opdsl.verify.case import Case
from opdsl.verify.memory import FAR, GUARD, Layout, Placed

_MOST_VALUES = 1 << 18


def place(
    dtype: DType,
    shape: tuple[int, ...],
    strides: tuple[int, ...],
    values: Sequence[float] | None,
    offset: int,
) -> Placed:
    """The tensor that a line of a script describes."""
    spans = [abs(stride) * size for size, stride in zip(shape, strides, strict=True)]
    far = next(((place, strides[place]) for place, span in enumerate(spans) if span >= FAR // 2), None)
    if far:
        near = 1 + sum(spans) - spans[far[0]]
        strides = tuple(near if place == far[0] else stride for place, stride in enumerate(strides))
    span = sum(abs(stride) * size for size, stride in zip(shape, strides, strict=True))
    margin = GUARD * (2 + (span + offset) // GUARD)
    layout = Layout(shape, strides, margin + offset, 2 * margin, far)
    if values is None:
        return Placed.blank(NUMPY_DTYPES[dtype], layout)
    filled = np.resize(np.array(values, NUMPY_DTYPES[dtype.compute]), shape)
    return Placed.holding(convert(filled, dtype), layout, written=False)


def script(case: Case, function: str, device: str | None) -> str:
    """`function` is an expression for the function under test."""
    lines = ["from math import inf, nan", "import opdsl", "from opdsl.testing import strided_tensor", ""]
    names = Namer([*PYTHON_RESERVED, "inf", "nan", "opdsl", "strided_tensor", "print", "function"])
    variables: dict[Placed, str] = {}
    for name, placed in case.tensors.items():
        if placed not in variables:
            variables[placed] = names.fresh(name)
            arguments = _arguments(placed, is_blank=case.op.parameter(name) in case.op.results, device=device)
            line = f"{variables[placed]} = strided_tensor({', '.join(arguments)})"
            lines += textwrap.wrap(line, 106, subsequent_indent="    ", break_on_hyphens=False)
    keywords = [
        (name, variables[value] if isinstance(value, Placed) else repr(value))
        for name, value in case.keywords(case.tensors).items()
    ]
    passed = (
        f"**{{{name!r}: {text}}}" if name in PYTHON_RESERVED else f"{name}={text}" for name, text in keywords
    )
    mutated = [
        variables[case.tensors[t.name]] for t in case.op.inputs if t.mutable and t.name in case.tensors
    ]
    call = f"{function}({', '.join(passed)})"
    return "\n".join([*lines, f"print({', '.join([call, *mutated])})"])


def _arguments(placed: Placed, *, is_blank: bool, device: str | None) -> list[str]:
    layout = placed.layout
    arguments = [
        f'"{dtype_of(placed.buffer)}"',
        f"shape={list(layout.shape)}",
        f"strides={list(layout.actual_strides)}",
    ]
    if not is_blank:
        values = widen(placed.values).ravel()
        bits = values.view(f"u{values.itemsize}")
        period = next((n for n in range(1, min(len(bits), 32)) if np.array_equal(bits[n:], bits[:-n])), None)
        arguments.append(f"values=[{', '.join(map(str, values[: period or _MOST_VALUES]))}]")
    if offset := layout.offset % GUARD:
        arguments.append(f"offset={offset}")
    return arguments + [f'device="{device}"'] * (device is not None)
