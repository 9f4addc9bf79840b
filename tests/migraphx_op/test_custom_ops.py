"""The glue and the real kernels on the simulated GPU, under a stand-in for MIGraphX."""

from pathlib import Path

import pytest

from opdsl.api.toolchains import sim_toolchain
from opdsl.testing import run_emitter
from opdsl_emitters.hip.targets.building import SIM_HEADERS, own_sources
from tests.support.cli import opdsl
from tests.support.manual import blocks, opdsl_commands
from tests.support.toolchains import EXAMPLES, WARNINGS_ARE_ERRORS, run

HERE = Path(__file__).parent


@pytest.fixture(scope="module")
def programs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("migraphx_op")
    emitted = run_emitter("migraphx_op", HERE / "ops.opdsl", options={"prefix": "ours"})
    emitted.write_to(folder)
    for name, text in own_sources(*SIM_HEADERS).items():
        (folder / name).write_text(text)
    (folder / "driver.cpp").write_text((HERE / "driver.cpp").read_text())
    toolchain = sim_toolchain(("-O0", f"-I{HERE / 'stand_ins'}", *WARNINGS_ARE_ERRORS))
    library = [path for path in emitted.files if path.endswith((".hip", ".cpp")) and "/" not in path]
    for source in [*library, "driver.cpp", "example/main.cpp"]:
        toolchain.compile(source, f"{source}.o", folder)
    for main, program in {"driver.cpp": "driver", "example/main.cpp": "example/main"}.items():
        run(*toolchain.compiler, *(f"{source}.o" for source in [*library, main]), "-o", program, cwd=folder)
    return folder


@pytest.fixture(scope="module")
def printed(programs):
    return dict(line.split(" = ", 1) for line in run(programs / "driver").splitlines())


def test_calls_of_one_shape_keep_their_own_attributes_and_memory(printed):
    assert printed["plain"] == "3.5 4.5 5.5 1.5 1.5 9.5"
    assert printed["biased"] == "14 15 16 12 12 20"
    assert printed["again"] == "4 5 6 2 2 10"


def test_several_results_a_workspace_and_a_mut_tensor_that_others_read(printed):
    assert (printed["values"], printed["total"]) == ("6 5 10 2", "29")
    assert (printed["seen"], printed["x"]) == ("7 9 11 3 3 19", "3 4 5 1 1 9")


def test_wrong_and_narrowed_inputs_are_errors(printed):
    assert printed["shape"].startswith("shift: `bias` has shape [2], which does not fit [d]")
    assert printed["dtype"] == "shift: `x` is i32, where this build takes f32 or f64"
    assert printed["narrowed"] == "shift: `x` was added as f64[2], and arrives as f32[2]"


def test_the_example_runs(programs):
    assert run(programs / "example/main") == "result 0 has 16 elements\n"


def test_the_header_of_the_whole_language_compiles(tmp_path):
    run_emitter("migraphx_op", EXAMPLES / "serving.opdsl", options={"instances": ["bf16"]}).write_to(tmp_path)
    flags = ("-std=c++17", "-fsyntax-only", f"-I{HERE / 'stand_ins'}", *WARNINGS_ARE_ERRORS)
    run("g++", *flags, "opdsl_migraphx.cpp", "example/main.cpp", cwd=tmp_path)


def test_the_manuals_example_compiles(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("examples").symlink_to(EXAMPLES)
    (command,), (lines,) = opdsl_commands("migraphx_op.md"), blocks("migraphx_op.md", "cpp")
    assert opdsl(*command).status == 0
    Path("shown.cpp").write_text(
        f'#include "opdsl_migraphx.hpp"\nvoid f(migraphx::program& program) {{\n{lines}}}'
    )
    run(
        "g++",
        "-std=c++17",
        "-fsyntax-only",
        f"-I{HERE / 'stand_ins'}",
        "-Igenerated/migraphx_op",
        "shown.cpp",
    )
