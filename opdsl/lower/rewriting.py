"""Walking a graph of steps, and copying it with changes."""

from collections.abc import Callable, Container, Iterable, Mapping, Sequence

from attrs import evolve

from opdsl.lower import kernel as k


def reached(users: Iterable[k.Store | k.Step], leaves: Container[k.Step] = ()) -> set[k.Step]:
    """The steps that some stores or steps need, if the operands of `leaves` are not needed."""
    found: set[k.Step] = set()
    waiting = [operand for user in users for operand in user.operands]
    while waiting:
        if (step := waiting.pop()) not in found:
            found.add(step)
            waiting += () if step in leaves else step.operands
    return found


def following(steps: Iterable[k.Step], is_first: Callable[[k.Step], object]) -> set[k.Step]:
    """Those steps, and all that need one of them."""
    found: set[k.Step] = set()
    for step in steps:
        if is_first(step) or not found.isdisjoint(step.operands):
            found.add(step)
    return found


def axes_of_users(steps: Sequence[k.Step], stores: Iterable[k.Store]) -> dict[k.Step, set[str]]:
    """For each step, the axes of all the steps and stores that need it."""
    axes: dict[k.Step, set[str]] = {step: set() for step in steps}
    for store in stores:
        for operand in store.operands:
            axes[operand] |= store.axes
    for step in reversed(steps):
        for operand in step.operands:
            axes[operand] |= axes[step] | step.axes
    return axes


def rewrite(
    steps: Iterable[k.Step], stores: Iterable[k.Store], change: Callable[[k.Step, k.Step], k.Step]
) -> tuple[list[k.Step], list[k.Store]]:
    """`change` gets each step, and the same with its operands replaced, and gives what takes its place."""
    new: dict[k.Step, k.Step] = {}
    for step in steps:
        operands = tuple([new.get(each, each) for each in step.operands])
        new[step] = change(step, step if operands == step.operands else evolve(step, operands=operands))
    return list(new.values()), [with_operands(store, new) for store in stores]


def preceded(steps: Iterable[k.Step], earlier: Mapping[k.Step, k.Step]) -> list[k.Step]:
    """Puts a further step before some, where a `rewrite` has made two of one."""
    return [each for step in steps for each in (earlier.get(step), step) if each]


def with_operands(store: k.Store, new: Mapping[k.Step, k.Step]) -> k.Store:
    if all(new[each] is each for each in store.operands):
        return store
    if isinstance(store, k.Scatter):
        return evolve(store, value=new[store.value], positions=tuple(new[each] for each in store.positions))
    return evolve(store, value=new[store.value])
