"""Chooses how the elements of a row are divided by one value of that row."""

from opdsl.api import DType
from opdsl.api import kernel as k


def shared_reciprocals(stage: k.Stage) -> dict[k.Step, str]:
    """For each division that can use a reciprocal which is computed once per row, that reciprocal's type."""
    needs_every_bit = _seen_whole(stage)
    chosen: dict[k.Step, str] = {}
    for step in stage.steps:
        if isinstance(step, k.Apply) and step.function == "divide" and step.dtype is DType.F32:
            dividend, divisor = step.operands
            if not stage.varies(dividend) or stage.varies(divisor) or isinstance(divisor, k.Immediate):
                continue
            if step.approximate:
                chosen[step] = "opdsl::Reciprocal"
            elif step not in needs_every_bit:
                chosen[step] = "opdsl::CorrectedReciprocal"
    return chosen


def _quantises(dtype: DType) -> bool:
    return dtype.is_integer or (dtype.is_float and dtype.size == 1)


def _seen_whole(stage: k.Stage) -> set[k.Step]:
    """The values that have any use but to be rounded, clamped and narrowed to an integer or to 8 bits."""
    found = {store.value for store in stage.stores if not _quantises(store.access.dtype)}
    for step in reversed(stage.steps):
        match step:
            case k.Cast(to=to) if _quantises(to):
                pass
            case k.Apply(function="round" | "min" | "max") if step not in found:
                pass
            case _:
                found.update(step.operands)
    return found
