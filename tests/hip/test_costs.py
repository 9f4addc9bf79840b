"""What calls of real sizes cost, as far as sim can tell: launches, traffic, and kernels to compile."""

import functools
import re

import pytest

from benchmarks.suites import Selection
from opdsl.runtime.binding import bind
from opdsl_emitters.hip.targets.planning import Planner
from opdsl_emitters.hip.targets.simulated_gpu import SimulatedGpu
from tests.hip.plans import compiled_kernels, launch_count

GPUS = {"MI300X": (SimulatedGpu(304, 64 << 10), 64), "H200": (SimulatedGpu(132, 227 << 10), 32)}
MOST_KERNELS_PER_LAUNCH = 8
SEVERAL_LAUNCHES = {"count_tokens": 3, "sort_by_expert": 16, "renormalize_top_p": 2, "add_rows": 8}
"""Any other serving op takes one, or two where few long rows are split."""

# By body, bounds on its sectors over the least, in any layout, and on its passes over an input.
BODIES = {
    "blend": (1.3, 1),
    "swap_and_add": (1.3, 1),
    "amax_outer": (1.3, 1),
    "norm_alternate": (1.3, 1),
    "log_softmax": (1.3, 2),
    "standardize_outer": (1.3, 2),
    "norm_gradient": (1.3, 2),
    "both_ways": (1.3, 1),
    "complex_square": (1.3, 1),
    "difference": (1.3, 2),
    "shuffle_rows": (1.3, 1),
    "cumsum_inner": (1.3, 2),
    "argmin_middle": (1.3, 1),
}


@functools.cache
def planner(gpu):
    return Planner(*GPUS[gpu])


@functools.cache
def cases_of(suite):
    return list(Selection([suite]).cases().values())


def call_of(case, gpu):
    return bind(case.op, planner(gpu), (), case.layouts())


SERVING = sorted({case.op_name for case in cases_of("serving")})


@pytest.mark.parametrize("name", SERVING)
def test_launches_of_a_serving_op(name):
    for case in (each for each in cases_of("serving") if each.op_name == name):
        for gpu in GPUS:
            plan = planner(gpu).explain(call_of(case, gpu))
            is_split = bool(re.search(r"in each of \d+ workgroups", plan))
            assert 1 <= launch_count(plan) <= SEVERAL_LAUNCHES.get(name, 1 + is_split), plan


@pytest.mark.parametrize("name", [*SERVING, *BODIES])
def test_few_kernels_are_compiled_for_a_launch(name):
    case = next(each for each in cases_of("serving") + cases_of("survey") if each.op_name == name)
    kernels = compiled_kernels(planner("H200").prepare(case.op, case.instance()))
    assert kernels
    for stages in kernels:
        assert sum(not stages.keys().isdisjoint(each) for each in kernels) <= MOST_KERNELS_PER_LAUNCH
