"""Each way in which the kernels add at computed positions, and sort. The plan shows that it was taken."""

import re

import numpy as np
import pytest
import torch

from opdsl.runtime.binding import bind
from opdsl.runtime.ops import function_for
from opdsl.verify.memory import lay_out
from tests.hip.machines import case_of, machine_named, simulated
from tests.hip.plans import launch_count
from tests.support.amd_target import EmulatedAmd
from tests.support.arrays import assert_same
from tests.support.random_ops import model_of

MODEL = model_of("""
op tally<T: i32 | i64>(mut out: T[e], at: i64[t], x: T[t]) { out[e = at] += x }
op votes(x: f32[t, e]) -> (counts: i32[e]) { counts[e = argmax(x, e)] += 1 }
op add_rows<T: f32 | u8>(mut out: T[e, d], at: i64[t], x: T[t, d]) { out[e = at] += x }
op pool(x: f16[b, s, t, d], rows: i32[b, s, t], columns: i32[t], w: f32[v]) -> (out: f32[b, r: 5, c: 7, d]) {
    out[r = rows, c = columns] += x * w[v = rows]
}
op order<T: f32 | i64>(x: T[m, n], count: i32) -> (places: i64[m, k: count]) { places = argtopk(x, n, k) }
""")
STRAY = [-1, -(2**63), 2**63 - 1, 2**32, 2**32 + 1, -(2**32)]


def positions(kind, count, extent):
    """Among them are some that must be skipped."""
    rng = np.random.default_rng(count)
    at = {
        "even": lambda: rng.integers(0, extent, count),
        "one": lambda: np.full(count, extent - 1),
        # There are runs of all lengths, which start and end anywhere within the spans.
        "skewed": lambda: (rng.zipf(1.4, count) - 1) * 7 % extent,
    }[kind]()
    return np.where(rng.random(count) < 0.03, rng.choice([*STRAY, extent], count), at)


def whole_numbers(shape, dtype):
    """Their sums are exact in any order."""
    return np.random.default_rng(1).integers(-9, 10, shape).astype(dtype)


def run(machine, name, *arrays, says=(), layouts=None, **attributes):
    """Gives the result, or else the first argument."""
    op = MODEL.op(name)
    tensors = [machine.tensor(each, (layouts or {}).get(number)) for number, each in enumerate(arrays)]
    plan = machine.target.explain(bind(op, machine.target, tuple(tensors), attributes))
    for text in says:
        assert re.search(text, plan), f"{text!r} is not in\n{plan}"
    result = machine.function(op)(*tensors, **attributes)
    return machine.values(result if op.results else tensors[0])


def added(out, at, x):
    total, is_inside = out.copy(), (at >= 0) & (at < len(out))
    np.add.at(total, at[is_inside], x[is_inside])
    return total


def check_sums(machine, name, out, at, **options):
    x = whole_numbers((len(at), *out.shape[1:]), out.dtype)
    assert_same(run(machine, name, out, at, x, **options), added(out, at, x))


@pytest.mark.parametrize("kind", ["even", "skewed"])
@pytest.mark.parametrize(
    ("dtype", "extent", "count", "says"),
    [
        (np.int32, 10, 9000, "in 32 copies in shared"),
        (np.int64, 3000, 9001, "in 1 copy in shared"),
        (np.int32, 50000, 9000, "cached in shared"),
        (np.int64, 50000, 9001, "cached in shared"),
        (np.int32, 10, 100, "added atomically\n"),
    ],
)
def test_integers_are_collected_in_shared_memory(machine, kind, dtype, extent, count, says):
    check_sums(machine, "tally", whole_numbers(extent, dtype), positions(kind, count, extent), says=[says])


def test_a_mirror_leaves_the_gaps_of_a_reversed_tensor_alone():
    buffer, at, x = whole_numbers(300, np.int32), positions("even", 5000, 100), whole_numbers(5000, np.int32)
    wanted = buffer.copy()
    wanted[::-3] = added(buffer[::-3], at, x)
    simulated(32).function(MODEL.op("tally"))(buffer[::-3], at, x)
    assert_same(buffer, wanted)


def test_rows_add_to_a_mirror_too(machine):
    x = np.random.default_rng(0).normal(size=(700, 5)).astype(np.float32)
    found = run(machine, "votes", x, says=["copies in shared"])
    assert_same(found, np.bincount(x.argmax(1)).astype(np.int32))


@pytest.mark.parametrize("kind", ["even", "one", "skewed"])
@pytest.mark.parametrize(
    ("extent", "count", "width", "says"),
    [
        (9, 15, 8, ["kernel: aligned", "positions, in shared memory", "workgroups: 0"]),
        (600000, 200, 1, ["positions, in shared memory"]),
        (40, 333, 264, ["kernel: aligned", "1 pass of 6 bits\n", "workgroups: 0"]),
        (40, 600, 132, ["kernel: aligned", "workgroups: [1-9]"]),
        (40, 333, 67, ["sorted scatter\n *kernel: strided"]),
        (40, 700, 65, ["sorted scatter\n *kernel: strided", "workgroups: [1-9]"]),
        (1, 333, 3, ["sorted scatter\n *kernel: flexible", "1 pass of 2 bits\n"]),
        (3000, 1024, 3, ["2 passes of 6 bits\n"]),
        (1000, 4200, 4, ["1 pass of 10 bits, by \\d workgroups", "workgroups: 2"]),
        (3000, 4097, 1, ["2 passes of 6 bits, by \\d workgroups"]),
    ],
)
def test_floats_are_sorted_and_added(machine, kind, extent, count, width, says):
    out = whole_numbers((extent, width), np.float32)
    check_sums(machine, "add_rows", out, positions(kind, count, extent), says=says)


@pytest.mark.parametrize("length", [7, 8, 9, 15, 16, 17, 24])
def test_runs_of_about_the_length_of_a_span(machine, length):
    at = np.random.default_rng(0).permutation(20 * length) // length
    check_sums(machine, "add_rows", whole_numbers((20, 4), np.float32), at, says=[": 8 of them"])


@pytest.mark.parametrize("length", [255, 256, 257, 512])
def test_runs_of_about_the_length_of_a_section(machine, length):
    at = np.random.default_rng(0).permutation(3 * length) // length
    says = [": 8 of them", f"workgroups: {3 * length // 256}"]
    check_sums(machine, "add_rows", whole_numbers((3, 32), np.float32), at, says=says)


@pytest.mark.parametrize("wave_size", [32, 64])
def test_the_counts_of_many_parts_are_scanned(wave_size):
    out, at = whole_numbers((300000, 1), np.float32), positions("skewed", 8300, 300000)
    says = ["2 passes of 10 bits, by 4 workgroups, whose counts are scanned"]
    check_sums(simulated(wave_size, compute_units=2), "add_rows", out, at, says=says)


@pytest.mark.parametrize("wave_size", [32, 64])
def test_a_work_item_adds_up_several_seams(wave_size):
    out, at = whole_numbers((40, 31), np.float32), positions("skewed", 33000, 40)
    check_sums(simulated(wave_size, compute_units=66), "add_rows", out, at, says=["workgroups: 515"])


def test_no_positions_leave_no_stage_in_the_plan(machine):
    out = whole_numbers((5, 4), np.float32)
    check_sums(machine, "add_rows", out, np.zeros(0, np.int64), says=["^no launch"])


def test_zeros_keep_their_signs_and_other_elements_their_bits(machine):
    out = np.array([[-0.0], [-0.0], [-0.0], [0]], np.float32).repeat(4, 1)
    out.view(np.uint32)[3] = 0x7F800123
    at = np.array([0] * 40 + [1, 1, 2])
    x = np.full((len(at), 4), -0.0, np.float32)
    x[-1] = 0
    wanted = out.copy()
    wanted[2] = 0
    assert run(machine, "add_rows", out, at, x).tobytes() == wanted.tobytes()


def test_sums_have_the_same_bits_in_any_order_of_workgroups():
    x, at = np.random.default_rng(0).normal(size=(4500, 4)).astype(np.float32), positions("skewed", 4500, 50)
    out = np.zeros((50, 4), np.float32)
    first, second = (
        run(simulated(32, order_seed=seed, max_blocks=1), "add_rows", out, at, x) for seed in (0, 5)
    )
    assert first.tobytes() == second.tobytes()
    np.testing.assert_allclose(first, added(out.astype(np.float64), at, x), atol=1e-4)


@pytest.mark.parametrize("order", [None, [3, 2, 0, 1]])
def test_batches_with_two_positions_over_two_axes(machine, order):
    x, w = whole_numbers((3, 9, 40, 16), np.float16), whole_numbers(4, np.float32)
    rows = positions("skewed", 3 * 9 * 40, 5).clip(-1, 5).astype(np.int32).reshape(3, 9, 40)
    columns = np.arange(40, dtype=np.int32) % 9 - 1
    wanted = np.zeros((3, 5, 7, 16), np.float32)
    for b, s, t in np.argwhere((rows >= 0) & (rows < len(w)) & (columns >= 0) & (columns < 7)):
        wanted[b, rows[b, s, t], columns[t]] += x[b, s, t] * w[rows[b, s, t]]
    says = ["sorted scatter\n *kernel: " + ("flexible" if order else "aligned")]
    found = run(machine, "pool", x, rows, columns, w, says=says, layouts={0: lay_out(x.shape, order=order)})
    assert_same(found, wanted)


@pytest.mark.parametrize(("wave_size", "count"), [(32, 300), (64, 2100)])
def test_keys_past_32_bits(wave_size, count):
    out = np.zeros((2**32 + 9, 1), np.uint8)  # Only the pages that are touched take memory.
    named = np.array([0, 8, 2**31, 2**32 - 1, 2**32, 2**32 + 8])
    which, x = (
        np.random.default_rng(0).integers(0, len(named), count),
        whole_numbers((count, 1), np.uint8) % 2,
    )
    x[500:] = 0
    simulated(wave_size).function(MODEL.op("add_rows"))(out, named[which], x)
    assert_same(out[named], added(np.zeros((len(named), 1), np.uint8), which, x))


def check_order(machine, x, count, *says):
    wanted = np.full((len(x), count), -1)
    # Stable from the end, and with NaN last, it is the order that is wanted, backwards.
    falling = (x.shape[1] - 1 - np.argsort(x[:, ::-1], axis=1, kind="stable"))[:, ::-1]
    wanted[:, : x.shape[1]] = falling[:, :count]
    assert_same(run(machine, "order", x, count=count, says=says), wanted)


def floats(rows, length):
    rng = np.random.default_rng(length)
    x = rng.normal(size=(rows, length)).astype(np.float32)
    special = rng.choice(np.array([np.nan, np.inf, -np.inf, 0, -0.0, 1], np.float32), x.shape)
    return np.where(rng.random(x.shape) < 0.2, special, x)


@pytest.mark.parametrize(
    ("rows", "length", "count"), [(19, 100, 100), (3, 5, 300), (3, 700, 300), (1, 4096, 4096)]
)
def test_short_rows_are_merged(machine, rows, length, count):
    check_order(machine, floats(rows, length), count, "in shared memory")


@pytest.mark.parametrize("together", [2, 6], ids=["counted by the pass before", "counted by a launch"])
def test_each_long_row_takes_the_passes_that_it_needs(machine, together):
    steps = np.random.default_rng(0).integers(0, 200, 4200)
    rows = [floats(1, 4200)[0], np.ones(4200), 1 + (steps + 150) * 2.0**-23, steps, 1 + steps * 2.0**-15]
    for first in range(0, len(rows), together):
        x = np.array(rows[first : first + together], np.float32)
        check_order(machine, x, 4300, r"up to 4 passes of 8 bits, by \d workgroups")


@pytest.mark.parametrize(("count", "way"), [(2000, "narrowed to"), (2060, "up to 8 passes")])
def test_long_rows_of_wide_keys(machine, count, way):
    steps = np.random.default_rng(0).integers(-100, 100, 2100)
    x = np.array([steps, steps << 56, np.where(steps > 0, 2**63 - 1, -(2**63))])
    check_order(machine, x, count, way)


@pytest.mark.parametrize("wave_size", [32, 64])
def test_the_parts_of_a_row_are_one_or_have_their_counts_scanned(wave_size):
    x = np.random.default_rng(0).integers(-300, 300, (4, 2100))
    check_order(simulated(wave_size, compute_units=1), x, 2100, "of 8 bits\n")
    check_order(simulated(wave_size, compute_units=2), np.tile(x[:1], 5) // 3, 9000, "counts are scanned")


@pytest.mark.parametrize("length", [0, 3])
def test_far_more_are_wanted_than_a_row_has(machine, length):
    check_order(machine, floats(2, length), 5000, "passes")


@pytest.mark.gpu
@pytest.mark.parametrize("kind", ["even", "one", "skewed"])
def test_millions_of_positions(kind):
    gpu, at = machine_named("gpu"), positions(kind, 1_500_000, 300_000)
    check_sums(gpu, "add_rows", whole_numbers((300_000, 4), np.float32), at, says=["scanned"])
    check_sums(gpu, "tally", whole_numbers(300_000, np.int32), at)
    check_order(gpu, at[None], len(at), "scanned")


def test_ballots_and_shared_atomics_as_compiled_for_amd():
    out, x = whole_numbers((700, 4), np.float32), whole_numbers((4200, 4), np.float32)
    at = positions("skewed", len(x), len(out))
    wanted, target = added(out, at, x), EmulatedAmd("gfx942", compute_units=4, shared_bytes=64 << 10)
    function_for(MODEL.op("add_rows"), target)(*map(torch.from_numpy, (out, at, x)))
    assert_same(out, wanted)


def test_a_launch_that_merges_the_parts_of_a_row_has_no_table_for_additions():
    (op,) = model_of(
        "op f(x: f32[n], at: i32[n], mut c: i32[r]) -> (o: f32[n]) { o = x - amax(x, n)  c[r = at] += 1 }"
    ).ops
    case = case_of(op, "", x=(100000,), at=(100000,), c=(100,))
    for seed in range(1, 60):
        machine = simulated(32, compute_units=304, schedule_seed=seed)
        plan = machine.target.explain(machine.bind(case))
        if launch_count(plan) == 3 and "in shared memory" in plan:
            machine.check(case)
            return
    pytest.fail("no schedule merges the parts in a launch of its own")


@pytest.mark.parametrize(("factor", "taps"), [(2**60, "k: 3"), ("size(m) * 2147483648 * 536870912", "k")])
def test_a_position_that_wraps_in_64_bits_names_what_it_wraps_to(machine, factor, taps):
    (op,) = model_of(f"""op far(g: f32[m, {taps}]) -> (out: f32[n: 4]) {{
        out[n = {factor} * index(m) + index(k)] += g
    }}""").ops
    out = machine.function(op)(machine.tensor(np.ones((17, 3), np.float32), None))
    assert machine.values(out).tolist() == [2, 2, 2, 0]
