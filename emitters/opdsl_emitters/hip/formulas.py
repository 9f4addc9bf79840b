"""The offsets and factors of a stage's affine positions, which the host computes for each call."""

from opdsl.api import C_OPERATORS, CodeWriter, Expression, Extent, Formula, Op, body
from opdsl.api import kernel as k
from opdsl_emitters.hip.naming import Axes

_OPERATORS = {"add": "+", "subtract": "-", "multiply": "*"}


class Formulas:
    """The expressions of one stage, in the order in which the host stores their values."""

    def __init__(self, op: Op, axes: Axes) -> None:
        self.attributes = [attribute.name for attribute in op.attributes]
        self.axes = axes
        self.expressions: list[Expression] = []
        self._places: dict[k.Affine, int] = {}

    def add(self, affine: k.Affine) -> int:
        """Where its offset is. Its factors follow, in the order of their axes."""
        if affine not in self._places:
            self._places[affine] = len(self.expressions)
            factors = sorted(affine.factors, key=lambda pair: self.axes.number(pair[0]))
            self.expressions += map(self.expression, [affine.offset, *(factor for _, factor in factors)])
        return self._places[affine]

    def expression(self, extent: Extent) -> Expression:
        match extent:
            case int():
                return Expression(f"opdsl::Integer({extent})")
            case str():
                return Expression(f"attribute[{self.attributes.index(extent)}]")
            case body.Size(axes):
                return Expression(
                    " * ".join(f"size[opdsl::axis_number({self.axes.constant(each)})]" for each in axes)
                )
            case Formula(function, (a, b)) if function in _OPERATORS:
                return C_OPERATORS.binary(self.expression(a), _OPERATORS[function], self.expression(b))
        first, second = map(self.expression, extent.operands)
        return C_OPERATORS.call(f"({first}).{extent.function}", second)

    def write(self, code: CodeWriter) -> None:
        if not self.expressions:
            return
        parameters = [f"[[maybe_unused]] const opdsl::Integer* {name}" for name in ("size", "attribute")]
        code.blank()
        code.call("static void formulas(", [*parameters, "opdsl::Integer* formula"], ") {")
        with code.block(None):
            code.line(*(f"formula[{place}] = {each};" for place, each in enumerate(self.expressions)))
