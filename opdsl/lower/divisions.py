"""Finds the divisions that may go through a bare reciprocal, and would gain by it."""

from attrs import evolve

from opdsl.lower import kernel as k
from opdsl.lower.graph import Graph
from opdsl.lower.rewriting import reached, rewrite
from opdsl.lower.temporaries import Temporaries
from opdsl.model import FUNCTIONS, DType
from opdsl.model.functions import Trait


def mark_approximate(graph: Graph) -> tuple[list[k.Step], list[k.Store]]:
    """The steps that the stores need, and the stores."""
    needed = reached(graph.stores)
    steps = [step for step in graph.steps.values() if step in needed]
    if not any(map(_divides_by_a_shared_value, steps)):
        return steps, graph.stores
    inexact, before_jump = _inexact(steps), _before_jump(steps, graph.stores, graph.temporaries)

    def mark(step: k.Step, copy: k.Step) -> k.Step:
        is_free = step in inexact and step not in before_jump and step not in graph.repeated
        if is_free and isinstance(copy, k.Apply) and _divides_by_a_shared_value(step):
            return evolve(copy, approximate=True)
        return copy

    return rewrite(steps, graph.stores, mark)


def _divides_by_a_shared_value(step: k.Step) -> bool:
    is_division = isinstance(step, k.Apply) and step.function == "divide" and step.dtype is DType.F32
    return is_division and not step.operands[0].axes <= step.operands[1].axes


def _is_coarse(dtype: DType) -> bool:
    return not dtype.is_float or dtype.size == 1


def _jumps(step: k.Step) -> bool:
    """Whether the last bit of an operand can change its value by far more than that."""
    if isinstance(step, k.Reduce) and step.function == "cutoff":
        return True
    if isinstance(step, k.Apply) and FUNCTIONS[step.function].traits & (Trait.STEP | Trait.JUMPS):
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
            case k.Apply(function=function) if Trait.TRANSCENDENTAL in FUNCTIONS[function].traits:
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
