"""Roughly the instructions that steps take, and the values that a row had best carry from sweep to sweep."""

from collections import Counter
from collections.abc import Container, Iterable, Sequence
from typing import NamedTuple

from opdsl.api import FUNCTIONS, DType
from opdsl.api import kernel as k

_HEAVY_FUNCTION = 8
"""The instructions of a division, a draw, or a function that is approximated."""
_LEAST_SAVING = 6
"""Less is not worth a register for each element."""
_MOST_CANDIDATES = 16


class Carried(NamedTuple):
    step: k.Step
    first_pass: int
    """The one that computes it."""
    saving: int
    """The instructions for each element."""


def work_of(step: k.Step) -> int:
    if not isinstance(step, k.Apply):
        return 0
    is_heavy = FUNCTIONS[step.function].error or "divide" in step.function or is_draw(step)
    return _HEAVY_FUNCTION if is_heavy else 1


def is_draw(step: k.Step) -> bool:
    return isinstance(step, k.Apply) and step.function == "uniform"


def values_to_carry(stage: k.Stage, sweeps: Sequence[tuple[int, Sequence[k.Step]]]) -> list[Carried]:
    """The best float, and the best test of a draw, which takes only a bit for each element.

    Each sweep comes as the number of its pass, and the values that it wants of each element.
    """
    of_rows = {step for step in stage.steps if not stage.varies(step)}
    evaluated = [stage.needed_for(wanted, of_rows) for _, wanted in sweeps]
    counts = Counter(step for steps in evaluated for step in steps)
    # It is the last step that two sweeps have in common.
    last = {step for _, wanted in sweeps for step in wanted}
    last.update(each for step in counts for each in step.operands if counts[each] > counts[step])
    floats = (step for step in last if step.dtype is DType.F32 and step.operands)
    tests = (step for step in counts if step.dtype is DType.BOOL and any(map(is_draw, step.operands)))
    chosen: list[Carried] = []

    def carried(step: k.Step) -> Carried:
        first = next(number for number, steps in enumerate(evaluated) if step in steps)
        known = of_rows | {each.step for each in chosen}
        later = (wanted for _, wanted in sweeps[first + 1 :])
        saving = sum(_work(stage, wanted, known) - _work(stage, wanted, known | {step}) for wanted in later)
        return Carried(step, sweeps[first][0], saving)

    for kind in (floats, tests):
        candidates = stage.in_order(step for step in kind if counts[step] > 1)[-_MOST_CANDIDATES:]
        best = max(map(carried, candidates), key=lambda each: each.saving, default=None)
        if best and best.saving >= _LEAST_SAVING:
            chosen.append(best)
    return chosen


def _work(stage: k.Stage, wanted: Iterable[k.Step], known: Container[k.Step]) -> int:
    """With one for each conversion, and for each element that is taken from its vector."""
    steps = stage.needed_for(wanted, known)
    return sum(work_of(step) or not isinstance(step, k.Immediate) for step in steps)
