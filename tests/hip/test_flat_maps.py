"""Maps whose vectors run on from one row into the next, beside a value for each row."""

import pytest

from opdsl.verify.memory import lay_out
from opdsl.verify.samples import Data
from tests.hip.machines import case_of, simulated
from tests.hip.test_random import SCALE
from tests.support.random_cases import random_cases
from tests.support.random_ops import model_of

OPS = model_of("""
op scale(x: bf16[n, c, p], s: f32[c]) -> (out: bf16[n, c, p]) { out = x * s - index(n) * 3 % 2 }
op codes(x: i8[n, c, p], s: f64[n, c]?) -> (out: f64[n, c, p], low: u8[n, c, p]) {
    out = x * (s ?? 2)
    low = x + present(s)
}
op pairs(mut x: f16[n, c, (p, two: 2)], s: f16[c, two]) {
    x[two = 0] = x[two = 0] * s[two = 1] - x[two = 1]
    x[two = 1] = x[two = 0] + s[two = 0]
}
op table(x: f32[n, c, p], s: f32[n, c], w: f32[c, p]) -> (out: f32[n, c, p]) { out = x * s + w }
""")


@pytest.mark.parametrize(
    ("name", "tensors", "is_flat"),
    [
        ("scale", {"x": (4, 6, 49), "s": (6,)}, True),
        ("scale", {"x": (8, 1, 9), "s": (1,)}, True),
        ("scale", {"x": (3, 4, 1002), "s": lay_out((4,), steps={0: 3})}, True),
        ("scale", {"x": lay_out((3, 8, 13), padding={1: 8}), "s": (8,)}, True),
        ("scale", {"x": lay_out((3, 8, 13), padding={1: 1}), "s": (8,)}, False),
        ("scale", {"x": lay_out((4, 6, 49), shift=1), "s": (6,)}, False),
        ("scale", {"x": (3, 5, 49), "s": (5,)}, False),  # The last vector would end outside.
        ("scale", {"x": (4, 6, 5), "s": (6,)}, False),  # A chunk would lie in three rows.
        ("codes", {"x": (4, 4, 7), "s": (4, 4)}, True),
        ("pairs", {"x": (2, 6, 2 * 7), "s": (6, 2)}, True),
        ("table", {"x": (3, 4, 5), "s": (3, 4), "w": (4, 5)}, True),
        ("table", {"x": (4, 3, 5), "s": (4, 3), "w": (3, 5)}, False),
    ],
)
def test_it_needs_dense_vectors_in_at_most_two_rows(machine, name, tensors, is_flat):
    assert ("kernel: flat" in machine.check(case_of(OPS.op(name), "", Data.NORMAL, **tensors))) == is_flat


@pytest.mark.parametrize("op", OPS.ops, ids=lambda op: op.name)
def test_random_layouts(op):
    for case in random_cases(op, 0, 12 * SCALE):
        simulated(32).check(case)
