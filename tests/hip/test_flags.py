"""What the GPU compilers make of the scalar library, under flags that loosen arithmetic."""

import subprocess

import pytest

from opdsl.api import scalar_headers
from tests.support.toolchains import OLDEST_HIP_COMPILER, hip_compiler

ASSEMBLY = ("-nogpuinc", "--offload-device-only", "-S", "-o-")
CLANGS = {"22": hip_compiler("gfx942"), "17": (*OLDEST_HIP_COMPILER, "--offload-arch=gfx942")}
PROBE = """
#include "functions.hpp"
extern "C" __attribute__((global)) void probe(float* x, opdsl::f16* h) {
    opdsl::require_ieee_arithmetic();
    %s;
}
"""


@pytest.fixture(params=CLANGS)
def clang(request):
    return (*CLANGS[request.param], *ASSEMBLY)


def probe(folder, statement, *command):
    for name, text in scalar_headers().items():
        (folder / name).write_text(text)
    (source := folder / "probe.cu").write_text(PROBE % statement)
    done = subprocess.run([*map(str, command), source], capture_output=True, text=True, cwd=folder)
    return done.returncode, done.stdout + done.stderr


@pytest.mark.parametrize(
    ("statement", "wanted", "unwanted"),
    [
        ("x[0] = opdsl::multiply(x[1], x[2]) + x[3]", "v_mul_f32", "v_fma"),
        ("x[0] = opdsl::divide(x[1], x[2])", "v_div_fixup_f32", "_f64"),
        ("h[0] = opdsl::narrow<opdsl::f16>(opdsl::widen(h[1]) * x[0])", "v_cvt_f16_f32", "v_fma_mix"),
        ("*h = opdsl::narrow<opdsl::f16>(opdsl::divide(widen(h[1]), widen(h[2])))", "fixup_f32", "fixup_f16"),
    ],
)
def test_amd_arithmetic_is_exact_under_loose_flags(tmp_path, clang, statement, wanted, unwanted):
    flags = ("-ffp-contract=fast", "-fno-hip-fp32-correctly-rounded-divide-sqrt")
    status, text = probe(tmp_path, statement, *clang, *flags)
    assert (status, wanted in text, unwanted in text) == (0, True, False)


@pytest.mark.parametrize(
    "flag",
    [
        *("-ffast-math", "-funsafe-math-optimizations", "-freciprocal-math", "-fno-signed-zeros"),
        *("-fno-honor-nans", "-fno-honor-infinities", "-fapprox-func", "-fgpu-flush-denormals-to-zero"),
    ],
)
def test_clang_refuses_flags_that_change_results(tmp_path, clang, flag):
    status, text = probe(tmp_path, "*x = 1", *clang, flag)
    assert status != 0
    assert "opdsl's results depend on NaN" in text


@pytest.mark.parametrize("flag", ["--use_fast_math", "-ftz=true"])
def test_nvcc_refuses_flags_that_change_results(tmp_path, flag):
    status, text = probe(tmp_path, "*x = 1", "nvcc", "-std=c++17", "-cubin", flag)
    assert status != 0
    assert "build_without_use_fast_math" in text
