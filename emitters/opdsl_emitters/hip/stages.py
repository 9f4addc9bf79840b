"""The struct of one stage, and the variants of its kernel that are worth compiling."""

from collections import Counter
from collections.abc import Sequence

from opdsl.api import CodeWriter, Launch
from opdsl.api import body as nodes
from opdsl.api import kernel as k
from opdsl_emitters.hip.functions import Function
from opdsl_emitters.hip.layouts import (
    has_long_window,
    has_taps_along_vector,
    has_two_strides,
    may_run_flat,
    stores_long_records,
)
from opdsl_emitters.hip.limits import check_limits, fits_tiles
from opdsl_emitters.hip.naming import Axes
from opdsl_emitters.hip.operand import Operand
from opdsl_emitters.hip.operands import StageOperands
from opdsl_emitters.hip.rows import RowsWriter
from opdsl_emitters.hip.sorted_scatters import SortedScatterWriter
from opdsl_emitters.hip.vectors import subscripts_of
from opdsl_emitters.hip.work import work_of

_MOST_MINOR_ELEMENTS = 32


def _few_best(kernel: k.Kernel) -> set[str]:
    """The axes along which selections give some of a row, and not all of it as a sort does."""
    extents = {axis.name: axis.extent for axis in kernel.op.axes}
    selections = (step for stage in kernel.stages for step in stage.steps if isinstance(step, k.TopK))
    return {
        step.along
        for step in selections
        if step.along in extents.keys() - step.over and not isinstance(extents[step.along], nodes.Size)
    }


class StageWriter:
    """Writes the struct that describes one stage to the library."""

    def __init__(self, kernel: k.Kernel, stage: k.Stage, axes: Axes, struct: str) -> None:
        self.kernel = kernel
        self.struct = struct
        self.operands = StageOperands(kernel, stage, axes)
        check_limits(self.operands)
        self.stage = self.operands.stage
        is_sorted = isinstance(stage.stores[0], k.SortedScatter)
        self.sorted = SortedScatterWriter(self.operands) if is_sorted else None
        self.rows = RowsWriter(self.operands) if stage.inner and not is_sorted else None
        self.is_across_rows = bool(stage.inner) and self.operands.vectors.axis in stage.outer

    def variants(self) -> list[str]:
        """The one that serves any call in 32 bits comes first, and then the declared one, if there is one."""
        if self.sorted:
            return self.sorted.variants()
        variants = self.useful_variants()
        if has_long_window(self.operands):
            return [each for each in variants if each in (variants[0], "aligned", "staged")]
        return variants

    def useful_variants(self) -> list[str]:
        stage, rows = self.stage, self.rows
        tensors = [self.operands.temporaries.get(store.access.tensor) for store in stage.stores]
        if any(each and each.copy and each.copy.picked for each in tensors):
            return ["staged"] * fits_tiles(self.operands)  # It runs only to transpose.
        is_seldom = stage.broadcast or any(each and each.copy for each in tensors)
        aligned = ["aligned"] * bool(self.operands.vectors.axis and not is_seldom)
        staged = ["staged"] * (fits_tiles(self.operands) and not is_seldom)
        may_transpose = sum(map(has_two_strides, self.operands.inputs + self.operands.outputs)) > 1
        if not rows:
            # A result with narrow or odd rows needs tiles to be stored in vectors, whatever it is made from.
            has_rows = not all(tensors) and any(map(has_two_strides, self.operands.outputs))
            flat = ["flat"] * bool(aligned and may_run_flat(self.operands))
            strided = ["strided"] * bool(aligned and has_taps_along_vector(self.operands))
            staged *= may_transpose or has_rows or stores_long_records(self.operands)
            return ["flexible", *aligned, *flat, *strided, *staged]
        if stage.inner[0] in (axis.name for axis in self.kernel.derived_axes if axis.product_of is None):
            return ["flexible_columns"]
        aligned *= not (self.is_across_rows and (rows.sums or rows.collective in ("repeats", "selects")))
        if rows.sums:
            return ["strided", *aligned, *staged * (rows.collective == "reduces")]
        # Several rows of these states would not fit in registers.
        if rows.collective in ("repeats", "selects") or not stage.outer:
            flexible = ["flexible"]
        else:
            flexible = ["flexible_columns", "flexible"][:: 1 if self.is_across_rows else -1]
        reduces = rows.collective == "reduces" and not self.is_across_rows and not is_seldom
        resident = ["resident"] * bool(aligned and (rows.selection or (reduces and rows.sweeps > 1)))
        # The walk over tiles has no final pass.
        staged *= rows.collective in ("reduces", "scans") and not rows.final
        return [
            flexible[0],
            *aligned,
            *flexible[1:],
            *resident,
            *["pooled"] * bool(rows.cutoffs),
            *["ragged"] * (reduces and bool(stage.outer)),
            *staged * (bool(stage.outer) or may_transpose),
        ]

    def variants_within(self, launch: Launch) -> tuple[list[str], list[str]]:
        """Its three in the kernels that hold all stages of its launch, and those in kernels of their own."""
        variants = self.variants()
        if len(launch.stages) == 1:
            return [], [*variants, *["lone"] * bool(self.rows and self.rows.may_be_lone), "wide"]
        if self.is_minor(launch):
            selects = any(isinstance(step, k.TopK) for stage in launch.stages for step in stage.steps)
            is_held = selects and self.rows and self.rows.collective in ("reduces", "selects")
            return ["strided" if is_held else variants[0], variants[0], variants[0]], []
        declared = "aligned" if "aligned" in variants else variants[0]
        short = "resident" if self.rows and self.rows.selection and "resident" in variants else declared
        together = [short, declared, variants[0]]
        return together, [each for each in variants if each not in together]

    def headers(self) -> set[str]:
        """Those of the library that it needs beyond what a map does."""
        if not (rows := self.rows):
            return {"sorted_scatter"} if self.sorted else set()
        needs = {"rows": True, "tiled_rows": "staged" in self.variants(), "top_k": bool(rows.selection)}
        needs |= {"lone_rows": rows.may_be_lone, "sort": rows.may_sort}
        return set(filter(needs.__getitem__, needs))

    def is_minor(self, launch: Launch) -> bool:
        """Whether it has only a few elements for each point that the stages of its launch share."""
        if launch.shared is None or self.sorted:
            return False
        own = set(self.stage.outer + self.stage.inner) - launch.shared - _few_best(self.kernel)
        slices = max(Counter(store.access.tensor for store in self.stage.stores).values())
        return 0 < self.kernel.op.constant_size(own) * slices <= _MOST_MINOR_ELEMENTS

    def write(self, code: CodeWriter, launch: Launch) -> None:
        operands, rows = self.operands, self.rows
        with code.block(f"struct {self.struct} : opdsl::StageDefaults {{", "};"):
            self.write_traits(code)
            if self.is_minor(launch):
                code.line("static constexpr bool is_minor = true;")
            for operand in operands.inputs + operands.outputs:
                code.blank()
                with code.block(f"struct {operand.struct} : {operand.base} {{", "};"):
                    code.line(*operand.fields())
            code.blank()
            if self.sorted:
                return self.sorted.write(code)
            lists: dict[str, Sequence[Operand]] = {"Inputs": operands.inputs, "Outputs": operands.outputs}
            if rows:
                lists = {"RowInputs": rows.row_inputs, "Inputs": rows.inputs, "RowOutputs": rows.row_outputs}
                lists |= {"Outputs": rows.outputs, "Sums": rows.sums}
                lists |= {"RankInputs": rows.rank_inputs, "Ranked": rows.ranked}
            for alias in filter(lists.__getitem__, lists):
                code.call(f"using {alias} = opdsl::List<", (each.struct for each in lists[alias]), ">;")
            operands.formulas.write(code)
            if rows:
                rows.write(code)
            else:
                compute = Function(operands, {})
                compute.take(operands.inputs)
                compute.store(operands.outputs)
                compute.write(code, "compute")

    def write_traits(self, code: CodeWriter) -> None:
        operands, stage, axes = self.operands, self.stage, self.operands.axes
        sets = {"outer": stage.outer, "inner": stage.inner, "across": operands.across}
        sets["parts_axis"] = (operands.parts_axis,) if operands.parts_axis else ()
        sets["selected"] = (self.rows.selection.along,) if self.rows and self.rows.selection else ()
        shown = (f"{name} = {axes.set(each)}" for name, each in sets.items() if each or name == "outer")
        code.line(f"static constexpr opdsl::AxisSet {', '.join(shown)};")
        counts = {"width": operands.vectors.width, "view_count": operands.view_count}
        counts["argument_count"] = operands.argument_count
        for numbers in (counts, operands.ranks, self.work(), {} if self.sorted else self.anchor()):
            if numbers:
                code.line(
                    f"static constexpr int {', '.join(f'{name} = {n}' for name, n in numbers.items())};"
                )
        if short_axes := operands.positions.axes:
            code.line(f"static constexpr opdsl::AxisSet short_axes = {axes.set(short_axes)};")
            code.line(f"static constexpr int longest_extent = {operands.positions.longest};")
        if stage.broadcast:
            code.line(f"static constexpr int broadcast = {operands.sources.index(stage.broadcast)};")
        if self.is_across_rows:
            code.line("static constexpr bool is_vector_across_rows = true;")
        if has_long_window(operands):
            code.line("static constexpr bool has_long_window = true;")
        if self.rows:
            self.rows.write_traits(code)

    def work(self) -> dict[str, int]:
        """Roughly the instructions for an element and for a row, by which the planner weighs idle lanes."""
        work = Counter({"work": 0})
        for step in filter(work_of, self.stage.steps):
            work["work" if not self.stage.inner or self.stage.varies(step) else "row_work"] += work_of(step)
        if self.rows and self.rows.carried:
            work["repeated_work"] = sum(each.saving for each in self.rows.carried)
        return work

    def anchor(self) -> dict[str, int]:
        """The operand whose alignment decides where a row is cut: a store, or else a row's own load."""
        for operand in self.operands.outputs + self.operands.inputs:
            item = operand.origin
            if (
                isinstance(item, k.Store | k.Load | k.Gather)
                and operand.is_per_element
                and "is_shared" not in operand.flags
                and all(each.affine for each in subscripts_of(item))
            ):
                return {"anchor": operand.numbers["view"], "anchor_bytes": item.access.dtype.size}
        return {"anchor": self.operands.view_count - 1}
