"""The lowering, run in an order that exposes races, against the reference."""

import collections
import functools

import numpy as np
import pytest
from attrs import evolve

import opdsl
from opdsl.api import BASIC_FUNCTIONS
from opdsl.lower import kernel as k
from opdsl.lower import lower
from opdsl.lower.hazards import Hazards
from opdsl.model import DType
from opdsl.runtime.arrays import NUMPY_DTYPES
from opdsl.testing import conformance_checks
from opdsl.verify.case import judge
from tests.support.arrays import assert_same
from tests.support.random_cases import assert_agrees, random_cases
from tests.support.random_constructs import random_composed_op
from tests.support.random_ops import DRAWN_FUNCTIONS, model_of, random_op, random_source
from tests.support.stage_executor import lowered_function

SCALARS = ["functions_*", "narrowing_*", "widening_*", "nan_*", "exact_*", "*_bits*"]
"""Their long lists of values would take long row by row, and the kernels run them."""
RACES = {
    "swapped halves": "op f(mut x: f32[..., (h: 2, d)]) { x[h = 0] = x[h = 1]  x[h = 1] = x[h = 0] }",
    "a slice too long to unroll": "op f(mut x: f32[n, h: 9]) { x = x + x[h = 4] }",
    "rows and columns": "op f(mut x: f32[m, n]) { x = x - sum(x, m) - amax(x, n) }",
    "a total, then terms": "op f(mut x: f32[m, n], mut s: f32[m]) { let t = x * s  s = sum(x, n)  x = t }",
    "a broadcast input": "op f(x: f32[m, n], mut s: f32[n]) -> (y: f32[m, n]) { y = x * s  s = s + 1 }",
    "crossed results": "op f(a: f32[n], b: f32[n]) -> (x: f32[n], y: f32[n]) { x = b + 1  y = a - x }",
    "a later stage": "op f(mut x: f32[m, n], w: f32[k]) -> (y: f32[m, n, k]) { y = x * w  x = x + 1 }",
    "one row of a result": "op f(mut x: f32[m: 9, n]) -> (y: f32[m, n]) { y = x + 1  x = y[m = 0] }",
    "one row, in place": "op f(x: f32[m, n]) -> (y: f32[m, n], z: f32[n]) { y = x + 1  z = y[m = 0] }",
}


FUSED = functools.partial(lower, fuse=True, pack=True)
LOWERINGS = pytest.mark.parametrize("lowering", [lower, FUSED], ids=["plain", "fused"])
RARE = {
    "a cutoff of a few terms": """op f<T: f32 | i8 | bool>(x: T[m, j: 4], w: u8[m, j], total: i32[m])
        -> (c: T[m], first: T[m]) { c = cutoff(x, w, j, total)  first = x[j = 0] }""",
    "weights from a softmax": """op f(s: f32[b, t], x: f32[b, t, d]) -> (y: f32[b, d]) {
        y = sum(exp(s - logsumexp(s, t)) * x, t) }""",
    "a norm of norms, in place": """op f(mut x: f32[n, h, c]) {
        let r = sqrt(sum(x * x, h))  x = x * (r / (amax(r, c) + 1)) }""",
    "a norm's derivative": """op f(g: f32[..., d], x: f32[..., d]) -> (dx: f32[..., d], dw: f32[d]) {
        dx = g - x * mean(g * x, d)  dw = sum(g * x, ...) }""",
    "a group norm's derivative": """op f(g: f32[n, k, c, h], x: f32[n, k, c, h], w: f32[k, c])
        -> (dx: f32[n, k, c, h], dw: f32[k, c]) {
        dx = g - x * mean(g * w * x, (c, h))  dw = sum(g * x, (n, h)) }""",
    "sums that overlap": """op f(x: i32[a, b, c]) -> (p: i32[a], q: i32[b], s: i32[a, b]) {
        p = sum(x, (b, c))  s = amax(x, c)  q = sum(x - s, (a, c)) }""",
    "both margins": "op f(x: i32[b, m, n]) -> (r: i32[b, m], c: i32[b, n]) { r = sum(x, n)  c = sum(x, m) }",
    "a scan from the end": """op f(x: i32[m, n]) -> (y: i32[m, n]) {
        y = cumsum(x[n = size(n) - 1 - index(n)], n)[n = size(n) - 1 - index(n)] }""",
    "the terms before": "op f(x: i32[m, n]) -> (y: i32[m, n]) { y = cumsum(x, n)[n = index(n) - 1] }",
    "the terms before, and those from here on": """op f(x: i32[n]) -> (a: i32[n], b: i32[n]) {
        a = cumsum(x, n)[n = index(n) - 1]
        b = cumsum(x[n = size(n) - 1 - index(n)], n)[n = size(n) - 1 - index(n)] }""",
    "angles that heads share": """op f(mut x: f32[t, h, (r, p: 2)], at: i32[t]) {
        let angle = at * 100.0 ** (-index(r) / size(r))
        x[p = 0] = x[p = 0] * cos(angle) - x[p = 1] * sin(angle)  x[p = 1] = x[p = 1] * cos(angle) }""",
    "an angle from a tensor that changes": """op f(x: f32[..., h, d], mut a: f32[..., d])
        -> (y: f32[..., h, d]) { y = x * sin(a) - amax(x * cos(a), d)  a = a + 1 }""",
    "a test of a scan": """op f(x: i32[m, n], u: i32[m]) -> (at: i32[m], passed: bool[m, n], all: i32[n]) {
        let past = 2 * cumsum(x, n) > u + sum(x, n)
        at = argmax(past, n)  passed = past  all = sum(past, m) }""",
    "reductions of scans": """op f(mut x: i32[m, n], u: i32[m]) -> (at: i32[m], all: i32[]) {
        let gap = cummax(x - sum(x, n), n) - x
        at = x[n = argmax(gap > u, n)]  all = sum(sum(cumsum(x, n), n), m)  x = gap }""",
    "sliced sums into a broadcast result": """op f(x: f32[..., h: 2], y: f32[..., h]) -> (dy: like(y)) {
        dy[h = 0] = x[h = 1]  dy[h = 1] = x[h = 0] * y[h = 1] }""",
}


def check(op, count, elements=24, lowering=lower):
    function = lowered_function(op, lowering=lowering)
    return [assert_agrees(case, function) for case in random_cases(op, 0, count, elements=elements)]


@pytest.mark.parametrize("check", conformance_checks("hip", without=SCALARS), ids=str)
def test_conformance(check):
    """The cpu back end runs these through the plain lowering."""
    assert check.run(lowered_function(check.op, lowering=FUSED), elements=24)


@LOWERINGS
@pytest.mark.parametrize("name", RARE)
def test_forms_that_random_ops_seldom_have(name, lowering):
    check(model_of(RARE[name]).ops[0], 15, lowering=lowering)


@LOWERINGS
@pytest.mark.parametrize(
    "body",
    [
        "dx[r = at] += g",
        "dx[r = at] += g  dx[r = at] += g",
        "dx[r = index(m)] = g",
        "dx[r = index(m)] = cast(g, f64)",
        "dx = cast(sum(g, m), f64) + 0 * x",
    ],
)
def test_a_broadcast_result_is_rounded_only_after_its_sum(body, lowering):
    source = f"op f(g: f32[..., m], x: bf16[..., r], at: i32[..., m]) -> (dx: like(x)) {{ {body} }}"
    function = lowered_function(model_of(source).ops[0], lowering=lowering)
    expected = opdsl.build(model_of(source), "reference").f
    # Rounded to bf16 first, these would add up to 0.
    g, at = np.float32([[1 + 2**-8]] * 2 + [[-2]]), np.zeros((3, 1), np.int32)
    for shape in [(1,), (3, 1)]:
        x = np.zeros(shape, NUMPY_DTYPES[DType.BF16])
        assert_same(function(g=g, x=x, at=at), expected(g, x, at))
    assert function(g=g, x=x[0], at=at) == 2**-7 * body.count("g")


@LOWERINGS
@pytest.mark.parametrize("dtype", ["f32", "bf16"])
@pytest.mark.parametrize(
    "body",
    ["z[d = at] += v", "z[d = index(k) - index(k)] += v", "z[d = 0] = v[k = 1]  z[d = index(k)] += v"],
)
def test_f64_terms_are_added_as_such_to_a_narrower_target(body, dtype, lowering):
    (op,) = model_of(f"op f(at: i32[k], v: f64[k]) -> (z: {dtype}[d: 1]) {{ {body} }}").ops
    found = lowered_function(op, lowering=lowering)(
        at=np.zeros(2, np.int32), v=np.array([2.0**30 + 1, -(2**30)])
    )
    assert found.tolist() == [1]


@pytest.mark.parametrize("name", RACES)
def test_reads_see_the_values_on_entry(name):
    check(model_of(RACES[name]).ops[0], 20)


def test_a_long_integer_literal_is_rounded_once():
    check(model_of("op f(x: f32[]) -> (y: f32[]) { y = max(x, 0x1000001000000001) }").ops[0], 2)


@pytest.mark.parametrize("first", range(0, 80, 40))
@pytest.mark.parametrize("dtypes", [None, [DType.I64]], ids=["any dtype", "one dtype, so often in place"])
def test_random_ops(first, dtypes):
    verdicts = []
    for seed in range(first, first + 40):
        source = random_op(seed, reductions=seed % 4 > 0, gathers=seed % 3 > 0, dtypes=dtypes)
        print(source)
        verdicts += check(model_of(source).ops[0], 3, elements=16)
    exact = sum(verdict.exact for verdict in verdicts)
    assert exact > 3 * sum(verdict.bounded + verdict.unjudged for verdict in verdicts)


COMPOSED_SEEDS = range(60)


@LOWERINGS
def test_random_ops_of_composed_constructs(lowering):
    verdicts = []
    for seed in COMPOSED_SEEDS:
        print(source := random_composed_op(seed))
        verdicts += check(model_of(source).ops[0], 2, elements=12, lowering=lowering)
    assert sum(verdict.exact for verdict in verdicts) > 3 * sum(verdict.unjudged for verdict in verdicts)


def test_the_composed_and_the_rare_ops_reach_every_further_part():
    seen = set()
    for source in (*map(random_composed_op, COMPOSED_SEEDS), *RARE.values()):
        (op,) = model_of(source).ops
        kernel = FUSED(op, next(op.instances()))
        seen.update("copy" for each in kernel.temporaries if each.copy)
        for stage in kernel.stages:
            seen.update(type(each) for each in stage.steps + stage.stores)
            seen.update(getattr(each, "update", None) for each in stage.stores)
            seen.update(flag for flag in ("reverse", "exclusive") for s in stage.steps if getattr(s, flag, 0))
    steps = [k.FlatIndex, k.ToBits, k.FromBits, k.Scan, k.TopK, "reverse", "exclusive"]
    stores = [k.Scatter, k.SortedScatter, k.WholeStore, k.PartialSums, *k.Update, "copy"]
    assert [each for each in steps + stores if each not in seen] == []


def test_random_ops_reach_every_part_of_the_lowered_form():
    seen = collections.Counter()
    for op in model_of(random_source(range(300))).ops:
        kernel = lower(op, next(op.instances()))
        seen["temporary"] += len(kernel.temporaries)
        for stage in kernel.stages:
            seen["chained"] += len(stage.passes()) > 1
            seen["slice write"] += any(store.access.fixed for store in stage.stores)
            seen.update(getattr(step, "function", type(step)) for step in stage.steps)
    steps = [k.Immediate, k.Attribute, k.Present, k.Size, k.Index, k.Load, k.Gather, k.Cast]
    wanted = ["temporary", "chained", "slice write", *steps, *DRAWN_FUNCTIONS, *BASIC_FUNCTIONS - {"mean"}]
    # The definitions of these two take their places.
    assert [each for each in wanted if not seen[each]] == ["clamp", "detach"]


def without_dependencies(op, instance):
    kernel = lower(op, instance)
    return evolve(kernel, stages=kernel.stages[::-1])


def is_caught(source, **options):
    (op,) = model_of(source).ops
    function = lowered_function(op, **options)
    return any(judge(case, function).fault for case in random_cases(op, 0, 20, elements=24))


def test_the_executor_exposes_stages_out_of_order():
    assert is_caught(RACES["rows and columns"], lowering=without_dependencies)


@pytest.mark.parametrize("name", ["a slice too long to unroll", "one row of a result"])
def test_the_executor_exposes_races(name, monkeypatch):
    monkeypatch.setattr(Hazards, "hits", lambda *_: [])
    assert is_caught(RACES[name])
