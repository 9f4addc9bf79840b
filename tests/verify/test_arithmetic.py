"""Each shortcut that the language forbids is planted in a body, and caught by `verify` and `check_kernel`."""

import re

import numpy as np
import pytest

import opdsl as package
from opdsl.model import Model
from opdsl.runtime.binding import bind
from opdsl.runtime.reference import ReferenceTarget
from opdsl.testing import check_kernel
from opdsl.verify.allowed import Allowed
from tests.support.cli import opdsl
from tests.support.random_ops import model_of
from tests.verify.planting import OtherBodies, use_target

PAIR = "(x: f32[n], y: f32[n]) -> (out: f32[n])"
ROWS = "(x: f32[m, d]) -> (out: f32[m, d])"
SCALED_ROWS = "(x: f32[m, d], s: f32) -> (out: f32[m, d])"

# The signature, the right value, the faulty one, and the case that shows it if only a trap can.
ON_SIM = {
    "fused": (PAIR, "x * y + x", "fma(x, y, x)", ""),
    "one_use_fused": (
        SCALED_ROWS,
        "softmax(x * s - amax(x * s, d), d)",
        "exp(fma(x, s, -amax(x * s, d))) / sum(exp(x * s - amax(x * s, d)), d)",
        "",
    ),
    "reciprocal_before_round": (
        "(x: f32[m, d]) -> (out: i8[m, d])",
        "cast(round(x / (max(amax(abs(x), d), 1e-10) / 127)), i8)",
        "cast(round(x * (1 / (max(amax(abs(x), d), 1e-10) / 127))), i8)",
        "",
    ),
    "flushed_exp2": (PAIR, "exp2(x)", "where(x < -126, 0, exp2(x))", ""),
    "lost_sign_of_zero": (PAIR, "tanh(x)", "tanh(x) + 0", ""),
    "max_of_zeros": (PAIR, "max(x, y)", "where(x == y, x, max(x, y))", "signed zeros"),
    "plain_mean": (ROWS, "x - mean(x, d)", "x - sum(x, d) / size(d)", "constant rows"),
    "abs_of_attribute": (SCALED_ROWS, "x * s", "x * abs(s)", "`s` = -0.7"),
    "double_rounding": ("(x: f64[n]) -> (out: bf16[n])", "x", "cast(x, f32)", "rounding ties"),
}
TIES = "rounding ties"
FAULTS = ON_SIM | {
    "amin_of_zeros": (ROWS, "amin(x, d)", "amin(x, d) + 0", ""),
    "sign_of_a_product_of_zeros": (ROWS, "prod(x, d)", "prod(x, d) + 0", ""),
    "reciprocal_of_exact_operands": (ROWS, "x / amax(x, d)", "x * (1 / amax(x, d))", ""),
    "reciprocal_before_a_comparison": (
        "(x: f32[m, d]) -> (out: bool[m, d])",
        "x / sum(x, d) >= 1",
        "x * (1 / sum(x, d)) >= 1",
        "",
    ),
    "unfused": (PAIR, "fma(x, y, x)", "x * y + x", ""),
    "flag_ignored": ("(x: f32[n], b: bool = true) -> (out: f32[n])", "where(b, x, -x)", "x", ""),
    "unsigned_attribute": ("(x: i32[n], k: i32) -> (out: i32[n])", "x + k", "x + abs(k)", "`k` = -1"),
    "zero_for_absent": (SCALED_ROWS, "x * s", "x * where(s == 0, 1, s)", "`s` = 0.0"),
    "f16_through_f32": ("(x: f64[n], s: f64) -> (out: f16[n])", "x * s", "cast(x * s, f32)", TIES),
    "fp8_through_f16": ("(x: f32[n]) -> (out: f8e4m3fn[n])", "x", "cast(x, f16)", ""),
    "i64_through_f64": ("(x: i64[n]) -> (out: f32[n])", "x", "cast(x, f64)", TIES),
    "i32_through_f32": ("(x: i32[n]) -> (out: bf16[n])", "x", "cast(x, f32)", TIES),
}


def source(faults, *, planted):
    ops = (f"op {name}{each[0]} {{ out = {each[1 + planted]} }}" for name, each in faults.items())
    return "\n".join(["fn softmax(v, d) = exp(v) / sum(exp(v), d)", *ops])


RIGHT, PLANTED = (model_of(source(FAULTS, planted=planted)) for planted in (False, True))


@pytest.mark.parametrize("name", FAULTS)
def test_check_kernel_passes_the_reference_and_catches_the_fault(name):
    assert check_kernel(RIGHT.op(name), package.build(RIGHT)[name], elements=5000) > 30
    with pytest.raises(AssertionError, match=f'fails the case "{FAULTS[name][3]}.*the reference gives'):
        check_kernel(RIGHT.op(name), package.build(PLANTED)[name], elements=5000)


def test_verify_catches_each_on_sim(tmp_path, monkeypatch):
    (path := tmp_path / "ops.opdsl").write_text(source(ON_SIM, planted=False))
    use_target(monkeypatch, OtherBodies, Model(PLANTED.ops))
    status, out, _ = opdsl("verify", path, "--wave-size", 32)
    assert status == 1
    assert re.findall(r"(?m)^(\w+) fails the case .*the reference gives", out) == list(ON_SIM)


def test_a_masked_row_of_a_scaled_softmax_is_even():
    op = RIGHT.op("one_use_fused")
    call = bind(op, ReferenceTarget(), (np.full((1, 4), -1e9, np.float32), 1 / 0.7), {})
    allowed = Allowed(call).on_exit(op.results[0])
    assert not allowed.free.any()
    np.testing.assert_allclose([allowed.low, allowed.high], 0.25, rtol=2e-6)
