"""Faults that users have met in other kernel libraries, each with its right result."""

import ctypes
import mmap

import numpy as np
import pytest

import opdsl
from opdsl.model import Model
from opdsl.verify.memory import NumpyMemory, lay_out
from opdsl.verify.samples import Data
from opdsl_emitters.hip.targets import confinement
from tests.hip.machines import OPS, Machine, case_of, instance_of, simulated
from tests.support.arrays import array, assert_same
from tests.support.long_ops import hadamard, sinkhorn
from tests.support.random_cases import random_cases
from tests.support.random_ops import model_of
from tests.support.toolchains import IS_FULL

(EDGES,) = model_of("""
op edges(x: f32[...], y: f32[...], i: i32[...], j: i32[...]) -> (
    larger: f32[...], smaller: f32[...], clamped: f32[...],
    quotient: i32[...], rest: i32[...], limits: f32[...],
) {
    larger = max(x, y)
    smaller = min(x, y)
    clamped = clamp(x, 0, 1)
    quotient = i // j
    rest = i % j
    limits = where(j > 0, highest(f8e4m3fn), highest(f8e4m3fnuz))
}
""").ops
(MEAN,) = model_of("op average(x: f16[..., d]) -> (out: f16[...]) { out = mean(x, d) }").ops


def numbered(*shape):
    return np.random.default_rng(shape).integers(-99, 99, shape).astype(np.float32)


def test_second_half_of_a_row_that_starts_off_a_vector_boundary(machine):
    plan = machine.check(case_of("silu_and_mul", "f16", Data.NORMAL, x=(3, 6840)))
    assert "`x[half = 1]` does not start on a vector boundary" in plan


def test_strides_hold_in_every_pass(machine):
    x = array(numbered(4, 8), "f16")
    turned = machine.tensor(x, lay_out((4, 8), order=[1, 0]))
    assert_same(machine.call("rms_norm", turned, None), machine.call("rms_norm", x, None))


@pytest.mark.parametrize("width", [1, 3, 7, 9, 63, 65, 255, 1023, 4097])
def test_marker_after_an_odd_width_is_untouched(machine, width):
    machine.check(case_of("add", "bf16 bf16", x=(3, width), y=(width,)))
    machine.check(case_of("rms_norm", "f16", x=(3, width), out=lay_out((3, width), padding={1: width})))


def test_tail_does_not_read_the_next_row(machine):
    x = array([[1] * 100, [1000] * 100], "f16")
    assert_same(machine.call("rms_norm", x, None), np.ones_like(x))


def test_empty_grid_launches_nothing(machine):
    assert machine.call("silu_and_mul", np.zeros((0, 256), np.float16)).shape == (0, 128)
    assert "no launch" in machine.check(case_of("silu_and_mul", "f16", x=(0, 256)))


def test_aliased_output_is_refused_and_nothing_is_written(machine):
    values, subtract = numbered(16, 16), machine.function("sub")
    a = machine.tensor(values)
    with pytest.raises(ValueError, match="`out` is written, but overlaps `y`"):
        subtract(a, a.T, out=a)
    with pytest.raises(ValueError, match="`out` is written, but overlaps `x`"):
        subtract(a.T, machine.tensor(values), out=a)
    with pytest.raises(ValueError, match="`out` is written, but overlaps `x`"):
        subtract(a[:8], a[8:], out=a[1:9])
    assert_same(machine.values(a), values)

    row = machine.tensor(np.ones((16, 16), np.float32), lay_out((16, 16), steps={0: 0}))
    with pytest.raises(ValueError, match="`out` is written, but some of its elements share their memory"):
        subtract(a, a, out=row)
    assert (machine.values(row) == 1).all()


def test_strides_too_intricate_to_search_are_refused():
    # Nothing is launched, so the memory behind these strides need not exist.
    strides = 4 * np.random.default_rng(0).integers(2**40, 2**41, 8)
    out = np.lib.stride_tricks.as_strided(np.zeros(1, np.float32), (12,) * 8, strides)
    with pytest.raises(ValueError, match="`out` is written, and its elements may share their memory"):
        simulated(64).function("sub")(
            np.ones(1, np.float32), np.broadcast_to(np.float32(1), out.shape), out=out
        )


@pytest.mark.parametrize(
    ("source", "shape"),
    [(sinkhorn(20 if IS_FULL else 4), (3, 4, 4)), (hadamard(7), (3, 128))],
    ids=["Sinkhorn", "Hadamard"],
)
def test_a_long_body_runs(machine, source, shape):
    (op,) = model_of(source).ops
    ours, theirs = (np.abs(numbered(*shape)) + 1 for _ in range(2))
    tensor = machine.tensor(ours)
    result, expected = machine.function(op)(tensor), opdsl.build(Model((op,))).long(theirs)
    got = machine.values(tensor if result is None else result)
    np.testing.assert_allclose(got, theirs if expected is None else expected, rtol=1e-5)


def test_disjoint_slices_of_one_buffer_are_accepted(machine):
    values = numbered(5, 96)
    qkv = machine.tensor(values)
    machine.function("sub")(qkv[:, :32], qkv[:, 32:64], out=qkv[:, 64:])
    values[:, 64:] = values[:, :32] - values[:, 32:64]
    assert_same(machine.values(qkv), values)


@pytest.mark.parametrize("count", [1, 64])
def test_bf16_is_rounded_and_not_truncated(machine, count):
    found = machine.call("add", array([1] * count, "bf16"), array([0.005859375] * count, "bf16"))
    assert_same(found, array([1.0078125] * count, "bf16"))


def test_f16_is_computed_in_f32(machine):
    assert_same(machine.call("rms_norm", array([300] * 512, "f16"), None), array([1] * 512, "f16"))
    assert_same(machine.call(MEAN, np.ones(65536, np.float16)), array(1, "f16"))


def test_maximum_starts_from_minus_infinity(machine):
    assert_same(machine.call("softmax", array([-10000] * 4)), array([0.25] * 4))


def test_masked_stretches_of_a_softmax_are_zero(machine):
    x = np.full((3, 40000), -np.inf, np.float32)
    x[0, -2:], x[1, :2] = 7, -300
    expected = np.where(np.isfinite(x), 0.5, 0).astype(np.float32)
    expected[2] = np.nan
    assert_same(machine.call("softmax", x), expected)


def test_nan_integer_division_and_fp8_limits(machine):
    inputs = array([np.nan, 0]), array([0, np.nan]), array([-7, 7], "i32"), array([2, -2], "i32")
    results = map(machine.values, machine.function(EDGES)(*map(machine.tensor, inputs)))
    expected = [[np.nan, np.nan], [np.nan, np.nan], [np.nan, 0], [-4, -4], [1, -1], [448, 240]]
    np.testing.assert_array_equal(list(results), expected)


@pytest.mark.parametrize("width", [1000, 1024, 2048, 4100, 8192, 16384, 32768])
def test_softmax_sums_to_one_at_any_wave_size(machine, width):
    found = machine.call("softmax", numbered(5, width) / 32)
    np.testing.assert_allclose(found.sum(-1, dtype=np.float64), 1, rtol=1e-5)


# The calls that aiter's binary kernels get wrong: the layouts of `x` and `y`, and whether `x` is the output.
AITER_CALLS = [
    (lay_out((2, 3, 4)), (2, 1, 4), False),
    (lay_out((2, 2, 4, 4, 128)), (2, 1, 4, 4, 128), False),
    (lay_out((2, 4, 8, 128), padding={3: 128}), (2, 1, 8, 128), False),
    (lay_out((2, 4, 8, 128), order=[1, 0, 2, 3]), (2, 1, 8, 128), False),
    (lay_out((4, 8)), (8,), True),
    (lay_out((100,)), (100,), True),
    (lay_out((2, 3, 4), order=[0, 2, 1]), (2, 3, 4), True),
    (lay_out((2, 3, 4), order=[0, 2, 1]), (3, 4), False),
    (lay_out(()), (), False),
]


@pytest.mark.parametrize(("layout", "shape", "is_in_place"), AITER_CALLS)
def test_subtraction_that_aiter_gets_wrong(machine, layout, shape, is_in_place):
    x, y = numbered(*layout.shape), numbered(1, *shape)[0, ...]
    tensor = machine.tensor(x, layout)
    found = machine.call("sub", tensor, y, **({"out": tensor} if is_in_place else {}))
    assert_same(found, np.asarray(x - y))
    assert_same(machine.values(tensor), found if is_in_place else x)


def test_shapes_that_do_not_broadcast_and_dtypes_without_an_instance_are_refused(machine):
    x = machine.tensor(numbered(5, 3, 4))
    with pytest.raises(ValueError, match="`y`"):
        machine.call("sub", x, numbered(2, 3, 4), out=x)
    with pytest.raises(TypeError, match=r"`y`.*f64"):
        machine.call("sub", x, np.ones((5, 3, 4)), out=x)
    assert_same(machine.values(x), numbered(5, 3, 4))


def far_apart(values, stride):
    """Its rows lie `stride` elements apart, in memory that is never touched between them."""
    flags = mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS | getattr(mmap, "MAP_NORESERVE", 0x4000)
    memory = mmap.mmap(-1, len(values) * abs(stride) * values.itemsize, flags)
    view = np.ndarray(values.shape, values.dtype, memory, 0, (abs(stride) * values.itemsize, values.itemsize))
    view = view[:: np.sign(stride)]
    view[...] = values
    return view


@pytest.mark.parametrize("wave_size", [32, 64])
@pytest.mark.parametrize("stride", [2**30, -(2**30), 2**28 + 1])
def test_view_whose_span_passes_32_bits(wave_size, stride):
    machine = simulated(wave_size)
    x, y = (array(numbered(rows, 24)[:18], "bf16") for rows in (18, 19))
    out = far_apart(np.zeros_like(x), stride)
    machine.function("add")(far_apart(x, stride), y, out=out)
    assert_same(out, x + y)
    assert_same(machine.function("add")(far_apart(x, stride).T, y.T), (x + y).T)
    assert_same(machine.function("sum_columns")(far_apart(x, stride)), machine.call("sum_columns", x))

    x = x.astype(np.float16)
    out = far_apart(np.zeros_like(x), stride)
    machine.function("rms_norm")(far_apart(x, stride), None, out=out)
    assert_same(out, machine.call("rms_norm", x, None))


class FencedMemory(NumpyMemory):
    """Each tensor touches a page that cannot be read, after its last byte or else before its first."""

    def __init__(self, is_after):
        self.is_after = is_after

    def upload(self, buffer, layout):
        reaches = [stride * (size - 1) for size, stride in zip(layout.shape, layout.strides, strict=True)]
        first = layout.offset + sum(min(reach, 0) for reach in reaches)
        span = slice(first, first + 1 + sum(map(abs, reaches)) if all(layout.shape) else first)
        inside = -(-buffer[span].nbytes // mmap.PAGESIZE) * mmap.PAGESIZE
        pages = np.frombuffer(mmap.mmap(-1, inside + 2 * mmap.PAGESIZE), np.uint8)
        for fence in (pages, pages[-mmap.PAGESIZE :]):
            assert ctypes.CDLL(None).mprotect(ctypes.c_void_p(fence.ctypes.data), mmap.PAGESIZE, 0) == 0
        start = mmap.PAGESIZE + self.is_after * (inside - buffer[span].nbytes)
        fenced = pages[start : start + buffer[span].nbytes].view(buffer.dtype)
        fenced[:] = buffer[span]
        strides = [stride * buffer.itemsize for stride in layout.strides]
        origin = start + (layout.offset - first) * buffer.itemsize if all(layout.shape) else 0
        return (buffer.copy(), span, fenced), np.ndarray(layout.shape, buffer.dtype, pages, origin, strides)

    def download(self, name, tensor):
        if isinstance(tensor, np.ndarray):
            return tensor
        buffer, span, fenced = tensor
        buffer[span] = fenced
        return buffer


@pytest.mark.parametrize("is_after", [False, True])
@pytest.mark.parametrize(
    ("name", "dtypes"), [("add", "bf16 bf16"), ("rms_norm", "f16"), ("rope", "bf16"), ("sum_rows", "f16")]
)
def test_nothing_is_read_outside_a_tensor(name, dtypes, is_after):
    machine = Machine(simulated(64).target, FencedMemory(is_after), 8, 64)
    for case in random_cases(OPS[name], 0, 60, instance=instance_of(OPS[name], dtypes), elements=4000):
        machine.check(case)


@pytest.mark.parametrize("is_after", [False, True])
@pytest.mark.parametrize("shape", [(301, 1001), (97, 3075), (700, 1024)])
def test_nothing_is_read_ahead_outside_a_tensor(shape, is_after):
    machine = Machine(simulated(32, compute_units=2).target, FencedMemory(is_after), 2, 32)
    assert "read ahead" in machine.check(case_of("add", "bf16 bf16", x=shape, y=shape[1:]))


def test_only_what_workgroups_take_in_order_is_read_ahead():
    machine = simulated(32, compute_units=2)
    for x in (lay_out((301, 1001), steps={0: -1}), lay_out((301, 1001), steps={0: 2})):
        assert "read ahead" not in machine.check(case_of("add", "bf16 bf16", x=x, y=(1001,)))


def test_attribute_may_make_an_axis_empty_unless_it_splits_a_dimension(machine):
    (op,) = model_of("""
    op count(n: i32, k: i32) -> (out: i64[a: n], pairs: i64[(half: 2, b: k)]) {
        out = index(a)
        pairs = sum(index(a), a)
    }
    """).ops
    out, pairs = map(machine.values, machine.function(op)(0, 1))
    assert (out.shape, pairs.tolist()) == ((0,), [0, 0])
    for n, k, name in ((-1, 1, "n"), (1, 0, "k")):
        with pytest.raises(ValueError, match=f"`{name}`.*must be positive"):
            machine.function(op)(n, k)


@pytest.mark.parametrize(
    ("name", "message"), [("x", "read outside its tensors"), ("out", "wrote outside its results")]
)
@pytest.mark.parametrize("cut", [(1, 0), (0, 1)], ids=["first byte", "last byte"])
def test_sim_refuses_an_access_one_byte_outside(monkeypatch, name, message, cut):
    tensors = {"x": numbered(5, 24), "y": numbered(24), "out": np.zeros((5, 24), np.float32)}

    def shortened(array):
        first, end = np.lib.array_utils.byte_bounds(array)
        return (first + cut[0], end - cut[1]) if np.shares_memory(array, tensors[name]) else (first, end)

    monkeypatch.setattr(confinement, "byte_bounds", shortened)
    with pytest.raises(RuntimeError, match=message):
        simulated(64).function("sub")(**tensors)
