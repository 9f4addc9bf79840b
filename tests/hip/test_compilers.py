"""The output under the real compilers. OPDSL_TEST_MATRIX=full compiles every instance, not a sample."""

import functools
import itertools
import re

import pytest

from opdsl.api.toolchains import cuda_toolchain, rocm_toolchain
from opdsl_emitters.hip import limits
from opdsl_emitters.hip.targets.building import emitted_sources
from tests.hip.paths import ALL_OPS, WEIGHTED_GRADIENT
from tests.hip.plans import assert_lean, enumerators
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
SERVING_SAMPLE = [
    ("sample_bf16", "gfx942"),
    ("keep_top_p", "gfx1100"),
    ("route_grouped_bf16", "gfx942"),
    ("write_cache_bf16", "gfx950"),
]
HARD_ON_REGISTERS = """
import "opdsl:nn"
op smoothed_loss(x: bf16[t, v], target: i64[t]) -> (loss: f32[t], slope: bf16[t, v]) {
    let logprob = log_softmax(x, v)
    let wanted = 0.9 * (index(v) == target) + 0.1 / size(v)
    loss = -sum(wanted * logprob, v)
    slope = exp(logprob) - wanted
}
op convolution(x: bf16[b, c, t], w: bf16[c, k: 4]) -> (out: bf16[b, c, t]) {
    out = silu(sum(x[t = index(t) + index(k) - 3] * w, k))
}
op convolution_backward = grad(convolution)
op waves(x: bf16[m, n], a: f32[m]) -> (out: f32[m]) { out = sum(sin(a * x) * cos(x), n) }
op noise(x: bf16[m, n], seed: i64) -> (out: bf16[m, n]) {
    let c = 2 * (index(m) * size(n) + index(n))
    let v = x + sqrt(-2 * log(uniform(seed, c))) * cos(6.28 * uniform(seed, c + 1))
    out = v / sqrt(sum(v * v, n))
}
op column_softmax(x: bf16[a, b, c]) -> (out: bf16[a, b, c]) { out = softmax(x, b) }
op column_codes(x: bf16[m, n]) -> (q: f8e4m3fn[n, m]) { q = x / amax(abs(x), m) }
op channel_scales(x: bf16[n, c, p], m: f32[c], v: f32[c]) -> (out: bf16[n, c, p]) { out = gelu((x - m) * v) }
"""


def instances(file):
    ops = [op for op in ALL_OPS.values() if str(op.span).startswith(str(EXAMPLES / file))]
    assert ops
    return [["_".join([op.name, *each.values()]) for each in op.instances()] for op in ops]


def sample(file, architectures, every=1):
    """Every so many of its ops, with instances and architectures in turn."""
    if IS_FULL:
        return list(itertools.product(itertools.chain(*instances(file)), architectures))
    turns = zip(itertools.count(), instances(file)[::every], itertools.cycle(architectures))
    return [(stems[7 * turn % len(stems)], architecture) for turn, stems, architecture in turns]


@pytest.fixture(scope="module")
def emitted(tmp_path_factory):
    folder = tmp_path_factory.mktemp("hip")
    files = (EXAMPLES / f"{name}.opdsl" for name in ("binary", "llm", "variants", "serving"))
    assert opdsl("emit", "--backend", "hip", *files, "-o", folder).status == 0
    return folder


@functools.cache
def assembly(folder, stem, architecture):
    flags = (*DEVICE_ONLY, *WARNINGS_ARE_ERRORS, "-S", "-o", "-")
    return run(*hip_compiler(architecture), *flags, f"{stem}.hip", cwd=folder)


def kernel_bodies(text):
    """By variant, for an op of one stage."""
    bodies = re.findall(r"^_Z\w*?VariantE(\d+)\w*:(.*?)^\.Lfunc_end", text, re.MULTILINE | re.DOTALL)
    return {enumerators("Variant")[int(number)]: body for number, body in bodies}


@pytest.mark.parametrize(
    ("stem", "architecture"),
    [
        *sample("llm.opdsl", ["gfx942", "gfx1100"], every=2),
        *sample("binary.opdsl", ["gfx942"], every=2),
        *(sample("serving.opdsl", ["gfx942"]) if IS_FULL else SERVING_SAMPLE),
    ],
)
def test_kernels_have_no_scratch_and_no_flat_accesses(emitted, stem, architecture):
    assert_lean(assembly(emitted, stem, architecture))


@pytest.mark.parametrize(
    "rest",
    [
        ") -> (y: bool[t]) { y = any(x > 0, d) }",
        ", seed: i64) -> (y: i64[t]) {"
        " y = argmax(x - log(-log(uniform(seed, index(t) * size(d) + index(d)))), d) }",
        ", h: bf16[t, d], seed: i64[]) -> (y: bf16[t, d]) {"
        " y = where(uniform(seed, index(t) * size(d) + index(d)) >= 0.1, h / 0.9, 0) }",
        ", h: f32[t, (d, p: 4)], seed: i64[]) -> (y: f32[t]) {"
        " y = sum(h * uniform(seed, (index(t) * size(d) + index(d)) * 4 + index(p)), (d, p)) }",
    ],
    ids=["truth values", "noise", "dropout", "several draws"],
)
def test_truth_values_and_random_numbers_take_no_scratch(tmp_path, rest):
    (source := tmp_path / "rows.opdsl").write_text(f"op rows(x: f32[t, d]{rest}")
    assert opdsl("emit", "--backend", "hip", source, "-o", tmp_path / "out").status == 0
    assert_lean(assembly(tmp_path / "out", "rows", "gfx942"))


@pytest.mark.parametrize(
    "name",
    [
        *("smoothed_loss", "convolution_backward", "waves", "noise"),
        *("column_softmax", "column_codes", "channel_scales"),
    ],
)
def test_long_bodies_and_long_batches_take_no_scratch(tmp_path, name):
    (source := tmp_path / "long.opdsl").write_text(HARD_ON_REGISTERS)
    assert opdsl("emit", "--backend", "hip", source, "--op", name, "-o", tmp_path / "out").status == 0
    assert_lean(assembly(tmp_path / "out", name, "gfx942"))


@pytest.mark.parametrize(
    ("stem", "architecture"),
    [
        *sample("variants.opdsl", ["gfx90a", "gfx950", "gfx1201"], every=2),
        *sample("binary.opdsl", ["gfx1100", "gfx1201", "gfx950", "gfx90a"]),
    ],
)
def test_kernels_compile_without_warnings(emitted, stem, architecture):
    text = assembly(emitted, stem, architecture)
    assert f"amdgcn-amd-amdhsa--{architecture}" in text
    assert f".wavefront_size: {WAVE_SIZES[architecture]}" in text


@pytest.mark.parametrize("stem", ["add_f32_f32", "add_bf16_bf16", "rms_norm_f16"])
def test_vector_paths_move_16_bytes_at_once(emitted, stem):
    text = assembly(emitted, stem, "gfx942")
    bodies = {name: body for name, body in kernel_bodies(text).items() if name not in ("strided", "wide")}
    assert len(bodies) >= 3
    for variant, body in bodies.items():
        assert "global_load_dwordx4" in body and "global_store_dwordx4" in body, variant
    # A part of a split row leaves its sum, too.
    narrower = set(re.findall(r"\w+_store_\w+", bodies["aligned"])) - {"global_store_dwordx4"}
    assert narrower <= ({"global_store_dword"} if stem.startswith("rms_norm") else set())
    assert not re.search("global_load_dwordx[23]", bodies["aligned"])
    assert_lean(text)


@pytest.mark.parametrize(("stem", "variant"), [("greedy_bf16", "aligned"), ("rms_norm_f16", "ragged")])
def test_a_batch_of_vectors_is_loaded_without_a_wait(emitted, stem, variant):
    body = kernel_bodies(assembly(emitted, stem, "gfx942"))[variant]
    assert max(between.count("global_load_dwordx4") for between in body.split("vmcnt")) >= 4


def test_python_leaves_room_for_the_arguments_that_every_kernel_has(emitted, tmp_path):
    """The others are words, which leave up to 4 bytes of padding."""
    (source := tmp_path / "sizes.cpp").write_text(f"""
        #include "opdsl/instance.hpp"
        using namespace opdsl;
        static_assert(sizeof(Geometry<u32>) + 4 <= {limits.GEOMETRY_BYTES[4]});
        static_assert(sizeof(Geometry<u64>) <= {limits.GEOMETRY_BYTES[8]});
        static_assert(sizeof(SortStep) <= {limits.SORT_STEP_BYTES});
        static_assert(sizeof(SpanStep) <= {limits.SORT_STEP_BYTES});
        static_assert(sizeof(TileGeometry) + 4 <= {limits.TILE_GEOMETRY_BYTES});
        static_assert(sizeof(Patch) == {limits.PATCH_BYTES});
        static_assert(tile_views == {limits.TILE_VIEWS} && 2 * tile_rank + 3 == {limits.TILE_DIGITS});
        static_assert(max_patches == {limits.MAX_PATCHES});
        static_assert(max_argument_bytes == {limits.MAX_ARGUMENT_BYTES});
        static_assert(max_views == {limits.MAX_VIEWS} && max_operands == {limits.MAX_OPERANDS});
        static_assert(sizeof(Argument) == 8 && sizeof(Digit<u32, 5>) == 4 * (3 + 5));
    """)
    run("g++", "-std=c++17", "-fsyntax-only", f"-I{emitted}", source)


@pytest.mark.parametrize(
    "first", [[], ["-include", "hip/hip_runtime.h"]], ids=["alone", "after HIP's header"]
)
def test_instance_compiles_with_the_compilers_own_headers(emitted, tmp_path, first):
    flags = (*first, *WARNINGS_ARE_ERRORS, "-c", "-o", tmp_path / "instance.o")
    run(*hip_compiler("gfx942"), *flags, "swiglu_interleaved_f16.hip", cwd=emitted)
    assert " T opdsl_instance_swiglu_interleaved_f16" in run("nm", tmp_path / "instance.o")


def build_library(tools, folder, flags, host_flags=()):
    files = (EXAMPLES / "binary.opdsl", EXAMPLES / "llm.opdsl")
    chosen = ("--op", "div", "--op", "quantize_per_token", "--option", "instances=i32_bf16,f16_f8e4m3fn")
    assert opdsl("emit", "--backend", "hip", *files, *chosen, "-o", folder).status == 0
    sources = [path.name for pattern in ("*.hip", "*.cpp") for path in folder.glob(pattern)]
    assert len(sources) == 4
    for source in sources:
        tools.compile(source, f"{source}.o", folder, flags if source.endswith(".hip") else flags + host_flags)
    tools.link([f"{source}.o" for source in sources], "ops.so", folder)
    symbols = run("nm", "-DC", folder / "ops.so")
    assert " T opdsl_div\n" in symbols
    assert not re.search(" U .*opdsl", symbols)


def test_library_links_against_rocm(tmp_path, monkeypatch):
    monkeypatch.setenv("ROCM_PATH", str(ROCM))
    build_library(rocm_toolchain("gfx942"), tmp_path, WARNINGS_ARE_ERRORS, host_flags=("-O0",))


def test_library_links_with_nvcc(tmp_path):
    flags = ("-Werror=all-warnings", "-Xcompiler=-Wall,-Wextra")
    build_library(cuda_toolchain("sm_90"), tmp_path, flags, host_flags=("-O0",))


def test_nvcc_keeps_the_load_of_each_chunk_of_a_weight(tmp_path):
    for path, text in emitted_sources(WEIGHTED_GRADIENT, *WEIGHTED_GRADIENT.instances()).items():
        (tmp_path / path).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / path).write_text(text)
    flags = ("-x", "cu", "-ptx", "-o", "-")
    ptx = run(*cuda_toolchain("sm_90").compiler, *flags, "weighted_gradient.hip", cwd=tmp_path)
    (aligned,) = (kernel for kernel in ptx.split(".entry")[1:] if re.match(r" \w+stage1\w+VariantE0", kernel))
    # Two chunks of `w`, and of `g` and `x` both for the first row and for each next one.
    assert aligned.count("ld.global.v4") == 2 * (1 + 2 * 2)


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
