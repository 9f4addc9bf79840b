"""Dtypes as MLIR spells them, and tables of what differs between an op's instances."""

import math
from collections.abc import Hashable, Iterable, Sequence
from typing import TypeVar

from opdsl.api import DType, Element, Op, c_string

_Row = TypeVar("_Row", bound=Hashable)


def _builtin_type(dtype: DType) -> str:
    if dtype.is_complex:
        return "complex<f32>" if dtype is DType.C64 else "complex<f64>"
    if dtype.is_integer and not dtype.lowest:
        return f"ui{dtype[1:]}"
    return "i1" if dtype is DType.BOOL else dtype[:2] + dtype[2:].upper()


BUILTIN_TYPES: dict[DType, str] = {
    dtype: _builtin_type(dtype) for dtype in DType if dtype not in (DType.STR, DType.ANY, DType.UNDEFINED)
}
"""Such as `f8E4M3FN`."""


def enumerator(dtype: DType) -> str:
    """Its name in the support library's `DType`."""
    return BUILTIN_TYPES[dtype].replace("<", "_").removesuffix(">")


def constraint(dtype: DType) -> str:
    """Its name in ODS."""
    return BUILTIN_TYPES[dtype].upper().replace("COMPLEX", "Complex")


def braced(items: Iterable[str]) -> str:
    return f"{{{', '.join(items)}}}"


def name_list(names: Iterable[str]) -> str:
    return braced(map(c_string, names))


def number_literal(number: float) -> str:
    """For the support library's `Number`."""
    if isinstance(number, bool):
        return str(number).lower()
    if isinstance(number, int) and DType.I64.lowest <= number <= DType.I64.highest:
        return "INT64_MIN" if number == DType.I64.lowest else str(number)
    if math.isfinite(number):
        return repr(float(number))
    return "kNaN" if math.isnan(number) else f"{'-' * (number < 0)}kInfinity"


class Instances:
    """An op's instances, in the order of `Op.instances`."""

    def __init__(self, op: Op) -> None:
        self._variables = op.type_parameters
        self.all = list(op.instances())

    def dtypes(self, element: Element) -> list[DType]:
        """Those that it may be, each once."""
        if isinstance(element, DType):
            return [element]
        return list(dict.fromkeys(instance.resolve(element) for instance in self.all))

    def table(self, rows: Sequence[_Row]) -> tuple[list[str], list[_Row]]:
        """From a row per instance: the type parameters that matter, and a row per choice of them."""
        kept, names = list(rows), []
        inner = len(kept)
        for variable in self._variables:
            outer, inner = inner, inner // len(variable.dtypes)
            firsts = [kept[start : start + inner] for start in range(0, len(kept), outer)]
            if kept == [row for first in firsts for row in first * len(variable.dtypes)]:
                kept = [row for first in firsts for row in first]
            else:
                names.append(variable.name)
        return names, kept
