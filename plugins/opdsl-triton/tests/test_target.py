"""The target "triton", which the core knows only by its entry point."""

import os
import subprocess
import sys

import pytest
import torch

SOURCE = """
op scaled(x: f32[..., d], from: f32 = 2.0) -> (out: f32[...]) {
    out = sum(x, d) * from
}
"""
CALLS = """
import torch, opdsl
ops = opdsl.build("ops.opdsl", target="triton")
x = torch.tensor([[1.0, 2.0], [3.0, 4.0]])
print(ops.scaled(x).tolist(), ops.scaled(x.T, **{"from": 1}).tolist())
try:
    ops.scaled(x, out=x[0])
except ValueError as error:
    print(error)
"""


@pytest.fixture
def python(tmp_path):
    (tmp_path / "ops.opdsl").write_text(SOURCE)

    def run(*words, interpret=True):
        environment = os.environ | {"TRITON_INTERPRET": str(int(interpret))}
        return subprocess.run(
            [sys.executable, *words], cwd=tmp_path, env=environment, capture_output=True, text=True
        )

    return run


def test_build(python):
    done = python("-c", CALLS)
    assert done.stdout.splitlines() == [
        "[6.0, 14.0] [4.0, 6.0]",
        "scaled: `out` is written, but overlaps `x`",
    ], done.stderr


@pytest.mark.parametrize("interpret", [True, pytest.param(False, marks=pytest.mark.gpu)])
def test_verify(python, interpret):
    if not interpret and not torch.cuda.is_available():
        pytest.skip("needs a GPU")
    done = python("-m", "opdsl", "verify", "--target", "triton", "ops.opdsl", interpret=interpret)
    assert (done.returncode, done.stdout.splitlines()[-1], done.stderr) == (0, "1 passed", ""), done.stdout
