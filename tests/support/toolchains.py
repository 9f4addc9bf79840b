"""The real compilers that the tests run. A missing one is a failure: `scripts/setup.sh` installs them all."""

import dataclasses
import os
import subprocess
from pathlib import Path

from opdsl.api.toolchains import sim_toolchain

ROOT = Path(__file__).parents[2]
EXAMPLES = ROOT / "examples"
TOOLCHAINS = ROOT / ".toolchains"
ROCM = TOOLCHAINS / "rocm"
WAVE_SIZES = {"gfx90a": 64, "gfx942": 64, "gfx950": 64, "gfx1100": 32, "gfx1201": 32}
WARNINGS_ARE_ERRORS = ("-Wall", "-Wextra", "-Werror")
IS_FULL = os.environ.get("OPDSL_TEST_MATRIX") == "full"
"""Whether to build all that there is, and not a covering sample."""
QUICK_SIM = dataclasses.replace(
    sim_toolchain(),
    compiler=("clang++-22", "-std=c++17", "-O0", "-fPIC", "-fvisibility=hidden"),
    link_flags=("-fuse-ld=lld",),
)
"""It builds for sim in a quarter of the usual time, but fuses no product with a sum."""


def run(*command, cwd=None):
    """Runs a tool that must succeed, and gives all that it printed."""
    done = subprocess.run(
        list(map(str, command)), cwd=cwd, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    )
    assert done.returncode == 0, f"{' '.join(map(str, command))}\n{done.stdout[-8000:]}"
    return done.stdout


OLDEST_HIP_COMPILER = (
    TOOLCHAINS / "clang-17/bin/clang-17",
    *("--driver-mode=g++", "-x", "hip", "-std=c++17", "-O3", "-nogpuinc", "-nogpulib"),
)
"""That of ROCm 6.0. No device libraries of its age are at hand."""


def hip_compiler(architecture):
    """The start of a command that compiles HIP for an AMD GPU."""
    return (
        "clang++-22",
        *("-x", "hip", "-std=c++17", "-O3"),
        f"--rocm-path={ROCM}",
        f"--rocm-device-lib-path={ROCM}/lib/amdgcn/bitcode",
        f"--offload-arch={architecture}",
        f"-D__AMDGCN_WAVEFRONT_SIZE={WAVE_SIZES[architecture]}",
    )
