"""Small tensors beside large ones: scales of groups, inputs that are read again, and small first stages."""

import pytest

from opdsl.model import DType
from opdsl.runtime.binding import bind
from opdsl.runtime.target import TensorLayout
from opdsl.verify.memory import lay_out
from tests.hip.machines import case_of, simulated
from tests.hip.plans import launch_count
from tests.hip.test_costs import planner
from tests.support.random_ops import model_of

OPS = model_of("""
op scaled(x: bf16[m, k], scale: f32[m, g], group: i32) -> (out: bf16[m, k]) {
    out = x * scale[g = index(k) // group] + scale[g = index(k) // (size(k) // size(g))]
}
op blocks(x: bf16[m, k], block: i32) -> (out: bf16[m, k]) { out = x * (index(k) // block <= index(m)) }
op biased(x: f32[b, h, k], bias: f32[h, k]) -> (out: f32[b, h, k]) { out = x + bias }
op peak(x: f32[b, h, k], bias: f32[h, k]) -> (out: f32[b, h]) { out = amax(x + bias, k) }
op gaps(x: f32[b, n]) -> (out: f32[b, i: size(n), j: size(n)]) {
    let s = cumsum(x, n)
    out = s[n = index(i)] - s[n = index(j)]
}
""")
REORDERED = "keeps a broadcast input in the cache"


@pytest.mark.parametrize(
    ("group", "groups", "is_aligned"),
    [(16, 6, True), (8, 3, True), (12, 6, False), (16, 8, False), (0, 6, False), (-8, 6, False)],
)
def test_a_chunk_finds_its_group_once_if_it_lies_within_one(machine, group, groups, is_aligned):
    plan = machine.check(case_of(OPS.op("scaled"), "", x=(5, 96), scale=(5, groups), group=group))
    assert ("kernel: aligned" in plan) == is_aligned, plan
    assert plan.count("scale[g]: once per chunk") == 2 * is_aligned, plan


def test_a_quotient_that_picks_nothing_may_change_within_a_chunk(machine):
    assert "kernel: aligned" in machine.check(case_of(OPS.op("blocks"), "", x=(5, 96), block=12))


@pytest.mark.parametrize("name", ["biased", "peak"])
@pytest.mark.parametrize(("heads", "is_reordered"), [(4096, True), (16, False)])
def test_a_large_input_is_read_again_while_the_cache_has_it(name, heads, is_reordered):
    x = TensorLayout(DType.F32, (8, heads, 1024), (heads * 1028, 1028, 1))
    bias = TensorLayout(DType.F32, (heads, 1024), (1024, 1))
    plan = planner("H200").explain(bind(OPS.op(name), planner("H200"), (x, bias), {}))
    assert (REORDERED in plan) == is_reordered, plan


@pytest.mark.parametrize("name", ["biased", "peak"])
@pytest.mark.parametrize("wave_size", [32, 64])
def test_loops_in_that_order(name, wave_size):
    case = case_of(OPS.op(name), "", x=lay_out((3, 37, 12), padding={2: 4}), bias=(37, 12))
    assert simulated(wave_size).check_schedules(case, REORDERED, range(1, 100), 12) == 12


@pytest.mark.parametrize("shape", [(40, 64), (700, 16), (2500, 4)])
@pytest.mark.parametrize("wave_size", [32, 64])
def test_a_small_stage_leaves_waves_idle_that_the_next_one_needs(wave_size, shape):
    assert launch_count(simulated(wave_size).check(case_of(OPS.op("gaps"), "", x=shape))) == 1
