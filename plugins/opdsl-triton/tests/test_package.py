"""The emitted package as its users meet it: names, text, refusals, and the README's example."""

import importlib
import inspect
import itertools
import math
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
import torch

import opdsl
from opdsl.testing import run_emitter

PLUGIN = Path(__file__).parents[1]
LLM = PLUGIN.parents[1] / "examples/llm.opdsl"
NUMBERS = itertools.count()


@pytest.fixture
def imported(tmp_path, monkeypatch):
    def emit_and_import(source):
        run_emitter("triton", source).write_to(tmp_path / (name := f"emitted_{next(NUMBERS)}"))
        monkeypatch.syspath_prepend(tmp_path)
        return importlib.import_module(name)

    return emit_and_import


def test_the_readme_example_runs_without_opdsl(tmp_path):
    run_emitter("triton", LLM, options={"tile": 64}).write_to(tmp_path / "llm_ops")
    (example,) = re.findall(r"(?s)```python\n(.*?)```", (PLUGIN / "README.md").read_text("utf-8"))
    script = f"""
import sys, torch
sys.modules["opdsl"] = sys.modules["opdsl_triton"] = None
x, weight = torch.randn(3, 100), torch.randn(100)
{example}
torch.testing.assert_close(y, torch.nn.functional.rms_norm(x, [100], weight, 1e-5))
assert q.dtype == torch.float8_e4m3fnuz
torch.testing.assert_close(q.float() * scale[:, None], x, rtol=2**-4, atol=1e-4)
with torch.no_grad():
    llm_ops.rms_norm(x, weight.requires_grad_(), out=x)
assert x._version == 1  # So autograd notices if it had saved x.
"""
    environment = os.environ | {"TRITON_INTERPRET": "1"}
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, env=environment, check=True)


@pytest.mark.parametrize(
    "text", ['""" + 1 / 0 + """', "ends in a backslash \\", 'ends in a quote "', "\\N{ \\x {x} %s é 中"]
)
def test_text_stays_text(imported, text):
    module = imported(f"## {text}\n## {text}\nop f(x: f32[n]) -> (y: f32[n]) {{ y = x }}")
    assert inspect.getdoc(module.f).splitlines()[:3] == [text, text, ""]


def test_a_control_character_is_spelled_out(imported):
    module = imported("## a\u202eb\nop f(x: f32[n]) -> (y: f32[n]) { y = x }")
    assert module.f.__doc__.startswith("aU+202Eb")


def test_reserved_names_and_defaults(imported):
    module = imported(
        "op lambda(from: f32[n], inf_: f32 = -inf, None: f32 = nan, k: i32) -> (in: f32[n]) { in = from }"
    )
    parameters = inspect.signature(module.lambda_).parameters
    assert list(parameters) == ["from_", "inf_", "None_", "k", "in_"]
    assert parameters["inf_"].default == -math.inf
    assert math.isnan(parameters["None_"].default)
    with pytest.raises(TypeError, match="lambda: `k` must be an integer"):
        module.lambda_(torch.ones(2))


@pytest.mark.parametrize(
    "source",
    [
        "op f(from: f32[n], from_: f32[n]) -> (y: f32[n]) { y = from + from_ }",
        "op pass() -> (y: f32[]) { y = 1 }  op pass_() -> (y: f32[]) { y = 2 }",
    ],
)
def test_names_that_collide_are_an_error(source):
    with pytest.raises(opdsl.SourceError, match=r"test.opdsl:1:\d+: error\[name-collision\]"):
        run_emitter("triton", source)


@pytest.mark.parametrize(
    ("op", "reason"),
    [("op f(x: f64[n]) -> (y: f64[n]) { y = x ** x }", "`**` on f64"), ("op f(x: f32[n])", "it has no body")],
)
def test_an_op_that_it_cannot_serve_is_named(op, reason):
    emitted = run_emitter("triton", f"op g() -> (y: f32[]) {{ y = 1 }}\n{op}")
    (warning,) = emitted.diagnostics
    assert f"cannot emit `f`: {reason}" in warning.message
    assert str(warning.span).startswith("test.opdsl:2:")
    assert re.findall(r"def (\w+)", emitted.files["__init__.py"]) == ["g"]


@pytest.mark.parametrize("tile", [8, 100, 1 << 21])
def test_a_wrong_tile_is_an_error(tile):
    with pytest.raises(opdsl.SourceError, match="must be a power of two"):
        run_emitter("triton", LLM, options={"tile": tile})


WRONG_CALLS = {
    "rms_norm(x.numpy())": (TypeError, "`x` must be a PyTorch tensor"),
    "rms_norm(x.to_sparse())": (ValueError, "`x` must be a plain strided tensor"),
    "rms_norm(torch.complex(x, x).conj().imag)": (ValueError, "`x` must be a plain strided tensor"),
    "rms_norm(x, torch.ones(4, requires_grad=True))": (ValueError, "`weight` requires a gradient"),
    "rms_norm(x.double())": (TypeError, "`x` is f64, and must be f16 or bf16 or f32"),
    "rms_norm(x, x[0].half())": (TypeError, "`weight` is f16, and must be f32"),
    "rms_norm(x, x[0].to('meta'))": (ValueError, "`weight` is on meta"),
    "rms_norm(x, x[0, :3])": (ValueError, "`weight` has shape [3], which does not fit [d]"),
    "rms_norm(x, x)": (ValueError, "`weight` has shape [4, 4]"),
    "rms_norm(x[0, 0])": (ValueError, "`x`"),
    "rms_norm(x, eps='small')": (TypeError, "`eps` must be a number"),
    "rms_norm(x, out=x.T)": (ValueError, "`out` is written, but overlaps `x`"),
    "rms_norm(x[:3], out=x[1:])": (ValueError, "`out` is written, but overlaps `x`"),
    "rms_norm(x[:-1, :2], out=x[1:, :2])": (ValueError, "`out` is written, but overlaps `x`"),
    "rms_norm(x[:, ::2], out=x[:, 1:3])": (ValueError, "`out` is written, but overlaps `x`"),
    "rms_norm(torch.ones(3, 2), out=x[0].unfold(0, 2, 1))": (ValueError, "share their memory"),
    "rms_norm(x + 1, out=x._neg_view())": (ValueError, "`out` must be a plain strided tensor"),
    "rms_norm(torch._efficientzerotensor(4))": (ValueError, "`x` must be a plain strided tensor"),
    "rms_norm(x, eps=None)": (TypeError, "`eps` must be a number"),
    "rms_norm(x, out=torch.ones(4).expand(4, 4))": (ValueError, "share their memory"),
    "add_rms_norm(x, x, torch.ones(4))": (ValueError, "`residual` is written, but overlaps `x`"),
    "add_rms_norm(x, torch.ones(1, 4), torch.ones(4))": (ValueError, "`residual` has shape [1, 4]"),
    "add_rms_norm(x, torch.ones(3, 4), torch.ones(4))": (ValueError, "does not broadcast with [4], from `x`"),
    "silu_and_mul(x[:, :3])": (ValueError, "`x` has shape [4, 3]"),
    "quantize_per_group(x, 0)": (ValueError, "`group_size` is 0, and an extent must be positive"),
    "quantize_per_group(x, 2**31)": (ValueError, "`group_size` does not fit in i32"),
    "quantize_per_token(x, Q='i8')": (TypeError, "`Q` is i8, and must be f8e4m3fn or f8e4m3fnuz"),
}


def test_a_wrong_call_names_its_argument_and_writes_nothing(imported):
    module, x = imported(LLM), torch.arange(16.0).view(4, 4)
    for call, (error, message) in WRONG_CALLS.items():
        with pytest.raises(error, match=f"^{call.partition('(')[0]}: .*{re.escape(message)}"):
            eval(call, vars(module) | {"x": x, "torch": torch})
    assert x.ravel().tolist() == list(range(16))
