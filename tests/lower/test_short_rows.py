"""Selections, scans and gathers along a short constant axis, which need no stage of their own."""

import functools

import numpy as np
import pytest

from opdsl.lower import kernel as k
from opdsl.lower import lower
from tests.lower.test_against_reference import check
from tests.support.random_ops import op_of
from tests.support.stage_executor import lowered_function

UNROLLED = functools.partial(lower, unroll="ek", fuse=True)
NUMBERS = "<T: f32 | i8 | bool>"
POINTWISE = {
    "the best few": f"""{NUMBERS}(x: T[m, e: 7]) -> (at: i32[m, k: 3], best: T[m, k]) {{
        at = argtopk(x, e, k)  best = x[e = at] }}""",
    "more than there are": f"""{NUMBERS}(x: T[m, e: 3]) -> (at: i64[m, k: 5], best: T[m, k]) {{
        at = argtopk(x, e, k)  best = x[e = at] }}""",
    "as many as a call asks": "(x: f32[m, e: 4], n: i32) -> (at: i64[m, r: n]) { at = argtopk(x, e, r) }",
    "a sort in place": "(mut x: i32[..., e: 5]) { x = x[e = argtopk(x, e, e)] }",
    "over two axes": "(x: i8[m, e: 3, k: 4]) -> (at: i64[m, r: 2]) { at = argtopk(x, (k, e), r) }",
    "the weights of a router": """(x: f32[m, e: 16]) -> (w: f32[m, k: 2]) {
        let p = exp(x - amax(x, e))[e = argtopk(x, e, k)]  w = p / sum(p, k) }""",
    "the best of many": f"""{NUMBERS}(x: T[m, e: 27]) -> (high: i64[m], low: i64[m]) {{
        high = argmax(x, e)  low = argmin(x, e) }}""",
    "a median": f"{NUMBERS}(x: T[m, e: 3, k: 3]) -> (out: T[m]) {{ out = cutoff(x, 1, (e, k), 5) }}",
    "a slice that data picks": """(x: i32[m, e: 4, k: 2], at: i32[m]) -> (out: i32[m]) {
        out = amax(x[k = 1], e) - x[e = at, k = 1] }""",
    "sums and products": """(x: i8[m, e: 5]) -> (a: i64[m, e], b: i64[m]) {
        a = cumsum(x, e)  b = cumprod(x, e)[e = 3] }""",
    "extremes": f"""{NUMBERS}(x: T[m, e: 4]) -> (a: T[m, e], b: T[m, e]) {{
        a = cummax(x, e)  b = cummin(x, e)[e = index(e) - 1] }}""",
    "a recurrence": """<T: f32 | i32>(a: T[m, e: 6], b: T[e]) -> (h: T[m, e]) {
        h = cast(linear_scan(a, b, e), T) }""",
    "a gather from a scan": """(x: i32[m, e: 8], at: i32[m]) -> (out: i64[m]) {
        let c = cumsum(x, e)  out = c[e = at] - c[e = at - 1] + amin(x, e) }""",
}


def kinds_of_step(op):
    (stage,) = UNROLLED(op, next(op.instances())).stages
    return set(map(type, stage.steps))


@pytest.mark.parametrize("name", POINTWISE)
def test_it_is_one_pointwise_stage(name):
    op = op_of(f"op f{POINTWISE[name]}")
    assert kinds_of_step(op).isdisjoint({k.TopK, k.Scan, k.Reduce, k.Gather})
    assert sum(verdict.exact + verdict.bounded for verdict in check(op, 20, 100, UNROLLED))


def test_nan_comes_first_and_ties_keep_their_order():
    op = op_of("op f(x: f32[e: 7]) -> (at: i64[e]) { at = argtopk(x, e, e) }")
    x = np.float32([-0.0, np.nan, np.inf, 0, np.nan, -np.inf, -0.0])
    assert lowered_function(op, lowering=UNROLLED)(x=x).tolist() == [1, 4, 2, 0, 3, 6, 5]


@pytest.mark.parametrize(
    "source",
    [
        "(x: f32[m, e: 4, d], at: i32[m]) -> (out: f32[m, d]) { out = x[e = at] }",
        "(x: f32[m], codes: f32[e: 8]) -> (out: f32[m]) { out = codes[e = argmin(abs(x - codes), e)] }",
    ],
    ids=["slices that nothing else loads", "a table that all share"],
)
def test_any_other_gather_stays_one(source):
    assert k.Gather in kinds_of_step(op_of(f"op f{source}"))
