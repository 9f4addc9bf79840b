"""Slices along several short axes that lie side by side, and so are moved as one."""

import pytest

from opdsl.verify.memory import lay_out
from tests.hip.machines import case_of, simulated
from tests.hip.test_random import SCALE
from tests.support.random_cases import random_cases
from tests.support.random_ops import model_of

OPS = model_of("""
op hadamard(x: bf16[m, (g, a: 2, b: 2, c: 2)]) -> (out: bf16[m, (g, a, b, c)]) {
    let p = x[c = 0] + x[c = 1] * (1 - 2 * index(c))
    let q = p[b = 0] + p[b = 1] * (1 - 2 * index(b))
    out = q[a = 0] + q[a = 1] * (1 - 2 * index(a))
}
op planes(x: i16[m, a: 2, b: 2, c: 2, d: 2, e: 2]) -> (out: i16[m, a, b, c, d, e]) {
    out = x[a = 0, b = 1] - x[c = 1, d = 0] + x[e = 0] * x
}
op route(x: f32[t, e: 16]) -> (best: f32[t, k: 6], at: i32[t, k]) { at = argtopk(x, e, k)  best = x[e = at] }
op conjugate(q: f32[m, n, c: 4], w: f32[m, n], at: i32[n], s: f16[m]?)
    -> (out: f32[m, n, c], real: f16[m, n]) {
    real = q[c = 0] * w[n = at]
    out = q[n = size(n) - 1 - index(n)] * (w[n = index(n) - 1] + w) - q[c = 0] * (s ?? 2)
}
op product(x: i32[..., i: 2, k: 3], y: i32[..., k, j: 4]) -> (out: i32[..., i, j]) {
    out = sum(x * y, k) - amax(x, (i, k))
}
op corners(x: u8[m, n, i: 3, one: 1, j: 2]) -> (out: u8[m, n, j, i]) {
    out = x[one = 0] - amax(x[one = 0], (i, j)) + amin(x[one = 0, i = 2, j = 1], n)
}
op pack(x: i32[m, (n, j: 8)]) -> (out: i32[m, n]) { out = sum((x & 15) << 4 * index(j), j) }
op outer(x: f32[n, i: 3], y: f16[n, j: 3]) -> (out: f32[n, i, j]) {
    out[i = 0] = y * x[i = 1]
    out[i = 1] = y - x[i = 2]
    out[i = 2] = y + x[i = 0]
}
op turn(x: f32[..., c: 3]) -> (out: f32[..., c]) {
    out = x[c = (index(c) + 1) % 3] - x[c = min(index(c), 1)]
}
""")


@pytest.mark.parametrize(
    ("name", "tensors", "is_aligned"),
    [
        ("hadamard", {"x": (5, 64)}, True),
        ("planes", {"x": (6, 2, 2, 2, 2, 2)}, True),
        ("route", {"x": (40, 16)}, True),
        ("pack", {"x": (5, 64)}, True),
        ("turn", {"x": (40, 3)}, True),
        ("product", {"x": (40, 2, 3), "y": (40, 3, 4)}, True),
        ("product", {"x": (40, 2, 3), "y": lay_out((40, 3, 4), order=[0, 2, 1])}, False),
        ("product", {"x": lay_out((40, 2, 3), padding={2: 1}), "y": (40, 3, 4)}, False),
    ],
)
def test_they_share_vectors_if_they_are_in_order(machine, name, tensors, is_aligned):
    plan = machine.check(case_of(OPS.op(name), "", **tensors))
    assert ("kernel: aligned" in plan and "one element at a time" not in plan) == is_aligned, plan


def test_a_record_that_fills_a_vector_is_a_chunk_by_itself(machine):
    plan = machine.check(case_of(OPS.op("conjugate"), "", q=(3, 9, 4), w=(3, 9), at=(9,), s=(3,)))
    assert "kernel: aligned" in plan, plan
    assert "store out: vectors of 4 (16 bytes)" in plan, plan


@pytest.mark.parametrize("op", OPS.ops, ids=lambda op: op.name)
def test_random_layouts(op):
    plans = ""
    for number, case in enumerate(random_cases(op, 0, 40 * SCALE, elements=150)):
        machine = simulated(64 if number % 2 else 32)
        with machine.drawing_schedules(1 + number):
            plans += machine.check(case)
    assert "kernel: staged" in plans
