"""What the declared layouts of a stage's operands say about the variants that its calls may need."""

from collections import Counter

from opdsl.api import LEADING
from opdsl.api import kernel as k
from opdsl_emitters.hip.operand import Operand
from opdsl_emitters.hip.operands import StageOperands
from opdsl_emitters.hip.vectors import VECTOR_BYTES, Motion, subscripts_of

_MOST_SHARED_TAPS, _MOST_TAPS = 8, 16
"""Of a short window: along the vector, and in all."""


def has_two_strides(operand: Operand) -> bool:
    """Only two such operands can disagree on the fastest loop, which is when a stage needs tiles."""
    if not isinstance(item := operand.origin, k.Load | k.Gather | k.Store):
        return False
    return len(item.axes) > 1 or LEADING in item.axes


def stores_long_records(operands: StageOperands) -> bool:
    """Whether the members of a result, such as a small matrix, take more than a vector.

    Lanes that store those side by side fill only a part of each sector at once.
    """
    stores = (each.origin for each in operands.outputs if isinstance(each.origin, k.Store))
    return any(
        operands.vectors.members(each.access) * each.access.dtype.size > VECTOR_BYTES for each in stores
    )


def has_taps_along_vector(operands: StageOperands) -> bool:
    """Whether several loads are shifted along it. Short or odd rows then leave few chunks whole."""
    gathers = (each.origin for each in operands.inputs if isinstance(each.origin, k.Gather))
    positions = (position for gather in gathers for position in gather.affine if position)
    return sum(operands.vectors.axis in dict(each.factors) for each in positions) > 1


def has_long_window(operands: StageOperands) -> bool:
    """Whether one has so many taps that variants which load each by itself would take long to compile."""
    taps = Counter(each.numbers["leader"] for each in operands.inputs if "leader" in each.numbers)
    origins = (each.origin for each in operands.inputs)
    gathers = Counter(each.access.tensor for each in origins if isinstance(each, k.Gather))
    return any(n > _MOST_SHARED_TAPS for n in taps.values()) or any(n > _MOST_TAPS for n in gathers.values())


def may_run_flat(operands: StageOperands) -> bool:
    """Whether a map's rows may be odd, and it has only vectors and values of rows, such as scales."""
    vectors = operands.vectors

    def is_of_rows(operand: Operand) -> bool:
        return operand.motion is Motion.NONE and not isinstance(operand.origin, k.Gather | k.Store)

    def has_vectors(operand: Operand) -> bool:
        if not isinstance(item := operand.origin, k.Load | k.Store) or subscripts_of(item):
            return False
        is_sliced = len(item.access.fixed) > len(vectors.member_axes(item.access))
        return operand.motion is Motion.VECTOR and len(item.axes) > 1 and not is_sliced

    length = operands.op.constant_extent(str(vectors.axis))
    may_be_odd = not length or (length > vectors.width and length % vectors.width)
    if vectors.axis == LEADING or vectors.width == 1 or not may_be_odd:
        return False
    others = [each for each in operands.inputs + operands.outputs if not has_vectors(each)]
    moving = [each for each in others if each.origin.axes and each is not operands.position_type]
    return bool(moving) and all(map(is_of_rows, moving))
