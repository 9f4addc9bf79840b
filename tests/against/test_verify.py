"""`opdsl verify --against`, on functions that are the same as an op and on those that only nearly are."""

import re
from pathlib import Path

import pytest
import torch

from tests.support.cli import opdsl, opdsl_process
from tests.support.toolchains import EXAMPLES

FUNCTIONS = Path(__file__).with_name("functions.py")
MORE = """
op embed(table: bf16[v, d], ids: i64[...]) -> (out: bf16[..., d]) { out = table[v = ids] }
op relu(x: f32[...]) -> (out: f32[...]) { out = max(x, 0) }
op step(x: f32[...]) -> (out: f32[...]) { out = where(x > 0, x, 0) }
op triple(x: f32[...]) -> (out: f32[...]) { out = x * 3 }
op route(x: f32[t, e]) -> (weights: f32[t, k: 2], experts: i32[t, k]) {
    experts = argtopk(x, e, k)
    weights = exp(x - logsumexp(x, e))[e = experts]
}
op rounded<T: bf16>(x: T[..., (part: 2, d)]) -> (out: T[..., d]) {
    out = cast(silu(x[part = 0]), T) * x[part = 1]
}
"""


@pytest.fixture
def against(tmp_path, monkeypatch):
    monkeypatch.setattr("opdsl.verify.against.cases._ELEMENTS", 1 << 8)

    def run(op, function=None, dtype="bf16", *flags):
        text = re.sub(r"type Float = .*", f"type Float = {dtype}", (EXAMPLES / "llm.opdsl").read_text())
        (tmp_path / "ops.opdsl").write_text(text + MORE)
        return opdsl(
            "verify", tmp_path / "ops.opdsl", "--op", op, "--against", f"{FUNCTIONS}:{function or op}", *flags
        )

    return run


@pytest.mark.parametrize(
    ("op", "function", "dtype"),
    [
        ("rms_norm", "rms_norm", "f32"),
        ("rms_norm", "rms_norm_in_numpy", "bf16"),
        ("add_rms_norm", "add_rms_norm", "bf16"),
        ("add_rms_norm", "add_rms_norm_in_place", "f32"),
        ("layer_norm", "layer_norm", "f32"),
        ("softmax", "softmax_unshifted", "f16"),
        ("bias_gelu", "bias_gelu", "f32"),
        ("triple", "through_bf16", "f32"),
        ("route", "route", "f32"),
    ],
)
def test_other_rounding_points_pass(against, op, function, dtype):
    status, out, err = against(op, function, dtype)
    assert (status, err) == (0, ""), out
    assert "passed: only rounding differs" in out
    assert "`cast(value, T)`" in out


@pytest.mark.parametrize(
    ("op", "function"), [("embed",) * 2, ("relu",) * 2, ("quantize_per_token",) * 2, ("triple", "into")]
)
def test_the_same_values_pass(against, op, function):
    status, out, _ = against(op, function)
    assert (status, "passed: the same values" in out, "smallest" in out) == (0, True, False), out


@pytest.mark.parametrize(
    ("op", "function", "dtype", "case"),
    [
        ("silu_and_mul", "silu_and_mul_clamped", "bf16", "values times 64"),
        ("rms_norm", "rms_norm_other_eps", "bf16", "values times 0.000976562"),
        ("rms_norm", "rms_norm_ignoring_strides", "f16", "`x` padded rows"),
        ("layer_norm", "layer_norm_unbiased", "bf16", "small"),
        ("bias_gelu", "bias_gelu_exact", "bf16", "aligned"),
        ("route", "route_without_softmax", "f32", "small"),
        ("step", "relu", "f32", "NaN values"),
    ],
)
def test_another_meaning_fails(against, op, function, dtype, case):
    status, out, _ = against(op, function, dtype)
    assert (status, "FAILED: the meaning differs" in out, "cast(" in out) == (1, True, False), out
    assert f'"{case}"' in re.search("The meaning differs in .*", out)[0]


@pytest.mark.parametrize(
    ("op", "function", "dtype", "last"),
    [
        ("silu_and_mul", "silu_and_mul", "f32", "2 passed"),
        ("relu", "relu", "f32", "2 passed"),
        ("embed", "embed", "f32", "2 passed"),
        ("triple", "triple_detached", "f32", "1 passed, 1 FAILED"),
    ],
)
def test_gradients(against, op, function, dtype, last):
    out = against(op, function, dtype, "--grad").out
    assert (out.splitlines()[-1], f"grad({op}) against the autograd" in out) == (last, True), out


def test_the_report_has_ulps_the_nearer_side_and_a_smallest_input_that_differs(against):
    out = against("silu_and_mul").out
    assert re.search(r"bf16 +\d+ +0 +1 +op 100%  passed", out), out
    gate, up = map(float, re.search(r"x = bf16\[1, 2\] \[\[(.*), (.*)\]\]", out).groups())
    ours, theirs = map(float, re.search(r"is (\S+) in the op and (\S+) in the function", out).groups())
    x = torch.tensor([gate, up], dtype=torch.bfloat16)
    silu = torch.nn.functional.silu
    assert theirs == pytest.approx(float(silu(x[0]) * x[1]), rel=1e-3)
    assert ours == pytest.approx(float((silu(x[0].float()) * x[1]).bfloat16()), rel=1e-3)
    assert ours != theirs


def test_a_cast_makes_the_values_the_same(against):
    assert "passed: the same values" in against("rounded", "silu_and_mul").out


def test_refused_cases_are_listed_and_are_no_agreement(against):
    status, out, _ = against("rms_norm", "rms_norm_of_matrices")
    assert status == 0
    assert re.search(r'AssertionError\n +"`...` of extent 0"', out), out
    status, out, _ = against("triple", "refuses")
    assert (status, out.splitlines()[-1]) == (1, "1 not checked")
    assert "NotImplementedError: not today" in out


@pytest.mark.parametrize(
    ("op", "function", "message"),
    [
        ("relu", "rellu", "did you mean `relu`?"),
        ("relu", "np", "cannot be called"),
        ("relu", "layer_norm", "no argument for the function's `bias`"),
        ("bias_gelu", "relu", "no parameter for `bias`"),
    ],
)
def test_a_function_that_does_not_fit_is_a_wrong_call(against, op, function, message):
    status, _, err = against(op, function)
    assert (status, message in err) == (2, True), err


TRITON = """
import torch, triton, triton.language as tl

@triton.jit
def kernel(x, out, count, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out + at, tl.maximum(tl.load(x + at, at < count), 0.0, tl.PropagateNan.ALL), at < count)

def relu(x):
    assert x.is_contiguous()
    out = torch.empty_like(x)
    kernel[(triton.cdiv(x.numel(), 32768),)](x, out, x.numel(), 32768)
    return out
"""


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_a_triton_function_in_a_module_of_the_current_folder(tmp_path, device):
    if device == "cuda" and not torch.cuda.is_available():
        pytest.skip("needs a GPU")
    (tmp_path / "ops.opdsl").write_text("\n".join(MORE.splitlines()[:4]))
    (tmp_path / "kernels.py").write_text(TRITON)
    environment = {"TRITON_INTERPRET": str(int(device == "cpu"))}
    status, out, err = opdsl_process("verify", "--against", "kernels:relu", cwd=tmp_path, env=environment)
    assert (status, f"on PyTorch tensors on {device}" in out, "`x` stepped" in out) == (0, True, True), (
        out + err
    )
