"""Positions, scatters, selections, scans, bits and random numbers on the reference, at their edges."""

import itertools
import math

import ml_dtypes
import numpy as np
import pytest
import torch

import opdsl
from opdsl.model import DType
from opdsl.model.meanings.philox import philox
from opdsl.runtime import evaluation
from opdsl.runtime.arrays import NUMPY_DTYPES
from tests.support.arrays import array, assert_same
from tests.support.language import accepted

NAN, INF = math.nan, math.inf


def built(signature, body):
    return opdsl.build(accepted(f"op f{signature} {{ {body} }}")).f


def rows(*shape, choices=(-2, -1, -0.0, 0.0, 1, 1, 3, INF, -INF, NAN)):
    return np.random.default_rng(shape).choice(array(choices), shape)


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("y = (x + 1)[d = p]", [12, 0, 0, 10]),
        ("y = (x * sign(p))[d = p]", [11, 0, 0, 9]),
        ("y = (x + 1)[d = p][d = 3 - index(d)]", [10, 0, 0, 12]),
        ("y = x[d = p][d = p]", [0, 0, 0, 11]),
        ("let z = zeros(f32, d) z = x + 1 y = z[d = index(d) - 1]", [0, 10, 8, 12]),
        ("y[d = p] = x", [5, 0, 9, 0]),
        ("y = 1 y[d = p] += x", [6, 1, 10, 1]),
        ("y[d = p] += x y = 1", [1, 1, 1, 1]),
        ("y[d = 1] = 2 y[d = 9] = 3 y += x", [9, 9, 11, 5]),
        ("y[d = index(d) // 2] = x", [7, 5, 0, 0]),
        ("let i = axis(size(d) - 1) y[d = index(i) + 1] = x[d = index(i)]", [0, 9, 7, 11]),
        ("y = x[d = argtopk(x, d, d)]", [11, 9, 7, 5]),
        ("y[d = argtopk(x, d, d)] = cumsum(x[d = argtopk(x, d, d)], d)", [20, 27, 11, 32]),
    ],
)
def test_positions(body, expected):
    op = built("(x: f32[d], p: i64[d]) -> (y: f32[d])", body)
    assert op(array([9, 7, 11, 5]), np.array([2, -1, 2**62, 0])).tolist() == expected


def test_a_mut_tensor_is_read_as_it_was_on_entry():
    x = array([1, 2, 3, 4])
    built("(mut x: f32[d])", "x[d = index(d) + 1] = x x[d = 0] = x[d = size(d) - 1]")(x)
    assert x.tolist() == [4, 1, 2, 3]


def test_the_last_of_repeated_positions_stays_in_the_order_of_the_declared_axes():
    op = built("(x: f32[n], p: i32[n]) -> (y: f32[d: 3])", "y[d = p] = x")
    assert op(array([5, 6, 7]), array([1, 1, 1], "i32")).tolist() == [0, 7, 0]
    op = built("(x: f32[a, b], p: i32[b, a]) -> (y: f32[d: 2])", "y[d = p] = x")
    assert op(array([[1, 2], [3, 4]]), array([[1, 0], [0, 1]], "i32")).tolist() == [3, 4]


def test_adding_rounds_once_and_leaves_other_bits_alone():
    y = np.array([0x6800, 0xFE01, 0x8000], np.uint16).view(np.float16)  # 2048, a NaN with a payload, and -0.
    built("(mut y: f16[d], p: u8[n])", "y[d = p] += 1")(y, np.zeros(4, np.uint8))
    assert y.view(np.uint16).tolist() == [0x6802, 0xFE01, 0x8000]


def test_adding_integers_wraps():
    y = array([250, 0], "u8")
    built("(mut y: u8[d], p: i8[n])", "y[d = p] += -3 y += 20")(y, array([1, 1, -128], "i8"))
    assert y.tolist() == [14, 14]


def test_empty_axes():
    op = built(
        "(x: f32[n], p: i64[m]) -> (y: f32[n], z: f32[m], k: i64[m])",
        "y[n = p] += 1 z = cumsum(x, n)[n = p] k = argtopk(x, n, m)",
    )
    assert [each.tolist() for each in op(array([]), np.array([0, 1]))] == [[], [0, 0], [-1, -1]]
    assert [each.tolist() for each in op(array([3]), np.zeros(0, np.int64))] == [[0], [], []]


def test_a_scattered_result_starts_as_zero_and_is_no_input():
    op, x = built("(x: f32[d]) -> (y: f32[d])", "y[d = 0] = sum(x, d)"), array([1, 2])
    assert op(x, y=array([5, 5])).tolist() == [3, 0]
    with pytest.raises(ValueError, match="overlaps"):
        op(x, y=x)


@pytest.mark.parametrize("count", [0, 1, 7, 15])
def test_argtopk_is_a_stable_sort(count):
    x = rows(6, 3, 4)
    op = built("(x: f32[t, a, b], n: i32) -> (y: i64[k: n, t])", "y = argtopk(x, (b, a), k)")
    order = torch.from_numpy(x).mT.flatten(1).argsort(descending=True, stable=True)
    assert_same(op(x, count), np.pad(order, [(0, 0), (0, 3)], constant_values=-1)[:, :count].T)


def test_argtopk_of_the_ends_of_i64():
    op = built("(x: i64[d]) -> (y: i64[d])", "y = argtopk(x, d, d)")
    assert op(np.array([-(2**63), 2**63 - 2, 0, 2**63 - 1])).tolist() == [3, 1, 2, 0]


@pytest.mark.parametrize("total", [-1, 0, 0.5, 2, 4, 100, NAN])
def test_cutoff_keeps_to_its_definition(total):
    v, w = rows(300, 5), rows(300, 5, choices=(0, 0.5, 1, 2))[::-1]
    op = built("(v: f32[t, d], w: f32[t, d], total: f32) -> (y: f32[t])", "y = cutoff(v, w, d, total)")
    for found, values, weights in zip(op(v, w, total), v, w, strict=True):
        enough = [c for c in values if c == c and weights[values >= c].sum() >= total]
        np.testing.assert_equal(found + 0, (max(enough) if enough else values.min()) + 0)
    assert op(v[:1, :0], w[:1, :0], total).tolist() == [INF]


@pytest.mark.parametrize("scan", ["cumsum", "cumprod", "cummax", "cummin"])
@pytest.mark.parametrize("dtype", ["f32", "i8", "bool"])
def test_scans(scan, dtype):
    x = (
        rows(7, 40)
        if dtype == "f32"
        else rows(7, 40, choices=(0, 1, -128, 127)).astype(NUMPY_DTYPES[DType(dtype)])
    )
    expected = getattr(torch, scan)(torch.from_numpy(x), 0)
    expected = expected.values if scan in ("cummax", "cummin") else expected
    op = built(f"(x: {dtype}[d, t]) -> (y: {'f32' if dtype == 'f32' else 'i64'}[t, d])", f"y = {scan}(x, d)")
    np.testing.assert_array_equal(op(x).T, expected.numpy())


def test_running_extremes_order_the_zeros():
    op = built("(x: f32[d]) -> (high: f32[d], low: f32[d])", "high = cummax(x, d) low = cummin(-x, d)")
    assert_same(np.stack(op(array([-0.0, 0.0, -0.0]))), array([[-0.0, 0.0, 0.0], [0.0, -0.0, -0.0]]))


def test_a_linear_scan_starts_again_at_a_zero():
    op = built(
        "(a: f32[d], b: f32[d]) -> (y: f32[d], z: f32[d])",
        "y = linear_scan(a, b, d) z = linear_scan(0.5, a, d)",
    )
    y, z = op(array([3, 2, 1, 0, 2]), array([1, 1, NAN, 5, 1]))
    assert_same(np.stack([y, z]), array([[1, 3, NAN, 5, 11], [3, 3.5, 2.75, 1.375, 2.6875]]))


@pytest.mark.parametrize("dtype", [d for d in DType if d.is_float and d.bits <= 16], ids=str)
def test_every_pattern_of_bits(dtype):
    patterns = np.arange(2**dtype.bits, dtype=np.int32)
    kind = getattr(ml_dtypes, dtype.numpy_name, dtype.numpy_name)
    with np.errstate(invalid="ignore"):
        expected = patterns.astype(f"u{dtype.size}").view(kind).astype(np.float32)
    assert_same(built("(n: i32[d]) -> (y: f32[d])", f"y = from_bits(n - 65536, {dtype})")(patterns), expected)
    if dtype is not DType.F8E8M0FNU:
        numbers = np.isfinite(expected)
        found = built("(x: f32[d]) -> (n: i32[d])", f"n = to_bits(x, {dtype})")(expected)
        assert_same(found[numbers], patterns[numbers])


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("to_bits(-nan, f32)", 0x7FC00000),
        ("to_bits(-nan, f64)", 0x7FF8 << 48),
        ("to_bits(-nan, bf16)", 0x7FC0),
        ("to_bits(-nan, f16)", 0x7E00),
        ("to_bits(-nan, f8e4m3fn)", 0x7F),
        ("to_bits(-nan, f8e5m2)", 0x7E),
        ("to_bits(nan, f8e4m3fnuz)", 0x80),
        ("to_bits(-nan, f4e2m1fn)", 0),
        ("to_bits(-0.1, f4e2m1fn)", 8),
        ("to_bits(-inf, f4e2m1fn)", 15),
        ("to_bits(-2.0, f32)", -(2**30)),
        ("to_bits(-1, i8)", 255),
        ("to_bits(300.0, i8)", 127),
        ("to_bits(0.5, bool)", 1),
        ("from_bits(0x1FF, i8)", -1),
        ("from_bits(0x100, bool)", 0),
        ("cast(from_bits(0xC0000000, f32), i64)", -2),
        ("cast(from_bits(0x4000 << 48, f64), i64)", 2),
        ("cast(lowest(f4e2m1fn), i64)", -6),
    ],
)
def test_bits(expression, expected):
    assert built("() -> (y: i64[])", f"y = {expression}")() == expected


def test_f4_rounds_to_even_and_saturates():
    op = built("(x: f32[d]) -> (y: f32[d])", "y = cast(x, f4e2m1fn)")
    assert op(array([0.25, 0.75, 1.25, 1.75, 2.5, 3.5, 5])).tolist() == [0, 1, 1, 2, 2, 4, 4]
    x = np.arange(-9, 9, 1 / 64, dtype=np.float32)
    assert_same(op(x), x.astype(ml_dtypes.float4_e2m1fn).astype(np.float32))


@pytest.mark.parametrize(
    ("key", "counter", "words"),
    [
        ("0 0", "0 0 0 0", "6627e8d5 e169c58d bc57ac4c 9b00dbd8"),
        ("ffffffff " * 2, "ffffffff " * 4, "408f276d 41c83b0e a20bc7c6 6d5451fd"),
        ("a4093822 299f31d0", "243f6a88 85a308d3 13198a2e 03707344", "d16cfe09 94fdcceb 5001e420 24126ea1"),
    ],
)
def test_philox_gives_the_vectors_of_random123(key, counter, words):
    key, counter, words = (tuple(int(word, 16) for word in each.split()) for each in (key, counter, words))
    assert philox(key, counter) == words


def test_uniform():
    op = built("(seed: i64, first: i64, n: i32) -> (y: f32[d: n])", "y = uniform(seed, first + index(d))")
    assert (op(0, 0, 4) * 2**24).tolist() == [0x6627E8, 0xE169C5, 0xBC57AC, 0x9B00DB]
    assert_same(np.concatenate([op(-5, -6, 7), op(-5, 1, 6)]), op(-5, -6, 13))
    word = philox((0xFFFFFFFB, 0xFFFFFFFF), (0xFFFFFFFE, 0xFFFFFFFF, 0, 0))[2]
    folded = built("() -> (y: f32[])", "y = uniform(-5, -6)")()
    assert op(-5, -6, 1)[0] == folded == (word >> 8) / 2**24


@pytest.mark.parametrize("shape", [(3,), (1, 3), (4, 1, 3), (4, 5, 3)])
def test_a_like_result_is_summed_where_its_input_is_broadcast(shape):
    op = built("(g: f16[..., d], w: f16[..., d]?) -> (y: like(w))", "y = g + 2 ** -11")
    g = rows(4, 5, 3, choices=(1, 2)).astype(np.float16)
    expected = (torch.from_numpy(g).float() + 2**-11).sum_to_size(shape).half()
    assert_same(op(g, np.zeros(shape, np.float16)), expected.numpy())
    assert op(g) is None


@pytest.mark.parametrize(
    "body",
    [
        "y = sum(cumsum(x * w, n) * cummax(x + w, m), n)",
        "y = sum((x * w)[n = index(n) - 1, m = size(m) - 1 - index(m)], n)",
        "y = sum(argtopk(x * w, n, n) * index(n), n) + argmax(x * w, n) + cutoff(x * w, 1, n, 3)",
        "y[m = (index(m) + index(n)) // 2] += x * w",
        "y[m = (index(m) + index(n)) // 2] = x * w",
    ],
)
def test_a_value_larger_than_every_tensor_gives_the_same_block_by_block(monkeypatch, body):
    op = built("(x: f32[m], w: f32[n]) -> (y: f32[m])", body)
    x, w = (rows(size, choices=range(-3, 4)) for size in (11, 13))
    whole = op(x, w)
    monkeypatch.setattr(evaluation, "BLOCK_POINTS", 4)
    assert_same(op(x, w), whole)


@pytest.mark.parametrize(
    ("extent", "python"),
    [
        ("-(size(d) // -n)", "-(d // -n)"),
        ("(3 << size(d) * n) + (100 >> n) + 2 ** (n - 2)", "(3 << d * n) + (100 >> n) + int(2 ** (n - 2))"),
        ("abs(n - size(d)) % 3 + 1", "abs(n - d) % 3 + 1"),
        ("clamp(size(d) ** 2 >> 1, 1, n << 1)", "min(max(d ** 2 >> 1, 1), n << 1)"),
        ("where(size(d) <= n and not n == 2, 7, size(d))", "7 if d <= n and not n == 2 else d"),
        ("(size(d) > n or size(d) != 1) + (n >= 2)", "(d > n or d != 1) + (n >= 2)"),
    ],
)
def test_an_extent_is_what_python_computes(extent, python):
    op = built(
        f"(x: f32[d], n: i32) -> (y: i64[e: {extent}], count: i64[])",
        f"let i = axis({extent}) y = 0 count = size(i)",
    )
    for d, n in itertools.product(range(5), range(1, 4)):
        y, count = op(np.zeros(d, np.float32), n)
        assert len(y) == count == eval(python)


@pytest.mark.parametrize("target", ["reference", "cpu"])
def test_a_bool_attribute_in_an_extent(target):
    source = "op f(x: f32[d], up: bool) -> (y: f32[e: (size(d) + up) // 2 + where(up, 0, 4)]) { y = 0 }"
    op = opdsl.build(accepted(source), target).f
    assert [len(op(np.zeros(5, np.float32), up)) for up in (True, False)] == [3, 6]
