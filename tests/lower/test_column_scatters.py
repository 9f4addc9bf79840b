"""Scatters along the last axis, at positions that the rows share."""

import pytest

from opdsl.lower import kernel as k
from tests.lower.test_against_reference import FUSED, check
from tests.support.random_ops import op_of

ROWS = "(x: f16[..., k], at: i32[k], y: f16[..., n])"
PLANES = "(x: f16[b, c, k], at: i32[b, k], to: i64[k], y: f16[b, c, h, n])"


def scatters_of(source):
    op = op_of(f"op f{source}")
    assert sum(verdict.exact + verdict.bounded for verdict in check(op, 25, 100, FUSED))
    kernel = FUSED(op, next(op.instances()))
    layouts = {each.name: each.axes for each in kernel.temporaries}
    stores = (store for stage in kernel.stages for store in stage.stores)
    return [layouts.get(each.access.tensor, "out") for each in stores if isinstance(each, k.Scatter)]


@pytest.mark.parametrize(
    ("source", "tables"),
    [
        (f"{ROWS} -> (out: f16[..., n]) {{ out[n = at] = x * 2 }}", [("n",)]),
        (
            f"{ROWS} -> (out: f16[..., n]) {{ out[n = at] = x  out[n = at + 1] = x - amax(x, k) }}",
            [("n",)] * 2,
        ),
        (f"{PLANES} -> (out: f16[b, c, h, n]) {{ out[h = to, n = at] = x }}", [("b", "h", "n")]),
    ],
)
def test_only_a_table_of_sources_is_scattered(source, tables):
    assert scatters_of(source) == tables


@pytest.mark.parametrize(
    ("source", "layout"),
    [
        (f"{ROWS} -> (out: like(y)) {{ out[n = at] += x }}", ("n", "...")),
        (f"{PLANES} -> (out: f16[b, c, h, n]) {{ out[h = to, n = at] += x }}", ("b", "h", "n", "c")),
    ],
)
def test_sorted_terms_are_added_to_a_transposed_target(source, layout):
    assert set(scatters_of(source)) == {layout}


@pytest.mark.parametrize(
    "source",
    [
        "(x: f16[m, k], at: i32[m, k], y: f16[n]) -> (out: f16[m, n]) { out[n = at] = x }",
        "(x: f16[k, m], at: i32[k], y: f16[n]) -> (out: f16[n, m]) { out[n = at] = x }",
        "(x: f16[m, k: 9], at: i32[k], y: f16[n]) -> (out: f16[m, n]) { out[n = at] += x }",
        "(x: f16[m: 3, k], at: i32[k], y: f16[n]) -> (out: f16[m, n]) { out[n = at] = x }",
        "(x: i32[m, k], at: i32[k], y: f16[n]) -> (out: i32[m, n]) { out[n = at] += x }",
        "(x: f16[m, k], at: i32[k], mut out: f16[m, n]) { out[n = at] = x }",
    ],
    ids=["positions for each row", "whole rows", "few columns", "few rows", "no sort", "in place"],
)
def test_any_other_goes_straight_to_its_target(source):
    assert scatters_of(source) == ["out"]
