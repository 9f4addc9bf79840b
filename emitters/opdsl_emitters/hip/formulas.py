"""What the host computes for each call: a stage's lengths of groups, and its affine positions."""

from collections.abc import Iterable

from attrs import evolve

from opdsl.api import C_OPERATORS, CodeWriter, DType, Expression, Extent, Formula, Op, body
from opdsl.api import kernel as k
from opdsl_emitters.hip.naming import Axes
from opdsl_emitters.hip.vectors import Memory, subscripts_of

_OPERATORS = {"add": "+", "subtract": "-", "multiply": "*"}


def without_affine_positions(stage: k.Stage) -> k.Stage:
    """The stage less the steps that only compute affine positions, since strides take their place."""
    if not any(isinstance(each, k.Gather | k.Scatter) for each in stage.steps + stage.stores):
        return stage
    new: dict[k.Step, k.Step] = {}

    def positions(item: Memory) -> tuple[k.Step, ...]:
        return tuple(
            new.setdefault(stub := k.Immediate(dtype=DType.I64, axes=at.axes, value=0), stub)
            if affine
            else new[at]
            for _, affine, at in subscripts_of(item)
        )

    for step in stage.steps:
        operands = (
            positions(step) if isinstance(step, k.Gather) else tuple(new[each] for each in step.operands)
        )
        new[step] = evolve(step, operands=operands)
    stores = [evolve(each, value=new[each.value]) for each in stage.stores]
    stores = [evolve(s, positions=positions(s)) if isinstance(s, k.Scatter) else s for s in stores]
    whole = evolve(stage, steps=tuple(new.values()), stores=tuple(stores))
    return evolve(whole, steps=whole.needed_for(each for store in stores for each in store.operands))


class Formulas:
    """The expressions of one stage, in the order in which the host stores their values."""

    def __init__(self, op: Op, axes: Axes, group_lengths: Iterable[Extent]) -> None:
        self.attributes = [attribute.name for attribute in op.attributes]
        self.axes = axes
        self.expressions = [self.expression(each) for each in dict.fromkeys(group_lengths)]
        self.group_count = len(self.expressions)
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
        if self.group_count:
            code.line(f"static constexpr int group_count = {self.group_count};")
        code.call("static void formulas(", [*parameters, "opdsl::Integer* formula"], ") {")
        with code.block(None):
            code.line(*(f"formula[{place}] = {each};" for place, each in enumerate(self.expressions)))
