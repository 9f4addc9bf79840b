"""Working ops against the reference, at both wave sizes."""

import ctypes
import itertools
import mmap

import numpy as np
import pytest

from opdsl.model import DType
from opdsl.runtime.arrays import NUMPY_DTYPES
from opdsl.runtime.ops import function_for
from tests.ck_tile.driver import RefusedError
from tests.ck_tile.sample import AT_WAVE_32, CHECKS, on_both_gpus
from tests.support.arrays import array, assert_same
from tests.support.random_cases import assert_agrees, random_cases

MARKER = 0xA5
WIDE, NARROW = 256, 32
# Whole vectors and not, in rows of less than a tile, of one tile and of several, for both block shapes.
WIDTHS = (1, 7, 8, 100, 264, 1001, 1536, 4104)
# One step of the result's dtype, since a value close to a tie may round either way.
TOLERANCES = {"float32": 1e-5, "float16": 2**-10, "bfloat16": 2**-7}


def random(shape, dtype="f32", seed=0):
    values = np.random.default_rng([seed, *shape]).standard_normal(shape)
    return array(values * (40 if dtype[0] in "iu" else 1), "f64").astype(NUMPY_DTYPES[DType(dtype)])


def between_markers(like):
    """A buffer of markers, and a view inside it with a row of those before, after and beside."""
    shape = [*(length + 2 for length in like.shape[:-1]), like.shape[-1] + 16] if like.ndim else [3]
    buffer = np.empty(shape, like.dtype)
    buffer.view(np.uint8)[...] = MARKER
    inside = (*[slice(1, -1)] * (like.ndim - 1), slice(8, -8)) if like.ndim else (1, ...)
    return buffer, buffer[inside]


@pytest.fixture
def check(device, reference, model):
    """Runs an op into marked buffers, compares all that it writes, and gives that by name."""

    def check(name, /, exact=False, **arguments):
        op = model.op(name)
        expected = {k: v.copy() if isinstance(v, np.ndarray) else v for k, v in arguments.items()}
        results = getattr(reference, name)(**expected)
        for result, value in zip(op.results, results if len(op.results) > 1 else [results], strict=False):
            expected[result.name] = value
        marked = {
            result.name: between_markers(expected[result.name])
            for result in op.results
            if result.name not in arguments and not result.optional
        }
        arguments |= {name: view for name, (_, view) in marked.items()}
        device.call(name, **arguments)

        found = {each.name: arguments[each.name].copy() for each in op.written if each.name in arguments}
        for written, value in found.items():
            if exact or value.dtype.name not in TOLERANCES:
                assert_same(value, expected[written])
            else:
                pair = (each.astype(np.float64) for each in (value, expected[written]))
                np.testing.assert_allclose(*pair, rtol=TOLERANCES[value.dtype.name], atol=2e-6)
        for buffer, view in marked.values():
            view[..., None].view(np.uint8)[...] = MARKER
            assert (buffer.view(np.uint8) == MARKER).all()
        return found

    return check


def rows_of(dtype, *others):
    return lambda d: (
        {"x": random((11, d), dtype)} | {n: random((d,), dtype, i + 1) for i, n in enumerate(others)}
    )


CASES = {
    "add": lambda d: {"x": random((11, d), "i32"), "y": random((d,), "bf16")},
    "sub": lambda d: {"x": random((11, 1)), "y": random((11, d))},
    "mul": lambda d: {"x": random((11, d), "f16"), "y": random((d,), "i32")},
    "div": lambda d: {"x": random((11, d), "i32"), "y": random((d,), "i32")},
    "silu_and_mul": lambda d: {"x": random((11, 2 * d), "f16")},
    "bias_gelu": rows_of("bf16", "bias"),
    "rms_norm": rows_of("f16", "weight"),
    "add_rms_norm": lambda d: (
        rows_of("bf16", "weight")(d) | {"residual": random((11, d), "bf16", 5), "eps": 0.5}
    ),
    "layer_norm": rows_of("f32", "weight", "bias"),
    "softmax": rows_of("f32"),
    "sum_rows": lambda d: {"x": random((11, d), "i32").astype(np.float16)},
    "quantize_per_token": lambda d: rows_of("f32")(d) | {"Q": "f8e4m3fnuz" if d % 3 else "f8e4m3fn"},
    "quantize_per_group": lambda d: {"x": random((5, 2 * d)), "group_size": d},
    "rotate": lambda d: {"q": random((11, 2 * d)), "c": random((d,), seed=1), "s": random((d,), seed=2)},
}
EXACT = {"add", "sub", "mul", "div", "sum_rows", "quantize_per_token", "quantize_per_group"}


@pytest.mark.parametrize(
    ("architecture", "name"),
    [*(("gfx942", name) for name in CASES), *(("gfx1100", name) for name in CASES if name in AT_WAVE_32)],
)
def test_every_width_and_block_shape(check, device, name):
    shapes = set()
    for width in WIDTHS:
        check(name, exact=name in EXACT, **CASES[name](width))
        threads, vector = device.last_shape
        shapes.add((threads, vector > 1))
    assert shapes == set(itertools.product((WIDE, NARROW), (False, True)))


@pytest.mark.parametrize("width", [1, 7, 264, 1001])
def test_interleaved_pairs(check, width):
    check("swiglu_interleaved", x=random((11, 2 * width)) * 4, alpha=1.25)


@pytest.mark.parametrize("dtype", ["i16", "f64"])
@pytest.mark.parametrize(("m", "n"), [(3, 5), (24, 10), (602, 3)])
def test_reserved_names_positions_and_optional_tensors(check, dtype, m, n):
    arguments = {"from": random((n, m), dtype).T, "block": random((m, 1)) > 0}
    check("template", **arguments)
    found = check(
        "template", **arguments, export=np.arange(n, dtype=np.uint8), column=-5, i=np.zeros((n, m), int)
    )
    assert found["i"][-1, -1] == m * n


def test_all_broadcasts_of_three_dimensions(check):
    shapes = list(itertools.product((1, 3), (1, 9), (1, 12)))
    for x, y in itertools.product(shapes, [*shapes, (9, 12), (9, 1), (12,), (1,), ()]):
        check("sub", exact=True, x=random(x), y=random(y, seed=1))


@pytest.mark.parametrize(
    ("x", "y"),
    [
        (random((8, 32, 128)), random((8, 1, 128))),
        (random((2, 2, 4, 4, 128)), random((2, 1, 4, 4, 128))),
        (random((2, 8, 4, 128)).swapaxes(1, 2), random((2, 1, 8, 128))),
        (random((2, 4, 3)).swapaxes(1, 2), random((3, 4))),
        (random((5, 40))[::-1, ::-1], random((5, 81))[:, 1::2]),
        (random((3, 17))[:, 1:], random((3, 16))),
        (random((2,) * 8)[(slice(None, None, -1),) * 8], random((2, 1) * 4)),
        (random(()), random((), seed=1)),
    ],
)
@on_both_gpus
def test_layouts_in_both_orders(check, x, y):
    check("sub", exact=True, x=x, y=y)
    check("sub", exact=True, x=y, y=x)


def test_random_calls_of_every_op(device, model):
    served = 0
    for op in model.ops:
        for case in random_cases(op, seed=0, count=12, elements=600):
            try:
                assert_agrees(case, function_for(op, device))
                served += 1
            except RefusedError as refusal:
                assert "that is negative" in str(refusal)
    assert served > 0.9 * 12 * len(model.ops)


def test_a_transposed_call_keeps_its_vectors(check, device):
    x, y, out = (random((6, 16), seed=seed).T for seed in range(3))
    check("sub", exact=True, x=x, y=y, out=out)
    assert device.last_shape == (NARROW, 4)


@pytest.mark.parametrize(("shape", "other"), [((4, 8), (8,)), ((100,), (100,))])
def test_in_place(check, shape, other):
    x = random(shape)
    check("sub", exact=True, x=x, y=random(other, seed=1), out=x)
    check("softmax", x=x, out=x)


def test_slices_of_one_buffer(check):
    qkv = random((5, 48))
    check("sub", exact=True, x=qkv[:, :16], y=qkv[:, 32:], out=qkv[:, 16:32])
    check("sub", exact=True, x=qkv[:, ::2], y=qkv[0, ::2], out=qkv[:, 1::2])


def test_rows_with_strides_and_leading_dimensions(check):
    check("rms_norm", x=random((8, 4), "f16").T)
    check("rms_norm", x=random((3, 5, 40), "f16")[::-1, :4, 8:32], weight=random((48,), "f16")[::2])
    check("rms_norm", x=np.broadcast_to(random((3, 1), "f16"), (3, 16)))


def test_a_second_half_that_is_not_aligned(check, device):
    check("silu_and_mul", x=random((2, 6840), "f16"))
    assert device.last_shape == (WIDE, 1)


def test_a_tail_tile_stays_in_its_row(check):
    out = check("rms_norm", x=array([[1] * 100, [1000] * 100], "f16"))["out"]
    assert (out == 1).all()


def test_bf16_rounds_to_nearest(check):
    for width in (1, 8):
        out = check("add", exact=True, x=array([1.0] * width, "bf16"), y=array(0.005859375, "bf16"))["out"]
        assert (out == 1.0078125).all()


def test_every_group_of_instances(check):
    for a, b in itertools.product(("f16", "i32"), ("f32", "i32")):
        check("mul", exact=True, x=random((3, 20), a), y=random((3, 20), b, 1))


def test_f16_is_summed_in_f32(check):
    assert (check("rms_norm", x=np.full((1, 64), 300, np.float16))["out"] == 1).all()
    assert check("sum_rows", x=np.full(65536, 0.5, np.float16))["out"] == 32768


@on_both_gpus
@pytest.mark.parametrize("check", CHECKS, ids=str)
def test_conformance(device, check):
    assert check.run(function_for(check.op, device), elements=5000, negative_strides=False)


def test_the_identity_of_max(check):
    assert (check("softmax", x=array([-10000] * 4))["out"] == 0.25).all()


@pytest.mark.parametrize("width", [1000, 32768])
@on_both_gpus
def test_softmax_sums_to_one(check, width):
    np.testing.assert_allclose(check("softmax", x=random((3, width)))["out"].sum(-1), 1, rtol=1e-5)


def test_nan_is_kept(check):
    x = random((2, 300))
    x[0, 157] = np.nan
    assert np.isnan(check("quantize_per_token", exact=True, x=x)["scale"]).tolist() == [True, False]
    assert np.isnan(check("swiglu_interleaved", x=array([np.nan, 0, 0, np.nan]))["out"]).all()


@pytest.mark.parametrize(("dtype", "highest"), [("f8e4m3fn", 448), ("f8e4m3fnuz", 240)])
def test_each_fp8_format_has_its_own_limit(check, dtype, highest):
    assert check("quantize_per_token", x=array([1, 2]), Q=dtype)["q"][1] == highest


def test_empty_calls_launch_nothing(check, device):
    before = device.simulation.launches
    assert check("silu_and_mul", x=random((0, 256), "f16"))["out"].shape == (0, 128)
    check("sub", x=random((3, 0)), y=random((3, 1)))
    check("softmax", x=random((0, 8)))
    assert check("ramp", x=random((3,)), count=0)["out"].shape == (3, 0)
    assert device.simulation.launches == before


def test_empty_rows_give_the_identities(check):
    assert (check("sum_rows", x=random((3, 0), "f16"))["out"] == 0).all()
    check("reductions_i8", exact=True, x=random((3, 0), "i8"))


def test_the_launch_goes_to_the_given_stream(device):
    device.call("softmax", stream=0x1234, x=random((8,)), out=random((8,)))
    assert device.simulation.last_stream == 0x1234


def untouched(shape, dtype):
    """Zeros that take no memory until they are written."""
    size = int(np.prod(shape)) * np.dtype(dtype).itemsize
    pages = mmap.mmap(-1, size, flags=mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS | 0x4000)  # MAP_NORESERVE
    return np.frombuffer(pages, dtype).reshape(shape)


def test_a_small_view_with_a_long_span(check):
    x, out = (untouched((3, 2**31), np.float32)[:, :12] for _ in range(2))
    x[...] = random((3, 12))
    check("softmax", x=x, out=out)
    check("sub", exact=True, x=x.T, y=random((3,)))


@pytest.mark.parametrize(("shape", "groups"), [((262145, 8192), 8), ((2**31 + 301,), 3)])
@on_both_gpus
def test_the_end_of_a_huge_tensor(device, shape, groups):
    """The second takes more blocks than one dimension of a grid holds."""
    x, out = untouched(shape, np.float32), untouched(shape, np.float32)
    x.reshape(-1)[-300:] = tail = random((300,))
    device.simulation.only_last_groups = groups
    try:
        device.call("sub", x=x, y=array(1), out=out)
    finally:
        device.simulation.only_last_groups = 0
    assert_same(out.reshape(-1)[-300:], tail - 1)


@pytest.mark.parametrize(
    ("name", "printed"),
    [
        ("quantize_per_group", "q: 18 36 54 73 91 109 127 18 ...\nscale: " + "0.0551181 " * 8 + "...\n"),
        ("template", "value: 1 7 3 9 3 9 4 10 ...\ni: 1 5 9 13 2 6 10 14 ...\n"),
    ],
    ids=["quantize_per_group", "template"],
)
def test_examples(device, capfd, name, printed):
    assert device.library[f"example_{name}"]() == 0
    ctypes.CDLL(None).fflush(None)
    assert capfd.readouterr().out == printed
