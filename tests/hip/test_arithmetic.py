"""The bits of results, under compilers that fuse and reorder all that they may."""

import re

import ml_dtypes
import numpy as np
import pytest

from opdsl.api.toolchains import sim_toolchain
from opdsl.lower import lower
from opdsl.model import Instance
from opdsl.runtime.ops import function_for
from opdsl.runtime.reference import ReferenceTarget
from opdsl.verify.memory import NumpyMemory, lay_out
from opdsl_emitters.hip.instance import instance_text
from opdsl_emitters.hip.targets.sim import SimTarget
from opdsl_emitters.hip.targets.simulated_gpu import SimulatedGpu
from tests.hip.machines import OPS, Machine, case_of, machine_named, simulated
from tests.support.random_ops import op_of
from tests.support.toolchains import run

BF16 = np.arange(65536, dtype=np.uint16).view(ml_dtypes.bfloat16)


@pytest.fixture(params=["sim", pytest.param("gpu", marks=pytest.mark.gpu)])
def machine(request):
    """Optimised, unlike the sim of the other tests."""
    if request.param == "gpu":
        return machine_named("gpu")
    gpu = SimulatedGpu()
    return Machine(SimTarget(64, gpu), NumpyMemory(), gpu.compute_units, 64)


def results_on(machine, op, *arguments):
    found = machine.function(op)(*map(machine.tensor, arguments))
    return list(map(machine.values, found if isinstance(found, tuple) else [found]))


def assert_same_bits(found, expected):
    with np.errstate(invalid="ignore"):
        is_nan = np.isnan(found.astype(np.float64)) & np.isnan(expected.astype(np.float64))
    differs = (found.view(f"u{found.itemsize}") != expected.view(f"u{found.itemsize}")) & ~is_nan
    assert not differs.any(), (np.argwhere(differs)[:5], found[differs][:5], expected[differs][:5])


def assert_matches_reference(machine, op, *arguments):
    expected = function_for(op, ReferenceTarget())(*arguments)
    expected = expected if isinstance(expected, tuple) else [expected]
    for pair in zip(results_on(machine, op, *arguments), expected, strict=True):
        assert_same_bits(*pair)


def test_sim_fuses_what_the_source_lets_it(tmp_path):
    source = tmp_path / "fused.cpp"
    source.write_text("int main() { volatile float x = 0.1f; float y = x; return y * 10.0f - 1.0f == 0; }")
    run(*sim_toolchain().compiler, source, "-o", tmp_path / "fused")
    assert run(tmp_path / "fused") == ""


@pytest.mark.parametrize("dtype", ["f32", "f64"])
def test_nothing_is_fused_but_fma(machine, dtype):
    expressions = [
        *("x * y + z", "z - x * y", "x * y - y * z", "-(x * y) + z", "x * y * 1 + z", "x * y / 1 + z"),
        *("x / 4 + z", "x / y + z", "(x + x) + z", "where(x < y, x * y, y * z) + z"),
        *("cast(x * y, f32) + cast(z, f32)", "cast(cast(x, f64) * y, f32) + z", "max(x * y, z) + z"),
        *("fma(x, y, z)", "fma(x, y, -0.0) + z", "fma(x, 1, y * z)", "x * y % z", "x * y // z"),
    ]
    results = ", ".join(f"r{number}: {dtype}[n]" for number in range(len(expressions)))
    body = "\n".join(f"r{number} = {each}" for number, each in enumerate(expressions))
    op = op_of(f"op exact(x: {dtype}[n], y: {dtype}[n], z: {dtype}[n]) -> ({results}) {{\n{body}\n}}")
    kind = np.dtype(f"f{int(dtype[1:]) // 8}")
    rng, limits = np.random.default_rng(0), np.finfo(kind)
    scales = np.repeat([1, limits.smallest_normal, limits.max], 1000)
    assert_matches_reference(machine, op, *(rng.uniform(-1, 1, (3, 3000)) * scales).astype(kind))


def test_a_function_has_the_same_bits_at_every_use(machine):
    names = ["exp", "exp2", "expm1", "log", "log2", "log1p", "sqrt", "rsqrt", "sin", "erf", "tanh", "sigmoid"]
    body = "\n".join(f"out[f = {number}] = {name}(x) - y[f = {number}]" for number, name in enumerate(names))
    op = op_of(f"op less(x: f32[n], y: f32[f: {len(names)}, n]) -> (out: f32[f, n]) {{\n{body}\n}}")
    x = np.random.default_rng(0).uniform(0.01, 4, 2000).astype(np.float32)
    (values,) = results_on(machine, op, x, np.zeros((len(names), x.size), np.float32))
    assert not results_on(machine, op, x, values)[0].any()


@pytest.mark.parametrize(
    ("operand", "is_normal"),
    [
        ("-log(x)", True),
        ("1e-20 - log(x)", True),
        ("1 - uniform(7, index(n))", True),
        ("1e-40 - log(x)", False),
        ("x - log(1 + x)", False),
        ("x", False),
    ],
)
def test_a_logarithm_skips_subnormal_numbers_only_if_it_meets_none(machine, operand, is_normal):
    op = op_of(
        f"op f(x: f32[n]) -> (out: f32[n], given: f32[n]) {{ out = log({operand})  given = {operand} }}"
    )
    assert ("MayBeSubnormal=*/false" in instance_text(op, next(op.instances()), "")) == is_normal
    out, given = results_on(machine, op, np.array([1, 1 - 2**-24, 0.5, 1e-40, 2**-149, 0], np.float32))
    with np.errstate(divide="ignore", invalid="ignore"):
        np.testing.assert_allclose(out, np.log(given.astype(np.float64)), rtol=4 * 2**-23)


@pytest.mark.parametrize("kind", [np.float32, np.float64])
@pytest.mark.parametrize("length", [0, 6, 4000])
def test_only_magnitudes_are_compared_by_their_bits(machine, kind, length):
    dtype = f"f{np.finfo(kind).bits}"
    op = op_of(f"""op peaks(x: {dtype}[m, (n, p: 2)]) -> (size: {dtype}[m], mixed: {dtype}[m]) {{
        size = amax(abs(x), (n, p))
        mixed = amax(max(-abs(x[p = 0]), x[p = 1]), n)
    }}""")
    x = -np.random.default_rng(0).uniform(1, 2, (6, length)).astype(kind)
    x[1:5, 3:4], x[5] = kind([[np.nan], [-np.nan], [-np.inf], [1e-40]]), -0.0
    assert "GreatestMagnitude" in instance_text(op, Instance(()), "")
    assert_matches_reference(machine, op, x)


def test_masked_row_of_a_scaled_softmax_is_even(machine):
    op = op_of("""op scaled(x: f32[..., d], s: f32[]) -> (out: f32[..., d]) {
        let z = x * s
        let e = exp(z - amax(z, d))
        out = e / sum(e, d)
    }""")
    for length in (4, 4096):
        (out,) = results_on(
            machine, op, np.full((3, length), -1e9, np.float32), np.array(1 / 0.7, np.float32)
        )
        assert (out == 1 / length).all()


def test_quotient_has_the_same_bits_in_every_stage(machine):
    op = op_of("""op twice(x: f32[m, n]) -> (p: f32[m, n], peak: f32[n]) {
        let share = x / sum(x, n)
        p = share
        peak = amax(share, m)
    }""")
    p, peak = results_on(machine, op, np.random.default_rng(0).uniform(1, 2, (5, 300)).astype(np.float32))
    assert_same_bits(peak, p.max(0))


@pytest.mark.parametrize("later", ["amax(x * 0 + s, n)", "amax(cummax(x * 0 + s, n), n)"])
def test_the_sum_of_a_split_row_has_the_same_bits_in_every_launch(later):
    signature = "(x: f32[m, n]) -> (s: f32[m], again: f32[m])"
    op = op_of(f"op f{signature} {{ s = sum(x, n)  again = {later} }}")
    machine, layout = simulated(32, compute_units=32), lay_out((16, 4000), order=[1, 0])
    x = machine.tensor(np.random.default_rng(0).standard_normal(layout.shape, np.float32), layout)
    plans = machine.drawn_plans(case_of(op, "", x=layout), range(1, 60))
    splits = [seed for seed, plan in plans if re.search(r"in each of \d\d workgroups", plan)]
    assert len(splits) >= 4
    for seed in splits:
        with machine.drawing_schedules(seed):
            assert_same_bits(*map(machine.values, machine.function(op)(x)))


def test_quotient_before_a_step_is_exact(machine):
    op = op_of("""op steps(x: f32[m, n]) -> (rounded: i8[m, n], cut: i32[m, n], small: f8e4m3fn[m, n]) {
        rounded = cast(round(x / (amax(abs(x), n) / 127)), i8)
        cut = cast(x / amax(x, n) * 4, i32)
        small = x / (amax(abs(x), n) / 448)
    }""")
    x = np.array([[45.5, 889], [20.5, 41], [3.25, -1.21875]], np.float32)
    rounded, cut, small = results_on(machine, op, x)
    assert [rounded[0].tolist(), cut[1].tolist(), small[2].tolist()] == [[6, 127], [2, 4], [448, -160]]


def test_an_integer_over_a_constant_is_exact(machine):
    op = op_of("""op scaled(x: i16[n]) -> (a: f32[n], b: f32[n], c: f32[n], d: f32[n]) {
        a = x / 255
        b = x / 0.1
        c = x / 32767
        d = x / -3
    }""")
    x = np.arange(-(2**15), 2**15).astype(np.int16)
    for found, divisor in zip(results_on(machine, op, x), (255, 0.1, 32767, -3), strict=True):
        assert_same_bits(found, x.astype(np.float32) / np.float32(divisor))


def test_dividing_by_an_odd_constant_is_exact(machine):
    op = op_of("""op thirds(x: f32[n, c: 3]) -> (a: f32[n], b: f32[n], d: f32[n]) {
        a = x[c = 0] / 255
        b = x[c = 1] / size(c)
        d = x[c = 2] / 6
    }""")
    assert instance_text(op, Instance(()), "").count("CorrectedReciprocal") == 2
    x = np.random.default_rng(0).integers(0, 2**32, (9000, 3), np.uint32)
    x[:2000] = np.arange(2000)[:, None]
    assert_matches_reference(machine, op, x.view(np.float32))


def test_dividing_by_a_power_of_two_is_exact(machine):
    op = op_of("""op halve(x: f32[n]) -> (a: f32[n], b: f32[n], c: f32[n], d: f32[n]) {
        a = x / 2
        b = x / -0.25 + x
        c = x / 2.0 ** 118
        d = x / 2.0 ** -130
    }""")
    x = np.random.default_rng(0).integers(0, 2**32, 20000, np.uint32)
    x[:100] = np.arange(100)
    assert_matches_reference(machine, op, x.view(np.float32))


def test_a_short_sum_of_products_that_are_rounded_is_not_fused(machine):
    op = op_of("op dot(x: f32[n, k: 2], y: f32[n, k]) -> (out: f32[n]) { out = sum(cast(x * y, f32), k) }")
    assert_matches_reference(machine, op, *np.random.default_rng(0).standard_normal((2, 1000, 2), np.float32))


def test_a_short_sum_of_products_has_the_same_bits_at_each_use(machine):
    op = op_of("""op window(a: f32[n, q: 3], b: f32[n, q]) -> (peak: f32[n], picked: f32[n]) {
        let w = axis(2)
        let s = sum((a * b)[q = index(q) + index(w)], w) + sum(a * b[q = index(w)], w)
        peak = amax(s, q)
        picked = s[q = argmax(s, q)]
    }""")
    inputs = np.random.default_rng(0).standard_normal((2, 1000, 3), np.float32)
    assert_same_bits(*results_on(machine, op, *inputs))


def test_a_zero_point_may_be_infinite(machine):
    op = op_of("""op quantise(x: f32[m, n], s: f32[m], zero: i32[m]) -> (y: i32[m, n]) {
        y = cast(round(x / s) - cast(zero, f16), i32)
    }""")
    x, s = np.float32([[3e38, 3e37, 1e20, 2e12]] * 3), np.float32([1e-19, 0.9, 3e-26])
    assert_matches_reference(machine, op, x, s, np.full(3, 70000, np.int32))


@pytest.mark.parametrize(
    "code", ["round(x / s)", "max(round(x / s), -8)", "clamp(x / s, -8, 7)", "clamp(round(x / s), -8, inf)"]
)
def test_a_quotient_that_is_no_bounded_code_is_divided_in_full(code):
    op = op_of(f"op fake(x: f32[m, n], s: f32[m]) -> (y: f32[m, n]) {{ y = {code} * s }}")
    assert "CorrectedReciprocal" not in instance_text(op, Instance(()), "")


def test_quantising_by_any_divisor_is_exact(machine):
    op = op_of("""op quantise(x: f32[m, n], s: f32[m], zero: i32[m])
        -> (a: i64[m, n], b: f8e5m2[m, n], c: i64[m, n], d: f16[m, n], e: f32[m, n], peak: f32[m]) {
        peak = amax(x, n)
        e = clamp(round(x / s) + zero, -(2**31), 2**31) * s + round(clamp(x / s, -8, 7))
        a = cast(round(x / s), i64)
        b = x / s
        c = cast(round(x / s) + zero, i64)
        d = 3 - round(x / s)
    }""")
    assert "CorrectedReciprocal" in instance_text(op, Instance(()), "opdsl")
    rng = np.random.default_rng(0)
    edges = [0, -0.0, np.inf, -np.inf, np.nan, 1e-45, -1e-45, 3.4e38, -3.4e38, 1, -3]
    s = np.concatenate([np.float32(edges), rng.integers(0, 2**32, 245, np.uint32).view(np.float32)])
    with np.errstate(all="ignore"):
        # Quotients from 2^23 on are whole numbers, so all their bits show.
        quotients = rng.uniform(-1, 1, (s.size, 1000)) * 2.0 ** rng.integers(-30, 70, (s.size, 1000))
        x = (quotients * s[:, None]).astype(np.float32)
    x[:, : len(edges)] = edges
    zero = rng.integers(-(2**31), 2**31, s.size, np.int32) >> rng.integers(0, 32, s.size, np.int32)
    assert_matches_reference(machine, op, x, s, zero)


@pytest.mark.parametrize("dtype", ["f32", "f64"])
def test_powers_that_need_no_library(machine, dtype):
    op = op_of(f"op raised(x: {dtype}[n], by: {dtype}[m]) -> (out: {dtype}[m, n]) {{ out = x ** by }}")
    kind = np.dtype(f"f{int(dtype[1:]) // 8}")
    limits = np.finfo(kind)
    sizes = [0, limits.smallest_subnormal, limits.tiny, 1e-14, 0.3, 1, 9, 5e12, limits.max, np.inf, np.nan]
    x, by = np.array([*sizes, *(-each for each in sizes)], kind), np.array([2, 3, 4, -1, 0.5, -0.5], kind)
    (found,), expected = results_on(machine, op, x, by), function_for(op, ReferenceTarget())(x, by)
    np.testing.assert_allclose(found, expected, rtol=4 * limits.eps, atol=2 * limits.smallest_subnormal)
    assert (np.signbit(found) == np.signbit(expected))[~np.isnan(expected)].all()


def test_a_signalling_nan_counts_as_any_other(machine):
    op = op_of("""op f(x: f32[m, n], k: i32[m], zero: f32[]) -> (least: f32[m], ones: f32[m, n]) {
        least = cutoff(x, 1, n, k)
        ones = x ** zero
    }""")
    x = np.tile(np.float32([9, 8, 0, 1, 2, 3, 4, 5]), (8, 1))
    np.fill_diagonal(x.view(np.uint32), 0x7F800001)
    with np.errstate(invalid="ignore"):
        assert_matches_reference(machine, op, x, np.arange(8, dtype=np.int32), np.zeros((), np.float32))


def test_zero_divided_by_anything(machine):
    op = op_of("op ratio(x: f32[n], y: f32[n]) -> (out: f32[n]) { out = x / y }")
    y = np.float32([0, 1e-45, 1e-38, 1, 3.4e38, np.inf, np.nan])
    x, y = (each.ravel() for each in np.meshgrid(np.float32([0, -0.0]), np.concatenate([y, -y])))
    assert_matches_reference(machine, op, x, y)


def rows_of_every_bf16(peaks, width):
    """For each peak, rows that hold it and, among them, every bf16 value that does not exceed it."""
    for peak in peaks:
        with np.errstate(invalid="ignore"):
            values = BF16[np.abs(BF16.astype(np.float32)) <= peak]
        rows = np.resize(values, (-(-values.size // (width - 1)), width - 1))
        yield np.concatenate([rows, np.full((len(rows), 1), peak, BF16.dtype)], axis=1)


@pytest.mark.parametrize("name", ["quantize_per_token", "quantize_per_group", "quantize_per_tensor"])
def test_quantisers_match_on_every_bf16_value(machine, name):
    # A scale of few bits, as from 127, 448 or 889, puts many quotients on ties.
    ties = [127, 254, 381, 448, 896, 3.25, 21, 7 * 2.0**-40]
    others = BF16[np.random.default_rng(0).integers(0x2000, 0x7F80, 8 if machine.wave_size == 64 else 400)]
    peaks = [*np.array(ties, BF16.dtype), *others, BF16[0x7F7F], BF16[1], BF16[0x7F80]]
    for x in [*rows_of_every_bf16(np.float32(peaks), 128), BF16.reshape(-1, 128)]:
        assert_matches_reference(machine, OPS[name], x)


def test_subnormal_results(machine):
    op = op_of("""op tails(x: f32[n]) -> (a: f32[n], b: f32[n], c: f32[n]) {
        a = exp2(x)
        b = exp(x * 0.6875)
        c = sigmoid(x * 0.6875)
    }""")
    x = np.arange(-152, -120, dtype=np.float32)
    a, b, c = results_on(machine, op, x)
    assert_same_bits(a, (2.0 ** x.astype(np.float64)).astype(np.float32))
    for found in (b, c):
        np.testing.assert_allclose(found, np.exp(x.astype(np.float64) * 0.6875), rtol=2e-5, atol=2.0**-149)


def test_gelu_keeps_its_tail(machine):
    (out,) = results_on(machine, OPS["bias_gelu"], np.float32([-5]), np.float32([0]))
    assert out[0] == pytest.approx(-2.2918e-7, rel=1e-4)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_zeros_are_ordered_and_keep_their_signs(machine, dtype):
    op = op_of("""op zeros<T: f32 | f64>(x: T[m, n], y: T[m, n])
    -> (low: T[m, n], high: T[m, n], least: T[m], most: T[m], product: f16[m, n]) {
        low = min(x, y)
        high = max(x, y)
        least = amin(x, n)
        most = amax(x, n)
        product = cast(y - 1, f16) * x
    }""")
    x = np.where(np.concatenate([np.eye(70), 1 - np.eye(70)]), -0.0, 0.0).astype(dtype)
    low, high, least, most, product = results_on(machine, op, x, -x)
    assert np.signbit(low).all() and np.signbit(least).all()
    assert not np.signbit(high).any() and not np.signbit(most).any()
    assert (np.signbit(product) != np.signbit(x)).all()


@pytest.mark.parametrize(
    ("result", "dtype", "is_approximate"),
    [
        ("x / sum(x, n)", "f32", True),
        ("exp(x) / amax(x, n)", "bf16", True),
        ("x / sqrt(mean(x * x, n) + 1)", "f16", True),
        ("x / amax(x, n)", "f32", False),
        ("x / max(sum(x, n), 1)", "f32", False),
        ("x / sum(x, n)", "f8e4m3fn", False),
        ("floor(x / sum(x, n) * 4)", "f32", False),
        ("where(x / sum(x, n) > 0.5, x, 0)", "f32", False),
        ("x / sum(cast(x, i32), n)", "f32", False),
    ],
)
def test_only_an_inexact_quotient_that_reaches_no_step_is_approximate(result, dtype, is_approximate):
    op = op_of(f"op share(x: f32[m, n]) -> (out: {dtype}[m, n]) {{ out = {result} }}")
    steps = [step for stage in lower(op, Instance(())).stages for step in stage.steps]
    assert any(getattr(step, "approximate", False) for step in steps) == is_approximate
