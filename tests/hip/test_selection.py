"""Each way in which the kernels select, on rows with ties, NaN and orders that could defeat a shortcut."""

import re

import numpy as np
import pytest

import opdsl
from opdsl.model import DType
from opdsl.runtime.arrays import NUMPY_DTYPES
from opdsl.runtime.binding import bind
from opdsl.verify.memory import lay_out
from opdsl.verify.samples import Data
from opdsl_emitters.hip.targets.building import emitted_sources
from tests.hip.machines import case_of, simulated
from tests.support.arrays import assert_same
from tests.support.random_cases import random_case
from tests.support.random_ops import model_of, op_of

MODEL = model_of("""
op best<T: f32 | bf16 | i64>(x: T[m, n], count: i32) -> (at: i64[m, k: count]) { at = argtopk(x, n, k) }
op weighed(x: f32[m, h, n], count: i32) -> (shares: f32[m, h, k: count]) {
    shares = (x - amax(x, n))[n = argtopk(x - amin(x, n), n, k)]
}
op picked(x: bf16[m, a, b], scale: f32[m], w: f32[c: 2, b], count: i32) -> (
    values: bf16[m, k: count],
    weights: f32[m, k],
    ids: u8[m, k],
) {
    let best = argtopk(x * scale, (a, b), k)
    values = x[a = best // size(b), b = best % size(b)]
    weights = w[c = 1, b = best] * scale + count
    ids = best + index(m)
}
op running(x: f64[m, n], w: f64[m, n], p: f64[m]) -> (counts: i64[m, n]) {
    counts = cumsum(x >= cutoff(x, w, n, p), n)
}
op extremes(x: bf16[m, a, b]) -> (highest: i64[m], lowest: i32[m]) {
    highest = argmax(x, (a, b))
    lowest = argmin(x, (b, a))
}
op corners<T: bf16 | bool | i64>(x: T[m, (n, a: 2, b: 3)]) -> (highest: i64[m, n], lowest: u8[m, n]) {
    highest = argmax(x, (a, b))
    lowest = argmin(x, (b, a))
}
op pruned<T: bf16 | bool | i64>(x: T[m, (n, j: 6)], w: u8[j], k: i32[m]) -> (least: T[m, n]) {
    least = cutoff(x, w, j, k)
}
op kept<T: bf16 | i8 | i64>(x: T[m, n], w: u8[n], k: i32[m]) -> (out: T[m, n], least: T[m], top: i64[m]) {
    least = cutoff(x, w, n, k * 4)
    top = argmax(x, n)
    out = where(x >= least, x, 0)
}
op limits(x: f32[m, n], w: f32[m, n], p: f32[m], k: i64[m]) -> (by_mass: f32[m], by_rank: f32[m]) {
    by_mass = cutoff(x, w, n, p)
    by_rank = cutoff(x, 1, n, k)
}
""")
REFERENCE = opdsl.build(MODEL)


def hard_rows(length, dtype):
    rng, places = np.random.default_rng(length), np.arange(length)
    normal = rng.normal(size=length)
    rows = [
        normal * 1000,
        rng.integers(-3, 3, length),
        places,
        -places,
        np.zeros(length),
        # Only a few work-items see anything good, and it keeps getting better.
        np.where(places // 4 % 32 < 2, places, -1),
    ]
    if dtype.startswith("i"):
        rows += [2.0**30 + rng.integers(0, 50, length), -(2.0**30) - places % 7]
    else:
        rows += [
            1 + rng.integers(0, 50, length) * 2.0**-23,
            normal.round(1) * (1 + rng.integers(0, 3, length) * 2.0**-22),
            np.where(rng.random(length) < 3 / max(length, 6), np.copysign(np.nan, normal), normal),
            np.full(length, np.nan),
            np.where(places >= length - 3, normal, -np.inf),
            np.where(normal > 1, -1, np.copysign(0.0, normal)),
            rng.choice([np.inf, -np.inf, -0.0, 1e-42], length),
        ]
    return np.array(rows, np.float64).astype(NUMPY_DTYPES[DType(dtype)])


def check(machine, name, first, *others, order=None, **attributes):
    tensors = [machine.tensor(first, lay_out(first.shape, order=order)), *map(machine.tensor, others)]
    found = machine.function(MODEL.op(name))(*tensors, **attributes)
    wanted = REFERENCE[name](first, *others, **attributes)
    for each, expected in zip(*(x if isinstance(x, tuple) else (x,) for x in (found, wanted)), strict=True):
        assert_same(machine.values(each), expected)
    return machine.target.explain(bind(MODEL.op(name), machine.target, tuple(tensors), attributes))


@pytest.mark.parametrize("dtype", ["f32", "bf16", "i64"])
@pytest.mark.parametrize(
    ("length", "count"), [(1, 3), (2, 2), (13, 4), (32, 2), (128, 8), (200, 40), (40, 64)]
)
def test_the_best_of_a_short_row(machine, dtype, length, count):
    check(machine, "best", hard_rows(length, dtype), count=count)


@pytest.mark.parametrize("order", [None, (1, 0)])
@pytest.mark.parametrize("dtype", ["f32", "bf16", "i64"])
def test_one_work_item_orders_a_tiny_row(machine, dtype, order):
    for length, count in [(3, 3), (4, 4), (5, 1), (8, 2), (9, 6), (12, 14)]:
        x = np.tile(hard_rows(length, dtype), (10, 1))
        assert "kernel: lone" in check(machine, "best", x, order=order, count=count)


@pytest.mark.parametrize(("length", "count"), [(3, 4), (6, 2), (5, 11), (50, 8), (700, 3), (300, 200)])
def test_uses_of_the_positions_take_no_stage_of_their_own(machine, length, count):
    x, rng = hard_rows(2 * length, "bf16"), np.random.default_rng(0)
    scale, w = (rng.integers(-3, 4, shape).astype(np.float32) for shape in (len(x), (2, length)))
    assert "stage 2" not in check(machine, "picked", x.reshape(len(x), 2, length), scale, w, count=count)


@pytest.mark.parametrize("layout", [lay_out((150, 4), shift=1), lay_out((150, 4), order=(1, 0))])
def test_ranks_that_make_up_no_aligned_vector(machine, layout):
    assert "lone" in machine.check(case_of(MODEL.op("best"), "f32", x=(150, 7), count=4, at=layout))


@pytest.mark.parametrize(
    ("value", "is_taken_over"),
    [
        ("x[n = argtopk(x, n, k)]", True),
        ("x[n = argtopk(x, n, k)] * index(k)", False),
        ("x[n = argtopk(x, n, k)] + y", False),
        ("x[n = argtopk(x, n, k)] - amax(x, n)", False),
        ("exp(sigmoid(tanh(x[n = argtopk(x, n, k)])))", False),
    ],
)
def test_which_uses_a_selection_takes_over(value, is_taken_over):
    op = op_of(f"op f(x: f32[m, n], y: f32[m, k: 2]) -> (out: f32[m, k]) {{ out = {value} }}")
    assert ("temporary" not in emitted_sources(op, next(op.instances()))["f.hip"]) == is_taken_over
    simulated(32).check(case_of(op, "", x=(5, 40), y=(5, 2)))


def test_a_selection_writes_no_tensor_that_it_reads():
    op = op_of("op f(mut x: f32[m, k], at: i32[n]) { x = argtopk(x[k = at], n, k) }")
    assert "temporary" in emitted_sources(op, next(op.instances()))["f.hip"]
    simulated(64).check(random_case(op, 0, extents={"m": 5, "k": 6, "n": 9}))


@pytest.mark.parametrize("length", [12, 13])
def test_the_lone_kernel_is_built_for_the_rows_that_it_can_hold(length):
    text = "op f(x: f32[m, n{}]) -> (out: i32[m, k: 9]) {{ out = argtopk(x, n, k) }}"
    fixed, free = (op_of(text.format(extent)) for extent in (f": {length}", ""))
    is_built = "Variant::lone" in emitted_sources(fixed, next(fixed.instances()))["f.hip"]
    is_taken = "kernel: lone" in simulated(32).check(case_of(free, "", x=(70, length)))
    assert is_built == is_taken == (length == 12)


@pytest.mark.parametrize(
    ("dtype", "length", "count"),
    [
        ("f32", 0, 2),
        ("f32", 900, 0),
        ("f32", 1024, 1),
        ("f32", 6000, 5),
        ("bf16", 4001, 20),
        ("i64", 2400, 256),
    ],
)
def test_the_best_of_a_long_row(machine, dtype, length, count):
    check(machine, "best", hard_rows(length, dtype), count=count)


@pytest.mark.parametrize("wave_size", [32, 64])
@pytest.mark.parametrize(("length", "count"), [(20_000, 6), (9000, 33)])
def test_a_team_pauses_to_raise_its_bar(wave_size, length, count):
    check(simulated(wave_size, compute_units=1), "best", hard_rows(length, "f32"), count=count)


@pytest.mark.parametrize("wave_size", [32, 64])
def test_a_row_whose_best_lie_with_a_few_work_items_is_sampled(wave_size):
    places = np.arange(120_000, dtype=np.float32)
    rows = np.tile(np.where(places // 4 % 64 == 0, places, -1), (8, 1))
    check(simulated(wave_size, compute_units=1), "best", rows, count=12)


@pytest.mark.parametrize("length", [24, 1500])
def test_the_best_of_rows_that_lie_side_by_side(machine, length):
    check(machine, "best", np.tile(hard_rows(length, "f32"), (3, 1)), order=(1, 0), count=3)


@pytest.mark.parametrize(
    "shape", [(3, 2, 1), (3, 2, 3), (3, 2, 40), (3, 2, 2000), (1, 2, 60_000), (2, 1, 1000)]
)
def test_a_selection_shares_its_stage_with_reductions(machine, shape):
    x = np.random.default_rng(0).normal(size=shape).astype(np.float32)
    check(machine, "weighed", x, order=(1, 0, 2), count=300 if shape[-1] == 1000 else 5)


@pytest.mark.parametrize("row", range(6))
def test_the_best_of_a_row_that_is_split(machine, row):
    check(machine, "best", hard_rows(40_000, "f32")[row : row + 1], count=7)


@pytest.mark.parametrize("order", [None, (0, 2, 1), (2, 1, 0)])
@pytest.mark.parametrize("shape", [(1, 3), (5, 7), (24, 40)])
def test_ties_go_to_the_lowest_flat_position_in_any_layout(machine, order, shape):
    check(machine, "extremes", hard_rows(shape[0] * shape[1], "bf16").reshape(-1, *shape), order=order)


@pytest.mark.parametrize("dtype", ["bf16", "bool", "i64"])
def test_the_best_along_short_constant_axes_takes_no_reduction(machine, dtype):
    x = hard_rows(240, "i64") % 3 == 1 if dtype == "bool" else hard_rows(240, dtype)
    assert "reduction" not in check(machine, "corners", x)


@pytest.mark.parametrize("dtype", ["bf16", "bool", "i64"])
def test_a_cutoff_along_a_short_constant_axis_compares_all_pairs(machine, dtype):
    x = hard_rows(240, "i64") % 3 == 1 if dtype == "bool" else hard_rows(240, dtype)
    for first in range(0, 9, 3):
        totals = ((first + np.arange(len(x))) % 9 - 1).astype(np.int32)
        assert "selection" not in check(machine, "pruned", x, np.uint8([1, 0, 2, 1, 1, 1]), totals)


@pytest.mark.parametrize(
    ("length", "share"), [(0, 1), (3, 0), (3, 1), (50, 0.3), (64, 2), (1001, 0.9), (1024, 0.01)]
)
def test_cutoffs(machine, length, share):
    x = hard_rows(length, "f32")
    # Small multiples of a power of two, whose sums are exact.
    scales = 2.0 ** np.linspace(-140, 100, len(x)).round()
    w = np.random.default_rng(0).integers(0, 4, x.shape) * scales[:, None]
    mass, rank = share * w.sum(1), np.full(len(x), int(share * length))
    check(machine, "limits", x, w.astype(x.dtype), mass.astype(x.dtype), rank)
    check(machine, "running", x.astype(np.float64), w, mass)


@pytest.mark.parametrize("length", [1, 2, 4, 13, 32, 60, 256])
@pytest.mark.parametrize("dtype", ["bf16", "i8", "i64"])
def test_cutoffs_of_short_rows_by_bisection(machine, length, dtype):
    for data in (Data.WHOLE, Data.SPECIAL, Data.BITS):
        rows = 40 * machine.compute_units // length + 9
        case = case_of(MODEL.op("kept"), dtype, data, x=(rows, length), w=(length,), k=(rows,))
        plan = machine.check(case)
        assert length > 32 or "by bisection" in plan, plan


@pytest.mark.parametrize("wave_size", [32, 64])
@pytest.mark.parametrize(("share", "rank"), [(0.001, 3), (0.02, 100), (0.6, 9000)])
def test_cutoffs_of_long_rows_within_and_beyond_the_first_list(wave_size, share, rank):
    x = hard_rows(20_000, "f32")
    w = np.random.default_rng(0).integers(0, 4, x.shape).astype(np.float32)
    check(simulated(wave_size, compute_units=1), "limits", x, w, share * w.sum(1), np.full(len(x), rank))


def test_cutoffs_of_weights_that_overflow_their_bins(machine):
    x = np.tile(np.arange(200, dtype=np.float32) // 50, (4, 1))
    w = np.array([[1e30], [np.inf], [3e38], [1]], np.float32).repeat(200, 1)
    mass = np.array([1e-30, np.inf, np.inf, np.nan], np.float32)
    check(machine, "limits", x, w, mass, np.array([-1, 50, 51, 2**62]))


@pytest.mark.parametrize("seed", range(1, 17))
def test_any_schedule_selects_the_same(seed):
    rng = np.random.default_rng(seed)
    machine = simulated(32 << seed % 2, compute_units=int(rng.choice([1, 64])), schedule_seed=seed)
    length, order = int(2 ** rng.uniform(1, 11)) * int(rng.choice([1, 4])), (1, 0) if seed % 3 == 0 else None
    x = hard_rows(length, "f32")
    check(machine, "best", x, order=order, count=int(2 ** rng.uniform(0, 7)))
    check(machine, "weighed", x[None, :6], count=3)
    check(
        machine,
        "extremes",
        hard_rows(3 * length, "bf16").reshape(len(x), 3, length),
        order=rng.permutation(3),
    )
    ranks = rng.integers(0, length + 2, len(x))
    check(machine, "running", x.astype(np.float64), np.ones(x.shape), ranks / 2, order=order)
    check(machine, "limits", x, np.full_like(x, 0.5), ranks.astype(np.float32), ranks, order=order)


@pytest.mark.parametrize(
    ("dtype", "length", "count"),
    [("f32", 5000, 300), ("f32", 4097, 4096), ("bf16", 9001, 1024), ("i64", 2500, 257), ("i64", 4200, 2048)],
)
def test_many_of_a_long_row_are_narrowed_down_before_their_sort(machine, dtype, length, count):
    assert "narrowed to" in check(machine, "best", hard_rows(length, dtype), count=count)


@pytest.mark.parametrize(("dtype", "length"), [("f32", 4200), ("i64", 2100)])
def test_each_of_many_rows_is_sorted_at_its_own_pace(dtype, length):
    rows = np.tile(hard_rows(length, dtype)[:4], (4, 1))
    plan = check(simulated(32, compute_units=8), "best", rows, count=length)
    assert re.search(r"passes of \d+ bits\n", plan), plan


@pytest.mark.parametrize("rows", [[0, 1], [2, 3], [4, 8], [10, 12]])
def test_several_workgroups_narrow_down_one_row(machine, rows):
    plan = check(machine, "best", hard_rows(50_001, "f32")[rows], count=300)
    assert "narrowed to 512 by 3 workgroups" in plan


def pooling(wave_size, name, *arguments, order=None):
    """Checks the first few drawn schedules that split the rows of a cutoff."""
    machine, op = simulated(wave_size, compute_units=64), MODEL.op(name)
    tensors = [machine.tensor(arguments[0], lay_out(arguments[0].shape, order=order)), *arguments[1:]]
    checked = 0
    for seed in range(1, 100):
        with machine.drawing_schedules(seed):
            if "pooled" in machine.target.explain(bind(op, machine.target, tuple(tensors), {})):
                check(machine, name, *arguments, order=order)
                checked += 1
        if checked == 2:
            return
    pytest.fail("too few schedules split these rows")


@pytest.mark.parametrize("wave_size", [32, 64])
@pytest.mark.parametrize(("share", "order"), [(0, None), (0.01, (1, 0)), (0.6, None), (2, None)])
def test_cutoffs_of_rows_that_are_split(wave_size, share, order):
    x = hard_rows(2500 + (share > 0.5), "f32")
    scales = 2.0 ** np.linspace(-140, 100, len(x)).round()
    w = np.random.default_rng(0).integers(0, 4, x.shape) * scales[:, None]
    mass, rank = share * w.sum(1), np.full(len(x), int(share * x.shape[1]))
    pooling(wave_size, "limits", x, w.astype(x.dtype), mass.astype(x.dtype), rank, order=order)


@pytest.mark.parametrize("wave_size", [32, 64])
def test_a_split_cutoff_shares_its_stage_with_reductions_and_scans(wave_size):
    x, w = hard_rows(3001, "i64")[:3], np.random.default_rng(0).integers(0, 256, 3001).astype(np.uint8)
    pooling(wave_size, "kept", x, w, np.array([1, 5000, 2**28], np.int32))
    pooling(wave_size, "running", x.astype(np.float64), np.ones(x.shape), np.array([3.0, 1500, 2999.5]))


def test_pooled_weights_that_overflow_their_bins():
    x = np.tile(np.arange(4000, dtype=np.float32) % 4, (4, 1))
    w = np.array([[1e30], [np.inf], [3e38], [1]], np.float32).repeat(4000, 1)
    mass = np.array([1e-30, np.inf, np.inf, np.nan], np.float32)
    pooling(32, "limits", x, w, mass, np.array([-1, 1000, 1001, 2**62]))
