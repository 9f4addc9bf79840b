"""Which short axes one work-item takes whole."""

import pytest

from opdsl_emitters.hip.unrolling import axes_to_unroll
from tests.support.random_ops import op_of

SCALES = "(x: bf16[m, (c: 4, k: {})]) -> (s: f32[m, c], q: f16[m, (c, k)]) {{ s = amax(x, k)  q = x / s }}"


@pytest.mark.parametrize(
    ("text", "axes"),
    [
        (SCALES.format(16), ""),
        (SCALES.format(128), "c"),
        ("(x: bf16[m, c: 4, k: 16]) -> (y: bf16[m, k, c]) { y = x }", "c"),
        (
            "(x: f16[(i, j: 8)], w: i32[n, i]) -> (y: f32[n]) { y = sum(x * (w >> 4 * index(j)), (i, j)) }",
            "j",
        ),
        ("(x: f16[c, p]) -> (y: f16[c, p]) { let i = axis(5)  y = sum(x[c = index(c) + index(i)], i) }", "i"),
        ("(x: f16[i: 8, n]) -> (y: f16[n]) { y = sum(x, i) }", ""),
    ],
)
def test_axes_to_unroll(text, axes):
    assert axes_to_unroll(op_of(f"op f{text}")) == set(axes)
