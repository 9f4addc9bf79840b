"""The output beside other outputs, under the user's macros and flags, and on older ROCm."""

import re
import subprocess
from pathlib import Path

import pytest

from opdsl import SourceError
from opdsl.testing import run_emitter
from tests.support.toolchains import WARNINGS_ARE_ERRORS, hip_compiler, run

ROCM_7_1 = Path(__file__).with_name("rocm_7_1")
# <termios.h> defines B0, B50 and B75.
RELU = """
op relu<B50: f32>(x: B50[n], B0: f32 = 0.0) -> (out: B50[n]) {{
    let B75 = max(x, B0)
    out = B75 * {factor}
}}
op sketch(B0: f32[B50])
"""
CALLER = """
#include <termios.h>
#include "a_b/a_b_relu/a_b_relu_api.hpp"
#include "a_b/a_b_sketch/a_b_sketch_api.hpp"
#include "aB/aB_relu/aB_relu_api.hpp"
#include "aB/aB_sketch/aB_sketch_api.hpp"

static_assert(B0 == 0 && B50 == 1);
float both() { return a_b_relu({}, {}, {}) + aB_relu({}, {}, {}); }
"""
DEVICE_IR = ("-O0", "--offload-device-only", "-S", "-emit-llvm", "-o", "-")


@pytest.fixture
def source(tmp_path):
    return run_emitter("ck_tile", RELU.format(factor=1)).write_to(tmp_path) / "relu/relu_api.cpp"


def test_two_prefixes_link_into_one_program_whatever_macros_there_are(tmp_path):
    compile_ = (*hip_compiler("gfx942"), *WARNINGS_ARE_ERRORS, "-O0", "--offload-host-only", "-fPIC", "-c")
    objects = []
    for factor, prefix in enumerate(("a_b", "aB"), 2):
        emitted = run_emitter("ck_tile", RELU.format(factor=factor), options={"prefix": prefix})
        folder = emitted.write_to(tmp_path / prefix) / f"{prefix}_relu"
        run(*compile_, "-include", "termios.h", f"{prefix}_relu_api.cpp", "-o", "api.o", cwd=folder)
        objects.append(folder / "api.o")
    (tmp_path / "caller.cpp").write_text(CALLER)
    run(*compile_, "caller.cpp", cwd=tmp_path)
    run("clang++-22", "-shared", "caller.o", *objects, "-o", "both.so", cwd=tmp_path)

    first, second = (set(re.findall(r"\w*Relu\w*", run("llvm-nm-22", each))) for each in objects)
    assert first and second and first.isdisjoint(second)


@pytest.mark.parametrize("prefix", ["2d", "a-b", "a_", "_a", "a__b", "../a"])
def test_a_prefix_that_is_no_name(prefix):
    with pytest.raises(SourceError, match="prefix"):
        run_emitter("ck_tile", "op f()", options={"prefix": prefix})


def test_a_whole_block_launches_up_to_rocm_7_1(source):
    ir = run(*hip_compiler("gfx942"), f"-I{ROCM_7_1}", "-include", "termios.h", *DEVICE_IR, source)
    assert "entry_up_to_rocm_7_1" in ir
    assert set(re.findall(r'"amdgpu-flat-work-group-size"="1,(\d+)"', ir)) == {"256"}


def test_a_wave_of_64_on_gfx1100_is_a_compile_error(source):
    command = (*hip_compiler("gfx1100"), "-mwavefrontsize64", *DEVICE_IR, source)
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode != 0 and "Compile without -mwavefrontsize64" in done.stderr
