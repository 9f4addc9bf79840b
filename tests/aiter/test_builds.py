"""The output of `compat` builds as aiter builds it."""

import re
from pathlib import Path

import pytest

from opdsl.testing import run_emitter
from tests.aiter.compiling import HEADERS, HIP_LIBRARY, TORCH_LIBRARIES, aiter_compiler
from tests.support.cli import opdsl
from tests.support.toolchains import WARNINGS_ARE_ERRORS, run


@pytest.fixture
def instance(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert opdsl("compat", "aiter-binary", "-w", ".", "-o", "div", "-t", "bfloat16_float32") == (0, "", "")
    return "binary_op_div_bfloat16_float32.cpp"


def test_it_links_with_the_sources_that_call_it(instance, callers):
    flags = ("-O0", *WARNINGS_ARE_ERRORS, *HEADERS)
    run(*aiter_compiler("gfx942"), *flags, "-c", "binary_op_api.cpp", "-o", "api.o")
    # With none of PyTorch's or aiter's headers in reach.
    run(*aiter_compiler("gfx942"), *WARNINGS_ARE_ERRORS, "-c", instance, "-o", "instance.o")
    run("clang++-22", "-shared", "api.o", "instance.o", callers, *TORCH_LIBRARIES, *HIP_LIBRARY, "-o", "m.so")
    assert b"amdgcn-amd-amdhsa--gfx942" in Path("m.so").read_bytes()
    # Python's own symbols stay open in any module, so the linker cannot be asked to insist.
    missing = run("llvm-nm-22", "--undefined-only", "--demangle", "m.so")
    assert "hipLaunchKernel" in missing and not re.search("binary_op|opdsl|aiter", missing)


def test_an_instance_includes_only_the_common_header(instance):
    flags = ("-nogpuinc", "--offload-device-only", "-H", *WARNINGS_ARE_ERRORS)
    included = run(*aiter_compiler("gfx1100"), *flags, "-c", instance, "-o", "instance.o")
    assert included.split() == [".", "./binary_op_api_common.hpp"]


EVERY_FUNCTION = """
op every(x: f32[m, n], y: f32[m, n]) -> (out: f32[m, n]) {
    let waves = sin(x) + cos(x) + tanh(x) + erf(x) + sigmoid(x)
    let powers = exp(x) + expm1(x) + log(x) + log2(x) + log1p(x) + sqrt(x) + rsqrt(x) + x ** y
    out = (waves + powers + x / y + x // y + x % y) / sum(x * y, n)
}
"""


def reached_before(instruction, code):
    """The lines that can run before it, on any way from the start. Blocks may stand in any order."""
    lines = [line.partition(";")[0].strip() for line in code.splitlines()]
    reached, waiting = set(), [0]
    while waiting:
        if (number := waiting.pop()) in reached or lines[number].startswith((instruction, "s_endpgm")):
            continue
        reached.add(number)
        waiting += [lines.index(f"{label}:") for label in re.findall(r"\.LBB\w+", lines[number])]
        waiting += [] if lines[number].startswith(("s_branch", "s_setpc")) else [number + 1]
    return "\n".join(lines[number] for number in reached)


def test_subnormals_survive_the_flag_that_flushes_them(tmp_path):
    """Each kernel turns them on before its first float instruction, and nothing turns them off."""
    source = run_emitter("aiter", EVERY_FUNCTION).write_to(tmp_path) / "binary_op_every_float32_float32.cpp"
    assembly = run(*aiter_compiler("gfx90a"), "-nogpuinc", "--offload-device-only", "-S", "-o-", source)
    functions = dict(re.findall(r"^(_Z\w+):(.*?)^\.Lfunc_end", assembly, re.MULTILINE | re.DOTALL))
    kernels = re.findall(r"\.amdhsa_kernel (\w+)", assembly)
    assert kernels
    for name in kernels:
        assert not re.search(r"v_\w+_f32|s_swappc", reached_before("s_setreg", functions[name]))
    code = "".join(functions.values())
    changes = re.findall(r"s_setreg.*|s_denorm_mode.*", code)
    assert changes == ["s_setreg_imm32_b32 hwreg(HW_REG_MODE, 4, 2), 3"] * len(kernels)
    assert not re.search(r"v_(ma[dc]|div_|log)\w*_f32", code)
