"""Gathers from large tables: from packed copies, and which calls get those."""

import itertools

import pytest

from opdsl.api import lower
from opdsl.model import DType
from opdsl.runtime.binding import bind
from opdsl.runtime.target import TensorLayout
from tests.hip.machines import case_of, simulated
from tests.hip.plans import launch_count
from tests.hip.test_costs import GPUS, planner
from tests.hip.test_random import SCALE
from tests.support.random_cases import random_cases
from tests.support.random_ops import model_of, op_of

OPS = model_of("""
op rows(x: f16[r, n], at: i64[m]) -> (out: f16[m, n]) { out = x[r = at] }
op columns(x: u8[..., n], y: u8[..., n]?, at: i32[m]) -> (out: u8[..., m]) {
    out = x[n = at] + x[n = at + 1] + (y ?? 3)[n = at] + x[n = 0]
}
op pairs(x: i16[r, n, c: 2], at: i32[m]) -> (out: i16[m, n, c]) { out = x[r = at] }
op added(x: f32[m, n], at: i32[m], w: f32[r]) -> (out: f32[r, n]) { out[r = at] += x }
op two_stages(x: i32[m, n], at: i32[m, k]) -> (picked: i32[m, k, n], doubled: i32[m, n]) {
    picked = x[m = at]
    doubled = 2 * x
}
""")


@pytest.mark.parametrize("op", OPS.ops, ids=lambda op: op.name)
def test_random_layouts(op):
    cases = (random_cases(op, size, 18 * SCALE, elements=size, negative_strides=True) for size in (300, 3000))
    plans = ""
    for number, case in enumerate(itertools.chain(*cases)):
        machine = simulated(64 if number % 2 else 32)
        with machine.drawing_schedules(1 + number):
            plans += machine.check(case)
    assert "store x_copy: in vectors, through shared memory" in plans


@pytest.mark.parametrize("gpu", GPUS)
@pytest.mark.parametrize(
    ("rows", "picks", "is_transposed", "launches", "kernel"),
    [
        (50000, 50000, False, 1, "aligned"),
        (50000, 50000, True, 2, "aligned"),
        (50000, 2000, True, 1, ""),
        (16, 4096, True, 1, ""),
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


@pytest.mark.parametrize("gpu", GPUS)
@pytest.mark.parametrize(
    ("rows", "width", "threads"), [(4096, 6144, 512), (32768, 1024, 128), (4, 6144, 128)]
)
def test_large_workgroups_gather_from_many_long_rows(gpu, rows, width, threads):
    table = TensorLayout(DType.U8, (rows, width), (width, 1))
    call = bind(
        OPS.op("columns"), planner(gpu), (), {"x": table, "at": TensorLayout(DType.I32, (width,), (1,))}
    )
    assert f"workgroups of {threads} work-items" in planner(gpu).explain(call)


@pytest.mark.parametrize("gpu", GPUS)
def test_no_chunk_of_a_gather_lies_across_long_rows(gpu):
    op = op_of("op pick(x: f16[m, n], at: i64[k]) -> (out: f16[m, k]) { out = x[n = at] }")
    tensors = TensorLayout(DType.F16, (1024, 14336), (14336, 1)), TensorLayout(DType.I64, (14336,), (1,))
    plan = planner(gpu).explain(bind(op, planner(gpu), tensors, {}))
    assert ("workgroups of 512" in plan) != ("packing" in plan), plan


def test_large_workgroups_take_every_element(machine):
    op = op_of("op along(x: f32[m, n], at: u8[m, k]) -> (out: f32[m, k]) { out = x[n = 5 * at] }")
    rows = 4 * machine.compute_units + 1
    case = case_of(op, "", x=(rows, 1100), at=(rows, 1028))
    assert "workgroups of 512 work-items" in machine.check(case)


@pytest.mark.parametrize("position", ["index(j) // 2", "index(j) + starts", "(index(j) + 5) % size(n)"])
def test_positions_that_follow_an_index_need_no_copy(position):
    source = f"op f(x: f16[m, n], starts: i32[m]) -> (out: f16[m, j: size(n)]) {{ out = x[n = {position}] }}"
    (op,) = model_of(source).ops
    assert lower(op, next(op.instances()), pack=True).temporaries == ()


@pytest.mark.parametrize(("position", "copies"), [("index(n) + flow", 0), ("flow", 1)])
def test_neither_do_offsets_from_an_element_s_own_position(position, copies):
    (op,) = model_of(
        f"op f(x: f16[m, n], flow: i32[n]) -> (out: f16[m, n]) {{ out = x[n = {position}] }}"
    ).ops
    assert len(lower(op, next(op.instances()), pack=True).temporaries) == copies


@pytest.mark.parametrize(
    ("shape", "strides"), [((512, 32768), (32768, 1)), ((64, 512, 32768), (0, 32768, 1))]
)
def test_a_broadcast_table_is_not_packed(shape, strides):
    (op,) = model_of(
        "op bag(x: f16[..., c, n], at: i32[..., m]) -> (o: f16[..., c]) { o = sum(x[n = at], m) }"
    ).ops
    tensors = TensorLayout(DType.F16, shape, strides), TensorLayout(DType.I32, (64, 16384), (16384, 1))
    assert "packing" not in planner("H200").explain(bind(op, planner("H200"), tensors, {}))


def test_a_small_table_that_is_read_often_is_packed_through_tiles():
    tensors = TensorLayout(DType.F16, (64, 512), (1, 64)), TensorLayout(DType.I64, (50000,), (1,))
    plan = planner("H200").explain(bind(OPS.op("rows"), planner("H200"), tensors, {}))
    assert "packing\n    kernel: staged" in plan
