"""Integer expressions as extents: in a signature, and in `axis(…)`."""

from collections.abc import Iterable

from attrs import evolve

from opdsl import limits
from opdsl.check.values import Axes, Computed, Meaning, Number, Values, show_axes
from opdsl.diagnostics import SourceError, Span, fault
from opdsl.model import DType, Extent, Formula, Instance, Op, Parameter, ScalarType, spell_extent
from opdsl.model import body as nodes
from opdsl.model.folding import fold
from opdsl.model.functions import FUNCTIONS, Rule

_OWN = ("add", "subtract", "multiply", "floor_divide", "remainder", "min", "max")
"""The functions of a `Formula`."""


def no_extent(span: Span, hint: str | None = None) -> SourceError:
    message = f"an extent is made of constants, integer attributes and `size(…)`, and `{span.text}` is none"
    return fault(span, "bad-extent", message, hint)


def integer_attributes(op: Op) -> list[str]:
    scalars = [each for each in op.attributes if isinstance(each.type, ScalarType)]
    return [
        scalar.name
        for scalar in scalars
        if all(instance.resolve(scalar.element).is_integer for instance in instances_for(op, scalar))
    ]


def bool_attributes(op: Op) -> list[str]:
    return [each.name for each in op.attributes if each.type == ScalarType(DType.BOOL)]


def instances_for(op: Op, parameter: Parameter) -> Iterable[Instance]:
    """Enough of them to give a parameter each of its dtypes."""
    is_generic = parameter.has_element and not isinstance(parameter.element, DType)
    return op.instances() if is_generic else [Instance()]


def extent_of(values: Values, meaning: Meaning, span: Span) -> Extent:
    match meaning:
        case Number(number):
            extent: Extent | float = number
        case Computed(value):
            extent = _Simplifier(values, span).extent(value)
        case Axes(names):
            hint = f"for its extent, write `size({show_axes(names)})`"
            raise fault(span, "bad-extent", f"`{span.text}` is an axis, not an extent", hint)
        case _:
            raise no_extent(span)
    if isinstance(extent, Formula) and extent.shorthand in bool_attributes(values.op):
        raise fault(span, "bad-extent", f"an extent is an integer, and `{span.text}` is a bool")
    if isinstance(extent, float | bool) or (isinstance(extent, int) and not 0 < extent < 2**63):
        raise fault(span, "bad-extent", "a constant extent is a positive integer that fits in i64")
    return extent


class _Simplifier:
    """Reduces the values of an expression to the few functions that a `Formula` has."""

    def __init__(self, values: Values, whole: Span) -> None:
        self.values = values.values
        self.integers = integer_attributes(values.op)
        self.flags = bool_attributes(values.op)
        self.whole = whole
        self.terms = 0

    def refuse(self, span: Span, reason: str) -> SourceError:
        return fault(span, "bad-extent", reason)

    def extent(self, value: nodes.ValueId) -> Extent:
        self.terms += 1
        if self.terms > limits.NESTING:
            raise fault(self.whole, "limit", f"written out, this extent has more than {limits.NESTING} terms")
        span = self.values[value].span
        match node := self.values[value].node:
            case nodes.Immediate(int(number)) if abs(number) < 2**63:
                return int(number)
            case nodes.Limit(DType() as dtype, highest) if dtype.is_integer:
                return int(dtype.highest if highest else dtype.lowest)
            case nodes.Attribute(name) if name in self.flags:
                # Some callers pass true as another number than 1.
                is_set = Formula("min", (Formula("max", (name, Formula("subtract", (0, name)))), 1))
                return evolve(is_set, shorthand=name)
            case nodes.Attribute(name):
                if name not in self.integers:
                    raise self.refuse(span, f"an extent is an integer, and `{name}` is none")
                return name
            case nodes.Size():
                return node
            case nodes.Cast(operand, DType.I64):
                return self.extent(operand)
            case nodes.Apply(function, operands):
                return self.call(function, operands, span)
        raise no_extent(span)

    def call(self, function: str, operands: tuple[nodes.ValueId, ...], span: Span) -> Extent:
        """An operand that is used twice is reduced twice, so that its terms count twice."""
        a, b, last = operands[0], operands[1 % len(operands)], operands[-1]
        of = self.extent
        match function:
            case _ if function in _OWN:
                return _formula(function, of(a), of(b))
            case "negative":
                return _formula("subtract", 0, of(a))
            case "abs":
                return _formula("max", of(a), _formula("subtract", 0, of(a)))
            case "clamp":
                return _formula("min", _formula("max", of(a), of(b)), of(last))
            case "floor" | "ceil" | "round":
                return of(a)
            case "left_shift" | "right_shift":
                factor = self.power_of_two(b)
                return _formula("multiply" if function == "left_shift" else "floor_divide", of(a), factor)
            case "power" if self.values[a].node == nodes.Immediate(2):
                return self.power_of_two(b)
            case "power":
                product: Extent = of(a) if (exponent := self.small(b, span)) else 1
                for _ in range(exponent - 1):
                    product = _formula("multiply", product, of(a))
                return product
            case "where":
                chosen = _formula("multiply", self.condition(a), _formula("subtract", of(b), of(last)))
                return _formula("add", of(last), chosen)
            case "less":
                return _clipped(_formula("subtract", of(b), of(a)))
            case "greater":
                return self.call("less", (b, a), span)
            case "not_equal":
                return _formula("max", self.call("less", (a, b), span), self.call("less", (b, a), span))
            case "equal" | "less_equal" | "greater_equal":
                opposite = {"equal": "not_equal", "less_equal": "greater", "greater_equal": "less"}[function]
                return _formula("subtract", 1, self.call(opposite, operands, span))
            case "logical_and" | "logical_or":
                return _formula("min" if function == "logical_and" else "max", *map(self.condition, operands))
            case "logical_not":
                return _formula("subtract", 1, self.condition(a))
            case "divide":
                raise fault(
                    span, "bad-extent", "`/` gives a float, and an extent is an integer", "write `//`"
                )
        raise self.refuse(span, f"an extent cannot use `{FUNCTIONS[function].spelling}`")

    def condition(self, value: nodes.ValueId) -> Extent:
        """A bool, as 0 or 1."""
        match self.values[value].node:
            case nodes.Immediate(bool()):
                return self.extent(value)
            case nodes.Attribute(name) if name in self.flags:
                return self.extent(value)
            case nodes.Apply(function) if FUNCTIONS[function].rule in (Rule.COMPARE, Rule.LOGIC):
                return self.extent(value)
        raise self.refuse(self.whole, "a condition in an extent must be a comparison or a bool attribute")

    def power_of_two(self, value: nodes.ValueId) -> Extent:
        """A product over the bits of the exponent. It is 0 below 0, and overflows from 63 on."""
        if isinstance(exponent := self.extent(value), int) and 0 <= exponent < 63:
            return 1 << exponent
        product = _clipped(_formula("add", exponent, 1))
        for place in range(6):
            bit = _formula(
                "remainder", _formula("floor_divide", _clipped(self.extent(value), 63), 1 << place), 2
            )
            product = Formula(
                "multiply", (product, _formula("add", _formula("multiply", bit, 2**2**place - 1), 1))
            )
        assert isinstance(product, Formula)
        spelled = spell_extent(exponent)
        return evolve(
            product, shorthand=f"(2 ** ({spelled}))" if isinstance(exponent, Formula) else f"(2 ** {spelled})"
        )

    def small(self, value: nodes.ValueId, span: Span) -> int:
        if not (isinstance(count := self.extent(value), int) and 0 <= count < 63):
            raise self.refuse(
                span, "in an extent, a power needs the base 2, or a constant exponent from 0 to 62"
            )
        return count


def _formula(function: str, left: Extent, right: Extent) -> Extent:
    if isinstance(left, int) and isinstance(right, int):
        folded = int(fold(FUNCTIONS[function], (left, right)))
        return folded if abs(folded) < 2**63 else Formula(function, (left, right))
    return Formula(function, (left, right))


def _clipped(extent: Extent, highest: int = 1) -> Extent:
    return _formula("min", _formula("max", extent, 0), highest)
