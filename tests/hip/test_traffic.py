"""The counter of memory traffic against counts made by hand, and its advice."""

import functools

import numpy as np
import pytest

from opdsl.bench.values import typical_values
from opdsl.commands import parse_call
from opdsl.runtime.binding import bind
from opdsl_emitters.hip.targets import tracing
from opdsl_emitters.hip.targets.counting import WORKSPACE, Counts, Kind, count_accesses
from opdsl_emitters.hip.targets.planning import Planner
from opdsl_emitters.hip.targets.simulated_gpu import SimulatedGpu
from tests.hip.paths import ALL_OPS
from tests.support.random_ops import model_of

OPS = ALL_OPS | {
    op.name: op
    for op in model_of("""
    op pick(x: f32[m, n], rows: i64[t], columns: i32[t]) -> (out: f32[t]) { out = x[m = rows, n = columns] }
    op embed(table: f16[row, d], rows: i32[t]) -> (out: f16[t, d]) { out = table[row = rows] }
    """).ops
}


@functools.cache
def planner(wave_size=64, compute_units=8):
    return Planner(SimulatedGpu(compute_units, 64 << 10), wave_size)


def call_of(words):
    name, *arguments = words.split()
    return bind(OPS[name], planner(), (), parse_call(OPS[name], arguments))


def flows(words, wave_size=64, **options):
    """By tensor and kind, for a call that has each in one launch."""
    found = planner(wave_size).traffic(call_of(words), **options).flows
    by_name = {(flow.tensor, flow.kind): flow for flow in found if flow.tensor != WORKSPACE}
    assert len(by_name) == sum(flow.tensor != WORKSPACE for flow in found)
    return by_name


@pytest.mark.parametrize(
    ("accesses", "wave_size", "expected"),
    [
        ([(t, 16 * t, 16) for t in range(64)], 64, Counts(64, 1024, 1024, 1024, 32)),
        # Two waves share the sector in the middle.
        ([(t, 16 * t + 8, 16) for t in range(64)], 32, Counts(64, 1024, 1024, 1024, 34)),
        ([(t, 16 * t + 8, 16) for t in range(64)], 64, Counts(64, 1024, 1024, 1024, 33)),
        ([(t, 64 * t, 2) for t in range(32)], 32, Counts(32, 64, 64, 64, 32)),
        ([(t, 4, 4) for t in range(64)], 32, Counts(64, 256, 8, 8, 2)),
        ([(t, 4 * t, 4) for t in (0, 1, 0, 1, 0)], 32, Counts(5, 20, 20, 8, 1)),
        ([(0, 0, 16), (1, 4, 4), (2, 14, 4)], 32, Counts(3, 24, 24, 18, 1)),
    ],
    ids=["vectors", "shifted", "shifted, one wave", "apart", "broadcast", "again", "overlapping"],
)
def test_counts_of_one_workgroup(accesses, wave_size, expected):
    listed = np.array(accesses, [("thread", "u2"), ("address", "i8"), ("bytes", "u1")])
    listed["address"] += 63 * tracing.SPACING
    assert count_accesses(listed, wave_size) == expected


@pytest.mark.parametrize("wave_size", [32, 64])
def test_a_contiguous_call_moves_each_byte_once(wave_size):
    found = flows("add x=bf16[64,1024] y=bf16[64,1024]", wave_size)
    size = 64 * 1024 * 2
    assert list(found) == [("x", Kind.READ), ("y", Kind.READ), ("out", Kind.WRITE)]
    assert {flow.counts for flow in found.values()} == {Counts(size // 16, size, size, size, size // 32)}


@pytest.mark.parametrize(("stride", "share"), [(2, 1 / 2), (-4, 1 / 4), (64, 1 / 16)])
def test_a_stride_wastes_sectors(stride, share):
    x = flows(f"add x=bf16[8192]:[{stride}] y=bf16[8192]")["x", Kind.READ]
    assert (x.passes, x.bytes_per_access, x.share_used) == (1, 2, pytest.approx(share, rel=0.1))


def test_a_weight_counts_once():
    traffic = planner().traffic(call_of("rms_norm x=f16[64,1024] weight=f16[1024]"))
    assert [flow.tensor for flow in traffic.flows if flow.is_cached] == ["weight"]
    assert (traffic.is_exact, traffic.sectors, traffic.least_sectors) == (True, 129 * 64, 129 * 64)


def test_a_gather_gets_positions_that_are_in_range_and_spread():
    rows = flows("embed table=f16[100000,64] rows=i32[1000]")["table", Kind.READ]
    assert (rows.counts.used_bytes, rows.sectors) == (1000 * 128, 1000 * 4)
    elements = flows("pick x=f32[5000,5000] rows=i64[2000] columns=i32[2000]")["x", Kind.READ]
    assert (elements.counts.accesses, elements.sectors) == (2000, 2000)


def test_millions_of_positions_are_in_range_too():
    traffic = planner().traffic(call_of("pick x=f32[50000,50000] rows=i64[50000000] columns=i32[50000000]"))
    (x,) = (flow for flow in traffic.flows if flow.tensor == "x")
    assert not traffic.is_exact
    assert (x.passes, x.share_used) == pytest.approx((1, 1 / 8), rel=0.02)


def test_a_position_that_is_split_over_two_axes_reaches_all_of_both():
    cache = "bf16[64,16,2,8]"
    call = call_of(
        f"write_cache key=bf16[500,2,8] value=bf16[500,2,8] slots=i64[500]:[-3] keys={cache} values={cache}"
    )
    values = typical_values(call)["slots"]
    slots = values[-3 * np.arange(500) % len(values)]
    assert (len(set(slots)), slots.min() >= 0, 1000 < slots.max() < 1024) == (500, True, True)


@pytest.mark.parametrize("count", [300, 9000])
def test_a_launch_reads_what_the_ones_before_it_wrote_and_added(count):
    """Only if the sort has worked is each term read once, and each row that is named written once."""
    call = call_of(f"add_rows out=f32[20000,8] y=f32[{count},8] rows=i64[{count}] w=f32[{count}]")
    found = planner().traffic(call).flows
    for key in [("y", Kind.READ), ("out", Kind.WRITE)]:
        assert sum(flow.counts.moved_bytes for flow in found if (flow.tensor, flow.kind) == key) == count * 32


def test_atomic_additions_are_told_apart():
    assert ("tokens", Kind.ADD) in {
        (flow.tensor, flow.kind)
        for flow in planner().traffic(call_of("count_tokens experts=i32[900,8]")).flows
    }


@pytest.mark.parametrize(
    "words",
    [
        "rms_norm x=f16[1001,4099] weight=f16[4099]",
        "add x=bf16[2000,1500]:[1,2000] y=bf16[2000,1500]",
        # The second stage has only a few of the launch's workgroups.
        "rope_qk q=f16[200,256,128] k=f16[200,1,128] positions=i64[200] table=f16[4096,128]",
    ],
)
def test_an_estimate_is_near_the_exact_count(words):
    estimated, exact = (planner().traffic(call_of(words), exact=each) for each in (False, True))
    assert (estimated.is_exact, exact.is_exact) == (False, True)
    for ours, theirs in zip(estimated.flows, exact.flows, strict=True):
        assert ours.counts == pytest.approx(theirs.counts, rel=0.05)


def test_a_workgroup_that_is_too_large_is_not_counted(monkeypatch):
    monkeypatch.setattr(tracing, "MOST_ACCESSES", 100)
    text = str(planner().traffic(call_of("add x=bf16[64,1024] y=bf16[64,1024]")))
    assert ("not counted" in text, "in all" in text) == (True, False)
    monkeypatch.undo()
    assert planner().traffic(call_of("add x=bf16[64,1024] y=bf16[64,1024]")).over_least == 1


@pytest.mark.parametrize(
    ("words", "said", "changed"),
    [
        ("add x=bf16[65536]:[4] y=bf16[65536]", "8 bytes apart", "add x=bf16[65536] y=bf16[65536]"),
        (
            "add x=bf16[9000,4]:[64,1] y=bf16[9000,4]",
            "rows of only 8 bytes",
            "add x=bf16[9000,4] y=bf16[9000,4]",
        ),
        ("rms_norm x=f16[1,4000000]", "Pass more rows", "rms_norm x=f16[1000,4000]"),
        ("rms_norm x=f16[512,400000]", "does not fit on the chip", "rms_norm x=f16[512,4000]"),
        (
            "add x=bf16[8,4000000] y=bf16[4000000]",
            "too large to stay in the cache",
            "add x=bf16[8000,4000] y=bf16[4000]",
        ),
        (
            "embed table=f16[4000000,2] rows=i32[9000]",
            "only 4 bytes at each computed position",
            "embed table=f16[400000,128] rows=i32[9000]",
        ),
        (
            "embed table=f16[9000,512]:[1,9000] rows=i32[9000]",
            "first transposed into the workspace. It is not contiguous",
            "embed table=f16[9000,512] rows=i32[9000]",
        ),
        (
            "top_tokens logits=f32[8,9000] count=9000",
            "The workspace adds",
            "top_tokens logits=f32[64,9000] count=2",
        ),
    ],
)
def test_advice_that_is_followed_is_not_given_again(words, said, changed):
    assert said in " ".join(planner().obstacles(call_of(words)))
    assert planner().obstacles(call_of(changed)) == []
