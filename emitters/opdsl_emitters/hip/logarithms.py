"""Finds the logarithms that can meet no subnormal number, as those of Gumbel or normal noise."""

from opdsl.api import DType
from opdsl.api import kernel as k


def is_log_of_normal(step: k.Step) -> bool:
    """Whether it is a `log` in f32 whose operand is never subnormal."""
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
    """A normal constant cancels a coarse value only where both are multiples of 2^-49."""
    match step:
        case k.Apply(
            function="add" | "subtract", operands=(other, k.Immediate() as by) | (k.Immediate() as by, other)
        ):
            return _is_coarse(other) and abs(by.value) >= 2**-126
    return False
