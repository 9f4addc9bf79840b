"""What is known of the range of a float, where that allows cheaper instructions."""

from opdsl.api import DType
from opdsl.api import kernel as k


def magnitudes(stage: k.Stage) -> set[k.Step]:
    """The floats that `abs` gives, and the greatest of any of those."""
    found: set[k.Step] = set()
    for step in stage.steps:
        match step:
            case k.Apply(function="abs") if step.dtype.is_float:
                found.add(step)
            case k.Apply(function="max") if found.issuperset(step.operands):
                found.add(step)
    return found


def is_log_of_normal(step: k.Step) -> bool:
    """Whether it is a `log` in f32 whose operand is never subnormal, as in Gumbel or normal noise."""
    match step:
        case k.Apply(function="log", dtype=DType.F32, operands=(operand,)):
            return _is_coarse(operand) or _is_shifted(operand)
    return False


def _is_coarse(step: k.Step) -> bool:
    """Whether it is 0 or at least 2^-25 in size."""
    match step:
        case k.Apply(function="negative", operands=(operand,)):
            return _is_coarse(operand)
    return isinstance(step, k.Apply) and step.function in ("uniform", "log")


def _is_shifted(step: k.Step) -> bool:
    """Whether it adds a normal constant to a coarse value. Those cancel only as multiples of 2^-49."""
    match step:
        case k.Apply(
            function="add" | "subtract", operands=(other, k.Immediate() as by) | (k.Immediate() as by, other)
        ):
            return _is_coarse(other) and abs(by.value) >= 2**-126
    return False
