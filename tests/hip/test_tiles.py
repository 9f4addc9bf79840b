"""Staged kernels on random layouts, against the reference, under the tiles that the planner can draw."""

import itertools

import numpy as np
import pytest

from opdsl.grad import derivative
from opdsl.runtime.binding import bind
from tests.hip.machines import case_of, simulated
from tests.hip.test_random import SCALE
from tests.support.random_cases import random_cases
from tests.support.random_ops import model_of

OPS = model_of("""
op windows(x: f16[a, n]) -> (out: f16[a, m: size(n) // 2 + 1]) {
    out = x[n = 2 * index(m) - 1] + x[n = 2 * index(m)] + x[n = size(n) - 3 * index(m)]
}
op place(x: u8[a, n], mut y: u8[a, m]) { y[m = index(n) + 3] = x + 1 }
op pairs(x: f64[m, (n, part: 2)], w: f64[n]?, order: i32[m]) -> (out: f64[(n, part), m]) {
    out[part = 0] = x[part = 1] * (w ?? 1)
    out[part = 1] = x[m = order, part = 0] + index(n)
}
op shifted_rows(x: i32[a, h, w], b: i32[a]) -> (total: i32[a], best: i64[a]) {
    total = sum(x[w = index(w) + 2] * x[a = index(a) - 1] + x, (h, w)) + b[a = index(a) + 1]
    best = argmax(x, (h, w))
}
""").ops
TWO_SUMS, ABSENT_WINDOW = model_of("""
op two_sums(x: f32[a, n], y: f32[a, n]) -> (out: f32[a, n], first: f32[n], second: f32[n]) {
    first = sum(x, a)
    let shifted = y - amax(amax(x, n), a)
    out = shifted - amin(shifted, n)
    second = sum(shifted, a)
}
op absent_window(x: f32[a, n], y: f32[a, n]?) -> (out: f32[a, n]) {
    out = x + (y ?? 1)[n = index(n) + 1] + (y ?? 2)
}
""").ops
(SCAN,) = model_of(
    "op scan(a: f32[m, n], b: f32[m, n]) -> (out: f32[m, n]) { out = linear_scan(a, b, n) }"
).ops
SCAN_GRADIENT = derivative(SCAN, "scan_backward", SCAN.span)


@pytest.mark.parametrize("op", OPS, ids=lambda op: op.name)
def test_random_layouts(op):
    cases = (random_cases(op, size, 12 * SCALE, elements=size, negative_strides=True) for size in (400, 4000))
    staged = 0
    for number, case in enumerate(itertools.chain(*cases)):
        machine = simulated(64 if number % 2 else 32)
        staged += machine.check_schedules(case, "kernel: staged", range(1 + 12 * number, 13 + 12 * number), 1)
    assert staged >= 12 * SCALE


def test_sums_across_rows_in_two_stages_keep_all_their_parts():
    machine = simulated(32)
    machine.check(case_of(TWO_SUMS, "", x=(3000, 33), y=(3000, 33)))
    for seed in range(1, 13):
        with machine.drawing_schedules(seed):
            machine.check(case_of(TWO_SUMS, "", x=(257, 8), y=(257, 8)))


def test_the_planner_weighs_a_row_in_very_many_parts():
    machine, x = simulated(32, schedule_seed=7), np.broadcast_to(np.float32(0), (2, 2**26))
    plan = machine.target.explain(bind(TWO_SUMS, machine.target, (x, x), {}))
    assert "kernel: wide" in plan


def test_a_window_over_an_absent_tensor():
    simulated(32).check(case_of(ABSENT_WINDOW, "", x=(5, 64)))


@pytest.mark.parametrize("length", [2, 8, 300])
def test_the_next_work_item_sees_a_restart_at_minus_zero(length):
    machine, zeros = simulated(32), np.full((7, length), -0.0, np.float32)
    for seed in range(1, 13):
        with machine.drawing_schedules(seed):
            gradient, _ = machine.function(SCAN_GRADIENT)(np.ones_like(zeros), zeros, zeros)
        assert np.signbit(gradient[:, 1:]).all()
