"""Walking a graph of steps, and copying it with changes."""

from collections.abc import Callable, Container, Iterable, Mapping

from attrs import evolve

from opdsl.lower import kernel as k


def reached(stores: Iterable[k.Store], leaves: Container[k.Step] = ()) -> set[k.Step]:
    """The steps that some stores need, if the operands of `leaves` are not needed."""
    found: set[k.Step] = set()
    waiting = [operand for store in stores for operand in store.operands]
    while waiting:
        if (step := waiting.pop()) not in found:
            found.add(step)
            waiting += () if step in leaves else step.operands
    return found


def rewrite(
    steps: Iterable[k.Step], stores: Iterable[k.Store], change: Callable[[k.Step, k.Step], k.Step]
) -> tuple[list[k.Step], list[k.Store]]:
    """`change` gets each step, and the same with its operands replaced, and gives what takes its place."""
    new: dict[k.Step, k.Step] = {}
    for step in steps:
        operands = tuple([new.get(each, each) for each in step.operands])
        new[step] = change(step, step if operands == step.operands else evolve(step, operands=operands))
    return list(new.values()), [with_operands(store, new) for store in stores]


def with_operands(store: k.Store, new: Mapping[k.Step, k.Step]) -> k.Store:
    if all(new[each] is each for each in store.operands):
        return store
    if isinstance(store, k.Scatter):
        return evolve(store, value=new[store.value], positions=tuple(new[each] for each in store.positions))
    return evolve(store, value=new[store.value])
