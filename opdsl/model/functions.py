"""The built-in functions and operators: one row each."""

from enum import Enum, auto

from attrs import frozen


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


@frozen
class Function:
    name: str
    arity: int
    rule: Rule
    operator: str | None = None
    """Its spelling, if it is written as an operator and not called by name."""

    @property
    def conditions(self) -> int:
        """How many of its operands, from the first on, must be bools."""
        return {Rule.LOGIC: self.arity, Rule.SELECT: 1}.get(self.rule, 0)


def _table(*functions: Function) -> dict[str, Function]:
    return {function.name: function for function in functions}


FUNCTIONS = _table(
    Function("add", 2, Rule.ARITHMETIC, "+"),
    Function("subtract", 2, Rule.ARITHMETIC, "-"),
    Function("multiply", 2, Rule.ARITHMETIC, "*"),
    Function("divide", 2, Rule.FLOAT, "/"),
    Function("floor_divide", 2, Rule.ARITHMETIC, "//"),
    Function("remainder", 2, Rule.ARITHMETIC, "%"),
    Function("power", 2, Rule.ARITHMETIC, "**"),
    Function("negative", 1, Rule.ARITHMETIC, "-"),
    Function("equal", 2, Rule.COMPARE, "=="),
    Function("not_equal", 2, Rule.COMPARE, "!="),
    Function("less", 2, Rule.COMPARE, "<"),
    Function("less_equal", 2, Rule.COMPARE, "<="),
    Function("greater", 2, Rule.COMPARE, ">"),
    Function("greater_equal", 2, Rule.COMPARE, ">="),
    Function("logical_and", 2, Rule.LOGIC, "and"),
    Function("logical_or", 2, Rule.LOGIC, "or"),
    Function("logical_not", 1, Rule.LOGIC, "not"),
    Function("bitwise_and", 2, Rule.BITWISE, "&"),
    Function("bitwise_or", 2, Rule.BITWISE, "|"),
    Function("bitwise_xor", 2, Rule.BITWISE, "^"),
    Function("invert", 1, Rule.BITWISE, "~"),
    Function("left_shift", 2, Rule.SHIFT, "<<"),
    Function("right_shift", 2, Rule.SHIFT, ">>"),
    Function("fma", 3, Rule.ARITHMETIC),
    Function("where", 3, Rule.SELECT),
    Function("min", 2, Rule.KEEP),
    Function("max", 2, Rule.KEEP),
    Function("abs", 1, Rule.ARITHMETIC),
    Function("sign", 1, Rule.ARITHMETIC),
    Function("floor", 1, Rule.ARITHMETIC),
    Function("ceil", 1, Rule.ARITHMETIC),
    Function("round", 1, Rule.ARITHMETIC),
    Function("exp", 1, Rule.FLOAT),
    Function("exp2", 1, Rule.FLOAT),
    Function("expm1", 1, Rule.FLOAT),
    Function("log", 1, Rule.FLOAT),
    Function("log2", 1, Rule.FLOAT),
    Function("log1p", 1, Rule.FLOAT),
    Function("sqrt", 1, Rule.FLOAT),
    Function("rsqrt", 1, Rule.FLOAT),
    Function("sin", 1, Rule.FLOAT),
    Function("cos", 1, Rule.FLOAT),
    Function("tanh", 1, Rule.FLOAT),
    Function("erf", 1, Rule.FLOAT),
    Function("sigmoid", 1, Rule.FLOAT),
    Function("isnan", 1, Rule.CLASSIFY),
    Function("isinf", 1, Rule.CLASSIFY),
)

OPERATORS = {(each.operator, each.arity): each for each in FUNCTIONS.values() if each.operator}
"""By spelling and arity."""

REDUCTIONS = _table(
    Function("sum", 1, Rule.ACCUMULATE),
    Function("prod", 1, Rule.ACCUMULATE),
    Function("mean", 1, Rule.FLOAT),
    Function("amax", 1, Rule.KEEP),
    Function("amin", 1, Rule.KEEP),
    Function("any", 1, Rule.LOGIC),
    Function("all", 1, Rule.LOGIC),
)
