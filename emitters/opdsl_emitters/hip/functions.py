"""One C++ function of a stage: its parameters, and the steps that it evaluates."""

import re
from collections.abc import Mapping, Sequence

from opdsl.api import C_OPERATORS, CodeWriter, Expression, Namer, StepPrinter, cpp_identifier
from opdsl.api import kernel as k
from opdsl_emitters.hip.divisions import exact_inverse
from opdsl_emitters.hip.operands import Operand
from opdsl_emitters.hip.vectors import subscripts_of

_RESERVED = ("opdsl", "row")


def identifier(names: Namer, wanted: str) -> str:
    return names.fresh(cpp_identifier(wanted, _RESERVED))


class Function(StepPrinter):
    """Collects parameters and statements, and then writes them as a static member function."""

    def __init__(
        self, stage: k.Stage, reciprocals: Mapping[k.Step, str], known: Mapping[k.Step, str]
    ) -> None:
        super().__init__(stage, CodeWriter(), Namer([*_RESERVED, "Row", "Word"]), known)
        self.parameters: list[tuple[str, str]] = []
        self.type_parameters: list[str] = []
        self.callees: dict[k.Step, str] = {}
        """The steps that something passed in computes from their operands."""
        self.reciprocals = reciprocals
        """For some divisions, the type of the divisor's reciprocal."""
        self.inverses: dict[k.Step, str] = {}
        """For some of those, the reciprocal itself."""

    def parameter(self, kind: str, wanted: str) -> str:
        self.parameters.append((kind, name := identifier(self.names, wanted)))
        return name

    def take(self, operands: Sequence[Operand]) -> list[str]:
        """Adds a parameter for each input."""
        names = []
        for operand in operands:
            if not operand.value_type:
                callee = "Draw" if isinstance(operand.origin, k.Apply) else "Gather"
                self.type_parameters.append(self.names.fresh(callee))
            names.append(
                name := self.parameter(operand.value_type or self.type_parameters[-1], operand.variable)
            )
            for member, step in operand.origins.items():
                assert not isinstance(step, k.Store)
                if not operand.value_type:
                    self.callees[step] = name
                else:
                    self.known[step] = Expression(f"{name}.at[{member}]" if operand.members > 1 else name)
        return names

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
        if isinstance(step, k.Gather):
            operands = [each for each, affine in zip(operands, step.affine, strict=True) if not affine]
        if step in self.callees:
            return C_OPERATORS.call(self.callees[step], *operands)
        if inverse_step := exact_inverse(step):
            return self.call("multiply", step.dtype, operands[0], super().expression(inverse_step, []))
        if step in self.reciprocals:
            # The compiler finds that the elements of a chunk have the same one.
            inverse = self.inverses.get(step, f"{self.reciprocals[step]}::of({operands[1]})")
            return C_OPERATORS.call(f"{inverse}.times", operands[0])
        return super().expression(step, operands)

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
