"""The checked model to the lowered form that every kernel back end starts from."""

from collections.abc import Collection

from opdsl.lower import kernel
from opdsl.lower.divisions import mark_approximate
from opdsl.lower.graph import Graph
from opdsl.lower.launches import Launch, launches
from opdsl.lower.packing import pack_tables
from opdsl.lower.partial_sums import sum_across_rows
from opdsl.lower.phases import Phase, split_into_phases
from opdsl.lower.reducers import Fold, reducers
from opdsl.lower.saved_values import save_slow_values, save_tests_of_scans
from opdsl.lower.shared_reductions import reduce_in_two_steps
from opdsl.lower.stages import schedule
from opdsl.lower.steps import lower_body
from opdsl.lower.temporaries import Temporaries, reuse_temporaries
from opdsl.model import FUNCTIONS, Instance, Op, expand_definitions

__all__ = ["Fold", "Launch", "kernel", "launches", "lower", "reducers"]

_MOST_UNSHARED_TEMPORARIES = 16


def lower(
    op: Op,
    instance: Instance,
    *,
    unroll: Collection[str] = (),
    fuse: bool = False,
    adds_in_order: bool = False,
    pack: bool = False,
) -> kernel.Kernel:
    """Lowers one instance of an op that has a body.

    Short constant axes are unrolled where the body slices them, and so are those in `unroll`. `fuse` is for a
    back end that has `PartialSums` and `SortedScatter`, reduces a `Scan` in its own stage, and skips a
    needless `Copy`: it gets fewer passes over memory. `adds_in_order` is for one that does a `Scatter`'s
    additions in the same order on every run: those to f32 and f64 then need no sort. `pack` gives each large
    table a packed `Copy`, for calls in which it is transposed.
    """
    if op.body is None:
        raise ValueError(f"`{op.name}` has no body to lower")
    # No step stands for these two, or for a reduction that has a definition.
    op = expand_definitions(op, keep=FUNCTIONS.keys() - {"clamp", "detach"})
    temporaries = Temporaries(op)
    graph = Graph(op, instance, temporaries, fuse=fuse, adds_in_order=adds_in_order)
    lower_body(graph, unroll)
    steps, stores = mark_approximate(graph)
    phases = split_into_phases(Phase(steps, stores), temporaries)
    if fuse and len(phases) == 1:
        for improve in (save_slow_values, reduce_in_two_steps, save_tests_of_scans, sum_across_rows):
            steps, stores = improve(steps, stores, temporaries)
        phases = [Phase(steps, stores)]
    stages = tuple(stage for phase in phases for stage in schedule(*phase, temporaries, fuse=fuse))
    if pack:
        stages = pack_tables(stages, temporaries)
    lowered = kernel.Kernel(
        op, instance, tuple(temporaries.by_name.values()), stages, tuple(temporaries.axes)
    )
    is_long = len(phases) > 1 or len(lowered.temporaries) > _MOST_UNSHARED_TEMPORARIES
    return reuse_temporaries(lowered) if is_long else lowered
