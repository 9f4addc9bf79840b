"""The emitted package, installed by pip and run with the real Paddle wheel."""

import json
import re
import shutil
import sys
from pathlib import Path

import pytest

from opdsl.api.toolchains import cpu_toolchain
from opdsl.runtime.cache import cached
from opdsl.testing import run_emitter
from tests.paddle.wheel import PADDLE
from tests.support.toolchains import EXAMPLES, ROCM, hip_compiler, run

HERE = Path(__file__).parent
SCENARIOS = re.findall(r"^def (\w+)\(\):", (HERE / "scenarios.py").read_text(), re.MULTILINE)
PIP = (
    sys.executable,
    "-m",
    "pip",
    "--isolated",
    "install",
    "--no-index",
    "--no-deps",
    "--no-build-isolation",
)


@pytest.fixture(scope="module")
def emitted():
    return run_emitter("paddle_op", HERE / "ops.opdsl", options={"package": "trial_ops"})


@pytest.fixture(scope="module")
def outcomes(emitted, tmp_path_factory):
    def make(folder):
        run("env", "CXXFLAGS=-O0", *PIP, "--target", folder / "site", folder)
        shutil.make_archive(folder / "site", "zip", folder / "site")

    site = tmp_path_factory.mktemp("paddle_op")
    native = {path: text for path, text in emitted.files.items() if not path.startswith("src/")}
    native |= {"src/trial_ops/_calling.py": "", "src/trial_ops/__init__.py": ""}
    shutil.unpack_archive(cached("site.zip", native, cpu_toolchain().identity, make), site)
    for name in ("__init__.py", "_calling.py"):
        (site / "trial_ops" / name).write_text(emitted.files[f"src/trial_ops/{name}"])
    printed = run("env", f"PYTHONPATH={site}", sys.executable, HERE / "scenarios.py", site, *SCENARIOS)
    return dict(map(json.loads, re.findall("^outcome (.*)", printed, re.MULTILINE)))


@pytest.mark.parametrize("scenario", SCENARIOS)
def test_with_paddle(outcomes, scenario):
    assert outcomes[scenario] == "passed", outcomes[scenario]


def test_the_gpu_side_compiles(emitted, tmp_path):
    emitted.write_to(tmp_path)
    host = ("g++", "-std=c++17", "-c", "-D__HIP_PLATFORM_AMD__", f"-I{ROCM}/include")
    run(*host, "paddle_gpu.cpp", "gpu_ops.cpp", cwd=tmp_path / "csrc/gpu")
    for_gpu = ("-DOPDSL_WITH_GPU", "-DPADDLE_WITH_HIP", "-isystem", PADDLE / "include")
    for_gpu += ("-isystem", HERE.parent / "aiter/stand_ins")  # For thrust/complex.h.
    run(*host, *for_gpu, "paddle_call.cpp", cwd=tmp_path / "csrc/cpu")
    run(
        *hip_compiler("gfx942"),
        "-nogpuinc",
        "-c",
        "gpu_norm_gradient.hip",
        cwd=tmp_path / "csrc/gpu",
    )


def test_it_serves_every_construct():
    emitted = run_emitter("paddle_op", EXAMPLES / "serving.opdsl", options={"instances": ["bf16"]})
    assert not emitted.diagnostics
    assert emitted.files["csrc/cpu/custom_ops.cpp"].count("_Op)\n    .Inputs") > len(emitted.model.ops)
    compile(emitted.files["src/opdsl_ops/__init__.py"], "__init__.py", "exec")
