"""The output compiles, without warnings, against the real ck_tile headers."""

import re
from pathlib import Path

from opdsl.testing import run_emitter
from opdsl_emitters.ck_tile.names import local_name
from tests.ck_tile.sample import on_both_gpus
from tests.support.cli import opdsl
from tests.support.manual import blocks, opdsl_commands
from tests.support.toolchains import EXAMPLES, ROCM, WARNINGS_ARE_ERRORS, hip_compiler, run

HERE = Path(__file__).parent
DEFAULTS = r"""
#include "everything/everything_api.hpp"

int main() {
    using namespace std::string_literals;
    const everything_kargs a{};
    const bool checks[] = {
        everything_traits{}.T == "f16",
        a.text == "a, \"b\" {c} ${d} */ é \\",
        a.with_nul == "a\0b"s,
        a.sizes == std::vector{1, -2},
        a.nested.size() == 2 && a.nested[0].at(1) == "b" && a.nested[1].empty(),
        a.axes.at(0) == INT64_MAX && a.biggest == UINT64_MAX && a.smallest == INT64_MIN,
        a.floor == -INFINITY && a.alpha == 3 && a.phase == 1.5 && a.flag,
        a.maybe == 0.1f && !a.nothing,
        a.rtol == "1e-5" && a.count == 7 && a.kind == "bf16" && a.where == "cpu",
    };
    for (bool check : checks) std::printf("%d", check);
}
"""


def test_scaffolds(tmp_path):
    for source in (HERE / "signatures.opdsl", EXAMPLES / "declarations.opdsl"):
        run_emitter("ck_tile", source).write_to(tmp_path)
    run_emitter("ck_tile", EXAMPLES / "llm.opdsl", options={"scaffold": True}).write_to(tmp_path)
    assert opdsl("compat", "ck-tile", "-d", tmp_path, "-p", "my_op") == (0, "", "")
    sources = sorted(tmp_path.glob("*/*_api.cpp"))
    assert len(sources) == 10 + 5 + 15 + 1
    (unit := tmp_path / "all.cpp").write_text("".join(f'#include "{source}"\n' for source in sources))
    run(*hip_compiler("gfx942"), *WARNINGS_ARE_ERRORS, "-c", unit, "-o", tmp_path / "all.o")
    run(*hip_compiler("gfx1100"), *WARNINGS_ARE_ERRORS, "--offload-device-only", "-fsyntax-only", unit)


def test_defaults_are_kept_exactly(tmp_path):
    run_emitter("ck_tile", HERE / "signatures.opdsl", only=["everything"]).write_to(tmp_path)
    (tmp_path / "main.cpp").write_text(DEFAULTS, encoding="utf-8")
    run(*hip_compiler("gfx942"), "-O0", "--offload-host-only", "-c", "main.cpp", cwd=tmp_path)
    run("clang++-22", "main.o", "-o", "main", cwd=tmp_path)
    assert run(tmp_path / "main") == "1" * 9


def test_no_macro_of_the_headers_is_left_as_a_name(sample):
    defined = run(*hip_compiler("gfx942"), "--offload-host-only", "-E", "-dM", sample)
    macros = re.findall(r"^#define (\w+)", defined, re.MULTILINE)
    assert len(macros) > 1000
    assert [name for name in macros if local_name(name) == name] == []


@on_both_gpus
def test_machine_code_has_wide_accesses_and_no_scratch(device, sample, architecture):
    ir = sample.with_name(f"on_{architecture}.{architecture}.ll")
    assembly = run("llc-22", f"-mcpu={architecture}", ir, "-o", "-")
    assert set(re.findall(r"\.private_segment_fixed_size: (\d+)", assembly)) == {"0"}

    kernels = dict(
        re.findall(r"^(_ZN7ck_tile6kentry\w+):(.*?)^\.Lfunc_end", assembly, re.MULTILINE | re.DOTALL)
    )
    wide = "dwordx4" if architecture == "gfx942" else "b128"
    for op in ("Sub", "RmsNorm", "Softmax", *["SiluAndMul", "BiasGelu"] * (architecture == "gfx942")):
        codes = [code for name, code in kernels.items() if re.search(rf"\d{op}Kernel.*ELi[48]E", name)]
        assert len(codes) == 2
        for code in codes:
            assert set(re.findall(r"buffer_(?:load|store)_\w+", code)) == {
                f"buffer_load_{wide}",
                f"buffer_store_{wide}",
            }


def test_cmake_builds_the_example_in_a_path_with_spaces(tmp_path):
    source = '## Text: "${HOME}" ]] ) \\\nop all(mut test: f32[]) { test = test + 1 }'
    folder = run_emitter("ck_tile", source).write_to(tmp_path / "a b") / "all"
    flags = (f"--rocm-device-lib-path={ROCM}/lib/amdgcn/bitcode", "-D__AMDGCN_WAVEFRONT_SIZE=64")
    run(
        *("cmake", "-G", "Ninja", "-S", folder, "-B", tmp_path / "build", f"-DROCM_PATH={ROCM}"),
        *("-DCMAKE_CXX_COMPILER=clang++-22", "-DCMAKE_CXX_COMPILER_WORKS=ON"),
        f"-DCMAKE_CXX_FLAGS={' '.join((*flags, *WARNINGS_ARE_ERRORS))} -Qunused-arguments",
        # The HIP library is here without the driver libraries that it needs.
        "-DCMAKE_EXE_LINKER_FLAGS=-Wl,--allow-shlib-undefined",
    )
    run("cmake", "--build", tmp_path / "build", "-j1")
    assert b"amdgcn-amd-amdhsa--gfx942" in (tmp_path / "build/all_example").read_bytes()


def test_the_manual(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("examples").symlink_to(EXAMPLES)
    assert [opdsl(*command).status for command in opdsl_commands("ck_tile.md")] == [0, 0]
    assert Path("ops/my_op/my_op_api.cpp").exists()
    (source,) = blocks("ck_tile.md", "cpp")
    (caller := Path("generated/ck_tile/rms_norm/caller.cpp")).write_text(source)
    run(*hip_compiler("gfx942"), *WARNINGS_ARE_ERRORS, "--offload-host-only", "-fsyntax-only", caller)
