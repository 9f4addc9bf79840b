"""One C++ function of a stage: its parameters, and the steps that it evaluates."""

import re
from collections.abc import Mapping, Sequence

from opdsl.api import C_OPERATORS, CodeWriter, Expression, Namer, StepPrinter, cpp_identifier
from opdsl.api import kernel as k
from opdsl_emitters.hip.operands import Operand

_RESERVED = ("opdsl", "row")


def identifier(names: Namer, wanted: str) -> str:
    return names.fresh(cpp_identifier(wanted, _RESERVED))


class Function(StepPrinter):
    def __init__(self, stage: k.Stage, known: Mapping[k.Step, str] | None = None) -> None:
        super().__init__(stage, CodeWriter(), Namer([*_RESERVED, "Row"]), known or {})
        self.parameters: list[tuple[str, str]] = []
        self.tables: dict[k.Step, str] = {}
        self.reciprocals: dict[k.Step, str] = {}
        """For some divisions, the reciprocal of the divisor."""

    def parameter(self, kind: str, wanted: str) -> str:
        self.parameters.append((kind, name := identifier(self.names, wanted)))
        return name

    def take(self, operands: Sequence[Operand]) -> list[str]:
        """Adds a parameter for each input."""
        names = [self.parameter(operand.value_type, operand.variable) for operand in operands]
        for operand, name in zip(operands, names, strict=True):
            if isinstance(operand.origin, k.Gather):
                self.tables[operand.origin] = name
            elif isinstance(operand.origin, k.Step):
                self.known[operand.origin] = Expression(name)
        return names

    def give(self, outputs: Sequence[tuple[str, str, k.Step]]) -> None:
        """Adds a reference parameter for each type and name, and sets it to the step's value."""
        names = [self.parameter(f"{kind}&", wanted) for kind, wanted, _ in outputs]
        for name, value in zip(names, self.evaluate([step for _, _, step in outputs]), strict=True):
            self.code.line(f"{name} = {value};")

    def store(self, operands: Sequence[Operand]) -> None:
        stores = [(operand, operand.origin) for operand in operands if isinstance(operand.origin, k.Store)]
        self.give([(operand.value_type, operand.variable, store.value) for operand, store in stores])

    def expression(self, step: k.Step, operands: list[Expression]) -> Expression:
        if step in self.tables:
            return C_OPERATORS.call(self.tables[step], *operands)
        if step in self.reciprocals:
            return C_OPERATORS.call(f"{self.reciprocals[step]}.times", operands[0])
        if isinstance(step, k.Apply) and step.approximate:
            # Another stage may divide so, and the bits must agree.
            return C_OPERATORS.call(f"opdsl::Reciprocal::of({operands[1]}).times", operands[0])
        return super().expression(step, operands)

    def write(self, code: CodeWriter, name: str, *leading: tuple[str, str]) -> None:
        body = self.code.text().rstrip()
        # A parameter that the body does not use has no name, or the compiler would warn.
        used = set(re.findall(r"(?<![\w.:])\w+", body))
        declared = [f"{kind} {each}" if each in used else kind for kind, each in (*leading, *self.parameters)]
        code.blank()
        code.call(f"OPDSL_DEVICE static void {name}(", declared, ") {" if body else ") {}")
        if body:
            with code.block(None):
                code.line(body)
