"""The built-in functions and operators: one row each."""

import functools
import math
import operator
import pkgutil
from collections.abc import Callable
from enum import Enum, Flag, auto
from typing import Any

from attrs import field, frozen

from opdsl.model import derivatives, normal
from opdsl.model.derivatives import Derivative
from opdsl.model.meanings import numbers
from opdsl.model.terms import Term, fn


class Rule(Enum):
    """How a function's type follows from the later type of its operands."""

    KEEP = auto()
    """That type."""
    ARITHMETIC = auto()
    """That type, but at least i32."""
    FLOAT = auto()
    """That type, but at least a float."""
    COMPARE = auto()
    """Compared in that type, to give a bool."""
    CLASSIFY = auto()
    """Examined as a float, to give a bool."""
    LOGIC = auto()
    """Bools only."""
    BITWISE = auto()
    """Like `KEEP`, without floats."""
    SHIFT = auto()
    """Like `ARITHMETIC`, without floats."""
    SELECT = auto()
    """A bool, then like `KEEP`."""
    ACCUMULATE = auto()
    """That type, but at least i64."""
    RANDOM = auto()
    """Integers, as i64, to give an f32."""
    POSITION = auto()
    """Compared in that type, to give an i64."""
    CUTOFF = auto()
    """The type of the first. The others are like `ACCUMULATE`."""


class Trait(Flag):
    """What the passes that reason about rounding need to know of a function."""

    NONE = 0
    TRANSCENDENTAL = auto()
    """Its last bits are a back end's to choose, whatever the operands."""
    STEP = auto()
    """One of the manual's steps, which no quotient through a bare reciprocal may reach."""
    JUMPS = auto()
    """It is not continuous, though the manual counts it as no step."""
    TURNS_AT_ZERO = auto()
    """It is monotonic in each operand only on either side of zero."""
    KEEPS_ORDER = auto()
    """It is monotonic on integers too, where most functions may wrap."""
    NEVER_ZERO = auto()
    """Of finite operands that are not zero, only underflow makes it 0."""
    NEVER_NEGATIVE = auto()
    """Its result is not below 0, whatever the operands."""
    OFFSET_BY_ONE = auto()
    """A usual formula for it adds or subtracts 1, and so has an absolute error."""
    HAS_POLE = auto()
    """It is exactly infinite at a finite operand that is not zero."""


@frozen
class Builtin:
    """What the rows of functions, reductions and scans have in common."""

    name: str
    arity: int
    """Its operands that are values."""
    rule: Rule
    on_arrays: str = field(default="", kw_only=True)
    """Where its meaning on arrays is, as `module:name`. By default, NumPy's function of the same name."""
    derivative: Derivative | None = field(default=None, kw_only=True)
    """None if it is 0 wherever it exists."""

    @functools.cached_property
    def conditions(self) -> int:
        """How many of its operands, from the first on, must be bools."""
        return {Rule.LOGIC: self.arity, Rule.SELECT: 1}.get(self.rule, 0)

    @property
    def spelling(self) -> str:
        return self.name

    def array_function(self) -> Callable[..., Any]:
        """Imports NumPy."""
        found: Callable[..., Any] = pkgutil.resolve_name(self.on_arrays or f"numpy:{self.name}")
        return found


@frozen
class Function(Builtin):
    """A function of single elements. One with a `definition` needs no other meaning.

    If it has both, the definition only approximates it, within its `error`.
    """

    on_numbers: Callable[..., Any] | None = None
    """Its meaning on Python numbers, by which constants are folded."""
    operator: str | None = None
    """Its spelling, if it is written as an operator and not called by name."""
    traits: Trait = field(default=Trait.NONE, kw_only=True)
    error: int = field(default=0, kw_only=True)
    """How far a back end may be from the exact float, in units of the compute type's epsilon."""
    definition: Callable[..., Term] | None = field(default=None, kw_only=True)
    """By other functions, for operands that already have the type that it works in."""

    @property
    def spelling(self) -> str:
        return self.operator or self.name


def _ours(name: str) -> str:
    return f"opdsl.model.meanings.arrays:{name}"


def _transcendental(
    name: str,
    on_numbers: Callable[..., float],
    slope: Callable[[Term, Term], Term],
    error: int = 4,
    traits: Trait = Trait.NONE,
    *,
    on_arrays: str = "",
    definition: Callable[[Term], Term] | None = None,
) -> Function:
    """`slope` takes the operand and the result."""
    return Function(
        name,
        1,
        Rule.FLOAT,
        on_numbers,
        traits=traits | Trait.TRANSCENDENTAL,
        error=error,
        on_arrays=on_arrays,
        definition=definition,
        derivative=lambda g, out, x: (g * slope(x, out),),
    )


_PRODUCT = Trait.TURNS_AT_ZERO | Trait.NEVER_ZERO
_POSITIVE = Trait.NEVER_ZERO | Trait.NEVER_NEGATIVE
_ORDERING = Trait.STEP | Trait.KEEPS_ORDER

_ROWS = (
    Function("add", 2, Rule.ARITHMETIC, operator.add, "+", derivative=lambda g, *_: (g, g)),
    Function("subtract", 2, Rule.ARITHMETIC, operator.sub, "-", derivative=lambda g, *_: (g, -g)),
    Function(
        "multiply",
        2,
        Rule.ARITHMETIC,
        operator.mul,
        "*",
        traits=_PRODUCT,
        derivative=lambda g, out, a, b: (g * b, g * a),
    ),
    Function(
        "divide",
        2,
        Rule.FLOAT,
        numbers.divide,
        "/",
        traits=_PRODUCT,
        derivative=lambda g, out, a, b: (g / b, -g * out / b),
    ),
    Function("floor_divide", 2, Rule.ARITHMETIC, numbers.floor_divide, "//", traits=Trait.JUMPS),
    Function(
        "remainder",
        2,
        Rule.ARITHMETIC,
        numbers.remainder,
        "%",
        traits=Trait.JUMPS,
        derivative=lambda g, out, a, b: (g, -g * (a // b)),
    ),
    Function(
        "power",
        2,
        Rule.ARITHMETIC,
        numbers.power,
        "**",
        traits=_PRODUCT,
        error=16,
        on_arrays=_ours("power"),
        derivative=derivatives.power,
    ),
    Function("negative", 1, Rule.ARITHMETIC, operator.neg, "-", derivative=lambda g, *_: (-g,)),
    Function("equal", 2, Rule.COMPARE, operator.eq, "==", traits=Trait.STEP),
    Function("not_equal", 2, Rule.COMPARE, operator.ne, "!=", traits=Trait.STEP),
    Function("less", 2, Rule.COMPARE, operator.lt, "<", traits=_ORDERING),
    Function("less_equal", 2, Rule.COMPARE, operator.le, "<=", traits=_ORDERING),
    Function("greater", 2, Rule.COMPARE, operator.gt, ">", traits=_ORDERING),
    Function("greater_equal", 2, Rule.COMPARE, operator.ge, ">=", traits=_ORDERING),
    Function("logical_and", 2, Rule.LOGIC, operator.and_, "and"),
    Function("logical_or", 2, Rule.LOGIC, operator.or_, "or"),
    Function("logical_not", 1, Rule.LOGIC, operator.not_, "not"),
    Function("bitwise_and", 2, Rule.BITWISE, operator.and_, "&"),
    Function("bitwise_or", 2, Rule.BITWISE, operator.or_, "|"),
    Function("bitwise_xor", 2, Rule.BITWISE, operator.xor, "^"),
    Function("invert", 1, Rule.BITWISE, numbers.invert, "~"),
    Function("left_shift", 2, Rule.SHIFT, numbers.left_shift, "<<"),
    Function("right_shift", 2, Rule.SHIFT, operator.rshift, ">>"),
    Function(
        "fma",
        3,
        Rule.ARITHMETIC,
        numbers.fma,
        traits=Trait.TURNS_AT_ZERO,
        on_arrays="opdsl.model.meanings.fma:fma",
        derivative=lambda g, out, a, b, c: (g * b, g * a, g),
    ),
    # Each branch gets the gradient only where it is taken, which `opdsl.grad` keeps track of.
    Function("where", 3, Rule.SELECT, numbers.where, derivative=lambda g, *_: (None, g, g)),
    Function(
        "min",
        2,
        Rule.KEEP,
        numbers.extreme(min),
        traits=Trait.KEEPS_ORDER,
        on_arrays=_ours("minimum"),
        derivative=derivatives.minimum,
    ),
    Function(
        "max",
        2,
        Rule.KEEP,
        numbers.extreme(max),
        traits=Trait.KEEPS_ORDER,
        on_arrays=_ours("maximum"),
        derivative=derivatives.maximum,
    ),
    Function(
        "clamp",
        3,
        Rule.KEEP,
        definition=lambda v, low, high: fn.min(fn.max(v, low), high),
        derivative=derivatives.clamp,
    ),
    Function(
        "abs",
        1,
        Rule.ARITHMETIC,
        abs,
        traits=Trait.TURNS_AT_ZERO | Trait.NEVER_NEGATIVE,
        derivative=lambda g, out, x: (g * fn.sign(x),),
    ),
    Function("sign", 1, Rule.ARITHMETIC, numbers.sign, traits=_ORDERING),
    Function("floor", 1, Rule.ARITHMETIC, numbers.rounding(math.floor), traits=Trait.STEP),
    Function("ceil", 1, Rule.ARITHMETIC, numbers.rounding(math.ceil), traits=Trait.STEP),
    Function("round", 1, Rule.ARITHMETIC, numbers.rounding(round), traits=Trait.STEP),
    Function("sqrt", 1, Rule.FLOAT, math.sqrt, error=4, derivative=lambda g, out, x: (0.5 * g / out,)),
    _transcendental(
        "rsqrt",
        numbers.rsqrt,
        lambda x, out: -0.5 * out * out * out,
        traits=Trait.TURNS_AT_ZERO,
        on_arrays=_ours("rsqrt"),
    ),
    _transcendental("exp", math.exp, lambda x, out: out, traits=_POSITIVE),
    _transcendental("exp2", math.exp2, lambda x, out: math.log(2) * out, traits=_POSITIVE),
    _transcendental("expm1", math.expm1, lambda x, out: fn.exp(x), traits=Trait.OFFSET_BY_ONE),
    _transcendental("log", numbers.logarithm(math.log, 0), lambda x, out: 1 / x),
    _transcendental("log2", numbers.logarithm(math.log2, 0), lambda x, out: math.log2(math.e) / x),
    _transcendental(
        "log1p",
        numbers.logarithm(math.log1p, -1),
        lambda x, out: 1 / (1 + x),
        traits=Trait.HAS_POLE | Trait.OFFSET_BY_ONE,
    ),
    _transcendental("sin", math.sin, lambda x, out: fn.cos(x)),
    _transcendental("cos", math.cos, lambda x, out: -fn.sin(x)),
    Function(
        "atan2",
        2,
        Rule.FLOAT,
        math.atan2,
        traits=Trait.TRANSCENDENTAL | Trait.TURNS_AT_ZERO,
        error=6,
        on_arrays="numpy:arctan2",
        derivative=derivatives.atan2,
    ),
    _transcendental("tanh", math.tanh, lambda x, out: 1 - out * out, 16, Trait.OFFSET_BY_ONE),
    _transcendental(
        "erf",
        math.erf,
        lambda x, out: 2 / math.sqrt(math.pi) * fn.exp(-x * x),
        16,
        Trait.OFFSET_BY_ONE,
        on_arrays=_ours("erf"),
    ),
    _transcendental(
        "normal_cdf",
        numbers.normal_cdf,
        lambda x, out: 1 / math.sqrt(2 * math.pi) * fn.exp(-0.5 * x * x),
        16,
        _POSITIVE | Trait.OFFSET_BY_ONE,
        on_arrays=_ours("normal_cdf"),
        definition=normal.normal_cdf,
    ),
    _transcendental(
        "sigmoid",
        numbers.sigmoid,
        lambda x, out: out * (1 - out),
        6,
        _POSITIVE | Trait.OFFSET_BY_ONE,
        on_arrays=_ours("sigmoid"),
    ),
    Function(
        "softplus",
        1,
        Rule.FLOAT,
        definition=lambda x: fn.max(x, 0) + fn.log1p(fn.exp(-fn.abs(x))),
        derivative=lambda g, out, x: (g * fn.sigmoid(x),),
    ),
    Function("isnan", 1, Rule.CLASSIFY, math.isnan),
    Function("isinf", 1, Rule.CLASSIFY, math.isinf, traits=Trait.TURNS_AT_ZERO),
    Function("uniform", 2, Rule.RANDOM, numbers.uniform, on_arrays=_ours("uniform")),
    Function("detach", 1, Rule.KEEP, definition=lambda x: x),
)

FUNCTIONS = {row.name: row for row in _ROWS}
OPERATORS = {(row.operator, row.arity): row for row in _ROWS if row.operator}
"""By spelling and arity."""
WITH_OWN_MEANING = frozenset(row.name for row in _ROWS if row.on_numbers)
"""The functions that the reference evaluates as they are, and not by a definition."""
