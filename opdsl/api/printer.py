"""Prints lowered steps as statements of C or C++."""

import functools
import math
import struct
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from opdsl.api.code import C_OPERATORS, CodeWriter, Expression
from opdsl.api.emitter import BASIC_FUNCTIONS
from opdsl.api.names import Namer, cpp_identifier
from opdsl.lower import kernel as k
from opdsl.model import DType
from opdsl.model.functions import WITH_OWN_MEANING

CPP_FUNCTIONS = BASIC_FUNCTIONS | WITH_OWN_MEANING - {"uniform"}
"""What `functions.hpp` has. `uniform` is there too, and is a construct that a back end asks for by name."""

_FLOAT_OPERATORS = {"add": "+", "subtract": "-", "multiply": "*"}
_LONGEST_INLINED = 60
_INCLUDE = Path(__file__).with_name("include")


class Language(NamedTuple):
    """How a language of the C family spells scalar steps."""

    compute_types: Mapping[DType, str]
    stored_type: Callable[[DType], str]
    special: Callable[[str, DType], str]
    """Takes `nan` or `inf`."""
    function: Callable[[str, DType], str]
    """Takes a key of `FUNCTIONS` or `rounded`, and the type that it works in."""
    conversion: Callable[[str, DType, DType], str]
    """Takes `cast`, `to_bits` or `from_bits`, the dtype that it names, and the type of its operand."""


def c_suffix(dtype: DType) -> str:
    return "b8" if dtype is DType.BOOL else dtype


def _c_stored_type(dtype: DType) -> str:
    if dtype in (DType.F32, DType.F64):
        return C.compute_types[dtype]
    return f"{'' if dtype.startswith('i') else 'u'}int{8 * dtype.size}_t"


def _c_conversion(function: str, dtype: DType, source: DType) -> str:
    if function != "cast":
        raise NotImplementedError(f"scalars.h has no `{function}`")
    return f"opdsl_{'real' if source.is_float else 'integer'}_to_{c_suffix(dtype)}"


_BUILT_IN_TYPES = {DType.BOOL: "bool", DType.F32: "float", DType.F64: "double"}
CPP = Language(
    compute_types=_BUILT_IN_TYPES | {DType.I32: "int", DType.I64: "opdsl::i64"},
    stored_type=lambda dtype: f"opdsl::{c_suffix(dtype)}",
    special=lambda name, dtype: (
        f"opdsl::{'quiet_nan' if name == 'nan' else 'infinity'}<{_BUILT_IN_TYPES[dtype]}>()"
    ),
    function=lambda name, dtype: f"opdsl::{name}",
    conversion=lambda name, dtype, source: f"opdsl::{name}<opdsl::{c_suffix(dtype)}>",
)
"""C++17 over `functions.hpp`, for CPUs, HIP and CUDA."""
C = Language(
    compute_types=_BUILT_IN_TYPES | {DType.I32: "int32_t", DType.I64: "int64_t"},
    stored_type=_c_stored_type,
    special=lambda name, dtype: f"({_BUILT_IN_TYPES[dtype]}){'NAN' if name == 'nan' else 'INFINITY'}",
    function=lambda name, dtype: f"opdsl_{name}_{c_suffix(dtype)}",
    conversion=_c_conversion,
)
"""C99 over `scalars.h`, which has `BASIC_FUNCTIONS` and `atan2`."""


def header_texts(*names: str) -> dict[str, str]:
    return {name: (_INCLUDE / name).read_text(encoding="utf-8") for name in names}


def scalar_headers() -> dict[str, str]:
    """Gives the headers that printed C++ needs, by file name. Include `functions.hpp`."""
    return header_texts(*sorted(path.name for path in _INCLUDE.glob("*.hpp")))


def stored_type(dtype: DType, language: Language = CPP) -> str:
    """The type that holds a dtype in memory."""
    return language.stored_type(dtype)


def compute_type(dtype: DType, language: Language = CPP) -> str:
    """The type in which a dtype is computed."""
    return language.compute_types[dtype.compute]


def literal(value: bool | int | float, dtype: DType, language: Language = CPP) -> Expression:
    """A constant of exactly that compute type."""
    if dtype is DType.BOOL:
        return Expression("true" if value else "false")
    if not dtype.is_float:
        suffix = "LL" if dtype is DType.I64 else ""
        # The lowest integer has no literal, since its magnitude does not fit.
        return Expression(f"({value + 1}{suffix} - 1)" if value == dtype.lowest else f"{value}{suffix}")
    if not math.isfinite(value):
        return Expression("-" * (value < 0) + language.special(str(abs(value)), dtype.compute))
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
    """Prints the steps of one scope.

    It knows immediates, functions and casts. Bind all other steps in `known`, or override `expression`.
    """

    def __init__(
        self,
        stage: k.Stage,
        code: CodeWriter,
        names: Namer,
        known: Mapping[k.Step, str],
        language: Language = CPP,
    ) -> None:
        self.language = language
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
                name = self.fresh(step.name or "value")
                self.code.line(f"const {compute_type(step.dtype, self.language)} {name} = {value};")
                value = Expression(name)
            self.known[step] = value
        return [self.known[step] for step in wanted]

    def fresh(self, wanted: str) -> str:
        return self.names.fresh(cpp_identifier(wanted, ("opdsl",)))

    def call(self, function: str, dtype: DType, *operands: Expression | str) -> Expression:
        """A function of `FUNCTIONS`, on operands of that compute type."""
        return Expression(f"{self.language.function(function, dtype)}({', '.join(map(str, operands))})")

    def expression(self, step: k.Step, operands: list[Expression]) -> Expression:
        if isinstance(step, k.Immediate):
            return literal(step.value, step.dtype, self.language)
        if isinstance(step, k.Cast | k.ToBits | k.FromBits):
            name = (
                "cast"
                if isinstance(step, k.Cast)
                else "to_bits"
                if isinstance(step, k.ToBits)
                else "from_bits"
            )
            dtype = step.to if isinstance(step, k.Cast) else step.of
            return C_OPERATORS.call(self.language.conversion(name, dtype, step.operands[0].dtype), *operands)
        if not isinstance(step, k.Apply):
            raise TypeError(f"{type(step).__name__} steps must be bound by the back end")
        if step.dtype.is_float:
            if step in self._kept_apart and step.function == "multiply":
                return self.call("multiply", step.dtype, *operands)
            if step in self._kept_apart and step.function == "add" and len(set(step.operands)) == 1:
                # Compilers take x + x for a product.
                return self.call("rounded", step.dtype, C_OPERATORS.binary(operands[0], "+", operands[1]))
            if step.function in _FLOAT_OPERATORS:
                return C_OPERATORS.binary(operands[0], _FLOAT_OPERATORS[step.function], operands[1])
            if step.function == "negative":
                return C_OPERATORS.unary("-", operands[0])
        return self.call(step.function, step.operands[-1].dtype, *operands)
