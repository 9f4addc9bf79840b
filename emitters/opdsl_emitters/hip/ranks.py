"""Moves pointwise uses of a selection's positions into its stage, which evaluates them as it finds each rank.

That saves a stage, and a trip through the workspace that is far larger than a short row.
"""

from collections.abc import Iterable

from attrs import evolve

from opdsl.api import kernel as k
from opdsl_emitters.hip.work import work_of

_MOST_WORK = 16
"""The kernels have a copy of those steps at each place that may find a rank."""


def selection_of(stage: k.Stage) -> k.TopK | None:
    return next((step for step in stage.steps if isinstance(step, k.TopK)), None)


def ranked_items(stage: k.Stage) -> set[k.Step | k.Store]:
    """The stores that are done for each rank, and the steps after the selection, which only they use."""
    if not (selection := selection_of(stage)):
        return set()
    stores = [store for store in stage.stores if selection.along in store.axes]
    return {*stores, *stage.needed_for((store.value for store in stores), known=[selection])}


def with_uses_in_selections(kernel: k.Kernel) -> k.Kernel:
    stages: list[k.Stage] = []
    temporaries = {each.name: each for each in kernel.temporaries}
    for stage in kernel.stages:
        if stages and _is_only_user(kernel, stages[-1], stage) and _may_join(kernel, stages[-1], stage):
            del temporaries[stages[-1].stores[0].access.tensor]
            stages[-1] = _joined(stages[-1], stage)
        else:
            stages.append(stage)
    return evolve(kernel, stages=tuple(stages), temporaries=tuple(temporaries.values()))


def _tensors(items: Iterable[k.Step | k.Store]) -> set[str]:
    return {each.access.tensor for each in items if isinstance(each, k.Load | k.Gather | k.Store)}


def _is_only_user(kernel: k.Kernel, selecting: k.Stage, using: k.Stage) -> bool:
    """Of a temporary that holds the positions of a selection."""
    first = selecting.stores[0]
    users = (each for each in kernel.stages if first.access.tensor in _tensors(each.steps + each.stores))
    return isinstance(first.value, k.TopK) and list(users) == [selecting, using]


def _loads_positions(step: k.Step, selecting: k.Stage) -> bool:
    return isinstance(step, k.Load) and step.access == selecting.stores[0].access


def _may_join(kernel: k.Kernel, selecting: k.Stage, using: k.Stage) -> bool:
    selection = selection_of(selecting)
    if not selection or selection.along in selection.over:
        return False
    others = [step for step in using.steps if not _loads_positions(step, selecting)]
    is_pointwise = not using.inner and set(using.outer) == selection.axes
    is_plain = all(type(store) is k.Store and not store.access.fixed for store in using.stores)
    # A rank comes with its position and its row, and with nothing else.
    needs_more = any(_counts_along(step, selection.along) for step in others)
    is_light = sum(map(work_of, others)) <= _MOST_WORK
    reads, writes = _tensors([*selecting.steps, *others]), _tensors(selecting.stores + using.stores)
    may_meet = any(kernel.may_meet(written, read) for written in writes for read in reads)
    return is_pointwise and is_plain and is_light and not (needs_more or may_meet)


def _counts_along(step: k.Step, axis: str) -> bool:
    """Whether it varies along the axis by itself, and not only through its operands."""
    if isinstance(step, k.Load | k.Gather):
        return axis in step.access.axes
    return axis in step.axes and not step.operands


def _joined(selecting: k.Stage, using: k.Stage) -> k.Stage:
    """The steps of `using` are copied, so that it shares none with the rest of the stage."""
    positions, *others = selecting.stores
    new: dict[k.Step, k.Step] = {}
    for step in using.steps:
        copy = evolve(step, operands=tuple(new[each] for each in step.operands))
        new[step] = positions.value if _loads_positions(step, selecting) else copy
    stores = (*(evolve(store, value=new[store.value]) for store in using.stores), *others)
    return evolve(selecting, steps=tuple(dict.fromkeys([*selecting.steps, *new.values()])), stores=stores)
