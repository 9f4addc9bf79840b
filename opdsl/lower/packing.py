"""Offers a packed copy of each large table, in which what one computed position picks lies together.

A position in a transposed table picks single elements, each in a sector of memory of its own. Only a call can
tell how a table lies, so the copy is one that a back end may skip.
"""

from attrs import evolve

from opdsl.lower import kernel as k
from opdsl.lower.rewriting import reached, rewrite
from opdsl.lower.temporaries import Temporaries

_MOST_COPIES = 4
"""Each has kernels that take time to compile."""


def pack_tables(stages: tuple[k.Stage, ...], temporaries: Temporaries) -> tuple[k.Stage, ...]:
    """The stages that fill the copies, and then the given ones, which read those."""
    op = temporaries.op
    # No store can reach these, so it does not matter whether or when they are copied.
    inputs = {
        each.name: each
        for each in op.inputs
        if not (each.mutable or any(op.may_share(result, each) for result in op.results))
    }
    copies: dict[k.Copy, k.Stage] = {}

    def from_copy(stage: k.Stage, step: k.Step) -> k.Step:
        if not isinstance(step, k.Load | k.Gather) or step.access.tensor not in inputs:
            return step
        copy = _packed_copy(stage, step)
        if not copy or len({*copies, copy}) > _MOST_COPIES:
            return step
        if copy not in copies:
            whole = evolve(step.access, axes=inputs[copy.tensor].shape.axes, fixed=())
            innermost = copy.together.union(dict(step.access.fixed))
            packed = sorted(whole.axes, key=lambda axis: (axis in innermost, axis in copy.picked))
            target = temporaries.add_copy(evolve(whole, axes=tuple(packed)), copy)
            load = k.Load(dtype=step.dtype, axes=frozenset(whole.axes), access=whole)
            copies[copy] = k.Stage(target.axes, (), (load,), (k.Store(target, load),))
        return evolve(step, access=evolve(step.access, tensor=copies[copy].stores[0].access.tensor))

    def from_copies(stage: k.Stage) -> k.Stage:
        steps, stores = rewrite(stage.steps, stage.stores, lambda _, step: from_copy(stage, step))
        return evolve(stage, steps=tuple(steps), stores=tuple(stores))

    readers = tuple(map(from_copies, stages))
    return (*copies.values(), *readers)


def _packed_copy(stage: k.Stage, read: k.Load | k.Gather) -> k.Copy | None:
    """None unless each point of the stage has its own read, and a position picks several elements."""
    store, axes = stage.stores[0], frozenset(read.access.axes)
    if isinstance(store, k.SortedScatter) and isinstance(read, k.Load):
        picked, positions = axes & store.over, [store.key]
    elif isinstance(read, k.Gather) and _is_random(read):
        picked, positions = frozenset(read.indexed), list(read.operands)
    else:
        return None
    together = axes.difference(*(position.axes for position in positions))
    is_large = read.axes.issuperset(stage.outer + stage.inner)
    if not (is_large and picked and together):
        return None
    return k.Copy(read.access.tensor, picked=picked, together=together)


def _is_random(gather: k.Gather) -> bool:
    """Whether data, and not only an index, moves its positions along each of their axes.

    One that is an offset from the element's own, as in a warp by a flow, is near those of its neighbours.
    """
    steps = reached([k.Store(gather.access, position) for position in gather.operands])
    of_data = {axis for step in steps if isinstance(step, k.Load | k.Gather) for axis in step.axes}
    is_offset = any(isinstance(step, k.Index) and step.axis in gather.indexed for step in steps)
    return not (any(gather.affine) or is_offset) and all(at.axes <= of_data for at in gather.operands)
