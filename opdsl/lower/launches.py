"""Groups stages that can share a launch."""

from collections.abc import Callable, Iterator

from attrs import frozen

from opdsl.lower import kernel as k


@frozen
class Launch:
    """Consecutive stages that share a launch. It is always right to run them one after another instead."""

    stages: tuple[k.Stage, ...]
    shared: frozenset[str] | None
    """None if they are independent. Otherwise, outer axes of them all: a workgroup that owns some points of
    these can run each stage on those points in turn, and needs nothing from any other workgroup."""


def launches(kernel: k.Kernel, fits: Callable[[tuple[k.Stage, ...]], bool]) -> Iterator[Launch]:
    """Groups stages into launches. `fits` says whether a back end has room for these stages in one launch."""
    current: Launch | None = None
    for stage in kernel.stages:
        joined = current and _joined(kernel, current, stage)
        if current and not (joined and fits(joined.stages)):
            yield current
            joined = None
        current = joined or Launch((stage,), None)
    if current:
        yield current


def _joined(kernel: k.Kernel, launch: Launch, stage: k.Stage) -> Launch | None:
    stages = (*launch.stages, stage)
    if any(_stands_alone(kernel, each) for each in stages):
        return None
    pairs = [pair for earlier in launch.stages for pair in _conflicts(kernel, earlier, stage)]
    if launch.shared is None and not pairs:
        return Launch(stages, None)
    shared = frozenset(stage.outer if launch.shared is None else launch.shared)
    shared = shared.intersection(*(each.outer for each in stages), *(a.axes for pair in pairs for a in pair))
    # The outermost is as a rule the batch. Without it, the earlier stages would not fill the GPU.
    outermost = [axis for axis in stages[0].outer if axis in (launch.shared or ())][:1]
    return Launch(stages, shared) if shared and shared.issuperset(outermost) else None


def _stands_alone(kernel: k.Kernel, stage: k.Stage) -> bool:
    """These seldom run, have workgroups that stay for many rows, or take several launches."""
    copies = {each.name for each in kernel.temporaries if each.copy}
    return bool(stage.broadcast) or any(
        isinstance(store, k.PartialSums | k.SortedScatter) or store.access.tensor in copies
        for store in stage.stores
    )


def _conflicts(kernel: k.Kernel, earlier: k.Stage, later: k.Stage) -> Iterator[tuple[k.Access, k.Access]]:
    """The accesses of the two that may meet in memory, of which one or both are stores."""
    for writer, other in ((earlier, later), (later, earlier)):
        reads = [step.access for step in other.steps if isinstance(step, k.Load | k.Gather)]
        for store in writer.stores:
            written = store.access
            yield from ((written, read) for read in reads if kernel.may_meet(written.tensor, read.tensor))
    for a in earlier.stores:
        for b in later.stores:
            if a.access.tensor == b.access.tensor:
                yield a.access, b.access
