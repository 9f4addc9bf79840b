"""Gathers from large tables: through tiles, from packed copies, and which of those a call gets."""

import itertools

import pytest

from opdsl.model import DType
from opdsl.runtime.binding import bind
from opdsl.runtime.target import TensorLayout
from tests.hip.machines import simulated
from tests.hip.plans import launch_count
from tests.hip.test_costs import GPUS, planner
from tests.hip.test_random import SCALE
from tests.support.random_cases import random_cases
from tests.support.random_ops import model_of

OPS = model_of("""
op rows(x: f16[r, n], at: i64[m]) -> (out: f16[m, n]) { out = x[r = at] }
op columns(x: u8[..., n], y: u8[..., n]?, at: i32[m]) -> (out: u8[..., m]) {
    out = x[n = at] + x[n = at + 1] + (y ?? 3)[n = at] + x[n = 0]
}
op along(x: f64[m, n], at: i32[m, k]) -> (out: f64[m, k], total: f64[m]) {
    out = x[n = at]
    total = sum(x[n = at], k)
}
op added(x: f32[m, n], at: i32[m], w: f32[r]) -> (out: f32[r, n]) { out[r = at] += x }
op two_stages(x: i32[m, n], at: i32[m, k]) -> (picked: i32[m, k, n], doubled: i32[m, n]) {
    picked = x[m = at]
    doubled = 2 * x
}
""")
THROUGH_TILES = {"rows": "x[r]", "columns": "x[n]", "along": "x[n]"}
PACKED = ("rows", "columns", "added", "two_stages")


@pytest.mark.parametrize("op", OPS.ops, ids=lambda op: op.name)
def test_random_layouts(op):
    cases = (random_cases(op, size, 18 * SCALE, elements=size, negative_strides=True) for size in (300, 3000))
    plans = ""
    for number, case in enumerate(itertools.chain(*cases)):
        machine = simulated(64 if number % 2 else 32)
        with machine.drawing_schedules(1 + number):
            plans += machine.check(case)
    assert ("store x_copy" in plans) == (op.name in PACKED)
    if op.name in THROUGH_TILES:
        assert f"load {THROUGH_TILES[op.name]}: in vectors, through shared memory" in plans


@pytest.mark.parametrize("gpu", GPUS)
@pytest.mark.parametrize(
    ("rows", "picks", "is_transposed", "launches", "kernel"),
    [
        (50000, 50000, False, 1, "aligned"),
        (50000, 50000, True, 2, "aligned"),
        (50000, 2000, True, 1, ""),
        (128, 4096, True, 1, "staged"),
    ],
)
def test_a_table_is_packed_only_if_it_is_transposed_long_and_mostly_read(
    gpu, rows, picks, is_transposed, launches, kernel
):
    table = TensorLayout(DType.F16, (rows, 2048), (1, rows) if is_transposed else (2048, 1))
    call = bind(OPS.op("rows"), planner(gpu), (table, TensorLayout(DType.I64, (picks,), (1,))), {})
    plan = planner(gpu).explain(call)
    assert launch_count(plan) == launches, plan
    assert f"kernel: {kernel}" in plan.partition("stage 2")[2], plan
    assert ("workspace: 0 bytes" in plan) == (launches == 1)
