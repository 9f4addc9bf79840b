"""Writes the stage of a `SortedScatter`, which `sorted_scatter.hpp` walks."""

from opdsl.api import CodeWriter, compute_type
from opdsl.api import kernel as k
from opdsl_emitters.hip.functions import Function
from opdsl_emitters.hip.operands import StageOperands
from opdsl_emitters.hip.vectors import Motion


class SortedScatterWriter:
    """Writes the members of a stage that adds its terms in the order of their keys."""

    def __init__(self, operands: StageOperands) -> None:
        self.operands = operands
        (self.target,) = operands.outputs
        store = self.target.origin
        assert isinstance(store, k.SortedScatter)
        self.store = store
        self.keys = next(each for each in operands.inputs if each.origin is store.key)
        self.inputs = [each for each in operands.inputs if each is not self.keys]
        self.keys.flags.clear()  # Only the sort loads them.

    def variants(self) -> list[str]:
        has_vectors = self.target.motion is Motion.VECTOR and self.keys.motion is Motion.NONE
        has_columns = not self.store.key.axes.issuperset(self.operands.stage.outer)
        return ["flexible", *["aligned"] * has_vectors, *["strided"] * has_columns]

    def write(self, code: CodeWriter) -> None:
        code.line("static constexpr opdsl::Collective collective = opdsl::Collective::sorts_terms;")
        code.line(f"using Keys = {self.keys.struct};", f"using Target = {self.target.struct};")
        code.line("using RowInputs = opdsl::List<Keys>;", "using Outputs = opdsl::List<Target>;")
        code.call("using Inputs = opdsl::List<", (each.struct for each in self.inputs), ">;")
        self.operands.formulas.write(code)
        terms = Function(self.operands, {})
        terms.take(self.inputs)
        terms.give([(compute_type(self.store.value.dtype), "term", [self.store.value])])
        terms.write(code, "terms")
