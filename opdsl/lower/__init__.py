"""The checked model to the lowered form that every kernel back end starts from."""

from opdsl.lower import kernel
from opdsl.lower.divisions import mark_approximate
from opdsl.lower.phases import Phase, split_into_phases
from opdsl.lower.stages import schedule
from opdsl.lower.steps import lower_body
from opdsl.lower.temporaries import Temporaries, reuse_temporaries
from opdsl.model import Instance, Op

__all__ = ["kernel", "lower"]


def lower(op: Op, instance: Instance) -> kernel.Kernel:
    """Lowers one instance of an op that has a body."""
    if op.body is None:
        raise ValueError(f"`{op.name}` has no body to lower")
    temporaries = Temporaries(op)
    steps, stores = mark_approximate(*lower_body(op, instance, temporaries), temporaries)
    phases = split_into_phases(Phase(steps, stores), temporaries)
    stages = tuple(stage for phase in phases for stage in schedule(op, *phase, temporaries))
    lowered = kernel.Kernel(op, instance, tuple(temporaries.by_name.values()), stages)
    return reuse_temporaries(lowered) if len(phases) > 1 else lowered
