"""The kernels against the reference, in Triton's interpreter and on a GPU; and compiled without a GPU."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch

from opdsl.testing import check_tables, conformance_checks, run_emitter

HERE = Path(__file__).parent
EXAMPLES = HERE.parents[2] / "examples"
REFUSED = ["functions_f64_power"]
SUITE = conformance_checks("triton", without=REFUSED)
FILES = (HERE / "names.opdsl", EXAMPLES / "binary.opdsl", EXAMPLES / "llm.opdsl")
# Each is an op, and then a dtype for each of its type parameters.
CHECKS = [
    *(check.name for check in SUITE),
    *("div i32 f16", "rope bf16", "add_rms_norm bf16", "sum_columns f32", "pass", "_OPS"),
]


def drive(folder, mode, checks, plant=("", "")):
    """Gives the finished process. `plant` is a replacement to make in the emitted text."""
    source = folder / "ops.opdsl"
    examples = "".join(file.read_text("utf-8") for file in FILES)
    source.write_text("".join(check.source for check in SUITE) + examples, encoding="utf-8")
    (folder / "emitted").mkdir()
    for name, text in run_emitter("triton", source, only=[each.split()[0] for each in checks]).files.items():
        (folder / "emitted" / name).write_text(text.replace(*plant), encoding="utf-8")
    environment = os.environ | {
        "PYTHONPATH": os.pathsep.join([str(folder), *filter(None, [os.environ.get("PYTHONPATH")])]),
        "TRITON_INTERPRET": str(int(mode == "cpu")),
        "TRITON_CACHE_DIR": str(folder / "cache"),
    }
    command = [sys.executable, HERE / "driver.py", mode, source, *checks]
    return subprocess.run(command, env=environment, capture_output=True, text=True)


def assert_passes(folder, mode, checks, least=1):
    done = drive(folder, mode, checks)
    assert done.returncode == 0, done.stderr
    assert [int(count) >= least for count in done.stdout.split()] == [True] * len(checks)


def test_in_the_interpreter(tmp_path):
    assert_passes(tmp_path, "cpu", CHECKS)


@pytest.mark.gpu
@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
@pytest.mark.parametrize("part", range(7))
def test_on_the_gpu(tmp_path, part):
    assert_passes(tmp_path, "cuda", CHECKS[part::7])


@pytest.mark.parametrize(
    ("gpu", "checks"),
    [
        ("sm_90", ["reductions_i8", "_OPS", "quantize_per_token f32 f8e4m3fnuz"]),
        ("gfx942", ["functions_f32", "pass"]),
    ],
)
def test_kernels_compile(tmp_path, gpu, checks):
    assert_passes(tmp_path, gpu, checks, least=2)


def test_a_planted_fault_is_caught(tmp_path):
    done = drive(tmp_path, "cpu", ["bias_gelu f32"], plant=("index * strides[0]", "index"))
    assert done.returncode == 1
    assert "AssertionError: bias_gelu<T = f32> fails the case" in done.stderr


def test_every_row_that_it_claims_is_printed():
    assert check_tables("triton", without=REFUSED) > 200
