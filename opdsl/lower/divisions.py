"""Finds the divisions that may go through a bare reciprocal, and would gain by it."""

from attrs import evolve

from opdsl.lower import kernel as k
from opdsl.lower.temporaries import Temporaries
from opdsl.model import DType

_TRANSCENDENTAL = {
    *("exp", "exp2", "expm1", "log", "log2", "log1p"),
    *("rsqrt", "sin", "cos", "tanh", "erf", "sigmoid"),
}
_DISCONTINUOUS = {"round", "floor", "ceil", "sign", "floor_divide", "remainder"}


def mark_approximate(
    steps: list[k.Step], stores: list[k.Store], temporaries: Temporaries
) -> tuple[list[k.Step], list[k.Store]]:
    inexact, before_jump = _inexact(steps), _before_jump(steps, stores, temporaries)
    marked: dict[k.Step, k.Step] = {}
    for step in steps:
        marked[step] = copy = evolve(step, operands=tuple(marked[operand] for operand in step.operands))
        if isinstance(copy, k.Apply) and copy.function == "divide" and copy.dtype is DType.F32:
            dividend, divisor = step.operands
            is_shared = not dividend.axes <= divisor.axes
            if is_shared and step in inexact and step not in before_jump:
                marked[step] = evolve(copy, approximate=True)
    return list(marked.values()), [evolve(store, value=marked[store.value]) for store in stores]


def _is_coarse(dtype: DType) -> bool:
    return not dtype.is_float or dtype.size == 1


def _jumps(step: k.Step) -> bool:
    """Whether the last bit of an operand can change its value by far more than that."""
    if isinstance(step, k.Apply) and step.function in _DISCONTINUOUS:
        return True
    return _is_coarse(step.to if isinstance(step, k.Cast) else step.dtype)


def _inexact(steps: list[k.Step]) -> set[k.Step]:
    """The values whose last bits a back end is free to choose, whatever the inputs."""
    inexact: set[k.Step] = set()
    for step in steps:
        match step:
            case k.Cast() | k.Apply(function="where" | "min" | "max"):
                # What comes out may be exact again.
                is_inexact = False
            case k.Reduce(function="sum" | "prod"):
                is_inexact = True
            case k.Apply(function=function) if function in _TRANSCENDENTAL:
                is_inexact = True
            case _:
                is_inexact = not inexact.isdisjoint(step.operands)
        if is_inexact and not _jumps(step):
            inexact.add(step)
    return inexact


def _before_jump(steps: list[k.Step], stores: list[k.Store], temporaries: Temporaries) -> set[k.Step]:
    # A jump may follow a load from a temporary.
    found = {each.value for each in stores if _is_coarse(each.access.dtype) or temporaries.holds(each.access)}
    for step in reversed(steps):
        if step in found or _jumps(step):
            found.update(step.operands)
    return found
