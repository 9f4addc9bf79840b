"""Prints lowered steps as C++ statements over `functions.hpp`."""

import functools
import math
import struct
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path

from opdsl.api.code import C_OPERATORS, CodeWriter, Expression
from opdsl.api.names import Namer, cpp_identifier
from opdsl.lower import kernel as k
from opdsl.model import DType

_FLOAT_OPERATORS = {"add": "+", "subtract": "-", "multiply": "*"}
_BUILT_IN_TYPES = {DType.BOOL: "bool", DType.I32: "int", DType.F32: "float", DType.F64: "double"}
_LONGEST_INLINED = 60


def scalar_headers() -> dict[str, str]:
    """Texts by file name, to be written into one folder. Printed steps need `functions.hpp` included."""
    paths = sorted(Path(__file__).with_name("include").glob("*.hpp"))
    return {path.name: path.read_text(encoding="utf-8") for path in paths}


def stored_type(dtype: DType) -> str:
    return "opdsl::b8" if dtype is DType.BOOL else f"opdsl::{dtype}"


def compute_type(dtype: DType) -> str:
    return _BUILT_IN_TYPES.get(dtype.compute, "opdsl::i64")


def literal(value: bool | int | float, dtype: DType) -> Expression:
    """A constant of exactly that compute type."""
    if dtype is DType.BOOL:
        return Expression("true" if value else "false")
    if not dtype.is_float:
        suffix = "LL" if dtype is DType.I64 else ""
        # The lowest integer has no literal, since its magnitude does not fit.
        return Expression(f"({value + 1}{suffix} - 1)" if value == dtype.lowest else f"{value}{suffix}")
    if not math.isfinite(value):
        name = "quiet_nan" if math.isnan(value) else "infinity"
        return Expression(f"{'-' if value < 0 else ''}opdsl::{name}<{compute_type(dtype)}>()")
    return Expression(repr(float(value)) if dtype is DType.F64 else f"{_shortest_f32(value)!r}f")


def _shortest_f32(value: float) -> float:
    packed = struct.pack("f", value)
    (rounded,) = struct.unpack("f", packed)
    candidates = (float(f"{rounded:.{digits}e}") for digits in range(9))
    return next(c for c in candidates if abs(c) < 3.4028235677e38 and struct.pack("f", c) == packed)


def _may_absorb_product(user: k.Step) -> bool:
    """Whether a compiler that fuses a product into this step, or through it, would break the rules."""
    match user:
        case k.Apply(function="multiply" | "divide") | k.Reduce(function="sum"):
            return False
        case k.Cast(to=to):
            return to in (DType.F32, DType.F64)
    return True


@functools.lru_cache(maxsize=1)  # A stage may have thousands of printers.
def _kept_apart(stage: k.Stage) -> set[k.Step]:
    return {operand for step in stage.steps if _may_absorb_product(step) for operand in step.operands}


class StepPrinter:
    """Prints the steps of one C++ scope.

    It knows immediates, functions and casts. Bind all other steps in `known`, or override `expression`.
    """

    def __init__(self, stage: k.Stage, code: CodeWriter, names: Namer, known: Mapping[k.Step, str]) -> None:
        self.stage = stage
        self.code = code
        self.names = names
        self.known = {step: Expression(text) for step, text in known.items()}
        self._kept_apart = _kept_apart(stage)

    def evaluate(self, wanted: Sequence[k.Step]) -> list[Expression]:
        """Declares the steps that are named, shared or long, and gives an expression for each one wanted."""
        steps = self.stage.needed_for(wanted, self.known)
        uses = Counter(wanted) + Counter(operand for step in steps for operand in step.operands)
        for step in steps:
            value = self.expression(step, [self.known[operand] for operand in step.operands])
            is_worth_a_name = step.name or uses[step] > 1 or len(value.text) > _LONGEST_INLINED
            if is_worth_a_name and not isinstance(step, k.Immediate):
                name = self.names.fresh(cpp_identifier(step.name or "value", ("opdsl",)))
                self.code.line(f"const {compute_type(step.dtype)} {name} = {value};")
                value = Expression(name)
            self.known[step] = value
        return [self.known[step] for step in wanted]

    def expression(self, step: k.Step, operands: list[Expression]) -> Expression:
        if isinstance(step, k.Immediate):
            return literal(step.value, step.dtype)
        if isinstance(step, k.Cast):
            return C_OPERATORS.call(f"opdsl::cast<{stored_type(step.to)}>", *operands)
        if isinstance(step, k.ToBits | k.FromBits):
            function = "to_bits" if isinstance(step, k.ToBits) else "from_bits"
            return C_OPERATORS.call(f"opdsl::{function}<{stored_type(step.of)}>", *operands)
        if not isinstance(step, k.Apply):
            raise TypeError(f"{type(step).__name__} steps must be bound by the back end")
        if step.dtype.is_float:
            if step in self._kept_apart and step.function == "multiply":
                return C_OPERATORS.call("opdsl::multiply", *operands)
            if step in self._kept_apart and step.function == "add" and len(set(step.operands)) == 1:
                # Compilers take x + x for a product.
                return C_OPERATORS.call("opdsl::rounded", C_OPERATORS.binary(operands[0], "+", operands[1]))
            if step.function in _FLOAT_OPERATORS:
                return C_OPERATORS.binary(operands[0], _FLOAT_OPERATORS[step.function], operands[1])
            if step.function == "negative":
                return C_OPERATORS.unary("-", operands[0])
        return C_OPERATORS.call(f"opdsl::{step.function}", *operands)
