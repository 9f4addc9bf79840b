"""The output under the real compilers. OPDSL_TEST_MATRIX=full compiles every instance, not a sample."""

import functools
import itertools
import re

import pytest

from opdsl.api.toolchains import cuda_toolchain, rocm_toolchain
from tests.hip.machines import OPS
from tests.support.cli import opdsl
from tests.support.toolchains import (
    EXAMPLES,
    IS_FULL,
    ROCM,
    WARNINGS_ARE_ERRORS,
    WAVE_SIZES,
    hip_compiler,
    run,
)

DEVICE_ONLY = ("-nogpuinc", "--offload-device-only", "--no-gpu-bundle-output")


def instances(file):
    ops = [op for op in OPS.values() if str(op.span).startswith(str(EXAMPLES / file))]
    assert ops
    return [["_".join([op.name, *each.values()]) for each in op.instances()] for op in ops]


def sample(file, architectures):
    """Each op, with instances and architectures in turn."""
    if IS_FULL:
        return list(itertools.product(itertools.chain(*instances(file)), architectures))
    turns = zip(itertools.count(), instances(file), itertools.cycle(architectures))
    return [(stems[7 * turn % len(stems)], architecture) for turn, stems, architecture in turns]


@pytest.fixture(scope="module")
def emitted(tmp_path_factory):
    folder = tmp_path_factory.mktemp("hip")
    files = (EXAMPLES / f"{name}.opdsl" for name in ("binary", "llm", "variants"))
    assert opdsl("emit", "--backend", "hip", *files, "-o", folder).status == 0
    return folder


@functools.cache
def assembly(folder, stem, architecture):
    flags = (*DEVICE_ONLY, *WARNINGS_ARE_ERRORS, "-S", "-o", "-")
    return run(*hip_compiler(architecture), *flags, f"{stem}.hip", cwd=folder)


def scratch_sizes(text):
    sizes = re.findall(r"\.amdhsa_private_segment_fixed_size (\d+)", text)
    assert len(sizes) >= 2
    return set(map(int, sizes))


def kernel_body(text, pattern):
    (body,) = re.findall(rf"^_Z\w*{pattern}\w*:.*?^\.Lfunc_end", text, re.MULTILINE | re.DOTALL)
    return body


@pytest.mark.parametrize(
    ("stem", "architecture"),
    [
        *sample("llm.opdsl", ["gfx942", "gfx1100"]),
        *sample("binary.opdsl", ["gfx942"]),
    ],
)
def test_kernels_have_no_scratch(emitted, stem, architecture):
    assert scratch_sizes(assembly(emitted, stem, architecture)) == {0}


@pytest.mark.parametrize(
    ("stem", "architecture"),
    [
        *sample("variants.opdsl", ["gfx90a", "gfx950", "gfx1201"]),
        *sample("binary.opdsl", ["gfx1100", "gfx1201", "gfx950", "gfx90a"]),
    ],
)
def test_kernels_compile_without_warnings(emitted, stem, architecture):
    text = assembly(emitted, stem, architecture)
    assert f"amdgcn-amd-amdhsa--{architecture}" in text
    assert f".wavefront_size: {WAVE_SIZES[architecture]}" in text


# Kernels by their mangled names, which hold the number of their `Layout` or `Kind`.
@pytest.mark.parametrize(
    ("stem", "kernel", "loads", "stores"),
    [
        ("add_f32_f32", "flat_kernel.*LayoutE1", 4, 2),
        ("add_bf16_bf16", "flat_kernel.*LayoutE1", 4, 2),
        ("add_bf16_bf16", "flat_kernel.*LayoutE4", 4, 2),
        ("add_bf16_bf16", "tiled_kernel", 4, 2),
        ("rms_norm_f16", "reduce_kernel.*KindE3", 8, 4),
        ("rms_norm_f16", "reduce_kernel.*KindE6", 8, 4),
        ("rms_norm_f16", "reduce_kernel.*KindE7", 4, 2),
        ("rms_norm_f16", "reduce_kernel.*KindE8", 4, 2),
    ],
)
def test_vector_paths_move_16_bytes_at_once(emitted, stem, kernel, loads, stores):
    text = assembly(emitted, stem, "gfx942")
    body = kernel_body(text, kernel.replace(".*", r"\w*"))
    assert body.count("global_load_dwordx4") >= loads
    assert body.count("global_store_dwordx4") >= stores
    assert not re.search("global_load_dwordx[23]", body)
    assert scratch_sizes(text) == {0}


def test_vector_kernel_has_no_narrower_store(emitted):
    body = kernel_body(assembly(emitted, "add_bf16_bf16", "gfx942"), r"flat_kernel\w*LayoutE1")
    assert set(re.findall(r"\w+_store_\w+", body)) == {"global_store_dwordx4"}


@pytest.mark.parametrize(
    "first", [[], ["-include", "hip/hip_runtime.h"]], ids=["alone", "after HIP's header"]
)
def test_instance_compiles_with_the_compilers_own_headers(emitted, tmp_path, first):
    flags = (*first, *WARNINGS_ARE_ERRORS, "-c", "-o", tmp_path / "instance.o")
    run(*hip_compiler("gfx942"), *flags, "swiglu_interleaved_f16.hip", cwd=emitted)
    assert " T opdsl_instance_swiglu_interleaved_f16" in run("nm", tmp_path / "instance.o")


def build_library(tools, folder, flags):
    files = (EXAMPLES / "binary.opdsl", EXAMPLES / "llm.opdsl")
    chosen = ("--op", "div", "--op", "quantize_per_token", "--option", "instances=i32_bf16,f16_f8e4m3fn")
    assert opdsl("emit", "--backend", "hip", *files, *chosen, "-o", folder).status == 0
    sources = [path.name for pattern in ("*.hip", "*.cpp") for path in folder.glob(pattern)]
    assert len(sources) == 4
    for source in sources:
        tools.compile(source, f"{source}.o", folder, flags)
    tools.link([f"{source}.o" for source in sources], "ops.so", folder)
    symbols = run("nm", "-DC", folder / "ops.so")
    assert " T opdsl_div\n" in symbols
    assert not re.search(" U .*opdsl", symbols)


def test_library_links_against_rocm(tmp_path, monkeypatch):
    monkeypatch.setenv("ROCM_PATH", str(ROCM))
    build_library(rocm_toolchain("gfx942"), tmp_path, WARNINGS_ARE_ERRORS)


def test_library_links_with_nvcc(tmp_path):
    build_library(cuda_toolchain("sm_90"), tmp_path, ("-Werror=all-warnings", "-Xcompiler=-Wall,-Wextra"))


@pytest.mark.parametrize(
    ("stem", "architecture"),
    [pair for file in ("binary", "llm", "variants") for pair in sample(f"{file}.opdsl", ["sm_80"])]
    if IS_FULL
    else [("rope_qk_bf16", "sm_75"), ("cross_entropy_f32", "sm_100")],
)
def test_kernels_compile_for_other_nvidia_gpus(emitted, tmp_path, stem, architecture):
    output = tmp_path / "instance.o"
    cuda_toolchain(architecture).compile(f"{stem}.hip", str(output), emitted, ["-Werror=all-warnings"])
    assert f"opdsl_instance_{stem}" in run("nm", output)
