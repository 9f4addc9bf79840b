"""Writes that are turned round into gathers, so that they need neither a sort nor a stage of their own."""

import functools
from collections import Counter

import pytest

from opdsl.grad import derivative
from opdsl.lower import kernel as k
from opdsl.lower import lower
from tests.lower.test_against_reference import FUSED, check
from tests.support.random_ops import model_of, op_of

ROWS = "(g: f32[m, n], w: f32[k: 3], by: i32 = 2) -> (out: f32[m, n])"
HALVED = "(g: bf16[h, w]) -> (out: bf16[y: (size(h) + 1) // 2, z: size(w) // 3])"
TURNED = {
    "a window": f"{ROWS} {{ out[n = index(n) + index(k) - 1] += g * w }}",
    "a window with a stride": f"{ROWS} {{ out[n = 2 * index(n) + index(k) - 1] += g * w }}",
    "a window that skips": f"{ROWS} {{ out[n = 5 * index(n) + index(k) + by] += g }}",
    "a window that goes back": f"{ROWS} {{ out[n = 40 - 3 * index(n) + index(k)] += g * w }}",
    "a long window with a long stride": """(g: f32[m, k: 19], x: f32[n]) -> (out: f32[n]) {
        out[n = 6 * index(m) + index(k) - 7] += g * x[n = 6 * index(m) + index(k) - 7] }""",
    "a window of two steps": """(g: f32[y, z], w: f32[i: 3, j: 5], x: f32[h, n]) -> (out: f32[h, n]) {
        out[h = index(y) - index(i), n = 3 * index(z) + index(j) - 2] += g * w * index(j) }""",
    "a late window": f"{ROWS} {{ out[n = index(n) + 1] = -g  out[n = index(n) - index(k)] += g * w }}",
    "a roll": f"{ROWS} {{ out[n = (index(n) + by) % size(n)] += g }}",
    "a roll of both axes": f"""{ROWS} {{
        out[m = (index(m) - 3) % size(m), n = (index(n) + size(n) // 2) % size(n)] = g }}""",
    "a swap": f"{ROWS} {{ out[n = index(n) ^ by] += g }}",
    "swaps of each row": f"{ROWS} {{ out[n = index(m) + index(k) ^ index(n)] += g * w }}",
    "a shear": f"{ROWS} {{ out[n = (index(n) - index(m)) % size(n)] = g }}",
    "a rolled window": f"{ROWS} {{ out[n = (index(n) + index(k)) % size(n)] += g * w }}",
    "repeats": f"{HALVED} {{ out[y = index(h) // 2, z = (index(w) - 2) // 3] += g }}",
    "repeats from the end": f"{ROWS} {{ out[n = (size(n) - index(n)) // 2] += g }}",
    "a few positions": """(g: f32[t, k: 3], at: i32[t, k], x: f32[t, e]) -> (out: f32[t, e]) {
        let z = zeros(f32, (t, e))  z[e = at] += g  out = x * z }""",
    "two of four": """(v: f16[m, (g, k: 2)], meta: u8[m, g]) -> (out: f16[m, (g, i: 4)]) {
        out[i = meta >> 3 * index(k) & 7] = v }""",
    "a few positions of a short result": """(g: f32[t, k: 3], at: i32[t, k]) -> (out: f32[t, e: 8]) {
        out[e = at] += g }""",
    "a long window along the last axis": """(g: f32[m, n], w: f32[k: 31]) -> (out: f32[m, n]) {
        out[n = index(n) + index(k) - 15] += g * w }""",
    "pieces of a row": """(x: f16[m, a], z: f16[m, c])
        -> (out: f16[m, n: size(a) + size(c)]) { out[n = size(a) + index(c)] = z  out[n = index(a)] = x }""",
}
SCATTERED = {
    "a roll by any i64": "(g: f32[n], by: i64) -> (out: f32[n]) { out[n = (index(n) + by) % size(n)] += g }",
    "a longer source": "(g: f32[m], x: f32[n]) -> (out: f32[n]) { out[n = (index(m) + 1) % size(n)] += g }",
    "a Gray code": f"{ROWS} {{ out[n = index(n) ^ index(n) >> 1] += g }}",
    "a shorter period": f"{ROWS} {{ out[n = index(n) % 2] += g }}",
    "a roll with a stride": f"{ROWS} {{ out[n = 2 * index(n) % size(n)] += g }}",
    "many repeats": f"{ROWS} {{ out[m = index(m) // 8, n = index(n) // 4] += g }}",
    "a few positions of a result": """(g: f32[t, k: 3], at: i32[t, k], x: f32[t, e]) -> (out: f32[t, e]) {
        out[e = at] += g }""",
}


def lowered_stores(source):
    (op,) = model_of(f"op f{source}").ops
    check(op, 25, elements=60, lowering=FUSED)
    return [store for stage in FUSED(op, next(op.instances())).stages for store in stage.stores]


@pytest.mark.parametrize("name", TURNED)
def test_a_write_becomes_one_plain_store(name):
    assert [type(store) for store in lowered_stores(TURNED[name])] == [k.Store]


def test_the_slices_of_a_short_result_share_their_comparisons():
    op = op_of(f"op f{TURNED['two of four']}")
    lowering = functools.partial(FUSED, unroll="ik")
    check(op, 25, elements=60, lowering=lowering)
    (stage,) = lowering(op, next(op.instances())).stages
    assert [store.access.fixed for store in stage.stores] == [(("i", place),) for place in range(4)]


@pytest.mark.parametrize("name", SCATTERED)
def test_any_other_stays_a_scatter(name):
    assert any(isinstance(store, k.Scatter) for store in lowered_stores(SCATTERED[name]))


@pytest.mark.parametrize("name", [name for name in TURNED if "window" in name])
def test_a_short_window_is_written_out(name):
    (op,) = model_of(f"op f{TURNED[name]}").ops
    assert [stage.inner for stage in FUSED(op, next(op.instances())).stages] == [()]


@pytest.mark.parametrize(("length", "stride", "windows"), [(3, 2, 4), (3, 1, 9), (4, 3, 4), (5, 2, 9)])
def test_the_derivative_of_a_pooling_reads_each_window_of_an_element_once(length, stride, windows):
    (pool,) = (
        model_of(f"""op pool(x: f32[h, w]) -> (out: f32[y: size(h) // {stride}, z: size(w) // {stride}]) {{
        let i = axis({length})
        let j = axis({length})
        out = amax(x[h = {stride} * index(y) + index(i) - 1, w = {stride} * index(z) + index(j) - 1], (i, j))
    }}""").ops
    )
    op = derivative(pool, "pool_backward", pool.span)
    check(op, 25, elements=200, lowering=FUSED)
    last = lower(op, next(op.instances()), unroll="ij", fuse=True).stages[-1]
    reads = Counter(step.access.tensor for step in last.steps if isinstance(step, k.Load | k.Gather))
    assert not last.inner
    assert reads.pop("x") == 1
    assert list(reads.values()) == [windows, windows]


def test_a_value_is_not_stored_for_a_window_that_slides_along_one_axis():
    (conv,) = model_of("""op conv(x: f32[c, t], w: f32[c, k: 4]) -> (out: f32[c, t]) {
        out = tanh(sum(x[t = index(t) + index(k) - 3] * w, k))
    }""").ops
    op = derivative(conv, "conv_backward", conv.span)
    check(op, 25, elements=200, lowering=FUSED)
    stages = lower(op, next(op.instances()), unroll="k", fuse=True).stages
    reads = {
        step.access.tensor for stage in stages for step in stage.steps if isinstance(step, k.Load | k.Gather)
    }
    assert reads <= {each.name for each in op.inputs}


def test_a_costly_term_is_stored_for_a_window_whose_many_taps_lie_apart():
    (norm,) = model_of("""op norm(x: f32[c, p]) -> (out: f32[c, p]) {
        let i = axis(5)
        out = x * rsqrt(1 + sum((x * x)[c = index(c) + index(i) - 2], i))
    }""").ops
    op = derivative(norm, "norm_backward", norm.span)
    check(op, 25, elements=200, lowering=FUSED)
    stages = lower(op, next(op.instances()), unroll="i", fuse=True).stages
    assert sum(getattr(step, "function", "") == "rsqrt" for stage in stages for step in stage.steps) <= 2


def test_a_window_of_a_window_reads_each_position_once():
    (op,) = model_of("""op f(x: f32[t]) -> (out: f32[t]) {
        let d = x[t = index(t) + 1] - x[t = index(t) - 1]
        out = d[t = index(t) + 2] + d[t = 1 + index(t)] + d[t = index(t) - 1] + d
    }""").ops
    check(op, 25, lowering=FUSED)
    (stage,) = FUSED(op, next(op.instances())).stages
    assert sum(isinstance(step, k.Load | k.Gather) for step in stage.steps) == 6


def test_the_weights_of_a_large_window_are_summed_in_a_stage_of_their_own():
    op = op_of("""op f(x: f32[n, c, h, w], k: f32[c, i: 5, j: 5]) -> (out: f32[n, c, h, w]) {
        out = sum(x[h = index(h) + index(i) - 2, w = index(w) + index(j) - 2] * k, (i, j)) }""")
    backward, lowering = derivative(op, "g", op.span), functools.partial(FUSED, unroll="j")
    check(backward, 8, elements=60, lowering=lowering)
    stages = lowering(backward, next(backward.instances())).stages
    assert [(stage.inner, len(stage.stores)) for stage in stages] == [(("i",), 1), (("n", "h", "w"), 5)]


@pytest.mark.parametrize(
    ("value", "temporaries"), [("tanh(sum({} * w, k))", 1), ("amax({} + w, k)", 2), ("sum({} * w, k)", 0)]
)
def test_the_derivative_of_a_long_window_stores_only_what_its_taps_share(value, temporaries):
    value = value.format("x[n = index(n) + index(k) - 9]")
    op = op_of(f"op f(x: f32[m, n], w: f32[k: 19]) -> (out: f32[m, n]) {{ out = {value} }}")
    backward, lowering = derivative(op, "g", op.span), functools.partial(FUSED, unroll="k")
    check(backward, 6, elements=60, lowering=lowering)
    assert len(lowering(backward, next(backward.instances())).temporaries) == temporaries
