"""Writes the functions of a stage with rows, which `rows.hpp` calls.

What holds for a whole row is computed once, as early as it can be, and kept in a `Row`.
"""

from collections.abc import Sequence

from opdsl.api import CodeWriter, Expression, Fold, Namer, compute_type, reducers, stored_type
from opdsl.api import kernel as k
from opdsl_emitters.hip.functions import Function, identifier
from opdsl_emitters.hip.operands import StageOperands
from opdsl_emitters.hip.work import Carried, values_to_carry

STATES = {
    "sum": "Sum<{0}>",
    "prod": "Product<{0}>",
    "amax": "Greatest<{0}>",
    "amax of magnitudes": "GreatestMagnitude<{0}>",
    "amin": "Least<{0}>",
    "any": "Greatest<{0}>",
    "all": "Least<{0}>",
    "argmax": "ArgMax<{0}, Word>",
    "argmin": "ArgMin<{0}, Word>",
    "cutoff": "Cutoff<{0}, {1}>",
    "softmax": "Softmax<{0}>",
    "log_softmax": "Softmax<{0}, true>",
    "mean": "Mean<{0}>",
    "moments": "Moments<{0}>",
    "cumsum": "RunningSum<{0}>",
    "cumprod": "RunningProduct<{0}>",
    "cummax": "RunningGreatest<{0}>",
    "cummin": "RunningLeast<{0}>",
    "linear_scan": "Recurrence<{0}>",
}
"""The library's state for each reducer and scan, from the types of its terms."""

_MOST_NEVER_SORTED = 64
"""`most_rounds` in `host/selection.hpp`."""
_LONGEST_LONE = 12
"""The most elements that the `lone` variant holds, by `device/shapes.hpp`."""


def _state(function: str, terms: tuple[k.Step, ...]) -> str:
    types = (compute_type(term.dtype) for term in terms)
    return "opdsl::" + STATES[function].format(*types)


def _term(function: str, terms: tuple[k.Step, ...]) -> tuple[str, str, tuple[k.Step, ...]]:
    types = [compute_type(term.dtype) for term in terms]
    kind = (
        f"opdsl::{'Both' if len(terms) == 2 else 'Weighted'}<{', '.join(types[:2])}>"
        if terms[1:]
        else types[0]
    )
    return kind, f"to_{function}", terms


def _passes(stage: k.Stage) -> tuple[dict[k.Step, int], list[list[Fold]]]:
    """A team shares `moments` in three steps and a `mean` in one, so the former must save a pass."""
    depths, passes = reducers(stage, ("softmax", "log_softmax", "mean"))
    if any(fold.function == "mean" for folds in passes for fold in folds):
        with_moments = reducers(stage, ("softmax", "log_softmax", "moments", "mean"))
        if len(with_moments[1]) < len(passes):
            return with_moments
    return depths, passes


class RowsWriter:
    """Divides a stage's steps among its `Row` and the functions of each sweep."""

    def __init__(self, operands: StageOperands) -> None:
        self.operands = operands
        self.stage = stage = operands.stage
        self.rank_inputs = [each for each in operands.inputs if each.origin in operands.ranked]
        self.row_inputs = [o for o in operands.inputs if not o.is_per_element and o not in self.rank_inputs]
        self.sums = [each for each in operands.outputs if isinstance(each.origin, k.PartialSums)]
        self.outputs = [each for each in operands.outputs if each.is_per_element and each not in self.sums]
        self.ranked = [each for each in operands.outputs if each.origin in operands.ranked]
        self.row_outputs = [o for o in operands.outputs if not o.is_per_element and o not in self.ranked]

        self.depths, self.passes = _passes(stage)
        self.scans = [step for step in self.depths if isinstance(step, k.Scan)]
        last = self.passes[-1][0] if self.passes else None
        takes_scan = last and any(isinstance(step, k.Scan) for step in stage.needed_for(last.terms))
        self.final = self.passes.pop() if takes_scan else []
        """The reducers that take the values of the scans."""
        self.selection = operands.selection
        wanted = self.selection and operands.op.constant_extent(self.selection.along)
        self.may_sort = bool(self.selection) and not 0 < (wanted or 0) <= _MOST_NEVER_SORTED
        self.cutoffs = [fold for folds in self.passes for fold in folds if fold.function == "cutoff"]
        stored = [step for store in stage.stores if stage.varies(store) for step in store.operands]
        waits = max((self.depths[step] for step in stored), default=len(self.passes)) == len(self.passes)
        self.stores_early = not (waits or self.scans or self.selection or self.cutoffs)
        self.carried = self.choose_carried(stored)
        for each in self.carried:
            operands.carry(each.step, each.first_pass)
        self.inputs = [operand for operand in operands.inputs if operand.is_per_element]

        self.names = Namer(["Row"])
        self.members: list[str] = []
        self.kept: dict[k.Step, str] = {}
        self.tables: dict[k.Step, str] = {}
        self.inverses: dict[k.Step, dict[str, str]] = {}
        """For a divisor, the member that holds each type of its reciprocal."""
        self.choose_members()

    @property
    def collective(self) -> str:
        return (
            "selects"
            if self.selection
            else "repeats"
            if self.cutoffs
            else "scans"
            if self.scans
            else "reduces"
        )

    @property
    def sweeps(self) -> int:
        return len(self.passes) + (bool(self.outputs + self.sums) and not self.stores_early)

    @property
    def may_be_lone(self) -> bool:
        """Whether it only selects, and from rows that may be short enough for the `lone` kernel."""
        if not self.selection or self.passes or self.row_outputs or not self.stage.outer:
            return False
        extents = map(self.operands.op.constant_extent, (self.selection.along, *self.stage.inner))
        return all((extent or 0) <= _LONGEST_LONE for extent in extents)

    def choose_carried(self, stored: Sequence[k.Step]) -> list[Carried]:
        """Only a resident kernel has the registers for it."""
        lies_along_rows = self.operands.vectors.axis in self.stage.inner
        if self.scans or self.cutoffs or self.sums or not (lies_along_rows and self.operands.has_room):
            return []
        sweeps: list[tuple[int, Sequence[k.Step]]] = []
        for number, folds in enumerate(self.passes):
            sweeps.append((number, [term for fold in folds for term in fold.terms]))
            # A row that is at hand goes through a softmax in two rounds.
            sweeps.append((number, [fold.terms[0] for fold in folds if "peak" in fold.results]))
        if self.sweeps > len(self.passes) or self.selection:
            sweeps.append((len(self.passes), self.selection.operands if self.selection else stored))
        return values_to_carry(self.stage, sweeps) if self.sweeps + bool(self.selection) > 1 else []

    def member(self, kind: str, wanted: str) -> str:
        self.members.append(f"{kind} {(name := identifier(self.names, wanted))};")
        return f"row.{name}"

    def is_in_row(self, step: k.Step) -> bool:
        is_ranked = step is self.selection or step in self.operands.ranked
        return not (self.stage.varies(step) or is_ranked or isinstance(step, k.Immediate))

    def choose_members(self) -> None:
        """A row keeps each of its values that another function uses."""
        folds = [fold for each in (*self.passes, self.final) for fold in each]
        results = {step for fold in folds for step in fold.results.values()}
        wanted = {step for store in self.stage.stores for step in store.operands}
        wanted.update(step for fold in folds for step in fold.terms)
        for step in self.depths.keys() - results:
            is_elsewhere = not self.is_in_row(step)
            wanted.update(
                each for each in step.operands if is_elsewhere or self.depths[each] < self.depths[step]
            )
        spelled = {origin: operand for operand in self.row_inputs for origin in operand.origins.values()}
        for step, depth in self.depths.items():
            if isinstance(step, k.Gather) and step in spelled and depth:
                kind = f"opdsl::Table<{stored_type(step.access.dtype)}, {step.affine.count(None)}>"
                self.tables[step] = self.member(kind, spelled[step].variable)
            if step in wanted and self.is_in_row(step):
                name = spelled[step].variable if step in spelled else getattr(step, "function", "value")
                self.kept[step] = self.member(compute_type(step.dtype), step.name or name)
        for division, kind in self.operands.reciprocals.items():
            divisor = division.operands[1]
            if division in self.depths and self.stage.varies(division) and divisor in self.kept:
                members = self.inverses.setdefault(divisor, {})
                name = f"inverse_{self.kept[divisor].removeprefix('row.')}"
                members[kind] = members.get(kind) or self.member(kind, name)

    def function(self, depth: int) -> Function:
        """One that runs when the values up to that depth are in the row."""
        known = {step: text for step, text in self.kept.items() if self.depths[step] <= depth}
        function = Function(self.operands, known)
        function.callees |= self.tables
        for division, kind in self.operands.reciprocals.items():
            if division.operands[1] in known and kind in self.inverses.get(division.operands[1], ()):
                function.inverses[division] = self.inverses[division.operands[1]][kind]
        return function

    def keep(self, function: Function, depth: int) -> None:
        steps = [step for step in self.kept if self.depths[step] == depth]
        for step, value in zip(steps, function.evaluate(steps), strict=True):
            function.code.line(f"{self.kept[step]} = {value};")
            for kind, member in self.inverses.get(step, {}).items():
                function.code.line(f"{member} = {kind}::of({self.kept[step]});")

    def state(self, fold: Fold) -> str:
        is_magnitude = fold.function == "amax" and fold.terms[0] in self.operands.magnitudes
        return _state("amax of magnitudes" if is_magnitude else fold.function, fold.terms)

    def totals(self, folds: list[Fold]) -> str:
        return f"opdsl::Totals<{', '.join(map(self.state, folds))}>"

    def counts_few(self, cutoff: Fold) -> bool:
        """Whether it is likely to, as a top-k does. A quantile's count grows with the row."""
        _, weight, total = cutoff.terms
        grows = any(isinstance(step, k.Size) for step in self.stage.needed_for([total]))
        return isinstance(weight, k.Immediate) and not grows

    def write_traits(self, code: CodeWriter) -> None:
        code.line(f"static constexpr opdsl::Collective collective = opdsl::Collective::{self.collective};")
        flags = {"stores_early": self.stores_early, "is_reversed": any(scan.reverse for scan in self.scans)}
        flags["may_sort"] = self.may_sort
        flags["counts_few"] = bool(self.cutoffs) and all(map(self.counts_few, self.cutoffs))
        code.line(*(f"static constexpr bool {flag} = true;" for flag, holds in flags.items() if holds))
        code.call("template <class Word> using Passes = opdsl::List<", map(self.totals, self.passes), ">;")
        if self.scans:
            code.call(
                "using Running = opdsl::Scans<", (_state(s.function, s.operands) for s in self.scans), ">;"
            )
        if self.final:
            code.line(f"template <class Word> using FinalPass = {self.totals(self.final)};")
        ordered = self.selection.operands[:1] if self.selection else [fold.terms[0] for fold in self.cutoffs]
        if ordered:
            widest = max((each.dtype for each in ordered), key=lambda dtype: dtype.size)
            code.line(f"using Selected = {compute_type(widest)};")

    def write(self, code: CodeWriter) -> None:
        code.blank()
        with code.block("struct Row {", "};"):
            code.line(*self.members)

        begin = self.function(-1)
        for operand, name in zip(self.row_inputs, begin.take(self.row_inputs), strict=True):
            if isinstance(operand.origin, k.Gather) and operand.origin in self.tables:
                begin.code.line(f"{self.tables[operand.origin]} = {name}.widened();")
        self.keep(begin, 0)
        begin.write(code, "begin", ("Row&", "row"))

        for number, folds in enumerate(self.passes):
            self.write_pass(code, number, folds)
        if self.selection:
            self.write_terms(code, len(self.passes), [_term("select", self.selection.operands)])
            self.write_rank(code, self.selection)
        if self.scans:
            self.write_terms(
                code, len(self.passes), [_term(scan.function, scan.operands) for scan in self.scans]
            )
        if self.final:
            self.write_pass(code, len(self.passes) + 1, self.final)
        if self.row_outputs:
            summarise = self.function(max(self.depths.values()))
            summarise.store(self.row_outputs)
            summarise.write(code, "summarise", ("const Row&", "row"))
        if self.outputs or self.sums or self.scans:
            self.write_compute(code)

    def write_pass(self, code: CodeWriter, number: int, folds: list[Fold]) -> None:
        self.write_terms(code, number, [_term(fold.function, fold.terms) for fold in folds])
        self.write_finish(code, number, folds)

    def write_terms(
        self, code: CodeWriter, number: int, outputs: list[tuple[str, str, tuple[k.Step, ...]]]
    ) -> None:
        terms = self.function(number)
        terms.take(self.inputs)
        if number > len(self.passes):
            self.take_scans(terms)
        terms.give(outputs)
        terms.write(code, "terms", (f"opdsl::Pass<{number}>", ""), ("const Row&", "row"))

    def write_finish(self, code: CodeWriter, number: int, folds: list[Fold]) -> None:
        finish = self.function(number)
        for fold in folds:
            kind = self.state(fold)
            finish.type_parameters += ["Word"] * ("Word" in kind and not finish.type_parameters)
            name = finish.parameter(f"const {kind}&", fold.function)
            finish.known |= {step: Expression(f"{name}.{result}") for result, step in fold.results.items()}
        self.keep(finish, number + 1)
        finish.write(code, "finish", (f"opdsl::Pass<{number}>", ""), ("Row&", "row"))

    def write_rank(self, code: CodeWriter, selection: k.TopK) -> None:
        rank = Function(self.operands, {})
        rank.known[selection] = Expression(rank.parameter(compute_type(selection.dtype), "position"))
        rank.take(self.rank_inputs)
        rank.store(self.ranked)
        rank.write(code, "rank")

    def take_scans(self, function: Function) -> None:
        for scan in self.scans:
            kind = f"opdsl::Scanned<{compute_type(scan.dtype)}>"
            name = function.parameter(kind, scan.name or scan.function)
            function.known[scan] = Expression(f"{name}.{'exclusive' if scan.exclusive else 'inclusive'}")

    def write_compute(self, code: CodeWriter) -> None:
        compute = self.function(len(self.passes))
        compute.take(self.inputs)
        self.take_scans(compute)
        compute.store(self.outputs + self.sums)
        compute.write(code, "compute", ("const Row&", "row"))
