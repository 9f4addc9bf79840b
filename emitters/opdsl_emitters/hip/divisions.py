"""Chooses how many elements are divided by one value."""

from opdsl.api import DType
from opdsl.api import kernel as k
from opdsl_emitters.hip.vectors import Vectors


def reciprocals(stage: k.Stage, vectors: Vectors) -> dict[k.Step, str]:
    """For each division that goes through a reciprocal, the type of that."""
    needs_every_bit = _seen_whole(stage)
    chosen: dict[k.Step, str] = {}
    for step in stage.steps:
        if isinstance(step, k.Apply) and step.function == "divide" and step.dtype is DType.F32:
            dividend, divisor = step.operands
            is_shared = any(
                varies(dividend) and not varies(divisor) for varies in (stage.varies, vectors.varies)
            )
            if step.approximate:
                # Another stage may divide so, and the bits must agree.
                chosen[step] = "opdsl::Reciprocal"
            elif is_shared and step not in needs_every_bit:
                chosen[step] = "opdsl::CorrectedReciprocal"
    return chosen


def _quantises(dtype: DType) -> bool:
    return dtype.is_integer or (dtype.is_float and dtype.size == 1)


def _adds(store: k.Store) -> bool:
    return isinstance(store, k.Scatter) and store.update is not k.Update.REPLACE


def _seen_whole(stage: k.Stage) -> set[k.Step]:
    """The values that have any use but to be rounded, clamped and narrowed to an integer or to 8 bits."""
    found = {store.value for store in stage.stores if not _quantises(store.access.dtype) or _adds(store)}
    found.update(position for store in stage.stores for position in store.operands[1:])
    for step in reversed(stage.steps):
        match step:
            case k.Cast(to=to) if _quantises(to):
                pass
            case k.Apply(function="round" | "min" | "max") if step not in found:
                pass
            case _:
                found.update(step.operands)
    return found
