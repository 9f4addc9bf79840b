"""Writes the functions of a stage with reductions, which `reduce.hpp` calls.

What holds for a whole row is computed once, as early as it can be, and kept in a `Row`.
"""

from attrs import frozen

from opdsl.api import CodeWriter, Expression, Namer, compute_type
from opdsl.api import kernel as k
from opdsl_emitters.hip.divisions import shared_reciprocals
from opdsl_emitters.hip.functions import Function, identifier
from opdsl_emitters.hip.operands import StageOperands

_REDUCERS = {
    "sum": "Sum",
    "prod": "Product",
    "amax": "Greatest",
    "amin": "Least",
    "any": "Greatest",
    "all": "Least",
}


@frozen
class _Reducer:
    step: k.Reduce
    exponentials: k.Reduce | None
    """`sum(exp(v - step))`, where `step` is `amax(v)`: it needs no pass of its own."""

    @property
    def kind(self) -> str:
        name = "PeakAndExponentials" if self.exponentials else _REDUCERS[self.step.function]
        return f"opdsl::{name}<{compute_type(self.step.dtype)}>"


def _peak_of(step: k.Step) -> k.Reduce | None:
    match step:
        case k.Reduce(
            function="sum",
            operands=(
                k.Apply(function="exp", operands=(k.Apply(function="subtract", operands=(term, peak)),)),
            ),
        ) if isinstance(peak, k.Reduce) and peak.function == "amax" and peak.operands == (term,):
            return peak
    return None


class ReductionWriter:
    def __init__(self, operands: StageOperands) -> None:
        self.stage = stage = operands.stage
        self.inputs = [operand for operand in operands.inputs if operand.is_per_element]
        self.row_inputs = [operand for operand in operands.inputs if not operand.is_per_element]
        self.outputs = [operand for operand in operands.outputs if operand.is_per_element]
        self.row_outputs = [operand for operand in operands.outputs if not operand.is_per_element]

        exponentials = {peak: step for step in stage.steps if (peak := _peak_of(step))}
        self.depths: dict[k.Step, int] = {}
        reducers = []
        for step in stage.steps:
            self.depths[step] = max(map(self.depths.__getitem__, step.operands), default=0)
            if isinstance(step, k.Reduce) and not _peak_of(step):
                self.depths[step] += 1
                partner = exponentials.get(step)
                reducers.append(_Reducer(step, partner if isinstance(partner, k.Reduce) else None))
        count = max(self.depths.values())
        self.passes = [[each for each in reducers if self.depths[each.step] == n + 1] for n in range(count)]

        self.names = Namer(["Row"])
        self.members: list[str] = []
        self.kept: dict[k.Step, str] = {}
        self.tables: dict[k.Step, str] = {}
        self.reciprocals = shared_reciprocals(stage)
        self.inverses: dict[k.Step, dict[str, str]] = {}
        """For a divisor, the member that holds each type of its reciprocal."""
        self.choose_members(reducers)

    def member(self, kind: str, wanted: str) -> str:
        self.members.append(f"{kind} {(name := identifier(self.names, wanted))};")
        return f"row.{name}"

    def choose_members(self, reducers: list[_Reducer]) -> None:
        """A row keeps each of its values that another function uses."""
        stage = self.stage
        wanted = {store.value for store in stage.stores} | {reducer.step.operands[0] for reducer in reducers}
        for step in stage.steps:
            is_elsewhere = stage.varies(step)
            wanted.update(
                each for each in step.operands if is_elsewhere or self.depths[each] < self.depths[step]
            )
        spelled = {operand.origin: operand for operand in self.row_inputs}
        for step in stage.steps:
            if isinstance(step, k.Gather) and step in spelled:
                self.tables[step] = self.member(spelled[step].value_type, spelled[step].variable)
            if step in wanted and not stage.varies(step) and not isinstance(step, k.Immediate):
                name = spelled[step].variable if step in spelled else getattr(step, "function", "value")
                self.kept[step] = self.member(compute_type(step.dtype), step.name or name)
        for division, kind in self.reciprocals.items():
            divisor = division.operands[1]
            if kind not in (members := self.inverses.setdefault(divisor, {})):
                members[kind] = self.member(kind, f"inverse_{self.kept[divisor].removeprefix('row.')}")

    def function(self, depth: int) -> Function:
        """One that runs when the values up to that depth are in the row."""
        function = Function(self.stage, {s: text for s, text in self.kept.items() if self.depths[s] <= depth})
        function.tables |= self.tables
        function.reciprocals = {
            division: self.inverses[division.operands[1]][kind] for division, kind in self.reciprocals.items()
        }
        return function

    def keep(self, function: Function, depth: int) -> None:
        steps = [step for step in self.kept if self.depths[step] == depth]
        for step, value in zip(steps, function.evaluate(steps), strict=True):
            function.code.line(f"{self.kept[step]} = {value};")
            for kind, member in self.inverses.get(step, {}).items():
                function.code.line(f"{member} = {kind}::of({self.kept[step]});")

    def write(self, code: CodeWriter) -> None:
        passes = [f"opdsl::Totals<{', '.join(reducer.kind for reducer in each)}>" for each in self.passes]
        code.call("using Passes = opdsl::List<", passes, ">;")
        code.blank()
        with code.block("struct Row {", "};"):
            code.line(*self.members)

        begin = self.function(-1)
        for operand, name in zip(self.row_inputs, begin.take(self.row_inputs), strict=True):
            if isinstance(operand.origin, k.Gather):
                begin.code.line(f"{self.tables[operand.origin]} = {name};")
        self.keep(begin, 0)
        begin.write(code, "begin", ("Row&", "row"))

        for number, reducers in enumerate(self.passes):
            self.write_pass(code, number, reducers)
        if self.row_outputs:
            summarise = self.function(len(self.passes))
            summarise.store(self.row_outputs)
            summarise.write(code, "summarise", ("const Row&", "row"))
        if self.outputs:
            compute = self.function(len(self.passes))
            compute.take(self.inputs)
            compute.store(self.outputs)
            compute.write(code, "compute", ("const Row&", "row"))

    def write_pass(self, code: CodeWriter, number: int, reducers: list[_Reducer]) -> None:
        tag = (f"opdsl::Pass<{number}>", "")
        terms = self.function(number)
        terms.take(self.inputs)
        terms.give(
            [(compute_type(r.step.dtype), f"to_{r.step.function}", r.step.operands[0]) for r in reducers]
        )
        terms.write(code, "terms", tag, ("const Row&", "row"))

        finish = self.function(number)
        for reducer in reducers:
            name = finish.parameter(reducer.kind, reducer.step.function)
            finish.known[reducer.step] = Expression(f"{name}.value")
            if reducer.exponentials:
                finish.known[reducer.exponentials] = Expression(f"{name}.sum")
        self.keep(finish, number + 1)
        finish.write(code, "finish", tag, ("Row&", "row"))
