"""Which short axes one work-item takes whole."""

import pytest

from opdsl.model import Instance
from opdsl_emitters.hip.instance import instance_text
from opdsl_emitters.hip.unrolling import axes_to_unroll
from tests.support.random_ops import op_of

SCALES = "(x: bf16[m, (c: 4, k: {})]) -> (s: f32[m, c], q: f16[m, (c, k)]) {{ s = amax(x, k)  q = x / s }}"
WINDOW = (
    "(x: f16[c, t{0}], w: f16[i: {1}]) -> (y: f16[{2}]) {{ y = sum(x[t = index(t) + index(i)] * w, {3}) }}"
)
POOL = """(x: f16[c, t], starts: i32[u]) -> (y: f16[c, u]) {{
    let i = axis(16)  y = sum(x[t = {} + index(i)], i) }}"""
ROUTER = "(x: f32[t, e: {0}], y: f32[t, e{2}]) -> (z: f32[t, k: {1}{2}]) {{ z = y[e = argtopk(x, e, k)] }}"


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
        (WINDOW.format("", 31, "c, t", "i"), "i"),
        (WINDOW.format("", 33, "c, t", "i"), ""),
        (WINDOW.format(": 28", 7, "c, t", "i"), "i"),
        (WINDOW.format(": 28", 12, "c, i", "t"), "i"),
        (WINDOW.format("", 12, "t, i", "c"), ""),
        (POOL.format("4 * index(u) - size(i)"), "i"),
        (POOL.format("16 * index(u)"), ""),
        (POOL.format("(index(u) << 4)"), ""),
        (POOL.format("index(u) * size(i)"), ""),
        (POOL.format("starts"), ""),
        ("(x: f16[t], w: f16[i: 9, t]) -> (y: f16[t]) { y = sum(x[t = index(t) + index(i)] * w, i) }", ""),
        ("(x: f32[t]) -> (y: f32[t]) { let i = axis(25)  y = sum(x[t = index(t) + index(i)], i) }", "i"),
        (
            "(x: f32[i, j: 32], b: f32[r]) -> (y: f32[i]) { y = amax(x + b[r = index(i) - index(j)], j) }",
            "",
        ),
        ("(x: f32[m, i: 8, j: 8]) -> (y: f32[m, i, j]) { y = cumsum(cumsum(x, i), j) }", ""),
        (ROUTER.format(16, 4, ""), "ek"),
        (ROUTER.format(17, 4, ""), ""),
        (ROUTER.format(16, 9, ""), ""),
        (ROUTER.format(16, 4, ", d"), ""),
        ("(x: f32[m, e: 8]) -> (y: f32[m, e]) { y = cumsum(x, e) }", "e"),
        ("(x: f32[m, e: 8]) -> (y: f32[m, e]) { y = cumsum(cumsum(x, e), m) }", ""),
        ("(x: f32[m, e: 16]) -> (y: f32[m, e]) { y = min(x, cutoff(x, 1, e, 8)) }", "e"),
        ("(x: f16[m, n], t: f32[c: 15]) -> (y: u8[m, n]) { y = sum(x > t, c) }", "c"),
        ("(x: f16[n], t: f32[c: 15]) -> (y: u8[n]) { y = sum(x > t, c) }", "c"),
        ("(x: f16[m, n], t: f32[c: 15, n]) -> (y: u8[m, n]) { y = sum(x > t, c) }", ""),
        ("(x: f16[m, n], t: f32[c: 15]) -> (y: i64[m]) { y = argmin(sum(abs(x - t), n), c) }", ""),
    ],
)
def test_axes_to_unroll(text, axes):
    assert axes_to_unroll(op_of(f"op f{text}")) == set(axes)


def test_long_windows_stay_loops_if_their_taps_would_be_too_many_operands():
    sums = " + ".join(f"sum({x}[t = index(t) + index(i)] * {w}, i)" for x, w in ("xu", "yv", "zw"))
    inputs = "x: f16[c, t], y: f16[c, t], z: f16[c, t], u: f16[i: 31], v: f16[i], w: f16[i], at: i32[c]"
    op = op_of(f"op f({inputs}) -> (out: f32[c, t]) {{ out[c = at] += {sums} }}")
    assert axes_to_unroll(op) == {"i"}
    assert "Collective::sorts_terms" in instance_text(op, Instance(()), "")
