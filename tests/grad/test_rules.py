"""The derivative at ties, zeros, bounds and branches, where the language fixes its value."""

from math import inf, nan

import numpy as np
import pytest

import opdsl
from opdsl.model import FUNCTIONS, REDUCTIONS, SCANS
from tests.support.language import accepted


def gradient(body, x, incoming=1, result="d", **others):
    """Of `x`. Each keyword is a further input along `d`, of integers or floats."""
    arrays = {name: np.array(values) for name, values in others.items()}
    declared = "".join(
        f", {name}: {'f64' if a.dtype.kind == 'f' else 'i64'}[d]" for name, a in arrays.items()
    )
    source = f"op f(x: f64[d]{declared}) -> (out: f64[{result}]) {{ {body} }}  op df = grad(f, x)"
    incoming = np.broadcast_to(np.float64(incoming), (len(x),) if result else ())
    return opdsl.build(accepted(source)).df(incoming, np.array(x, np.float64), **arrays).tolist()


@pytest.mark.parametrize(
    ("value", "x", "expected"),
    [
        ("amax(x, d)", [3, 1, 3], [0.5, 0, 0.5]),
        ("amin(x, d)", [1, 1, 3, 1, 1], [0.25, 0.25, 0, 0.25, 0.25]),
        ("prod(x, d)", [2, 3, 4], [12, 8, 6]),
        ("prod(x, d)", [2, 0, 4], [0, 8, 0]),
        ("prod(x, d)", [0, 3, 0], [0, 0, 0]),
        ("cutoff(x, x, d, 2)", [1, 2, 3], [0, 0, 0]),
        ("x[d = 7]", [1, 2], [0, 0]),
        ("sum(x, d) + amax(x, d)", [], []),
    ],
)
def test_reductions(value, x, expected):
    assert gradient(f"out = {value}", x, result="") == expected


@pytest.mark.parametrize(
    ("value", "x", "expected"),
    [
        ("max(x, 1)", [0, 1, 2], [0, 0.5, 1]),
        ("min(1, x)", [0, 1, 2], [1, 0.5, 0]),
        ("clamp(x, 0, 2)", [-1, 0, 1, 2, 3], [0, 1, 1, 1, 0]),
        ("clamp(1, x, 2)", [0, 1, 1.5, 3], [0, 0, 1, 0]),
        ("clamp(1, 0, x)", [-1, 0.5, 1, 2], [1, 1, 0, 0]),
        ("abs(x)", [-2, 0, 2], [-1, 0, 1]),
        ("sign(x) + floor(x) + ceil(x) + round(x) + x // 2 + cast(x, i32)", [0.3], [0]),
        ("from_bits(to_bits(x, f32), f32) + uniform(cast(x, i64), 0)", [0.3], [0]),
        ("cast(x, f4e2m1fn) + cast(x, bf16)", [0.3, 100], [2, 2]),
        ("x * detach(x)", [3], [3]),
        ("x ** 0 + x ** 1 + x ** 2", [0, 3], [1, 7]),
        ("0 ** x", [0, 2], [0, 0]),
        ("cummax(x, d)", [1, 3, 3, 2, 4], [1, 3, 0, 0, 1]),
        ("cummin(x, d)", [2, 2, 1, nan, 0], [2, 0, 1, 2, 0]),
        ("cumprod(x, d)", [2, 0, 3, 0], [1, 8, 0, 0]),
        ("x[d = index(d) // 2]", [1, 2, 3], [2, 1, 0]),
    ],
)
def test_elements(value, x, expected):
    assert gradient(f"out = {value}", x) == expected


@pytest.mark.parametrize(
    ("value", "x", "expected"),
    [
        ("where(x > 0, sqrt(x), 0)", [-1, 0, 4, nan], [0, 0, 0.25, 0]),
        ("where(x == 0, 1, 1 / x)", [0, 1], [0, -1]),
        ("where(x > 9, x / sqrt(sum(x * x, d)), x)", [0, 0], [1, 1]),
        ("where(index(d) == 0, log(x)[d = 1 - index(d)], 0)", [0, 2], [0, 0.5]),
        ("where(index(d) < 2, cumsum(log(x), d), 0)", [1, 2, 0], [2, 0.5, 0]),
        ("where(index(d) < 2, cumprod(x, d), 0)", [2, 3, inf], [4, 2, 0]),
        ("where(x > 0, log(x), 0) + where(x > 1, log(x), 0)", [0, 1, 2], [0, 1, 1]),
    ],
)
def test_nothing_comes_through_a_branch_that_is_not_taken(value, x, expected):
    assert gradient(f"out = {value}", x) == expected


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("out[d = at] = x", [4, 4, 0]),
        ("out[d = at] += x", [4, 4, 0]),
        ("out = x  out[d = at] = 0", [1, 2, 0]),
        ("out = x  out[d = at] += x", [5, 6, 4]),
        ("out = x[d = at]", [0, 0, 3]),
    ],
)
def test_scatters_and_gathers(body, expected):
    assert gradient(body, [1, 1, 1], [1, 2, 4], at=[2, 2, -1]) == expected


def test_maxima_that_cancel_only_if_they_all_move_alike():
    source = (
        """op f(x: f64[m, n]) -> (out: f64[m]) { out = amax(x, n) - mean(amax(x, n), m) }  op df = grad(f)"""
    )
    found = opdsl.build(accepted(source)).df(np.array([1.0, 0.0]), np.eye(2))
    assert found.tolist() == [[0.5, 0], [0, -0.5]]


def test_a_recurrence_that_starts_again():
    assert gradient("out = linear_scan(a, x, d)", [1, 1, 1], [1, 1, inf], a=[5.0, 2.0, 0.0]) == [3, 1, inf]


def test_a_cast_passes_only_in_the_instances_where_it_gives_a_float():
    source = "op f<Q: i8 | f16>(x: f32[]) -> (out: f32[]) { out = cast(x, Q) }  op df = grad(f)"
    df, one = opdsl.build(accepted(source)).df, np.ones((), np.float32)
    assert [df(one, one, Q=dtype) for dtype in ("i8", "f16")] == [0, 1]


def test_integer_factors_do_not_wrap():
    source = "op f(x: f32[d], n: i32[]) -> (out: f32[d]) { out = x * n * n + x * n }  op df = grad(f)"
    ones = np.ones(1, np.float32)
    assert opdsl.build(accepted(source)).df(ones, ones, np.array(1 << 20, np.int32)) == 2.0**40 + 2.0**20


def test_a_gradient_of_many_parts_is_rounded_once():
    source = """op f(x: bf16[d], at: i64[d]) -> (out: f32[d]) {
        out = 256 * x + x[d = at] + x[d = 2 * at]
    }  op df = grad(f)"""
    df = opdsl.build(accepted(source)).df
    assert df(np.ones(1, np.float32), np.ones(1, "bfloat16"), np.zeros(1, np.int64)) == 258


def test_every_row_without_a_rule_is_flat():
    rows = FUNCTIONS | REDUCTIONS | SCANS
    gives_floats = {
        name for name, row in rows.items() if row.rule.name in ("KEEP", "ARITHMETIC", "FLOAT", "ACCUMULATE")
    }
    flat = {"floor_divide", "sign", "floor", "ceil", "round", "detach"}
    assert {name for name in gives_floats if rows[name].derivative is None} == flat
