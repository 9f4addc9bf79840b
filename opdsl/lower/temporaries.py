"""The scratch memory of one kernel, as each part of the lowering asks for it."""

from collections.abc import Iterable, Iterator

from attrs import evolve

from opdsl.lower import kernel as k
from opdsl.model import LEADING, DType, Op


def in_order(op: Op, axes: Iterable[str], like: tuple[str, ...] = ()) -> tuple[str, ...]:
    """Those in `like` as they are there, and then the others as the op declares them."""
    return tuple(sorted(axes, key=[*like, LEADING, *(axis.name for axis in op.axes)].index))


class Temporaries:
    def __init__(self, op: Op) -> None:
        self.op = op
        self.by_name: dict[str, k.Temporary] = {}

    def add(self, dtype: DType, axes: Iterable[str]) -> k.Access:
        """Gives a view of the whole of a new one."""
        name = f"%{len(self.by_name)}"
        self.by_name[name] = k.Temporary(name, dtype, in_order(self.op, axes))
        return k.Access(name, dtype, self.by_name[name].axes)

    def holds(self, access: k.Access) -> bool:
        return access.tensor in self.by_name


def reloaded(step: k.Step, access: k.Access) -> k.Load:
    """What stands for a step, once its value is in a temporary."""
    name = step.name or (step.function if isinstance(step, k.Reduce) else None)
    return k.Load(dtype=step.dtype, axes=step.axes, name=name, access=access)


def reuse_temporaries(kernel: k.Kernel) -> k.Kernel:
    """The same kernel, in which a temporary that is dead takes the next value of its dtype and axes."""
    given = {each.name: each for each in kernel.temporaries}
    used = [[name for name in dict.fromkeys(_tensors(stage)) if name in given] for stage in kernel.stages]
    last_uses = {name: number for number, names in enumerate(used) for name in names}
    fewer = Temporaries(kernel.op)
    new_names: dict[str, str] = {}
    dead: dict[tuple[DType, tuple[str, ...]], list[str]] = {(t.dtype, t.axes): [] for t in given.values()}
    for number, names in enumerate(used):
        for each in (given[name] for name in names if name not in new_names):
            spares = dead[each.dtype, each.axes]
            new_names[each.name] = spares.pop() if spares else fewer.add(each.dtype, each.axes).tensor
        for each in (given[name] for name in names if last_uses[name] == number):
            dead[each.dtype, each.axes].append(new_names[each.name])
    stages = tuple(_renamed(stage, new_names) for stage in kernel.stages)
    return evolve(kernel, temporaries=tuple(fewer.by_name.values()), stages=stages)


def _tensors(stage: k.Stage) -> Iterator[str]:
    yield from (step.access.tensor for step in stage.steps if isinstance(step, k.Load))
    yield from (store.access.tensor for store in stage.stores)


def _renamed(stage: k.Stage, new_names: dict[str, str]) -> k.Stage:
    def moved(access: k.Access) -> k.Access:
        return evolve(access, tensor=new_names.get(access.tensor, access.tensor))

    steps: dict[k.Step, k.Step] = {}
    for step in stage.steps:
        if isinstance(step, k.Load):
            steps[step] = evolve(step, access=moved(step.access))
        else:
            steps[step] = evolve(step, operands=tuple(steps[operand] for operand in step.operands))
    stores = tuple(k.Store(moved(store.access), steps[store.value]) for store in stage.stores)
    return evolve(stage, steps=tuple(steps.values()), stores=stores)
