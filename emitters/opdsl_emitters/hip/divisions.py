"""Chooses how many elements are divided by one value."""

import itertools
import math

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
            elif is_shared and _is_moderate(step):
                chosen[step] = "opdsl::ModerateReciprocal"
            elif (is_shared and step not in needs_every_bit) or _is_small_and_odd(divisor):
                chosen[step] = "opdsl::CorrectedReciprocal"
    return chosen


def divides_a_chunk(step: k.Step, vectors: Vectors) -> bool:
    """Whether it divides all the elements of an aligned chunk by one f32."""
    match step:
        case k.Apply(function="divide", dtype=DType.F32, operands=(dividend, divisor)):
            return vectors.varies(dividend) and not vectors.varies(divisor)
    return False


def has_shared_divisor(step: k.Apply) -> bool:
    """Whether it divides many integers by one. The compiler itself does better with a constant."""
    if step.function not in ("floor_divide", "remainder"):
        return False
    dividend, divisor = step.operands
    return not (dividend.axes <= divisor.axes or isinstance(divisor, k.Immediate))


def exact_inverse(step: k.Step) -> k.Immediate | None:
    """What a division by a constant power of two multiplies by. NVIDIA's compiler would divide."""
    match step:
        case k.Apply(function="divide", operands=(_, k.Immediate(value=divisor))):
            fraction, exponent = math.frexp(divisor)
            if abs(fraction) == 0.5 and abs(exponent) < 126:  # Both it and its inverse are normal in f32.
                return k.Immediate(dtype=step.dtype, value=1 / divisor)
    return None


def _is_moderate(division: k.Apply) -> bool:
    """Whether each quotient is 0, or in the range in which the corrected reciprocal is exact."""
    dividend, divisor = division.operands
    return (
        isinstance(dividend, k.Cast | k.Load)
        and _source(dividend) in (DType.U8, DType.I8, DType.I16, DType.I32)
        and isinstance(divisor, k.Immediate)
        and 2**-20 <= divisor.value <= 2**20
    )


def _is_small_and_odd(divisor: k.Step) -> bool:
    """No quotient by such a constant is near a tie, so even a subnormal one is corrected rightly."""
    match divisor:
        case k.Immediate(value=value) | k.Cast(to=DType.F32, operands=(k.Immediate(value=value),)):
            return 1 < value < 2**16 and value % 2 == 1
    return False


def _source(step: k.Step) -> DType:
    if isinstance(step, k.Cast) and step.to is DType.F32:
        return _source(step.operands[0])
    return step.access.dtype if isinstance(step, k.Load) else step.dtype


def _quantises(dtype: DType) -> bool:
    """Whether it tells no quotients apart that are below 2^-30, or above 2^64."""
    return dtype.is_integer or dtype is DType.F16 or (dtype.is_float and dtype.size == 1)


def _adds(store: k.Store) -> bool:
    return isinstance(store, k.Scatter) and store.update is not k.Update.REPLACE


def _shifts_codes(step: k.Apply) -> bool:
    """Whether it moves a rounded value by a zero point, which is too small to bring 2^64 within range."""
    pairs = itertools.permutations(step.operands) if step.function in ("add", "subtract") else ()
    return any(_is_rounded(a) and _is_zero_point(b) for a, b in pairs)


def _is_zero_point(step: k.Step) -> bool:
    if isinstance(step, k.Immediate):
        return abs(step.value) <= 2**32
    return isinstance(step, k.Cast) and step.to is DType.F32 and step.operands[0].dtype is DType.I32


def _is_rounded(step: k.Step) -> bool:
    return isinstance(step, k.Apply) and step.function == "round"


def _is_bounded_code(step: k.Step) -> bool:
    """Whether it has been both rounded and clamped to little range, as in a fake quantiser."""
    functions = set()
    while isinstance(step, k.Apply) and (_is_rounded(step) or _is_bounded(step) or _shifts_codes(step)):
        functions.add(step.function)
        step = min(step.operands, key=_is_zero_point)
    return functions >= {"round", "min", "max"}


def _is_bounded(step: k.Apply) -> bool:
    return step.function in ("min", "max") and any(map(_is_zero_point, step.operands))


def _seen_whole(stage: k.Stage) -> set[k.Step]:
    """The values that have any use but to be rounded, shifted, clamped and narrowed to little range."""
    found = {store.value for store in stage.stores if not _quantises(store.access.dtype) or _adds(store)}
    found.update(position for store in stage.stores for position in store.operands[1:])
    for step in reversed(stage.steps):
        match step:
            case k.Cast(to=to) if _quantises(to):
                pass
            case k.Apply(function="round" | "min" | "max") if step not in found or _is_bounded_code(step):
                pass
            case k.Apply() if step not in found and _shifts_codes(step):
                pass
            case _:
                found.update(step.operands)
    return found
