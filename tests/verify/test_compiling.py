"""`opdsl verify --backend`, with the real toolchains and without them."""

import re

import pytest

from opdsl.api import Emitter
from opdsl.host import Plugin, jobs
from tests.support.cli import opdsl
from tests.support.toolchains import ROCM

SCRATCH = """
#include <hip/hip_runtime.h>
__global__ void lean(float* x) { *x = 1; }
__global__ void spilling(float* x, int i) {
    volatile float table[1000];
    table[i] = *x;
    *x = table[i / 2];
}
"""


@pytest.fixture
def verify(tmp_path, monkeypatch):
    monkeypatch.setenv("ROCM_PATH", str(ROCM))
    monkeypatch.setenv("NVCC_APPEND_FLAGS", "-O0")  # For the host alone, whose optimiser takes longest.
    (path := tmp_path / "ops.opdsl").write_text(
        "op subtract(x: f32[...], y: f32[...]) -> (out: f32[...]) { out = x - y }"
    )

    def run(backend, *words):
        """The status, the output, and the cells of each row by its file."""
        status, out, _ = opdsl("verify", path, "--backend", backend, *words)
        table = (re.split(r"\s{2,}", line) for line in out.partition("\n\n")[0].splitlines()[2:])
        return status, out, {file: cells for file, *cells in table}

    return run


@pytest.fixture
def plugin(monkeypatch):
    """Makes every back end one that writes these files."""

    def writing(files):
        def emit(context):
            for path, text in files.items():
                context.write(path, text)

        emitter = Emitter(api_version=1, summary="fixed files", emit=emit)
        monkeypatch.setattr(jobs, "load_plugin", lambda name, span: Plugin(name, "under test", emitter))

    return writing


def results(table):
    return {file: cells[-1] for file, cells in table.items()}


def test_an_amd_target_gets_registers_scratch_and_occupancy(verify):
    status, out, table = verify("hip")
    assert (status, out.splitlines()[-1]) == (0, "3 passed")
    assert out.startswith("hip, compiled for gfx942 with ")
    kernels, vgprs, _, sgprs, scratch, occupancy = map(int, table["subtract.hip"][:-1])
    assert kernels > 1 and 4 < vgprs <= 128 and 4 < sgprs <= 112 and scratch == 0 and 4 <= occupancy <= 8


def test_the_worst_kernel_of_a_file_is_reported(verify, plugin):
    plugin({"a folder/-two.hip": SCRATCH})
    status, out, table = verify("acme", "--arch", "gfx1100")
    kernels, _, agprs, _, scratch, _, result = table["a folder/-two.hip"]
    assert (status, kernels, agprs, int(scratch) >= 4000, result) == (0, "2", "-", True, "passed")
    assert "gfx1100" in out


@pytest.mark.parametrize(
    ("backend", "words", "file"),
    [
        ("torch", ["--arch", "sm_90"], "csrc/binding/module.cpp"),
        ("ck_tile", ["--option", "scaffold=true"], "subtract/subtract_api.cpp"),
        ("paddle", [], "paddle/phi/api/lib/tensor_api.cc"),
        ("tablegen", [], "phi_cpu_kernels.td"),
    ],
)
def test_the_other_back_ends_compile(verify, backend, words, file):
    status, out, table = verify(backend, *words)
    assert (status, set(results(table).values()), file in table) == (0, {"passed"}, True), out


def test_aiter_without_its_headers_is_checked_in_part(verify):
    status, out, table = verify("aiter", "--option", "entry=aiter_tensor")
    assert (status, out.splitlines()[-1]) == (1, "1 passed, 1 not checked")
    assert results(table)["binary_op_api.cpp"] == "not checked: 'aiter_stream.h' file not found"


def test_a_compile_error_fails_and_is_shown(verify, plugin):
    plugin({"good.cpp": "int f();", "bad.cc": "int f() { return planted; }", "bad.td": "def : Planted;"})
    status, out, table = verify("acme")
    assert (status, results(table)) == (1, {"bad.cc": "FAILED", "good.cpp": "passed", "bad.td": "FAILED"})
    assert re.search(r"bad.cc:1:\d+: error: .*planted", out)
    assert out.splitlines()[-1] == "1 passed, 2 FAILED"


def test_c_is_compiled_as_c(verify, plugin):
    plugin({"good.c": "int class;", "bad.c": "int f(void) { return planted(); }"})
    status, _, table = verify("acme")
    assert (status, results(table)) == (1, {"bad.c": "FAILED", "good.c": "passed"})


def test_an_op_that_is_left_out_is_not_checked(tmp_path, monkeypatch):
    def emit(context):
        context.write("ops.c", "int copy;")
        for op in context.ops[1:]:
            context.skip(op, "it is too hard")

    emitter = Emitter(api_version=1, summary="one op", emit=emit, features=frozenset())
    monkeypatch.setattr(jobs, "load_plugin", lambda name, span: Plugin(name, "under test", emitter))
    source = "op copy(x: f32[n]) -> (y: f32[n]) { y = x }\nop declared(x: f32[*])\n"
    (path := tmp_path / "ops.opdsl").write_text(source)
    assert opdsl("verify", path, "--backend", "acme").status == 0
    path.write_text(source + "op hard(x: f32[n]) -> (y: f32[n]) { y = -x }")
    status, out, _ = opdsl("verify", path, "--backend", "acme")
    assert (status, out.splitlines()[-1]) == (1, "1 passed, 1 not checked")
    assert "not checked: the acme back end cannot emit `hard`: it is too hard" in out


def test_a_missing_header_is_not_checked_until_its_folder_is_named(verify, plugin, tmp_path, monkeypatch):
    plugin({"op.cu": "#include <framework.h>\n__global__ void f(Number* x) { *x = 1; }"})
    status, out, table = verify("acme")
    assert (status, results(table)) == (1, {"op.cu": "not checked: framework.h: No such file or directory"})
    assert "-I" in out
    (tmp_path / "my headers").mkdir()
    (tmp_path / "my headers/framework.h").write_text("using Number = float;")
    monkeypatch.chdir(tmp_path)
    assert verify("acme", "-I", "my headers")[::2] == (0, {"op.cu": ["passed"]})


@pytest.mark.parametrize(
    ("backend", "words", "environment", "reason"),
    [
        ("hip", ["--arch", "gfx942"], {"HIPCXX": "absent"}, "found no absent: install ROCm, or set HIPCXX"),
        ("hip", ["--arch", "sm_90"], {"CUDACXX": "absent"}, "found no absent: install the CUDA toolkit"),
        ("paddle", [], {"CXX": "absent"}, "found no absent"),
        ("tablegen", [], {"MLIR_TBLGEN": "absent"}, "found no absent"),
        ("ck_tile", [], {"ROCM_PATH": "/absent"}, "cannot find ROCm device library"),
        ("ck_tile", ["--arch", "sm_90"], {}, "its output is for AMD GPUs"),
        ("ck_tile", ["--arch", "gfx1"], {}, "gfx1"),
        ("migraphx", ["--option", "shapes=x:64,y:64"], {}, "'migraphx/kernels/index.hpp' file not found"),
        ("json", [], {}, "it emits no C, C++"),
    ],
)
def test_a_missing_toolchain_is_not_checked(verify, monkeypatch, backend, words, environment, reason):
    for name, value in environment.items():
        monkeypatch.setenv(name, value)
    status, out, _ = verify(backend, *words)
    assert (status, "passed" in out, "FAILED" in out) == (1, False, False)
    assert re.search(f"not checked: .*{re.escape(reason)}", out)
