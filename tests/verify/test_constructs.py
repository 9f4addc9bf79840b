"""The judgement of scatters, selections, scans and bits: faults are caught, and the freedoms are kept."""

import resource
from pathlib import Path

import numpy as np
import pytest

import opdsl
from opdsl.model import DType, Instance
from opdsl.runtime import bits, builtins
from opdsl.runtime.arrays import convert
from opdsl.testing import check_kernel
from opdsl.verify import errors, integers, scans, selections
from opdsl.verify.case import dense_case, judge
from opdsl.verify.ranges import Range
from opdsl.verify.trial import Trial
from tests.support.random_ops import model_of
from tests.support.toolchains import EXAMPLES

ROW = "(x: f32[t, v]) -> (y: i64[t])"
TOP = "(x: f32[t, v], count: i32 = 2) -> (y: i64[t, k: count])"
SCAN = "(a: f32[t, v], x: f32[t, v]) -> (y: f32[t, v])"
CUT = "(x: f32[t, v], p: f32[t]) -> (y: f32[t])"
CACHE = "(x: bf16[t, d], at: i64[t], mut y: bf16[row, d])"
CODES = "(x: f32[n]) -> (y: i32[n])"
NOISE = "(x: f32[n], seed: i64[]) -> (y: f32[n])"
# A signature, the right body, and a body with the fault.
FAULTS = {
    "the last of a tie": (
        ROW,
        "y = argmax(x, v)",
        "y = size(v) - 1 - argmax(x[v = size(v) - 1 - index(v)], v)",
    ),
    "NaN is passed over": (ROW, "y = argmax(x, v)", "y = argmax(where(isnan(x), -inf, x), v)"),
    "NaN ties with infinity": (ROW, "y = argmax(x, v)", "y = argmax(where(isnan(x), inf, x), v)"),
    "0 over no elements": (ROW, "y = argmin(x, v)", "y = max(argmin(x, v), 0)"),
    "-0 is below +0": (
        ROW,
        "y = argmax(x, v)",
        "y = argmax(where(to_bits(x, f32) == -(1 << 31), -1e-45, x), v)",
    ),
    "keys of 16 bits": (TOP, "y = argtopk(x, v, k)", "y = argtopk(cast(x, bf16), v, k)"),
    "-inf is never picked": (
        TOP,
        "y = argtopk(x, v, k)",
        "y = where(x[v = argtopk(x, v, k)] == -inf, -1, argtopk(x, v, k))",
    ),
    "no -1 past the end": (TOP, "y = argtopk(x, v, k)", "y = max(argtopk(x, v, k), 0)"),
    "a total must be passed": (CUT, "y = cutoff(x, x, v, p)", "y = cutoff(x, x, v, p * 1.0000002)"),
    "a lost carry": (SCAN, "y = cumsum(x, v)", "y = cumsum(where(index(v) == 1024, 0, x), v)"),
    "the total less the rest": (SCAN, "y = cumsum(x, v)", "y = sum(x, v) - (sum(x, v) - cumsum(x, v))"),
    "a maximum from 0": (SCAN, "y = cummax(x, v)", "y = max(cummax(x, v), 0)"),
    "a product of logarithms": (SCAN, "y = cumprod(abs(x), v)", "y = exp(cumsum(log(abs(x)), v))"),
    "a short memory": (
        SCAN,
        "y = linear_scan(a, x, v)",
        "y = linear_scan(where(index(v) == 4096, 0, a), x, v)",
    ),
    "NaN outlives a restart": (
        SCAN,
        "y = linear_scan(a, x, v)",
        "y = linear_scan(where(a == 0, 1e-45, a), x, v)",
    ),
    "-1 is the last row": (CACHE, "y[row = at] = x", "y[row = where(at == -1, size(row) - 1, at)] = x"),
    "positions of 32 bits": (CACHE, "y[row = at] = x", "y[row = cast(at, i32)] = x"),
    "an offset that wraps": (CACHE, "y[row = at] = x", "y[row = at * 64 >> 6] = x"),
    "a blend of repeats": (
        CACHE,
        "y[row = at] = x",
        "let n = zeros(f32, row)  n[row = at] += 1  let s = zeros(f32, (row, d))  s[row = at] += x "
        "y[row = at] = where(n > 1, s / n, x[t = argmax(at == index(row), t)])[row = at]",
    ),
    "a repeat is lost": (CACHE, "y[row = at] += x", "y[row = at] = y[row = at] + x"),
    "two roundings": (
        CACHE,
        "y[row = at] += x",
        "let s = zeros(bf16, (row, d))  s[row = at] += x  y[row = at] = (y + s)[row = at]",
    ),
    "0 is added to the rest": (CACHE, "y[row = at] += x", "y[row = at] += x  y += 0"),
    "fp4 ties go away from 0": (CODES, "y = to_bits(x, f4e2m1fn)", "y = to_bits(x * 1.0000002, f4e2m1fn)"),
    "fp4 has no -0": (CODES, "y = to_bits(x, f4e2m1fn)", "y = to_bits(x + 0, f4e2m1fn)"),
    "a seed of 32 bits": (NOISE, "y = uniform(seed, index(n))", "y = uniform(cast(seed, i32), index(n))"),
    "a bare reciprocal before a selection": (
        "(x: f32[t, v], s: f32[t]) -> (y: i64[t])",
        "y = argmax(x / s, v)",
        "y = argmax(x * (1 / s), v)",
    ),
}


def both(signature, body):
    model = model_of(f"op f{signature} {{ {body} }}")
    return model.op("f"), opdsl.build(model).f


@pytest.mark.parametrize("fault", FAULTS)
def test_a_planted_fault_is_caught(fault):
    signature, right, wrong = FAULTS[fault]
    with pytest.raises(AssertionError, match="and the reference gives"):
        check_kernel(both(signature, right)[0], both(signature, wrong)[1], elements=20_000)


def test_any_one_of_repeated_values_is_allowed():
    op, _ = both(CACHE, "y[row = at] = x")
    _, first = both(CACHE, "let back = size(t) - 1 - index(t)  y[row = at[t = back]] = x[t = back]")
    assert check_kernel(op, first, elements=2000) > 100


def test_offsets_of_32_bits_are_caught_and_reproduced():
    op, right = both("(x: f32[m, n]) -> (y: f32[m, n])", "y = x")

    def wrapping(x, y=None):
        if x.size and max(x.strides) >= 1 << 32:
            offsets = (np.arange(len(x)) * (x.strides[0] // 4)).astype(np.int32)
            rows = [
                np.lib.stride_tricks.as_strided(x, (2, *x.shape[1:]), (4 * int(at), 4))[1] for at in offsets
            ]
            return right(np.array(rows), y=y)
        return right(x, y=y)

    with pytest.raises(AssertionError, match="offsets past") as caught:
        check_kernel(op, wrapping, elements=500)
    results = []
    exec(
        str(caught.value).partition("To reproduce it:")[2],
        variables := {"function": wrapping, "print": results.append},
    )
    assert not np.array_equal(results[0], variables["x"])


def test_rows_that_are_updated_twice_in_place_are_not_judged():
    op, function = both(CACHE + " -> (old: bf16[t, d])", "old = y[row = at]  y[row = at] = y[row = at] + x")
    x, y = (convert(np.ones(shape), op.parameter("x").element) for shape in ((4, 5), (3, 5)))
    verdict = judge(
        dense_case("", op, Instance(()), {"x": x, "at": np.array([1, -1, 1, 2]), "y": y}), function
    )
    assert {name: (tally.exact, tally.unjudged) for name, tally in verdict.tallies.items()} == {
        "y": (10, 5),
        "old": (10, 10),
    }


@pytest.mark.parametrize(
    "source",
    [
        "op f(x: f32[n], w: f32[k]) -> (y: f32[m: size(n) - size(k) - 40]) { y = x[n = index(m)] }",
        "op f(x: f32[n]) -> (y: f32[g: size(n) // 300]) { y = x[n = 300 * index(g)] }",
        "op f(x: f32[n], pad: i32 = 0) -> (y: f32[m: size(n) + 2 * pad]) { y = x[n = index(m) - pad] }",
    ],
    ids=["negative at small sizes", "empty at small sizes", "an attribute"],
)
def test_calls_are_found_for_computed_extents(source):
    (op,) = model_of(source).ops
    cases = [case for _, case in Trial(op, True).cases(op.instances(), 2000)]
    assert len(cases) > 50
    assert all(case.tensors["y"].values.size for case in cases if "values" in case.name)


@pytest.mark.parametrize("name", ["renormalize_top_p", "quantize_mxfp4", "sample", "gated_recurrence"])
def test_nearly_all_of_a_serving_op_is_judged(name):
    model = opdsl.load(EXAMPLES / "serving.opdsl")
    op, function = model.op(name), opdsl.build(model)[name]
    verdicts = [
        judge(case, function) for _, case in Trial(op, True, sample=True).cases([*op.instances()][-1:], 4000)
    ]
    assert [verdict.fault for verdict in verdicts if verdict.fault] == []
    assert sum(each.unjudged for each in verdicts) < 0.1 * sum(each.exact + each.bounded for each in verdicts)


def test_the_exponent_of_an_inexact_peak_is_judged():
    op, function = both(CODES, "y = (to_bits(exp(x), f32) + 0x200000 & 0x7F800000) // 2 >> 22")
    case = dense_case("", op, Instance(()), {"x": np.linspace(-3, 3, 50, dtype=np.float32)})
    assert judge(case, function).exact == 50


def by_halves(combine, *rows):
    """A scan in f32, grouped as a tree."""
    if (middle := rows[0].shape[-1] // 2) == 0:
        return rows
    left, right = (
        by_halves(combine, *(row[:, part] for row in rows)) for part in (slice(middle), slice(middle, None))
    )
    joined = combine([row[:, -1:] for row in left], right)
    return [np.concatenate(pair, -1) for pair in zip(left, joined, strict=True)]


def chain(earlier, later):
    (state, factor, restarted), (added, gain, restarts) = earlier, later
    return np.where(restarts, added, gain * state + added), factor * gain, restarted | restarts


def test_regrouped_scans_pass():
    signature = "(a: f32[t, v], x: f32[t, v]) -> (total: f32[t, v], product: f32[t, v], state: f32[t, v])"
    op, function = both(
        signature, "total = cumsum(x, v)  product = cumprod(x, v)  state = linear_scan(a, x, v)"
    )

    def regrouped(a, x, **passed):
        a, x = a.copy(), x.copy()
        total, product, state = results = function(a, x, **passed)
        with np.errstate(all="ignore"):
            total[...] = by_halves(lambda one, other: [one[0] + other[0]], x)[0]
            product[...] = by_halves(lambda one, other: [one[0] * other[0]], x)[0]
            state[...] = chain([np.float32(0), 1, False], by_halves(chain, x, a, a == 0))[0]
        return results

    assert check_kernel(op, regrouped, elements=1100) > 50


def test_a_variance_from_shifted_sums_passes():
    op, function = both("(x: f32[t, v]) -> (y: f32[t])", "y = mean((x - mean(x, v)) ** 2, v)")

    def in_one_pass(x, y=None):
        y = function(x, y=y)
        with np.errstate(all="ignore"):
            first, second = (((x - x[:, :1]) ** power).sum(1) / np.float32(x.shape[1]) for power in (1, 2))
            y[...] = np.where(np.isfinite(x).all(1), np.maximum(second - first * first, 0), np.nan)
        return y

    assert check_kernel(op, in_one_pass, elements=5000) > 50
    with pytest.raises(AssertionError):
        check_kernel(op, both("(x: f32[t, v]) -> (y: f32[t])", "y = mean(x * x, v) - mean(x, v) ** 2")[1])


ON_RANGES = {
    "argmax": (lambda v, w: selections.select("argmax", v), lambda v, w: v.argmax(-1)),
    "argmin": (lambda v, w: selections.select("argmin", v), lambda v, w: v.argmin(-1)),
    "argtopk": (lambda v, w: selections.top_k(v, 4), lambda v, w: np.argsort(-v, stable=True)[:, :4]),
    "cutoff": (
        lambda v, w: selections.select("cutoff", v, w, Range.exact(np.full_like(w.low, 9))),
        lambda v, w: builtins.reduce("cutoff", v, (1,), w, np.float32(9)),
    ),
    "cummax": (lambda v, w: scans.scan("cummax", v), lambda v, w: np.maximum.accumulate(v, -1)),
    "cumprod": (lambda v, w: scans.scan("cumprod", w), lambda v, w: w.cumprod(-1)),
    "linear_scan": (
        lambda v, w: scans.scan("linear_scan", v, w),
        lambda v, w: builtins.scan("linear_scan", 1, v, w),
    ),
    "to_bits": (
        lambda v, w: errors.apply("right_shift", integers.to_bits(v, DType.F16), Range.exact(np.int32([9]))),
        lambda v, w: bits.to_bits(v, DType.F16) >> 9,
    ),
}


@pytest.mark.parametrize("name", ON_RANGES)
def test_a_range_holds_the_result_of_any_values_inside_its_operands(name):
    on_ranges, on_values = ON_RANGES[name]
    rng, shape = np.random.default_rng(0), (300, 6)
    lows = [rng.integers(least, 6, shape).astype(np.float32) for least in (-5, 0)]
    ranges = [Range(low, low + (rng.random(shape) < 0.2), np.asarray(False)) for low in lows]
    with np.errstate(all="ignore"):
        found = on_ranges(*ranges)
    assert 0.3 < (~found.is_unsure).mean() < 1
    for _ in range(30):
        inside = (
            each.low + (each.high - each.low) * rng.choice(np.float32([0, 0.5, 1]), shape) for each in ranges
        )
        assert (found.holds(on_values(*inside)) | found.free).all()


def test_huge_offsets_are_left_out_where_the_address_space_is_limited():
    op, right = both("(x: f32[m, n]) -> (y: f32[m, n])", "y = x")
    everything, limits = check_kernel(op, right, elements=50), resource.getrlimit(resource.RLIMIT_AS)
    in_use = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
    resource.setrlimit(resource.RLIMIT_AS, (in_use + (4 << 30), limits[1]))
    try:
        assert check_kernel(op, right, elements=50) == everything - 2
    finally:
        resource.setrlimit(resource.RLIMIT_AS, limits)
