"""Finds what a stage takes from outside and writes back, and gives each its views and arguments."""

import math
from collections.abc import Hashable, Sequence

from attrs import evolve

from opdsl.api import LEADING, DType, Namer, compute_type, stored_type
from opdsl.api import kernel as k
from opdsl_emitters.hip.divisions import reciprocals
from opdsl_emitters.hip.formulas import Formulas, without_affine_positions
from opdsl_emitters.hip.members import grouped
from opdsl_emitters.hip.naming import Axes
from opdsl_emitters.hip.operand import Operand
from opdsl_emitters.hip.positions import Positions, find_positions
from opdsl_emitters.hip.ranges import magnitudes
from opdsl_emitters.hip.ranks import ranked_items, selection_of
from opdsl_emitters.hip.taps import Tap, windows
from opdsl_emitters.hip.vectors import Memory, Motion, Vectors, subscripts_of
from opdsl_emitters.hip.work import is_draw

_MAX_RANK = 8
_MANY_OPERANDS = 64


class StageOperands:
    """The operands of one stage, with the views and the arguments that they take."""

    def __init__(self, kernel: k.Kernel, stage: k.Stage, axes: Axes) -> None:
        self.kernel = kernel
        self.op = kernel.op
        self.stage = stage = without_affine_positions(stage)
        self.axes = axes
        self.selection = selection_of(stage)
        self.ranked = ranked_items(stage)
        self.vectors = Vectors(kernel, stage, self.ranked)
        self.reciprocals = reciprocals(stage, self.vectors)
        """For some divisions, the type of the divisor's reciprocal."""
        self.magnitudes = magnitudes(stage)
        lengths = (each for each in self.vectors.groups.values() if not isinstance(each, int))
        self.formulas = Formulas(self.op, axes, lengths)
        self.temporaries = {each.name: each for each in kernel.temporaries}
        self.sources = [*(tensor.name for tensor in self.op.tensors), *self.temporaries]
        self.views: dict[Hashable, int] = {}
        self.argument_count = 0
        self.depths = stage.depths()

        sums = next((store for store in stage.stores if isinstance(store, k.PartialSums)), None)
        self.across = tuple(axis for axis in stage.outer if sums and axis in sums.over)
        loads = [step for step in stage.steps if isinstance(step, k.Load | k.Gather)]
        others = filter(None, map(self.other_input, stage.steps))
        self.inputs = [*self.memories(loads), *others]
        self.outputs = self.memories(stage.stores)
        for taps in windows([each for each in loads if each not in self.ranked], self.vectors):
            self.join_taps(taps)
        self.mark_weights_of_taps()
        names = Namer()
        for each in self.inputs + self.outputs:
            role = each.base.removeprefix("opdsl::").partition("<")[0].lower()
            words = [word for word in each.variable.split("_") if word not in ("", "new", role)]
            each.struct = names.fresh("_".join([role, *(words or ["value"])]))
        self.positions = find_positions(self.op, stage, self.is_per_element) if self.has_room else Positions()
        self.position_type: Operand | None = None
        self.carried: list[Operand] = []
        if self.positions.steps:
            first = stage.in_order(self.positions.steps)[0]
            self.position_type = self.helper(first, "position_type", "opdsl::PositionType")

        self.parts_axis = sums.parts if sums else None
        # The parts of partial sums take a digit more, and so does a map that goes by blocks.
        is_split = bool(sums) or (not stage.inner and len(stage.outer) > 1)
        outer = [axis for axis in stage.outer if axis not in self.across]
        self.ranks = {"outer_rank": _rank(outer) + is_split}
        self.ranks |= {"inner_rank": _rank(stage.inner)} if stage.inner else {}
        self.ranks |= {"across_rank": _rank(self.across)} if self.across else {}

    @property
    def view_count(self) -> int:
        """With that of the loop which is cut into chunks."""
        return len(self.views) + 1

    @property
    def has_room(self) -> bool:
        """For operands that only save time, and so must not take an op past a limit."""
        return len(self.inputs + self.outputs) < _MANY_OPERANDS

    def helper(self, step: k.Step, name: str, base: str) -> Operand:
        self.inputs.append(operand := Operand({0: step}, name, name, base, None, True, struct=name))
        return operand

    def carry(self, step: k.Step, first_pass: int) -> None:
        name = "carried" + f"_{len(self.carried) + 1}" * bool(self.carried)
        self.carried.append(self.helper(step, name, f"opdsl::Carried<{stored_type(step.dtype)}>"))
        self.carried[-1].numbers["first_pass"] = first_pass

    def is_per_element(self, item: k.Step | k.Store) -> bool:
        if isinstance(self.stage.stores[0], k.SortedScatter):
            return True
        return not self.stage.inner or (self.stage.varies(item) and item not in self.ranked)

    def view(self, *key: Hashable) -> int:
        return self.views.setdefault(key, len(self.views))

    def arguments(self, count: int) -> int:
        self.argument_count += count
        return self.argument_count - count

    def other_input(self, step: k.Step) -> Operand | None:
        match step:
            case k.Index(axis=axis):
                motion = Motion.VECTOR if axis == self.vectors.axis else Motion.NONE
                return self.index(step, (axis,), motion)
            case k.FlatIndex(of=axes):
                return self.index(step, axes, Motion.STRIDED if self.vectors.axis in axes else Motion.NONE)
            case k.Attribute(parameter=name):
                dtype = self.kernel.instance.resolve(self.op.parameter(name).element)
                source = [attribute.name for attribute in self.op.attributes].index(name)
                return self.uniform(step, name, name, f"Attribute<{stored_type(dtype)}>", source)
            case k.Size(of=axes):
                size = self.uniform(step, f"size({', '.join(axes)})", _plain(*axes, "size"), "Size", 0)
                return evolve(size, axis_sets={"axes": self.axes.set(axes)})
            case k.Present(tensor=name):
                return self.uniform(
                    step, f"present({name})", f"has_{name}", "Presence", self.sources.index(name)
                )
            case k.Apply(function="uniform", operands=(seed, counter)) if self.is_per_element(step):
                is_run = self.vectors.counts_up(counter) and not self.vectors.varies(seed)
                motion = Motion.VECTOR if is_run else Motion.STRIDED
                return Operand({0: step}, "uniform", "uniform", "opdsl::Draw", None, True, motion=motion)
        return None

    def uniform(self, step: k.Step, name: str, variable: str, base: str, source: int) -> Operand:
        numbers = {"source": source, "argument": self.arguments(1)}
        kind = compute_type(step.dtype)
        return Operand(
            {0: step}, name, variable, f"opdsl::{base}", kind, not self.stage.inner, numbers=numbers
        )

    def index(self, step: k.Step, axes: tuple[str, ...], motion: Motion) -> Operand:
        name, kind = f"index({', '.join(axes)})", compute_type(DType.I64)
        operand = Operand(
            {0: step}, name, _plain(*axes, "index"), "opdsl::Index", kind, self.is_per_element(step)
        )
        subscripts = [f"opdsl::Fixed<{self.axes.constant(axis)}>" for axis in axes]
        return evolve(
            operand, numbers={"view": self.view("index", axes)}, motion=motion, subscripts=subscripts
        )

    def memories(self, items: Sequence[Memory]) -> list[Operand]:
        groups = grouped((each for each in items if each not in self.ranked), self.vectors)
        return [
            *map(self.memory, groups),
            *(self.memory({-1: each}) for each in items if each in self.ranked),
        ]

    def memory(self, group: dict[int, Memory]) -> Operand:
        item = next(iter(group.values()))
        access, is_store = item.access, isinstance(item, k.Store)
        member_axes = {} if -1 in group else self.vectors.member_axes(access)
        fixed = [each for each in access.fixed if each[0] not in member_axes]
        affine = [(each.axis, each.affine) for each in subscripts_of(item) if each.affine]
        computed: list[tuple[str, k.Step | None]]
        computed = [(each.axis, each.position) for each in subscripts_of(item) if not each.affine]
        is_ranked = is_store and item in self.ranked
        if self.selection and is_ranked:
            # The walker gives each its rank.
            computed = [(self.selection.along, None)]
            access = evolve(access, axes=tuple(axis for axis in access.axes if axis != self.selection.along))

        temporary = self.temporaries.get(access.tensor)
        name = access.tensor.replace("%", "temporary_")
        if temporary and temporary.copy:
            name = temporary.copy.tensor + "_copy" * is_store
        variable = "_".join([name, *(f"{axis}{position}" for axis, position in fixed)])
        shown = [axis.lstrip("%") for axis, _ in affine + computed] + [f"{axis} = {at}" for axis, at in fixed]
        kind: str | None = compute_type(item.value.dtype if isinstance(item, k.Store) else access.dtype)
        members = math.prod(member_axes.values())
        if members > 1:
            kind = f"opdsl::Members<{kind}, {members}>"
        elif computed and not is_ranked:
            kind = f"opdsl::Scattered<{kind}, {len(computed)}>" if is_store else None
        operand = Operand(
            {max(member, 0): each for member, each in group.items()},
            name + f"[{', '.join(shown)}]" * bool(shown),
            "new_" * (is_store and any(each.name == access.tensor for each in self.op.inputs)) + variable,
            f"opdsl::{'Store' if is_store else 'Load'}<{stored_type(access.dtype)}>",
            kind,
            self.is_per_element(item),
            members,
        )

        is_tallied = isinstance(item, k.Scatter) and item.update is k.Update.ADD_ATOMICALLY
        # Temporaries with the same axes have the same strides.
        layout = (temporary.axes, temporary.dtype) if temporary and not temporary.copy else access.tensor
        operand.numbers = {
            "source": self.sources.index(access.tensor),
            "view": self.view(layout, access.axes, *((axis, each.factors) for axis, each in affine)),
            "argument": self.arguments(1 + len(member_axes) + 2 * len(affine + computed) + 4 * is_tallied),
            **({"members": members} if members > 1 else {}),
        }
        operand.axis_sets = {"axes": self.axes.set(access.axes)}
        operand.member_axes = [
            f"opdsl::MemberAxis<{self.axes.constant(axis)}, {extent}>" for axis, extent in member_axes.items()
        ]
        operand.subscripts = [
            *(self.affine_subscript(axis, each) for axis, each in affine),
            *(self.computed_subscript(axis, position) for axis, position in computed),
            *(f"opdsl::Fixed<{self.axes.constant(axis)}, {position}>" for axis, position in fixed),
        ]
        self.add_traits(operand, item)
        return operand

    def join_taps(self, taps: list[Tap]) -> None:
        operands = {each.origin: each for each in self.inputs}
        first, shifts = taps[0], [0, *(tap.shift for tap in taps)]
        leader = operands[first.load].numbers
        for tap in taps:
            operands[tap.load].numbers |= {"shift": tap.shift, "leader": leader["argument"]}
            operands[tap.load].numbers |= {"tap_step": tap.step} if tap.step > 1 else {}
            operands[tap.load].motion = Motion.VECTOR
            operands[tap.load].axis_sets["tap_axis"] = self.axes.constant(str(self.vectors.axis))
        assert first.subscript
        place = [each.affine for each in subscripts_of(first.load)].index(first.subscript)
        leader |= {"before": -min(shifts), "after": max(0, max(shifts) + 1 - first.step)}
        leader["tap_view"] = self.view("position", first.subscript.factors)
        leader["tap_bound"] = leader["argument"] + 1 + 2 * place

    def mark_weights_of_taps(self) -> None:
        """A sliding chunk loads each once, which takes less than a patch of a tile for every slice would."""
        if self.vectors.axis in self.stage.outer and any(each.follows for each in self.inputs):
            for each in self.inputs:
                is_load = isinstance(each.origin, k.Load | k.Gather) and each.value_type is not None
                each.flags += ["weighs_taps"] * (is_load and each.motion is Motion.NONE)

    def affine_subscript(self, axis: str, affine: k.Affine) -> str:
        along, view = self.axes.set(dict(affine.factors)), self.view("position", affine.factors)
        numbers = f"/*view=*/{view}, /*formula=*/{self.formulas.add(affine)}"
        return f"opdsl::Affine<{self.axes.constant(axis)}, {along}, {numbers}>"

    def computed_subscript(self, axis: str, position: k.Step | None) -> str:
        steps = self.stage.needed_for([position]) if position else ()
        is_orderly = bool(steps) and not any(map(_is_data, steps))
        along = self.axes.set(position.axes if position else ())
        return f"opdsl::Computed<{self.axes.constant(axis)}, {along}{', /*IsOrderly=*/true' * is_orderly}>"

    def add_traits(self, operand: Operand, item: Memory) -> None:
        access, is_store = item.access, isinstance(item, k.Store)
        positions = [each.position for each in subscripts_of(item) if not each.affine]
        # A row keeps such a gather until its reductions have ended, and so must be able to name its type.
        waits = not is_store and not operand.is_per_element and any(self.depths[each] for each in positions)
        positions_vary = waits or any(map(self.vectors.varies, positions))
        operand.motion = self.vectors.motion(item)
        has_gaps = operand.members < self.vectors.members(access)
        if operand.motion is not Motion.NONE and (positions_vary or has_gaps):
            operand.motion = Motion.STRIDED

        temporary = self.temporaries.get(access.tensor)
        is_input = (
            temporary.copy is not None
            if temporary
            else self.op.parameter(access.tensor) not in self.op.written
        )
        may_be_skipped = is_store and (temporary is not None or isinstance(item, k.WholeStore))
        is_plain = not positions and operand.members == 1 and operand.motion is Motion.VECTOR
        traits = {
            "is_optional": access.optional or (may_be_skipped and len(self.stage.stores) > 1),
            "is_shared": not is_store
            and operand.is_per_element
            and not item.axes.issuperset(self.stage.outer)
            and item.axes.isdisjoint(self.across)
            and bool(self.stage.inner),
            "may_broadcast": not is_store and is_input and is_plain and self.vectors.axis == LEADING,
            "is_one_record": self.vectors.width == 1 and operand.members > 1,
            "positions_vary": positions_vary,
            "runs_down": self.runs_down(operand),
            "needs_whole": isinstance(item, k.WholeStore),
            "adds_f64": isinstance(item, k.Scatter) and item.value.dtype is not access.dtype.compute,
        }
        operand.flags = [flag for flag, holds in traits.items() if holds]
        if isinstance(item, k.Scatter) and item.update is not k.Update.REPLACE:
            operand.update = item.update.replace(" ", "_")

    def runs_down(self, operand: Operand) -> bool:
        """Whether it stores along the rows of a reduction whose vectors lie across them."""
        item, stage = operand.origin, self.stage
        if type(item) is not k.Store or operand.motion is not Motion.STRIDED or not operand.is_per_element:
            return False
        is_plain = not (
            self.selection or self.across or any(isinstance(each, k.Scan) for each in stage.steps)
        )
        is_last = self.vectors.layouts[item.access.tensor][-1:] == stage.inner != (LEADING,)
        return is_plain and is_last and self.vectors.axis in stage.outer


def _is_data(step: k.Step) -> bool:
    return bool(step.axes) and (is_draw(step) or isinstance(step, k.Load | k.Gather))


def _rank(axes: Sequence[str]) -> int:
    return max(1, len(axes) + (_MAX_RANK - 1) * (LEADING in axes))


def _plain(*words: str) -> str:
    return "_".join(words).replace(LEADING, "leading").replace("%", "")
