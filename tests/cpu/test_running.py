"""What the cpu back end promises beyond each op's meaning: threads, tensors of any library, and its C ABI."""

import itertools
import re
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
import torch

import opdsl
from opdsl.runtime import target_named
from opdsl.runtime.binding import bind
from opdsl.testing import run_emitter
from tests.support.manual import blocks
from tests.support.toolchains import EXAMPLES, WARNINGS_ARE_ERRORS, run

SOURCE = Path(__file__).with_name("ops.opdsl")
OPS, REFERENCE = opdsl.build(SOURCE, "cpu"), opdsl.build(SOURCE)


@pytest.fixture
def threads():
    before = torch.get_num_threads()
    yield torch.set_num_threads
    torch.set_num_threads(before)


def noise(*shape):
    return np.random.default_rng(0).standard_normal(shape, np.float32)


@pytest.mark.parametrize("shape", [(2, 700_001), (3000, 129), (70_001, 5), (9, 200_003)])
def test_results_do_not_depend_on_the_number_of_threads(threads, shape):
    x, rows = noise(*shape), np.arange(shape[0]) % 4
    found = []
    for count in (1, 2, 7):
        threads(count)
        found.append(
            [*OPS.softmax(x), *OPS.softmax(x.T), *OPS.center(x), *OPS.keep_any(x, rows), OPS.place(x, rows)]
        )
    for one, *others in zip(*found, strict=True):
        assert all(one.tobytes() == other.tobytes() for other in others)
    expected = [
        *REFERENCE.softmax(x),
        *REFERENCE.softmax(x.T),
        *REFERENCE.center(x),
        *REFERENCE.keep_any(x, rows),
        REFERENCE.place(x, rows),
    ]
    for ours, theirs in zip(found[0], expected, strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=1e-4, atol=1e-5 * np.abs(theirs).max())


def test_it_follows_the_threads_of_pytorch_and_shares_a_long_row(threads):
    target, op = target_named("cpu"), opdsl.load(SOURCE).op("softmax")
    threads(3)
    assert "threads: 3, which share each row" in target.explain(bind(op, target, (noise(1, 1 << 20),), {}))
    assert "threads: 1\n" in target.explain(bind(op, target, (noise(4, 4),), {}))


@pytest.mark.parametrize("rows", [np.arange(3000), np.arange(3000) * 7 % 5 - 1, np.arange(3000) % 1000])
def test_threads_that_share_a_target_leave_the_last_line_for_each_position(threads, rows):
    target, op, x = target_named("cpu"), opdsl.load(SOURCE).op("place_lines"), noise(3000, 130)
    threads(3)
    ours, expected = np.zeros_like(x), np.zeros_like(x)
    assert "threads: 3, which share the target" in target.explain(bind(op, target, (x, rows, ours), {}))
    OPS.place_lines(x, rows, ours), REFERENCE.place_lines(x, rows, expected)
    assert ours.any()
    np.testing.assert_array_equal(ours, expected)


@pytest.mark.parametrize("shape", [(4, 100_000), (3000, 40)])
def test_threads_share_the_lines_of_a_scatter_if_they_are_few_or_close(threads, shape):
    target, op, x = target_named("cpu"), opdsl.load(SOURCE).op("place_lines"), noise(*shape)
    threads(3)
    assert "share the target" not in target.explain(bind(op, target, (x, np.arange(len(x)), x.copy()), {}))


@pytest.mark.parametrize("channels", [4, 5, 8])
def test_rows_that_take_turns_in_memory(threads, channels):
    threads(5)
    x = noise(3, 1024, 12 * channels).transpose(0, 2, 1)
    for view in (x, x[:, ::-1], x[:, :, 1:]):
        np.testing.assert_allclose(OPS.normalize_groups(view), REFERENCE.normalize_groups(view), atol=1e-5)
    expected, own = OPS.normalize_groups(x), x.copy(order="K")
    np.testing.assert_allclose(OPS.normalize_groups(own, out=own), expected, atol=1e-5)


def test_a_mean_is_exact_on_constant_rows_beside_others():
    x = noise(40, 3000)
    x[7], x[:, 11] = 1000.1, 1000.1
    rows, columns = OPS.center(x)
    assert not rows[7].any() and not columns[:, 11].any()
    x[9, :2999] = 3  # Its first terms do not tell.
    np.testing.assert_allclose(OPS.center(x)[0], REFERENCE.center(x)[0], atol=2e-3)


@pytest.mark.parametrize("dtype", [ml_dtypes.bfloat16, np.float16])
@pytest.mark.parametrize("shape", [(70_001, 37), (9, 4099), (300, 3)])
def test_narrow_floats_are_folded_as_they_lie_in_memory(shape, dtype):
    x = np.round(noise(*shape) * 4).astype(dtype)
    x[1], x[2, 2], x[3], x[4], x[4, 1], x[5, 0] = 3, -np.nan, -0.0, 0.0, -0.0, -np.inf
    for view in (x, x.T, x[::2, 1:]):
        (*extremes, centered), (*expected, exact) = OPS.summarize(view), REFERENCE.summarize(view)
        assert [list(map(str, each)) for each in extremes] == [list(map(str, each)) for each in expected]
        np.testing.assert_allclose(centered, exact, rtol=1e-6, atol=1e-6)


@pytest.mark.parametrize("dtype", [np.uint8, np.int16, np.int32, np.int64])
def test_transposes_of_any_width(dtype):
    sides = (2, 3, 4, 5, 8, 15, 16, 17, 33, 300)
    for shape in itertools.product(sides, sides):
        x = np.random.default_rng(0).integers(0, 1 << 40, shape).astype(dtype)
        for view in (x, x[::-1], x[:, 1:], np.broadcast_to(x[0], shape)):
            np.testing.assert_array_equal(OPS.permute(view), view.T)


@pytest.mark.parametrize("shape", [(9, 7, 3), (9, 7, 21), (41, 60, 70), (5, 3, 300)])
@pytest.mark.parametrize("shift", [-1, 0, 1 << 62])
def test_windows_inside_a_tensor_and_over_its_edges(shape, shift):
    x = np.round(noise(*shape) * 2).astype(np.float16)
    x[..., 1], x[1, 2, 2], x[4, 1, 2], x[3, 0, 0] = -abs(x[..., 1]), np.nan, -np.nan, -np.inf
    (*extremes, sums), (*expected, exact) = OPS.windows(x, shift), REFERENCE.windows(x, shift)
    np.testing.assert_array_equal(sums, exact)
    for ours, theirs in zip(extremes, expected, strict=True):
        np.testing.assert_array_equal(ours, theirs)
        np.testing.assert_array_equal(np.signbit(ours[ours == 0]), np.signbit(theirs[ours == 0]))


@pytest.mark.parametrize("middle", [10, 11, -1, 200])
def test_evenly_spaced_positions_are_read_before_they_are_written(middle):
    first, second = np.arange(0, 64, 2), np.arange(127, 95, -1)
    first[5] = middle  # Only 10 leaves them even.
    ours, theirs = noise(700, 128), noise(700, 128)
    np.testing.assert_array_equal(OPS.swap(ours, first, second), REFERENCE.swap(theirs, first, second))
    np.testing.assert_array_equal(ours, theirs)


@pytest.mark.parametrize("target", ["cpu", "reference"])
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float8_e4m3fn])
def test_it_returns_the_kind_of_tensor_that_it_was_given(target, dtype):
    halve, x = (OPS if target == "cpu" else REFERENCE).halve, torch.tensor([[1.0, 2], [3, 4]]).to(dtype).T
    for power in range(3):  # The later calls of the cpu target take its shortcut.
        version, out = x._version, halve(x)
        assert (out.dtype, out.float().tolist()) == (
            dtype,
            (torch.tensor([[0.5, 1.5], [1, 2]]) * 2**power).tolist(),
        )
        assert x._version > version
    array = halve(np.ones(2, getattr(ml_dtypes, str(dtype).removeprefix("torch."))))
    assert isinstance(array, np.ndarray) and array.tolist() == [0.5, 0.5]


@pytest.mark.parametrize("dtype", [torch.float4_e2m1fn_x2, torch.float8_e8m0fnu])
def test_packed_floats_and_scales_count_as_bytes(dtype):
    packed = torch.tensor([0xF2, 0x0F], dtype=torch.uint8).view(dtype)
    assert [OPS.low_half(packed).tolist() for _ in range(3)] == [[1, -6]] * 3


def test_any_library_that_speaks_dlpack_will_do():
    class Foreign:
        from_dlpack = staticmethod(lambda exported: Foreign(np.from_dlpack(exported)))

        def __init__(self, array):
            self.array, self.__dlpack__, self.__dlpack_device__ = (
                array,
                array.__dlpack__,
                array.__dlpack_device__,
            )

        def __array_namespace__(self):
            return Foreign

    x = Foreign(np.array([2, 6], np.float32))
    assert (OPS.halve(x).array.tolist(), x.array.tolist()) == ([1, 3], [4, 12])
    with pytest.raises(TypeError, match="halve: `x` has the dtype"):
        OPS.halve(Foreign(np.ones(2, np.complex64)))
    with pytest.raises(ValueError, match="halve: `x` must be a plain strided tensor"):
        OPS.halve(torch.ones(2)._neg_view())


_FUSED_OR_NOT = r"""
#include <cstdio>
#include "opdsl_ops.h"
int main() {
    float a[64], c[64], out[64];
    for (int i = 0; i < 64; ++i) a[i] = 1 + 0x1p-12f, c[i] = -1 - 0x1p-11f;
    int64_t n = 64;
    const auto tensor = [&](float* data) { return DLTensor{data, {1, 0}, 1, {2, 32, 1}, &n, nullptr, 0}; };
    const DLTensor tensors[] = {tensor(a), tensor(c), tensor(out)};
    OpdslError error;
    if (opdsl_product_plus(tensors, tensors, tensors + 1, tensors + 2, nullptr, 0, nullptr, &error))
        std::puts(error.message);
    else std::printf("%g\n", out[0] + out[63]);
}
"""


def test_no_flag_changes_results_in_silence(tmp_path):
    emitted = run_emitter("cpu", SOURCE, only=["product_plus"])
    emitted.write_to(tmp_path)
    (tmp_path / "main.cpp").write_text(_FUSED_OR_NOT)
    run(
        "clang++-22",
        "-std=c++17",
        *WARNINGS_ARE_ERRORS,
        "-c",
        "main.cpp",
        "opdsl_ops.cpp",
        "opdsl_runtime.cpp",
        cwd=tmp_path,
    )
    printed = []
    loose = ("-freciprocal-math", "-fno-signed-zeros", "-fno-honor-nans -Wno-nan-infinity-disabled")
    for compiler in (
        "g++ -ffp-contract=fast",
        *(f"clang++-22 {flag}" for flag in ("", "-ffp-contract=fast", *loose)),
    ):
        flags = ("-std=c++17", "-O3", "-march=native", *WARNINGS_ARE_ERRORS)
        run(
            *compiler.split(),
            *flags,
            "product_plus_cpu.cpp",
            "main.o",
            "opdsl_ops.o",
            "opdsl_runtime.o",
            cwd=tmp_path,
        )
        printed.append(run(tmp_path / "a.out"))
    assert printed[:2] == ["0\n", "0\n"]
    assert printed[2] == "0\n" or "built with -ffp-contract=fast" in printed[2]
    assert all("a part of -ffast-math" in each for each in printed[3:])


@pytest.mark.parametrize("name", ["bias_gelu", "softmax", "quantize_per_token"])
def test_the_compiler_vectorises_every_loop_along_a_row(tmp_path, name):
    emitted = run_emitter("cpu", EXAMPLES / "llm.opdsl", options={"instances": ["f16*"]}, only=[name])
    emitted.write_to(tmp_path)
    source = next(path for path in emitted.files if path.endswith("_cpu.cpp"))
    flags = ("-std=c++17", "-O3", "-march=x86-64-v3", "-fno-math-errno", "-fopt-info-vec-optimized")
    report = run("g++", *flags, "-c", source, cwd=tmp_path)
    loops = {
        number for number, line in enumerate(emitted.files[source].splitlines(), 1) if "OPDSL_EACH" in line
    }
    assert loops and loops <= set(
        map(int, re.findall(rf"{source}:(\d+):\d+: optimized: loop vectorized", report))
    )


def test_the_manuals_example(monkeypatch):
    monkeypatch.chdir(EXAMPLES.parent)
    exec(blocks("cpu.md", "python")[0], scope := {})
    torch.testing.assert_close(
        scope["out"], torch.nn.functional.rms_norm(scope["x"], [4096], scope["weight"], 1e-6)
    )
