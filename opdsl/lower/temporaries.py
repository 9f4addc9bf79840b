"""The scratch memory of one kernel, as each part of the lowering asks for it."""

from collections.abc import Iterable, Iterator, Set

from attrs import evolve

from opdsl.lower import kernel as k
from opdsl.lower.rewriting import rewrite
from opdsl.model import LEADING, DType, Op


def in_order(op: Op, axes: Iterable[str], like: tuple[str, ...] = ()) -> tuple[str, ...]:
    """Those in `like` as they are there, then the others as the op declares them, and then derived ones."""
    known = [*like, LEADING, *(axis.name for axis in op.axes)]
    return tuple(sorted(axes, key=lambda axis: (known.index(axis) if axis in known else len(known), axis)))


def in_memory_order(op: Op, axes: Set[str]) -> tuple[str, ...]:
    """As they lie in the first tensor that has them all, if there is one."""
    layouts = (each.shape.axes for each in op.tensors if axes <= set(each.shape.axes))
    return in_order(op, axes, next(layouts, ()))


def fits_a_tensor(op: Op, axes: frozenset[str]) -> bool:
    """Whether every call has a tensor with these axes. If not, a temporary of them could dwarf the call."""
    whole = [each for each in op.written if not each.like] if LEADING in axes else op.tensors
    return any(axes.issubset(each.shape.axes) for each in whole if not each.optional)


class Temporaries:
    """The temporaries and the derived axes that a kernel has so far."""

    def __init__(self, op: Op) -> None:
        self.op = op
        self.by_name: dict[str, k.Temporary] = {}
        self.axes: list[k.DerivedAxis] = []

    def add(self, dtype: DType, axes: Iterable[str], like: tuple[str, ...] = ()) -> k.Access:
        """Gives a view of the whole of a new one."""
        name = f"%{len(self.by_name)}"
        self.by_name[name] = k.Temporary(name, dtype, in_order(self.op, axes, like))
        return self.access(name)

    def add_copy(self, whole: k.Access, copy: k.Copy) -> k.Access:
        access = self.add(whole.dtype, whole.axes, whole.axes)
        self.by_name[access.tensor] = evolve(self.by_name[access.tensor], copy=copy)
        return access

    def add_axis(self, product_of: tuple[str, ...] | None) -> str:
        for axis in self.axes:
            if product_of and axis.product_of == product_of:
                return axis.name
        self.axes.append(k.DerivedAxis(f"%{'rank' if product_of else 'part'}{len(self.axes)}", product_of))
        return self.axes[-1].name

    def access(self, name: str) -> k.Access:
        return k.Access(name, self.by_name[name].dtype, self.by_name[name].axes)

    def holds(self, access: k.Access) -> bool:
        return access.tensor in self.by_name


def reloaded(step: k.Step, access: k.Access) -> k.Load:
    """What stands for a step, once its value is in a temporary."""
    name = step.name or (step.function if isinstance(step, k.Reduce) else None)
    return k.Load(dtype=step.dtype, axes=step.axes, name=name, access=access)


def reuse_temporaries(kernel: k.Kernel) -> k.Kernel:
    """The same kernel, in which a temporary that is dead takes the next value of its dtype and axes."""
    given = {each.name: each for each in kernel.temporaries if not each.copy}
    used = [[name for name in dict.fromkeys(_tensors(stage)) if name in given] for stage in kernel.stages]
    last_uses = {name: number for number, names in enumerate(used) for name in names}
    new_names: dict[str, str] = {}
    dead: dict[tuple[DType, tuple[str, ...]], list[str]] = {(t.dtype, t.axes): [] for t in given.values()}
    for number, names in enumerate(used):
        for each in (given[name] for name in names if name not in new_names):
            spares = dead[each.dtype, each.axes]
            new_names[each.name] = spares.pop() if spares else each.name
        for each in (given[name] for name in names if last_uses[name] == number):
            dead[each.dtype, each.axes].append(new_names[each.name])
    left = tuple(each for each in kernel.temporaries if each.copy or new_names.get(each.name) == each.name)
    return evolve(kernel, temporaries=left, stages=tuple(_renamed(each, new_names) for each in kernel.stages))


def _tensors(stage: k.Stage) -> Iterator[str]:
    yield from (step.access.tensor for step in stage.steps if isinstance(step, k.Load | k.Gather))
    yield from (store.access.tensor for store in stage.stores)


def _renamed(stage: k.Stage, new_names: dict[str, str]) -> k.Stage:
    def moved(access: k.Access) -> k.Access:
        return evolve(access, tensor=new_names.get(access.tensor, access.tensor))

    steps, stores = rewrite(
        stage.steps,
        stage.stores,
        lambda _, step: (
            evolve(step, access=moved(step.access)) if isinstance(step, k.Load | k.Gather) else step
        ),
    )
    return evolve(stage, steps=tuple(steps), stores=tuple(evolve(s, access=moved(s.access)) for s in stores))
