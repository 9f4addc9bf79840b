"""The kernels against the reference, in Triton's interpreter and on a GPU; and compiled without a GPU."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch

import opdsl
from opdsl.api import FUNCTIONS, REDUCTIONS, body
from opdsl.testing import run_emitter

HERE = Path(__file__).parent
LANGUAGE = HERE / "language.opdsl"
BINARY, LLM = (HERE.parents[2] / "examples" / name for name in ("binary.opdsl", "llm.opdsl"))
# Each is an op, and then a dtype for each of its type parameters.
CHECKS = {
    BINARY: ["sub bf16 bf16", "div i32 f16"],
    LLM: [
        *("silu_and_mul bf16", "swiglu_interleaved f16", "bias_gelu f32", "rope bf16"),
        *("rms_norm f16", "add_rms_norm bf16", "layer_norm f32", "softmax f32"),
        *("quantize_per_token bf16 f8e4m3fn", "quantize_per_group f16"),
        *("moe_sum bf16", "sum_rows f16", "sum_columns f32", "sum_all f32"),
    ],
    LANGUAGE: [
        *("floats f32", "floats f64", "numbers f32", "numbers i32", "numbers bool", "bits i64", "bits bool"),
        *("reductions f64", "reductions i32", "reductions bool", "pass", "_OPS"),
        *("arithmetic f16", "arithmetic f64"),
        *("narrow f64 bf16", "narrow i64 f16", "narrow f32 f8e4m3fnuz", "narrow f32 f8e5m2"),
        *("narrow i32 f8e5m2fnuz", "narrow f32 u8", "narrow f64 i64", "narrow f32 bool"),
        *("widen f8e4m3fn", "widen f8e4m3fnuz", "widen f8e5m2", "widen f8e5m2fnuz", "widen i8"),
    ],
}


def drive(folder, mode, source, checks, plant=("", "")):
    """Gives the finished process. `plant` is a replacement to make in the emitted text."""
    emitted = run_emitter("triton", source)
    (folder / "emitted").mkdir()
    for name, text in emitted.files.items():
        (folder / "emitted" / name).write_text(text.replace(*plant), encoding="utf-8")
    plan = []
    for name, *dtypes in map(str.split, checks):
        variables = (variable.name for variable in emitted.model.op(name).type_parameters)
        plan.append([name, dict(zip(variables, dtypes, strict=True))])
    environment = os.environ | {
        "PYTHONPATH": os.pathsep.join([str(folder), *filter(None, [os.environ.get("PYTHONPATH")])]),
        "TRITON_INTERPRET": str(int(mode == "cpu")),
        "TRITON_CACHE_DIR": str(folder / "cache"),
    }
    command = [sys.executable, HERE / "driver.py", mode, source, json.dumps(plan)]
    return subprocess.run(command, env=environment, capture_output=True, text=True)


def assert_counts(done, checks, least):
    assert done.returncode == 0, done.stderr
    assert [int(count) >= least for count in done.stdout.split()] == [True] * len(checks)


@pytest.mark.parametrize("source", CHECKS, ids=lambda source: source.stem)
def test_in_the_interpreter(tmp_path, source):
    assert_counts(drive(tmp_path, "cpu", source, CHECKS[source]), CHECKS[source], least=40)


@pytest.mark.gpu
@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
@pytest.mark.parametrize(
    ("source", "check"),
    [
        pytest.param(source, check, id=check.replace(" ", "-"))
        for source in CHECKS
        for check in CHECKS[source]
    ],
)
def test_on_the_gpu(tmp_path, source, check):
    assert_counts(drive(tmp_path, "cuda", source, [check]), [check], least=40)


@pytest.mark.parametrize(
    ("gpu", "checks"),
    [
        ("sm_90", ["reductions bool", "_OPS", "narrow i64 f8e4m3fnuz"]),
        ("gfx942", ["floats f32", "numbers i32", "pass", "widen f8e4m3fn"]),
    ],
)
def test_kernels_compile(tmp_path, gpu, checks):
    assert_counts(drive(tmp_path, gpu, LANGUAGE, checks), checks, least=2)


def test_a_planted_fault_is_caught(tmp_path):
    done = drive(tmp_path, "cpu", LLM, ["bias_gelu f32"], plant=("index * strides[0]", "index"))
    assert done.returncode == 1
    assert "AssertionError: bias_gelu<T = f32> fails the case" in done.stderr


def test_the_checks_reach_every_op_and_function():
    used = set()
    for source in (LLM, LANGUAGE):
        ops = opdsl.load(source).ops
        assert {check.split()[0] for check in CHECKS[source]} == {op.name for op in ops}
        nodes = (value.node for op in ops for value in op.body.values)
        used |= {node.function for node in nodes if isinstance(node, body.Apply | body.Reduce)}
    assert used == {*FUNCTIONS, *REDUCTIONS}
