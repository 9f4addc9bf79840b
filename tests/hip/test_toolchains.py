"""The output under the compilers and in the programs that users have."""

import re
from pathlib import Path

import pytest

import opdsl_emitters.hip.targets
from opdsl.api.toolchains import rocm_toolchain, sim_toolchain
from tests.hip.plans import assert_lean
from tests.support.cli import opdsl as command
from tests.support.toolchains import (
    EXAMPLES,
    OLDEST_HIP_COMPILER,
    ROCM,
    WARNINGS_ARE_ERRORS,
    hip_compiler,
    run,
)

ASSEMBLY = ("-nogpuinc", "--offload-device-only", "-S", "-o", "-", *WARNINGS_ARE_ERRORS)
RELU = "op relu(x: f32[n]) -> (out: f32[n]) { out = max(x, %d) }"
TWO_PREFIXES = """
#include <cstdio>
#include "first/first_ops.h"
#include "second/second_ops.h"

int main() {
    float x = -5, out[2];
    int64_t shape = 1;
    auto tensor = [&](float* data) { return DLTensor{data, {1, 0}, 1, {2, 32, 1}, &shape, nullptr, 0}; };
    const DLTensor input = tensor(&x), a = tensor(out), b = tensor(out + 1);
    if (first_relu(&input, &a, nullptr, 0, nullptr, nullptr)) return 1;
    if (second_relu(&input, &b, nullptr, 0, nullptr, nullptr)) return 1;
    std::printf("%g %g", out[0], out[1]);
}
"""


def emitted(folder, source, *flags):
    assert command("emit", "--backend", "hip", source, *flags, "-o", folder).status == 0
    return sorted(path.name for pattern in ("*.hip", "*.cpp") for path in folder.glob(pattern))


@pytest.mark.parametrize(
    ("op", "instance", "architecture"),
    [
        ("rope", "f16", "gfx90a"),
        ("quantize_per_token", "bf16_f8e4m3fn", "gfx942"),
        ("rope_and_cache", "bf16", "gfx942"),
        ("route", "f32", "gfx1100"),
    ],
)
def test_the_oldest_clang_compiles_kernels(tmp_path, op, instance, architecture):
    files = (EXAMPLES / "llm.opdsl", EXAMPLES / "serving.opdsl")
    emitted(tmp_path, *files, "--op", op, "--option", f"instances={instance}")
    library = ("-include", Path(__file__).with_name("device_library.h"))
    flags = (f"--offload-arch={architecture}", *library, *ASSEMBLY)
    text = run(*OLDEST_HIP_COMPILER, *flags, f"{op}_{instance}.hip", cwd=tmp_path)
    assert f"amdgcn-amd-amdhsa--{architecture}" in text
    assert_lean(text)


def test_no_shuffle_leaves_its_half_of_a_wave_of_64_on_gfx11(tmp_path):
    emitted(tmp_path, EXAMPLES / "llm.opdsl", "--op", "sum_rows", "--option", "instances=f32")
    (tmp_path / "probe.hip").write_text(
        '#include "opdsl/device/platform.hpp"\n'
        'extern "C" __attribute__((global)) void probe(int* x) { *x = opdsl::wave_size() + 1000; }'
    )
    for architecture, lanes in (("gfx1100", 32), ("gfx942", 64)):
        text = run(*hip_compiler(architecture), "-mwavefrontsize64", *ASSEMBLY, "probe.hip", cwd=tmp_path)
        assert ".wavefront_size: 64" in text
        assert hex(1000 + lanes) in text


@pytest.fixture
def prefixes(tmp_path):
    """The sources of two libraries, whose ops have one name and differ."""
    sources = {}
    for floor, prefix in enumerate(("first", "second"), 1):
        (tmp_path / "relu.opdsl").write_text(RELU % floor)
        folder = tmp_path / prefix
        sources[folder] = emitted(folder, tmp_path / "relu.opdsl", "--option", f"prefix={prefix}")
    return sources


def test_two_prefixes_link_as_hipcc_builds_them(tmp_path, prefixes, monkeypatch):
    for folder, sources in prefixes.items():
        for source in sources:
            flags = ("-O0" if source.endswith(".cpp") else "-O1", "-nogpuinc", f"-I{ROCM}/include", "-fPIC")
            run(*hip_compiler("gfx942"), *flags, "-c", source, "-o", f"{source}.o", cwd=folder)
    monkeypatch.setenv("ROCM_PATH", str(ROCM))
    rocm_toolchain("gfx942").link(list(map(str, tmp_path.glob("*/*.o"))), "both.so", tmp_path)
    symbols = run("nm", "-DC", tmp_path / "both.so")
    assert re.findall(r" T (\w+_relu)\n", symbols) == ["first_relu", "second_relu"]
    assert not re.search(" U .*opdsl", symbols)


def test_each_of_two_archives_runs_its_own_op(tmp_path, prefixes):
    tools = sim_toolchain(("-O0", f"-I{Path(opdsl_emitters.hip.targets.__file__).with_name('cpp')}"))
    for folder, sources in prefixes.items():
        for source in sources:
            tools.compile(source, f"{source}.o", folder)
        run("ar", "rcs", f"{folder}.a", *folder.glob("*.o"))
    (tmp_path / "main.cpp").write_text(TWO_PREFIXES)
    run("c++", "main.cpp", "first.a", "second.a", "-o", "main", cwd=tmp_path)
    assert run(tmp_path / "main") == "1 2"
