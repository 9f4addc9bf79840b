"""Roughly the instructions that steps take, and the value that a row had best carry from sweep to sweep."""

from collections import Counter
from collections.abc import Container, Iterable, Sequence
from typing import NamedTuple

from opdsl.api import FUNCTIONS, DType
from opdsl.api import kernel as k

_HEAVY_FUNCTION = 8
"""The instructions of a division, or of a function that is approximated."""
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
    return _HEAVY_FUNCTION if FUNCTIONS[step.function].error or "divide" in step.function else 1


def best_to_carry(stage: k.Stage, sweeps: Sequence[tuple[int, Sequence[k.Step]]]) -> Carried | None:
    """Each sweep comes as the number of its pass, and the values that it wants of each element."""
    of_rows = {step for step in stage.steps if not stage.varies(step)}
    evaluated = [stage.needed_for(wanted, of_rows) for _, wanted in sweeps]
    counts = Counter(step for steps in evaluated for step in steps)
    # It is the last step that two sweeps have in common.
    last = {step for _, wanted in sweeps for step in wanted}
    last.update(each for step in counts for each in step.operands if counts[each] > counts[step])

    def carried(step: k.Step) -> Carried:
        first = next(number for number, steps in enumerate(evaluated) if step in steps)
        known = of_rows | {step}
        saving = sum(
            _work(stage, wanted, of_rows) - _work(stage, wanted, known) for _, wanted in sweeps[first + 1 :]
        )
        return Carried(step, sweeps[first][0], saving)

    candidates = stage.in_order(
        step for step in last if counts[step] > 1 and step.dtype is DType.F32 and step.operands
    )
    best = max(map(carried, candidates[-_MOST_CANDIDATES:]), key=lambda each: each.saving, default=None)
    return best if best and best.saving >= _LEAST_SAVING else None


def _work(stage: k.Stage, wanted: Iterable[k.Step], known: Container[k.Step]) -> int:
    """With one for each conversion, and for each element that is taken from its vector."""
    steps = stage.needed_for(wanted, known)
    return sum(work_of(step) or not isinstance(step, k.Immediate) for step in steps)
