"""The scalar headers as each GPU's compiler sees them. AMD's instructions are emulated on the CPU."""

import ctypes
import functools
import math
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest

from opdsl.verify.errors import RELATIVE_ERRORS
from opdsl_emitters.hip.output import library_files
from tests.support import amd_on_cpu
from tests.support.toolchains import OLDEST_HIP_COMPILER, WARNINGS_ARE_ERRORS, WAVE_SIZES, run

FORMATS = {
    "f16": np.float16,
    "bf16": ml_dtypes.bfloat16,
    "f8e4m3fn": ml_dtypes.float8_e4m3fn,
    "f8e4m3fnuz": ml_dtypes.float8_e4m3fnuz,
    "f8e5m2": ml_dtypes.float8_e5m2,
    "f8e5m2fnuz": ml_dtypes.float8_e5m2fnuz,
    "f4e2m1fn": ml_dtypes.float4_e2m1fn,
}
pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    folder = tmp_path_factory.mktemp("probes")
    for path, text in library_files().items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_text(text)
    (folder / "probes.hip").write_text(Path(__file__).with_name("scalar_probes.hip").read_text())
    return folder / "probes.hip"


host_object = functools.cache(amd_on_cpu.host_object)


class Probes:
    def __init__(self, source, platform):
        self.platform, path = platform, source.with_suffix(f".{platform}.so")
        if platform == "cpu":
            run(
                "g++",
                "-x",
                "c++",
                "-std=c++17",
                "-O2",
                "-march=native",
                "-shared",
                "-fPIC",
                source,
                "-o",
                path,
            )
        elif platform == "gpu":
            run(
                "nvcc",
                "-x",
                "cu",
                "-std=c++17",
                "-arch=native",
                "-shared",
                "-Xcompiler=-fPIC",
                source,
                "-o",
                path,
            )
        else:
            ir = amd_on_cpu.device_ir(source, platform)
            path = amd_on_cpu.link_for_cpu(host_object(source), ir, platform)
        self.library = ctypes.CDLL(str(path))

    def __call__(self, name, first, second=0):
        words = np.stack(np.broadcast_arrays(first, second, 0), dtype=np.uint64, casting="unsafe")
        probe, count = self.library[f"probe_{name}"], ctypes.c_int64(words.shape[1])
        if self.platform != "gpu":
            probe(*(ctypes.c_void_p(row.ctypes.data) for row in words), count)
            return words[2]
        import torch

        rows = torch.from_numpy(words.view(np.int64)).cuda()
        probe(*(ctypes.c_void_p(row.data_ptr()) for row in rows), count)
        return rows[2].cpu().numpy().view(np.uint64)


@pytest.fixture(
    scope="module", params=["cpu", "gfx942", "gfx950", "gfx1201", pytest.param("gpu", marks=pytest.mark.gpu)]
)
def probes(request, source):
    return Probes(source, request.param)


def every_rounding_case(kept_bits):
    """Each pattern of an f32's upper bits, with the rest none, the last one alone, and all."""
    upper = np.arange(2**kept_bits, dtype=np.uint32) << (32 - kept_bits)
    return np.concatenate([upper, upper + 1, upper - 1])


def floats(words):
    return words.astype(np.uint32).view(np.float32)


def bits_of(values):
    return values.view(f"u{values.itemsize}")


def assert_same(found, expected):
    found, expected = found.astype(np.float32), expected.astype(np.float32)
    wrong = (bits_of(found) != bits_of(expected)) & ~(np.isnan(found) & np.isnan(expected))
    assert not wrong.any(), (np.flatnonzero(wrong)[:5], found[wrong][:5], expected[wrong][:5])


@pytest.mark.parametrize("name", FORMATS)
def test_narrowing(probes, name):
    kind = np.dtype(FORMATS[name])
    limits = ml_dtypes.finfo(kind)
    words = every_rounding_case(10 + limits.nmant)
    x = floats(words)
    x = np.clip(x, -float(limits.max), float(limits.max)) if kind.itemsize == 1 else x
    expected = np.where(np.isnan(x), np.float32(0 if name == "f4e2m1fn" else np.nan), x).astype(kind)
    np.testing.assert_array_equal(probes(f"to_bits_{name}", words), bits_of(expected))
    pairs = probes(f"narrow_pair_{name}", words, words[::-1])
    first, second, *rest = pairs.view(kind).reshape(len(words), -1).T
    assert_same(first, expected)
    assert_same(second, expected[::-1])
    assert not bits_of(np.array(rest)).any()


@pytest.mark.parametrize("name", [*FORMATS, "f8e8m0fnu"])
def test_widening(probes, name):
    kind = np.dtype(FORMATS.get(name, ml_dtypes.float8_e8m0fnu))
    words = np.arange(2**16, dtype=np.uint32) | np.arange(2**16, dtype=np.uint32)[::-1] << 16
    used = words & 0x0F0F0F0F if name == "f4e2m1fn" else words
    expected = used.view(kind).reshape(len(words), -1)
    assert_same(floats(probes(f"from_bits_{name}", words)), expected[:, 0])
    assert_same(probes(f"widen_pair_{name}", words).view(np.float32), expected[:, :2].ravel())


@pytest.mark.parametrize("kind", ["u1", "i1", "i2", "i4"])
def test_floats_saturate_to_integers(probes, kind):
    words, limits = every_rounding_case(16), np.iinfo(kind)
    expected = np.clip(np.nan_to_num(floats(words).astype(np.float64)), limits.min, limits.max).astype(kind)
    np.testing.assert_array_equal(probes(f"to_bits_{kind[0]}{limits.bits}", words), bits_of(expected))


EXACT = {
    "log": np.log,
    "log1p": np.log1p,
    "sin": np.sin,
    "cos": np.cos,
    "tanh": np.tanh,
    "erf": np.vectorize(math.erf),
    "rsqrt": lambda x: 1 / np.sqrt(x),
}


@pytest.mark.parametrize("name", EXACT)
def test_function_is_within_its_error(probes, name):
    densely = np.arange(bits_of(np.float32(0.1)), bits_of(np.float32(6)), 251, np.uint32)
    words = np.concatenate([every_rounding_case(14), densely, densely | 2**31])
    found, exact = floats(probes(name, words)), EXACT[name](floats(words).astype(np.float64))
    is_special = ~np.isfinite(exact) | (exact == 0)
    assert_same(found[is_special], exact[is_special])
    np.testing.assert_allclose(found, exact, rtol=RELATIVE_ERRORS[name] * 2.0**-23, atol=2.0**-148)


def test_the_normal_distribution_keeps_its_digits_in_its_tail(probes):
    x = np.concatenate([floats(every_rounding_case(12)), np.linspace(-15, 6, 300_000, dtype=np.float32)])
    found, exact = (
        floats(probes("normal_cdf", bits_of(x))),
        np.vectorize(math.erfc)(-np.float64(x) / 2**0.5) / 2,
    )
    epsilons = RELATIVE_ERRORS["normal_cdf"] + np.clip(x, -15, 0) ** 2
    assert not (np.abs(found - exact) > np.maximum(exact * epsilons * 2.0**-23, 2.0**-148)).any()
    assert (np.isnan(found) == np.isnan(x)).all()
    assert (found[x == 0] == 0.5).all() and (found[x < 0] <= 0.5).all() and (found[x > 0] >= 0.5).all()


@pytest.mark.parametrize("name", ["sin", "cos"])
def test_sines_keep_their_digits_beside_their_zeros(probes, name):
    nearest = bits_of(np.float32(np.arange(1, 700_000) * (np.pi / 2)))  # On past the last that is reduced.
    words = np.concatenate([nearest, nearest + 1 | 2**31])
    exact = EXACT[name](floats(words).astype(np.float64))
    np.testing.assert_allclose(floats(probes(name, words)), exact, rtol=RELATIVE_ERRORS[name] * 2.0**-23)


def test_powers_are_within_their_error(probes):
    rng = np.random.default_rng(0)
    bases, exponents = map(floats, hard_pairs())
    small = np.float32(rng.uniform(-4.2, 4.2, bases.size))
    near_one = np.float32(rng.uniform(0.25, 4, bases.size))
    pairs = [(bases, exponents), (bases, small), (bases, np.round(2 * small) / 2), (near_one, small)]
    for base, exponent in pairs:
        found, exact = floats(probes("power", bits_of(base), bits_of(exponent))), np.float64(base) ** exponent
        is_special = (base == 0) | ~np.isfinite(base) | ~np.isfinite(np.float32(exact))
        assert_same(found[is_special], np.float32(exact[is_special]))
        within = {"rtol": RELATIVE_ERRORS["power"] * 2.0**-23, "atol": 2.0**-148}
        np.testing.assert_allclose(found[~is_special], exact[~is_special], **within)


def test_small_powers_of_a_power_of_two_are_exact(probes):
    scales, exponents = (each.ravel() for each in np.meshgrid(np.arange(-30, 31), np.arange(-4, 5)))
    found = probes("power", bits_of(np.float32(2.0**scales)), bits_of(np.float32(exponents)))
    assert_same(floats(found), np.float32(2.0 ** (scales * exponents)))


def hard_pairs():
    edges = np.float32([0, 1e-45, 1e-39, 1e-30, 0.3, 1, 448, 1e30, 3.4e38, np.inf, np.nan])
    edges = np.array(np.meshgrid(*[bits_of(np.concatenate([edges, -edges]))] * 2)).reshape(2, -1)
    return np.concatenate([edges, np.random.default_rng(0).integers(0, 2**32, (2, 200000), np.uint32)], 1)


def test_a_corrected_reciprocal_gives_the_quotient_that_a_quantiser_sees(probes):
    a, b = hard_pairs()

    def seen(quotient):
        return np.copysign(np.clip(np.abs(quotient), 2.0**-30, 2.0**64), quotient)

    assert_same(seen(floats(probes("quotient", a, b))), seen(floats(a) / floats(b)))


@pytest.mark.parametrize("divisor", [3, 7, 9, 25, 127, 255, 4097, 65535])
def test_a_corrected_reciprocal_of_a_small_odd_number_gives_every_quotient(probes, divisor):
    tiny = np.arange(0, 2**28, 1021, np.uint32)  # Their quotients are subnormal, or nearly.
    a = np.concatenate([hard_pairs()[0], every_rounding_case(14), tiny, tiny | 2**31])
    assert_same(floats(probes("quotient", a, bits_of(np.float32(divisor)))), floats(a) / np.float32(divisor))


def nearest_to_ties():
    """Integers of 24 bits, whose quotients miss a tie by as little as any can."""
    pairs = []
    for divisor in range(2**23 + 1, 2**24, 514):
        for miss in (-1, 1):
            tie = 2**24 + miss * pow(divisor, -1, 2**24) % 2**24
            pairs.append(((divisor * tie - miss) >> 24, divisor))
    return np.float32([pair for pair in pairs if pair[0] < 2**24]).T


def test_a_shared_divisor_gives_the_bits_of_the_division(probes):
    odd, divisors = np.mgrid[1:200:2, 2:1000:2].reshape(2, -1)
    subnormal_ties = np.float32([odd * divisors * 2.0**-150, divisors])
    a, b = np.concatenate([hard_pairs(), bits_of(subnormal_ties), bits_of(nearest_to_ties().copy())], 1)
    assert_same(floats(probes("divide_by_shared", a, b)), floats(a) / floats(b))


def test_the_greater_magnitude_keeps_a_nan_of_either_sign(probes):
    a, b = hard_pairs()
    assert_same(floats(probes("max_of_magnitudes", a, b)), np.maximum(np.abs(floats(a)), np.abs(floats(b))))


def test_integer_division(probes):
    sizes = [size + offset for size in (1, 6, 64, 2**31, 2**32, 2**45, 2**62) for offset in (-1, 0, 1)]
    edges = [*sizes, *(-size for size in sizes), 2**63 - 1, -(2**63)]
    a, b = (each.ravel() for each in np.meshgrid(edges, edges))
    np.testing.assert_array_equal(probes("floor_divide", a, b).view(np.int64), a // b)
    np.testing.assert_array_equal(probes("remainder", a, b).view(np.int64), a % b)


def philox_word(seed, counter):
    low = 2**32 - 1
    block, keys = [counter >> 2 & low, counter >> 34 & low, 0, 0], [seed & low, seed >> 32 & low]
    for _ in range(10):
        first, second = block[0] * 0xD2511F53, block[2] * 0xCD9E8D57
        block = [
            second >> 32 ^ block[1] ^ keys[0],
            second & low,
            first >> 32 ^ block[3] ^ keys[1],
            first & low,
        ]
        keys = [keys[0] + 0x9E3779B9 & low, keys[1] + 0xBB67AE85 & low]
    return block[counter % 4]


def test_uniform_is_philox(probes):
    published = np.array([0x6627E8D5, 0xE169C58D, 0xBC57AC4C, 0x9B00DBD8])
    np.testing.assert_array_equal(floats(probes("uniform", 0, np.arange(4))), (published >> 8) * 2.0**-24)
    seeds, counters = np.random.default_rng(0).integers(-(2**63), 2**63, (2, 100))
    expected = [
        philox_word(int(seed), int(counter)) >> 8 for seed, counter in zip(seeds, counters, strict=True)
    ]
    np.testing.assert_array_equal(floats(probes("uniform", seeds, counters)) * 2**24, expected)


def test_remembering_a_block_changes_no_number(probes):
    starts = np.concatenate([np.arange(-8, 8), 2**34 + np.arange(-8, 8)])
    for seed in (0, -77):
        calls = [(seed, offset) for offset in np.cumsum([0, 1, 1, 1, 1, 0, -1, 2, -3, 1000, 1])]
        digest = np.zeros(len(starts), np.uint64)
        for each, offset in [*calls, (seed + 1, calls[-1][1] + 1)]:
            digest = digest * 31 + (floats(probes("uniform", each, starts + offset)) * 2**24).astype(
                np.uint64
            )
        np.testing.assert_array_equal(probes("uniforms", seed, starts), digest)


@pytest.mark.parametrize(
    "probes", ["gfx942", "gfx950", "gfx1201", pytest.param("gpu", marks=pytest.mark.gpu)], indirect=True
)
def test_lanes_exchange_with_every_mask(probes):
    lanes = np.arange(64)
    for mask in range(1, min(33, WAVE_SIZES.get(probes.platform, 32))):
        np.testing.assert_array_equal(probes("exchange_xor", lanes * 1000003, mask), (lanes ^ mask) * 1000003)


@pytest.mark.parametrize("architecture", ["gfx90a", "gfx942", "gfx1100"])
def test_the_oldest_compiler_has_the_instructions(source, architecture):
    (kernel := source.with_name("oldest.hip")).write_text("""
        #include "opdsl/device/wave.hpp"
        using namespace opdsl;
        OPDSL_KERNEL(64) probe(u32* words, f32* x) {
            const u32 pair = narrow_pair<f8e4m3fn>(x[thread_index()], x[0]);
            words[thread_index()] = exchange_xor<16>(exchange_xor<4>(pair));
        }""")
    flags = (f"--offload-arch={architecture}", "--offload-device-only", *WARNINGS_ARE_ERRORS, "-S", "-o-")
    text = run(*OLDEST_HIP_COMPILER, *flags, kernel)
    assert "_dpp" in text and "ds_bpermute" not in text
    assert ("v_cvt_pk_fp8_f32" in text) == (architecture == "gfx942")
