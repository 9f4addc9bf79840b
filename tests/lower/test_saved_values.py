"""Which values wait in a temporary, and how that lies."""

import pytest

from opdsl.lower import lower
from tests.support.random_ops import model_of

MAP = "op f(x: f32[t, h, r], at: f32[t], w: f32[r], two: f32[t, p: 2, r]) -> (y: f32[t, {}, r]) {{ y = {} }}"


def temporaries(source):
    (op,) = model_of(source).ops
    return [(str(each.dtype), *each.axes) for each in lower(op, next(op.instances()), fuse=True).temporaries]


@pytest.mark.parametrize(
    ("axis", "value", "expected"),
    [
        ("h", "x * cos(at * 9.0 ** w) + sin(at * 9.0 ** w)", [("f32", "t", "r")] * 2),
        ("h", "x * (1 + sin(w))", [("f32", "r")]),
        ("h", "x * sin(x)", []),
        ("h", "x * exp(at * w) * w ** 2", []),
        ("h", "x + 2.0 ** at * w", [("f32", "t")]),
        ("h", "x - amax(x * sin(at), r)", []),
        ("h", "x + at[t = cast(w, i32)]", [("f32", "r")]),
        ("h", "x + two[t = cast(at, i32), p = 0]", []),
        ("p", "two * sin(at * w)", []),
    ],
)
def test_only_a_slow_value_that_would_be_repeated_is_saved(axis, value, expected):
    assert temporaries(MAP.format(axis, value)) == expected


@pytest.mark.parametrize(
    ("value", "saved"),
    [
        ("argmax(cumsum(x, n) > 0.5 * sum(x, n), n)", []),
        ("argmax(cumsum(x * cutoff(x, x, n, 0.5), n) > 1, n)", []),
        ("sum(cumsum(x, n) * x, n) / amax(cummax(x, n), n)", []),
        ("cutoff(cumsum(x, n), 1, n, 2)", ["f32"]),
        ("logsumexp(cumsum(x, n), n)", ["f32"]),
        ("amax(x * sum(cumsum(x, n), n), n)", ["f32"]),
        # Where it is only compared, a byte is enough.
        ("amax(x * sum(2 * cumsum(x, n) < 1, n), n)", ["bool"]),
        ("amax(cumsum(cumsum(x, n) > 1, n), n)", ["bool"]),
        # But not if it waits for a cutoff, or is used in another way too.
        ("amax(x * sum(cumsum(x * cutoff(x, x, n, 0.5), n) > 1, n), n)", ["f32"]),
        ("amax(x * sum((cumsum(x, n) > 1) * cumsum(x, n), n), n)", ["f32"]),
    ],
)
def test_a_scan_is_saved_only_for_a_later_sweep(value, saved):
    found = temporaries(f"op f(x: f32[m, n]) -> (y: f32[m]) {{ y = {value} }}")
    assert found == [(dtype, "m", "n") for dtype in saved]


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        ("sum(exp(s - amax(s, t)) / sum(s, t) * x, t)", [("f32", "b", "t")]),
        ("sum((s - amax(s, t)) * sum(s, t) * x, t)", [("f32", "b")] * 2),
        ("sum(x / sqrt(sum(s * s, t) + amax(s, t)), t)", [("f32", "b")]),
    ],
)
def test_what_is_costly_after_a_reduction_is_saved_in_its_place(value, expected):
    assert temporaries(f"op f(s: f32[b, t], x: f32[b, t, d]) -> (y: f32[b, d]) {{ y = {value} }}") == expected


def test_no_table_has_more_axes_than_a_tensor():
    source = "op f(x: f32[b, n], w: f32[k]) -> (y: f32[b, k]) { y = sum(x * cos(w * index(n)), n) }"
    assert temporaries(source) == []


@pytest.mark.parametrize(
    ("rows", "others"), [("i", "b: f32[j]"), ("i", "b: f32[j], mask: f32[i, j]?"), ("...", "b: f32[..., j]")]
)
@pytest.mark.parametrize("weights", ["exp(a * b - amax(a * b, j))", "cos(a * b)"])
def test_nor_do_those_count_that_may_be_absent_or_broadcast(rows, others, weights):
    signature = f"(a: f32[{rows}], v: f32[j, d], {others}) -> (y: f32[{rows}, d])"
    source = f"op f{signature} {{ y = sum({weights} * v, j) }}"
    assert temporaries(source) == [("f32", rows)] * ("amax" in weights)


@pytest.mark.parametrize(
    ("body", "axes"),
    [("x[row = to] = x[row = source]", ("n", "d")), ("x[d = to] = x[d = source]", ("row", "n"))],
)
def test_a_gather_that_must_wait_lies_as_its_table_does(body, axes):
    source = f"op f(to: i64[n], source: i64[n], mut x: f32[row, d]) {{ {body} }}"
    assert temporaries(source) == [("f32", *axes)]


def test_a_costly_value_that_its_own_rows_need_too_is_stored_by_their_stage():
    (op,) = model_of("""op f(x: f32[m, n]) -> (own: f32[m, n], other: f32[n]) {
        let r = rsqrt(sum(x * x, n))
        own = x * r
        other = amax(x * r, m)
    }""").ops
    stages = [each for each in lower(op, next(op.instances()), fuse=True).stages if each.inner]
    assert [sum(getattr(step, "function", "") == "rsqrt" for step in stage.steps) for stage in stages] == [
        1,
        0,
    ]
