"""The checked model to the lowered form that every kernel back end starts from."""

from opdsl.lower import kernel
from opdsl.lower.divisions import mark_approximate
from opdsl.lower.stages import schedule
from opdsl.lower.steps import lower_body
from opdsl.model import Instance, Op

__all__ = ["kernel", "lower"]


def lower(op: Op, instance: Instance) -> kernel.Kernel:
    """Lowers one instance of an op that has a body."""
    if op.body is None:
        raise ValueError(f"`{op.name}` has no body to lower")
    steps, stores = mark_approximate(*lower_body(op, instance))
    return kernel.Kernel(op, instance, *schedule(op, steps, stores))
