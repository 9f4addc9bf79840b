"""What Ninja rebuilds, and what ccache is spared."""

import re
import subprocess
import sys
import textwrap

import pytest

from tests.cmake.projects import Project, hip_settings, rocm_with_cmake_package
from tests.support.toolchains import EXAMPLES, ROOT, run

AXPY = ["axpy_bf16.hip", "axpy_f32.hip"]
ROW_LENGTH = ["row_length_bf16.hip", "row_length_f32.hip"]
CCACHE = [f"-DCMAKE_{language}_COMPILER_LAUNCHER=ccache" for language in ("CXX", "HIP")]
# The host code is the slowest to optimise, and nothing here runs it.
QUICK = "-DCMAKE_BUILD_TYPE=Debug", "-DCMAKE_CXX_FLAGS_DEBUG=-O0", "-DCMAKE_HIP_FLAGS_DEBUG=-O1"


def test_rebuilds_and_a_second_checkout(tmp_path, monkeypatch):
    """One test, since each step needs the build of the one before."""
    settings = (*hip_settings(rocm_with_cmake_package(tmp_path / "rocm")), *CCACHE, *QUICK)
    monkeypatch.setenv("CCACHE_DIR", str(tmp_path / "ccache"))
    everything = sorted([*AXPY, *ROW_LENGTH, "main.cpp", "opdsl_ops.cpp", "opdsl_runtime.cpp"])
    for checkout, outcome in (("first", "cache_miss"), ("second one/deeper", "direct_cache_hit")):
        project = Project(tmp_path / checkout)
        monkeypatch.setenv("CCACHE_BASEDIR", str(project.folder))
        project.configure(*settings)
        run("ccache", "--zero-stats")
        assert project.recompiled() == everything
        assert f"\n{outcome}\t{len(everything)}\n" in run("ccache", "--print-stats")
    assert b"amdgcn-amd-amdhsa--gfx942" in (project.folder / "build/example").read_bytes()
    assert "no work to do" in project.build()

    project.edit("ops.opdsl", "a * x + y", "y + x * a")
    assert project.recompiled() == AXPY
    assert "no work to do" in project.build()

    project.edit("ops.opdsl", "## `a` times", "# A comment, which moves every line.\n## `a` times")
    assert project.recompiled() == []

    # A new instance changes the dispatcher, and the header, which shows each op's signature.
    project.edit("ops.opdsl", "axpy<T: f32 | bf16>", "axpy<T: f32 | f16>")
    assert set(project.recompiled()) - {"axpy_f32.hip"} == {"axpy_f16.hip", "main.cpp", "opdsl_ops.cpp"}
    assert not (project.folder / "build/opdsl/kernels/axpy_bf16.hip").exists()

    (project.folder / "my $helpers & #1.opdsl").write_text("fn square(v) = v * v\n")
    project.edit("ops.opdsl", "# A comment", 'import "my $helpers & #1.opdsl"\n# A comment')
    project.edit("ops.opdsl", "x * x", "square(x)")
    project.build()
    project.edit("my $helpers & #1.opdsl", "v * v", "v * w")
    assert "my $helpers & #1.opdsl:1:20: error[unknown-name]" in project.failed_build()
    project.edit("my $helpers & #1.opdsl", "v * w", "abs(v) * abs(v)")
    assert project.recompiled() == ROW_LENGTH

    (project.folder / "build/opdsl/kernels/axpy_f32.hip").unlink()
    assert project.recompiled() == ["axpy_f32.hip"]
    assert "no work to do" in project.build()

    project.edit("CMakeLists.txt", "SOURCES ops.opdsl", "SOURCES ops.opdsl OPS axpy INSTANCES f32")
    project.configure()
    assert [path.name for path in project.folder.glob("build/opdsl/kernels/*.hip")] == ["axpy_f32.hip"]
    project.edit("build/opdsl/kernels/axpy_f32.hip", "Do not edit.", "Mine.")
    assert "error[output-edited]: axpy_f32.hip" in project.failed_build()


def test_a_shared_library_for_cuda(tmp_path):
    project = Project(tmp_path / "project")
    project.edit(
        "CMakeLists.txt", "SOURCES ops.opdsl", "SHARED SOURCES ops.opdsl OPS axpy INSTANCES f32 PREFIX my"
    )
    project.configure("-DGPU_LANGUAGE=CUDA", "-DCMAKE_CUDA_ARCHITECTURES=90", *QUICK[:2])
    run("ninja", "-Cbuild", "-j2", "kernels", cwd=project.folder)
    symbols = run("nm", "-D", project.folder / "build/libkernels.so")
    assert re.findall(r" T (\w+)", symbols) == ["my_axpy", "my_axpy_explain", "my_axpy_workspace_size"]
    assert " U cuda" not in symbols


def test_a_library_for_the_cpu_runs(tmp_path):
    project = Project(tmp_path / "project")
    project.edit("CMakeLists.txt", "CXX ${GPU_LANGUAGE}", "CXX")
    project.edit(
        "CMakeLists.txt", "SOURCES ops.opdsl", "SOURCES ops.opdsl OPS row_length INSTANCES f32 LANGUAGE CXX"
    )
    (project.folder / "main.cpp").write_text("""
        #include <cstdio>
        #include "opdsl_ops.h"
        int main() {
            float numbers[] = {3, 4}, length;
            int64_t shape[] = {1, 2};
            const DLTensor x = {numbers, {1, 0}, 2, {2, 32, 1}, shape, nullptr, 0};
            const DLTensor out = {&length, {1, 0}, 1, {2, 32, 1}, shape, nullptr, 0};
            const int threads = 2, status = opdsl_row_length(&x, &out, nullptr, 0, (void*)&threads, nullptr);
            std::printf("%d %g", status, length);
        }
    """)
    project.configure("-DCMAKE_BUILD_TYPE=Debug")
    project.build()
    assert run(project.folder / "build/example") == "0 5"


@pytest.mark.gpu
def test_the_example_runs(tmp_path):
    import torch

    project = Project(tmp_path / "project")
    project.configure(
        *[] if torch.version.hip else ["-DGPU_LANGUAGE=CUDA", "-DCMAKE_CUDA_ARCHITECTURES=native"]
    )
    project.build()
    assert run(project.folder / "build/example").endswith("the CPU agrees\n")


def configure_error(folder, call, *settings):
    (folder / "CMakeLists.txt").write_text(
        f"cmake_minimum_required(VERSION 3.21)\nproject(p NONE)\nfind_package(opdsl REQUIRED)\n{call}\n"
    )
    done = subprocess.run(
        ["cmake", "-GNinja", "-Bbuild", *settings], cwd=folder, capture_output=True, text=True
    )
    assert done.returncode == 1
    assert "CMakeLists.txt:4 (opdsl_add_library)" in done.stderr
    return " ".join(done.stderr.split())


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("", "name the .opdsl files, after SOURCES"),
        ("a.opdsl", "unknown arguments: a.opdsl"),
        ("SOURCES a.opdsl OPS", "no value follows OPS"),
        ("STATIC SHARED SOURCES a.opdsl", "choose one of STATIC and SHARED"),
        ("SOURCES a.opdsl LANGUAGE C", "LANGUAGE must be HIP, CUDA or CXX"),
        ("SOURCES a.opdsl", "enable CXX, and HIP or CUDA"),
    ],
)
def test_wrong_calls(tmp_path, arguments, message):
    settings = f"-Dopdsl_DIR={ROOT}/cmake", "-DOPDSL_EXECUTABLE=opdsl"
    assert message in configure_error(tmp_path, f"opdsl_add_library(k {arguments})", *settings)


def test_cmake_finds_the_installed_wheel_through_path(tmp_path, monkeypatch):
    pip = (sys.executable, "-m", "pip", "--isolated", "--disable-pip-version-check", "--no-cache-dir")
    offline = ("--no-index", "--no-deps", "--no-build-isolation", "--no-compile", "--ignore-installed")
    run(*pip, "install", *offline, "--prefix", tmp_path / "prefix", ROOT)
    monkeypatch.setenv("PATH", str(tmp_path / "prefix/bin"), prepend=":")
    assert "after SOURCES" in configure_error(tmp_path, "opdsl_add_library(k)")
    cache = (tmp_path / "build/CMakeCache.txt").read_text()
    assert f"opdsl_DIR:PATH={tmp_path}/prefix/share/cmake/opdsl\n" in cache
    assert f"OPDSL_EXECUTABLE:FILEPATH={tmp_path}/prefix/bin/opdsl\n" in cache


def test_the_manual_shows_the_example_that_is_built_here():
    blocks = dict(
        re.findall(r"```(cmake|cpp)\n(.*?)```", (ROOT / "docs/cmake.md").read_text("utf-8"), re.DOTALL)
    )
    assert blocks["cmake"] == (EXAMPLES / "cmake/CMakeLists.txt").read_text()
    assert textwrap.indent(blocks["cpp"], "    ") in (EXAMPLES / "cmake/main.cpp").read_text()
