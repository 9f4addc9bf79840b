"""The reference holds no value that is larger than every tensor, and gives the same results for it."""

import tracemalloc

import numpy as np
import pytest

import opdsl
from opdsl.runtime import evaluation
from opdsl.testing import check_kernel
from tests.support.random_ops import model_of

MODEL = model_of("""
op product(a: f32[m, k], b: f32[k, n]) -> (out: f32[m, n]) { out = sum(a * b, k) }
op spread(x: f32[m], y: f32[n]) -> (total: f32[], middle: f32[], peak: f32[], below: bool[]) {
    let gap = abs(x - y)
    total = sum(gap, (m, n))
    middle = mean(gap, (m, n))
    peak = amax(gap, (m, n))
    below = all(gap < 9, (m, n))
}
op attend(q: f32[i, d], k: f32[j, d], v: f32[j, e]) -> (out: f32[i, e]) {
    let score = where(index(j) <= index(i), sum(q * k, d), -inf)
    let weight = exp(score - amax(score, j))
    out = sum(weight / sum(weight, j) * v, j)
}
op bags(table: f32[row, (half: 2, d)], at: i64[bag, item], w: f32[n]) -> (out: f32[bag, d]) {
    let picked = table[row = at] * w
    out = sum(picked[half = 0] - picked[half = 1] + picked[n = 2, half = 1], (item, n))
}
""")
OPS = opdsl.build(MODEL)


def whole_numbers(*shape):
    return np.random.default_rng(shape).integers(-4, 5, shape).astype(np.float32)


def with_peak_memory(function, *arguments):
    tracemalloc.start()
    try:
        return function(*arguments), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def test_a_matrix_product_needs_a_few_times_its_operands():
    a, b = whole_numbers(512, 256), whole_numbers(256, 512)
    out, peak = with_peak_memory(OPS.product, a, b)
    assert np.array_equal(out, a @ b)
    assert peak < 8 * (a.nbytes + b.nbytes + out.nbytes)


def test_so_does_a_row_that_is_longer_than_every_tensor():
    x, y = whole_numbers(3001), whole_numbers(2003)
    results, peak = with_peak_memory(OPS.spread, x, y)
    gap = np.abs(x[:, None] - y)
    assert results == (np.float32(gap.sum(dtype="d")), np.float32(gap.mean(dtype="d")), 8, True)
    assert peak < gap.nbytes / 4


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("attend", [whole_numbers(9, 2), whole_numbers(11, 2), whole_numbers(11, 3)]),
        ("bags", [whole_numbers(4, 6), whole_numbers(5, 3).astype(np.int64), whole_numbers(7)]),
    ],
)
def test_the_size_of_a_block_changes_no_result(monkeypatch, name, arguments):
    expected = OPS[name](*arguments)
    monkeypatch.setattr(evaluation, "BLOCK_POINTS", 4)
    assert np.array_equal(OPS[name](*arguments), expected)


def test_the_judge_works_in_blocks_too(monkeypatch):
    monkeypatch.setattr(evaluation, "BLOCK_POINTS", 16)

    def without_the_last_term(a, b, **results):
        return OPS.product(a[:, :20], b[:20], **results)

    assert check_kernel(MODEL.op("product"), OPS.product, elements=200) > 40
    with pytest.raises(AssertionError, match="the reference gives"):
        check_kernel(MODEL.op("product"), without_the_last_term, elements=200)


def test_an_overlap_that_cannot_be_ruled_out_is_refused(monkeypatch):
    monkeypatch.setattr("opdsl.model.checks._SEARCH_STEPS", 0)
    buffer = np.zeros(1 << 16, np.float32)
    a = np.lib.stride_tricks.as_strided(buffer, (9, 9), (4 * 1009, 4 * 613))
    out = np.lib.stride_tricks.as_strided(buffer[1:], (9, 9), (4 * 997, 4 * 101))
    with pytest.raises(ValueError, match="`out` is written, and may overlap `a`"):
        OPS.product(a, whole_numbers(9, 9) + 9, out=out)
    assert not buffer.any()
