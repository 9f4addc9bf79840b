"""The ops of the suite, as text. Those that call every function are made from the language's tables."""

import re
from collections.abc import Callable, Iterable, Iterator
from importlib.resources import files
from typing import NamedTuple

from attrs import frozen

from opdsl.model import FUNCTIONS, REDUCTIONS, SCANS, DType
from opdsl.model.functions import Function, Rule

DTYPES = [dtype for dtype in DType if dtype.is_computable]
COMPUTE_TYPES = [DType.F32, DType.I32, DType.F64, DType.I64, DType.BOOL]


@frozen
class Topic:
    """An op of one instance."""

    name: str
    source: str
    in_sample: bool
    edges: str | None = None
    """The key in `EDGES` of the values that it runs on. Without one, it gets the cases of `opdsl verify`."""


class Row(NamedTuple):
    """A result, and the expression that it is given."""

    name: str
    type: str
    expression: str


@frozen
class Table:
    """Rows that share their inputs, so that one compilation serves them all."""

    name: str
    inputs: str
    rows: tuple[Row, ...]
    in_sample: bool
    edges: str | None = None

    def source(self, name: str, rows: Iterable[Row]) -> str:
        results = "".join(f"    of_{row.name}: {row.type},\n" for row in rows)
        writes = "".join(f"    of_{row.name} = {row.expression}\n" for row in rows)
        return f"op {name}({self.inputs}) -> (\n{results}) {{\n{writes}}}\n"

    def row_ops(self) -> dict[str, str]:
        """The source of an op for each row alone, by its name."""
        names = (f"{self.name}_{row.name}" for row in self.rows)
        return {name: self.source(name, [row]) for name, row in zip(names, self.rows, strict=True)}

    def topic(self, is_claimed: Callable[[str], bool]) -> Topic | None:
        rows = [row for name, row in zip(self.row_ops(), self.rows, strict=True) if is_claimed(name)]
        return Topic(self.name, self.source(self.name, rows), self.in_sample, self.edges) if rows else None


def tables() -> Iterator[Table]:
    for dtype in COMPUTE_TYPES:
        inputs = f"x: {dtype}[n], y: {dtype}[n]"
        yield Table(f"functions_{dtype}", inputs, (*_functions(dtype),), dtype is not DType.BOOL, "pairs")
    for dtype in COMPUTE_TYPES[:4]:
        rows = tuple(Row(to, f"{to}[n]", f"cast(x, {to})") for to in DTYPES)
        yield Table(f"narrowing_{dtype}", f"x: {dtype}[n]", rows, dtype is not DType.I32, "roundings")
    narrow = [dtype for dtype in DTYPES if dtype.size <= 2]
    rows = tuple(Row(dtype, "f32[n]", f"x_{dtype}") for dtype in narrow)
    yield Table("widening", ", ".join(f"x_{dtype}: {dtype}[n]" for dtype in narrow), rows, True, "patterns")
    for dtype in (DType.F32, DType.F64):
        yield Table(f"nan_{dtype}", f"x: {dtype}[n]", (*_uses_of_nan(),), dtype is DType.F32, "nans")
    for dtype in (DType.F32, DType.I8, DType.F64, DType.I64, DType.BF16, DType.BOOL):
        in_sample = dtype in (DType.F32, DType.I8)
        yield Table(f"reductions_{dtype}", f"x: {dtype}[..., d]", (*_reductions(dtype),), in_sample)
        yield Table(
            f"scans_{dtype}", f"x: {dtype}[..., d], y: {dtype}[..., d]", (*_scans(dtype),), dtype is DType.F32
        )
    for dtype in (DType.F32, DType.F64, DType.I64):
        yield Table(f"to_bits_{dtype}", f"x: {dtype}[n]", (*_to_bits(),), dtype is DType.F32, "roundings")
    yield Table("from_bits", "x: i16[n]", (*_from_bits(),), True, "patterns")


def bodies() -> Iterator[Topic]:
    """An op for each dtype of each op in `bodies.opdsl`."""
    text = files(__package__).joinpath("bodies.opdsl").read_text("utf-8")
    for name, dtypes, rest in re.findall(r"(?ms)^op (\w+)<T: ([^>]+)>(.*?^})", text):
        for place, dtype in enumerate(dtypes.split(" | ")):
            source = f"op {name}_{dtype}" + re.sub(r"\bT\b", dtype, rest) + "\n"
            yield Topic(f"{name}_{dtype}", source, place == 0, "exact" if name == "exact" else None)


def _call(function: Function) -> str:
    special = {Rule.LOGIC: ["(x > 0)", "(y > 1)"], Rule.SELECT: ["x < y", "x", "y"]}
    operands = special.get(function.rule, ["x", "y", "(x + 1)"])[: function.arity]
    if function.operator is None:
        return f"{function.name}({', '.join(operands)})"
    return " ".join([*operands[:-1], function.operator, operands[-1]])


def _functions(dtype: DType) -> Iterator[Row]:
    for function in FUNCTIONS.values():
        if dtype.is_float and function.rule in (Rule.BITWISE, Rule.SHIFT, Rule.RANDOM):
            continue
        is_float = function.rule in (Rule.FLOAT, Rule.RANDOM)
        result = dtype if dtype.is_float else "f32" if is_float else "i64"
        yield Row(function.name, f"{result}[n]", _call(function))
    if dtype.is_float:
        # What a GPU's compiler would fuse, and a sum that cancels unless `tanh` is right near -1.
        yield Row("product_and_sum", f"{dtype}[n]", "x * y + x")
        yield Row("residue", f"{dtype}[n]", "fma(x, y, -(x * y))")
        yield Row("tail", f"{dtype}[n]", "1 + tanh(x)")
        yield Row("constants", f"{dtype}[n]", "where(x > 0.1, -0.0, where(x < -1, nan, -inf)) + y * 0.1")


def _uses_of_nan() -> Iterator[Row]:
    """A compiler that knows a value not to be negative may forget that it can be NaN."""
    uses = ["{} > -1", "{} >= 0", "-{} <= 0", "not ({} > -1)", "min(-1, {})", "max({}, -1)", "sign({})"]
    uses += ["cast({}, i64)", "cast({}, i8)", "cast({}, f8e4m3fn)", "cast({}, bool)", "{} // 1", "{} % 2"]
    for name, value in {"square": "(x * x)", "abs": "abs(x)", "exp": "exp(x)"}.items():
        yield from (Row(f"{name}_{place}", "f32[n]", use.format(value)) for place, use in enumerate(uses))


def _reductions(dtype: DType) -> Iterator[Row]:
    for name, reduction in REDUCTIONS.items():
        operand = "x > 0" if reduction.rule is Rule.LOGIC else "x"
        result = dtype.compute if dtype.is_float else "f32" if reduction.rule is Rule.FLOAT else "i64"
        operands = "x, 1, d, 3" if reduction.rule is Rule.CUTOFF else f"{operand}, d"
        yield Row(name, f"{result}[...]", f"{name}({operands})")


def _scans(dtype: DType) -> Iterator[Row]:
    result = dtype.compute if dtype.is_float else "i64"
    for name, scan in SCANS.items():
        yield Row(name, f"{result}[..., d]", f"{name}({', '.join('xy'[: scan.arity])}, d)")


def _to_bits() -> Iterator[Row]:
    yield from (Row(dtype, "i64[n]", f"to_bits(x, {dtype})") for dtype in [*DTYPES, DType.F4E2M1FN])
    yield Row("cast", "f32[n]", "cast(x, f4e2m1fn)")


def _from_bits() -> Iterator[Row]:
    """The 16 bits are repeated, so that a narrow dtype has others above its own."""
    for dtype in [*DTYPES, DType.F4E2M1FN, DType.F8E8M0FNU]:
        yield Row(dtype, f"{dtype.compute}[n]", f"from_bits(cast(x, i64) * 0x1000100010001, {dtype})")
