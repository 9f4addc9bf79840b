"""One C++ function of a stage: its parameters, and the steps that it evaluates."""

import re
from collections.abc import Mapping, Sequence

from opdsl.api import C_OPERATORS, CodeWriter, DType, Expression, Namer, StepPrinter, cpp_identifier
from opdsl.api import kernel as k
from opdsl_emitters.hip.divisions import divides_a_chunk, exact_inverse, has_shared_divisor
from opdsl_emitters.hip.operand import Operand
from opdsl_emitters.hip.operands import StageOperands
from opdsl_emitters.hip.ranges import is_log_of_normal
from opdsl_emitters.hip.vectors import subscripts_of

_RESERVED = ("opdsl", "row")
_TYPES = ("Row", "Word", "Position")


def identifier(names: Namer, wanted: str) -> str:
    return names.fresh(cpp_identifier(wanted, _RESERVED))


class Function(StepPrinter):
    """Collects parameters and statements, and then writes them as a static member function."""

    def __init__(self, operands: StageOperands, known: Mapping[k.Step, str]) -> None:
        super().__init__(operands.stage, CodeWriter(), Namer([*_RESERVED, *_TYPES]), known)
        self.operands = operands
        self.parameters: list[tuple[str, str]] = []
        self.type_parameters: list[str] = []
        self.callees: dict[k.Step, str] = {}
        """The steps that something passed in computes from their operands."""
        self.inverses: dict[k.Step, str] = {}
        """For some divisions, the divisor's reciprocal, which is already computed."""
        self.carriers: dict[k.Step, str] = {}
        """The steps that go through something passed in, which may have them from an earlier sweep."""

    def parameter(self, kind: str, wanted: str) -> str:
        self.parameters.append((kind, name := identifier(self.names, wanted)))
        return name

    def take(self, operands: Sequence[Operand]) -> list[str]:
        """Adds a parameter for each input."""
        return list(map(self.take_one, operands))

    def take_one(self, operand: Operand) -> str:
        steps = {member: each for member, each in operand.origins.items() if not isinstance(each, k.Store)}
        if operand.value_type:
            name = self.parameter(operand.value_type, operand.variable)
            for member, step in steps.items():
                self.known[step] = Expression(f"{name}.at[{member}]" if operand.members > 1 else name)
            return name
        if operand is self.operands.position_type:
            return self.generic_parameter("Position", operand.variable)
        is_carried = operand in self.operands.carried
        kind = "Carried" if is_carried else "Draw" if isinstance(operand.origin, k.Apply) else "Gather"
        name = self.generic_parameter(self.names.fresh(kind), operand.variable)
        (self.carriers if is_carried else self.callees)[steps[0]] = name
        return name

    def generic_parameter(self, kind: str, wanted: str) -> str:
        self.type_parameters.append(kind)
        return self.parameter(kind, wanted)

    def give(self, outputs: Sequence[tuple[str, str, Sequence[k.Step]]]) -> None:
        """Adds a reference parameter for each type and name, and sets it to one value or to several."""
        names = [self.parameter(f"{kind}&", wanted) for kind, wanted, _ in outputs]
        self.evaluate([step for _, _, steps in outputs for step in steps])
        for name, (kind, _, steps) in zip(names, outputs, strict=True):
            first, *others = values = [self.known[step].text for step in steps]
            if kind.startswith("opdsl::Scattered"):
                self.code.call(f"{name} = {{{first}, {{", others, "}};")
            elif kind.startswith("opdsl::Members"):
                self.code.call(f"{name} = {{{{", values, "}};")
            elif others:
                self.code.call(f"{name} = {{", values, "};")
            else:
                self.code.line(f"{name} = {first};")

    def store(self, operands: Sequence[Operand]) -> None:
        outputs = []
        for operand in operands:
            stores = [each for _, each in sorted(operand.origins.items()) if isinstance(each, k.Store)]
            positions = [each.position for each in subscripts_of(stores[0]) if not each.affine]
            outputs.append(
                (str(operand.value_type), operand.variable, [*(each.value for each in stores), *positions])
            )
        self.give(outputs)

    def expression(self, step: k.Step, operands: list[Expression]) -> Expression:
        value = self.computation(step, operands)
        return C_OPERATORS.call(self.carriers[step], value) if step in self.carriers else value

    def computation(self, step: k.Step, operands: list[Expression]) -> Expression:
        if isinstance(step, k.Gather):
            subscripts = zip(subscripts_of(step), operands, strict=True)
            operands = [self.narrowest(each.position, value) for each, value in subscripts if not each.affine]
        if step in self.callees:
            return C_OPERATORS.call(self.callees[step], *operands)
        if inverse_step := exact_inverse(step):
            return self.call("multiply", step.dtype, operands[0], super().expression(inverse_step, []))
        if is_log_of_normal(step):
            return C_OPERATORS.call("opdsl::log</*MayBeSubnormal=*/false>", *operands)
        if isinstance(step, k.Apply) and step.function == "max" and step in self.operands.magnitudes:
            return C_OPERATORS.call("opdsl::max_of_magnitudes", *operands)
        if step in self.operands.reciprocals:
            # The compiler finds that the elements of a chunk have the same one.
            inverse = self.inverses.get(step, f"{self.operands.reciprocals[step]}::of({operands[1]})")
            return C_OPERATORS.call(f"{inverse}.times", operands[0])
        if divides_a_chunk(step, self.operands.vectors):
            return C_OPERATORS.call("opdsl::divide_by_shared", *operands)
        if isinstance(step, k.Apply) and step.operands[-1].dtype.is_integer:
            return self.of_integers(step, operands)
        return super().expression(step, operands)

    def narrowest(self, position: k.Step, value: Expression) -> Expression:
        if position in self.operands.positions.steps:
            return C_OPERATORS.call("Position", value)
        is_widened = isinstance(position, k.Cast) and position.operands[0].dtype is DType.I32
        return C_OPERATORS.call("int", value) if is_widened else value

    def of_integers(self, step: k.Apply, operands: list[Expression]) -> Expression:
        positions = self.operands.positions.steps
        kind = ""
        if step in positions:
            kind = "<Position>"
        elif step.operands[-1].dtype is DType.I64 and not positions.isdisjoint(step.operands):
            kind = "<opdsl::i64>" * (step.function != "uniform")
        if has_shared_divisor(step):
            operands = [operands[0], C_OPERATORS.call("opdsl::Divisor::of", operands[1])]
        return Expression(f"opdsl::{step.function}{kind}({', '.join(map(str, operands))})")

    def write(self, code: CodeWriter, name: str, *leading: tuple[str, str]) -> None:
        body = self.code.text().rstrip()
        # A parameter that the body does not use has no name, or the compiler would warn.
        used = set(re.findall(r"(?<![\w.:])\w+", body))
        declared = [f"{kind} {each}" if each in used else kind for kind, each in (*leading, *self.parameters)]
        code.blank()
        if self.type_parameters:
            code.call("template <", (f"class {each}" for each in self.type_parameters), ">")
        code.call(f"OPDSL_DEVICE static void {name}(", declared, ") {" if body else ") {}")
        if body:
            with code.block(None):
                code.line(body)
