"""What calls of real sizes cost, as far as sim can tell: launches, traffic, and kernels to compile."""

import collections
import functools
import itertools
import math
import re
import statistics

import pytest

from benchmarks.suites import Selection
from opdsl.model import DType
from opdsl.runtime.binding import bind
from opdsl.runtime.target import TensorLayout
from opdsl_emitters.hip.targets.counting import SECTOR_BYTES, WORKSPACE, Kind
from opdsl_emitters.hip.targets.planning import Planner
from opdsl_emitters.hip.targets.simulated_gpu import SimulatedGpu
from tests.hip.plans import compiled_kernels, launch_count
from tests.support.random_ops import op_of
from tests.support.toolchains import QUICK_SIM

GPUS = {"MI300X": (SimulatedGpu(304, 64 << 10), 64), "H200": (SimulatedGpu(132, 227 << 10), 32)}
MOST_KERNELS_PER_LAUNCH = 8
SEVERAL_LAUNCHES = {"count_tokens": 3, "sort_by_expert": 16, "renormalize_top_p": 2, "add_rows": 6}
"""Any other serving op takes one, or two where few long rows are split."""

# The survey's bodies, each with the most passes that it may make over an input.
BODIES = {
    **dict.fromkeys(["blend", "swap_and_add", "both_ways", "complex_square", "shuffle_rows"], 1),
    **dict.fromkeys(["amax_outer", "norm_alternate", "argmin_middle"], 1),
    **dict.fromkeys(["log_softmax", "standardize_outer", "norm_gradient", "cumsum_inner", "difference"], 2),
}
# These serving ops move each byte once. The others have windows, several sweeps or lists.
STREAMING = (
    *("write_cache", "rope_and_cache", "partial_rope", "join_keys", "greedy", "sample", "top_tokens"),
    *("keep_top_p", "gated_recurrence", "chunk_cumsum", "quantize_mxfp4", "dequantize_mxfp4", "dropout_add"),
)


@functools.cache
def planner(gpu):
    return Planner(*GPUS[gpu], QUICK_SIM)


@functools.cache
def cases_of(suite):
    return list(Selection([suite]).cases().values())


def call_of(case, gpu):
    return bind(case.op, planner(gpu), (), case.layouts())


def survey_op(name):
    return next(each.op for each in cases_of("survey") if each.op_name == name)


def plan_of(op, *layouts):
    return planner("H200").explain(bind(op, planner("H200"), layouts, {}))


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


@pytest.mark.parametrize("gpu", GPUS)
@pytest.mark.parametrize("name", STREAMING)
def test_traffic_of_a_serving_op(name, gpu):
    case = next(each for each in cases_of("serving") if each.op_name == name)
    traffic = planner(gpu).traffic(call_of(case, gpu))
    assert 0.95 < traffic.over_least < 1.15, f"\n{traffic}"


def unavoidable_sectors(layout):
    """Those that a view touches, on average over where it starts: gaps share sectors with its elements."""
    spans = sorted((s, n) for s, n in zip(layout.strides, layout.shape, strict=True) if s and n > 1)
    size, bounds = layout.dtype.size, []
    for taken in range(len(spans) + 1):
        run = 1 + sum(stride * (extent - 1) for stride, extent in spans[:taken])
        runs = math.prod(extent for _, extent in spans[taken:])
        bounds.append(runs * ((run - 1) * size / SECTOR_BYTES + 1))
    return min(bounds)


@pytest.mark.parametrize("name", BODIES)
def test_traffic_of_a_survey_body(name):
    """Its cases have odd and huge extents, and permuted, sliced, broadcast and misaligned layouts."""
    excesses = []
    for case, gpu in itertools.product(cases_of("survey"), GPUS):
        if case.op_name != name:
            continue
        traffic = planner(gpu).traffic(call := call_of(case, gpu))
        passes, shown = collections.Counter(), f"{case.name} on {gpu}\n{traffic}"
        largest = max(flow.needed_bytes for flow in traffic.flows if flow.tensor != WORKSPACE)
        for flow in traffic.flows:
            if flow.tensor != WORKSPACE and not flow.is_cached and 2 * flow.needed_bytes > largest:
                passes[flow.tensor, flow.kind] += flow.passes
        for (_, kind), count in passes.items():
            assert 0.8 < count < 1.25 * (BODIES[name] if kind is Kind.READ else 1), shown
        # A small call does better to spread over the GPU than to save sectors.
        is_large = traffic.least_sectors * SECTOR_BYTES > 16e6
        if is_large:
            excesses.append(traffic.sectors / sum(map(unavoidable_sectors, call.tensors.values())))
            assert excesses[-1] < 6, shown
    assert statistics.geometric_mean(excesses) < 1 + 0.6 * BODIES[name]


@pytest.mark.parametrize("shape", [(16, 1 << 20), (31, 268576), (96, 170176)])
def test_a_work_item_of_a_split_scan_has_few_earlier_parts_to_read(shape):
    plan = plan_of(survey_op("cumsum_inner"), TensorLayout(DType.F32, shape, (1, shape[0])))
    team, parts = map(int, re.search(r"(\d+) work-items in each of (\d+)", plan).groups())
    assert parts / team < 100, plan


def test_records_of_more_than_a_vector_are_stored_through_tiles():
    source = """op f(x: f32[n, c: 4]) -> (y: f32[n, r: 3, c]) {
        y[r = 0] = x  y[r = 1] = -x  y[r = 2] = x / sum(x, c) }"""
    assert "kernel: staged" in plan_of(op_of(source), TensorLayout(DType.F32, (1 << 21, 4), (4, 1)))


def test_neighbouring_lanes_store_a_short_row_that_is_scattered():
    """From a tile, each store of a wave would touch as many sectors as it has lanes."""
    rows = 1 << 22
    x, out = (TensorLayout(DType.F16, (rows, 3), (pitch, 1)) for pitch in (3, 67))
    source = "op f(x: f16[m, n], to: i64[m], mut out: f16[m, n]) { out[m = to] = x }"
    assert "kernel: flexible" in plan_of(op_of(source), x, TensorLayout(DType.I64, (rows,), (1,)), out)


@pytest.mark.parametrize("width", [8, 32, 128])
def test_the_partial_sums_of_narrow_rows_are_few_enough_for_one_launch(width):
    x = TensorLayout(DType.BF16, ((1 << 23) // width, width), (width, 1))
    plan = plan_of(survey_op("norm_gradient"), x, x)
    blocks, sums = (int(re.search(each, plan)[1]) for each in (r"(\d+) workgroups", r"partial sums: (\d+)"))
    assert (launch_count(plan), sums) == (2, blocks), plan


@pytest.mark.parametrize("rows", [1, 9, 4096])
def test_stages_share_a_launch_only_if_that_fills_the_gpu(rows):
    source = """op f(x: f32[m, a], y: f32[m, b]) -> (out: f32[m, n: size(a) + size(b)]) {
        out[n = index(a)] = x  out[n = size(a) + index(b)] = -y }"""
    length = 1 << 22 if rows < 132 else 4096
    half = TensorLayout(DType.F32, (rows, length), (length, 1))
    plan = plan_of(op_of(source), half, half)
    assert min(map(int, re.findall(r"(\d+) workgroups of", plan))) >= 132, plan
    assert launch_count(plan) == (1 if rows > 132 else 2)


@pytest.mark.parametrize("shape", [(73, 50261), (45, 100003)])
def test_rows_are_not_cut_out_of_step_where_other_tensors_lie_across_them(shape):
    """With each odd row of the result cut where it is aligned, lanes would share no line of the others."""
    turned = TensorLayout(DType.F16, shape, (1, shape[0]))
    plan = plan_of(survey_op("both_ways"), turned, turned)
    assert "cut where memory is aligned" not in plan


@pytest.mark.parametrize(
    ("rows", "length", "least"), [(1024, 32768, 256), (2048, 16384, 128), (64, 196608, 512)]
)
def test_a_cutoff_has_a_team_whose_first_turn_is_a_fair_sample(rows, length, least):
    source = "op f(x: bf16[m, n]) -> (y: bf16[m, n]) { y = x * (x >= cutoff(x, 1, n, 50)) }"
    plan = plan_of(op_of(source), TensorLayout(DType.BF16, (rows, length), (length, 1), 0))
    assert int(re.search(r"per row: (\d+)", plan)[1]) >= least
