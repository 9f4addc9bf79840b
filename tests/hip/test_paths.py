"""Each kernel, and each way through it, against the reference. Plans show which ways were taken."""

import numpy as np
import pytest
from attrs import evolve

from opdsl.verify.memory import lay_out
from opdsl.verify.samples import Data
from tests.hip import paths
from tests.hip.machines import OPS, case_of, simulated
from tests.hip.plans import compiled_kernels, enumerators, launch_count, ways
from tests.support.arrays import assert_same

WAVE_SIZES = pytest.mark.parametrize("wave_size", [32, 64])


SPLIT = "in each of N workgroups"
# What some ops are here for. With three launches, one merges the parts of rows for the sweep that stores.
TRAITS = {
    "sub": ["through shared memory", "shifted into place", "one element at a time", "once per chunk"],
    "softmax": ["a row is kept", "a row is read again", "side by side", "spans waves", "within a wave"],
    "rms_norm": [SPLIT, "launches: 1", "launches: 2", "launches: 3"],
    "sum_columns": [SPLIT, "side by side"],
    "norm_gradient": ["partial sums: N", "each from N teams", SPLIT],
    "running_sum": [SPLIT, "side by side", "spans waves"],
    "drawdown": ["as it is scanned", SPLIT, "chunks of rows side by side", "spans waves"],
    "stencil": ["another tap"],
    "pool": ["another tap"],
    "scale_channels": ["at both ends of a chunk"],
    "turn_columns": ["transposed in registers", SPLIT],
    "shuffle": ["store x_copy: in vectors"],
    "greedy": [SPLIT],
    "top_tokens": [SPLIT, "passes of", "narrowed to N, in", "narrowed to N by", "all pairs", "in rounds"],
    "route": ["in rounds", "from the best of each part"],
    "renormalize_top_p": ["by bisection", "in histograms", "pooled"],
    "count_tokens": ["copies in shared", "cached in shared"],
    "add_rows": ["in shared memory", "N passes of", "are scanned", "workgroups: 0", "workgroups: N"],
}

SHORT, REREAD = "rows at once", "read again by one workgroup"
STAGED_TRAITS = {
    "softmax": [SHORT, SPLIT, REREAD, "a row is kept", "side by side", "spans waves"],
    "stencil": ["another tap"],
    "pool": ["another tap"],
    "blur": [SHORT, "another tap", "once per chunk"],
    "sum_rows": [SHORT, SPLIT],
    "norm_gradient": [SHORT, SPLIT, REREAD, "a row is kept"],
    "margins": [SHORT, SPLIT],
    "turn_and_peak": [SPLIT],
    "running_sum": [SHORT, SPLIT, "spans waves", "within a wave"],
    "running_gap": [SHORT, SPLIT, REREAD],
    "running_sum_backward": [SHORT, SPLIT, "within a wave"],
}


def kernels_of(name):
    """Each stage of each kernel that is compiled, as the start of a `Way`."""
    kernels = compiled_kernels(simulated(64).target.prepare(paths.ALL_OPS[name], paths.instance(name)))
    return {(*pair, len(kernel) > 1) for kernel in kernels for pair in kernel.items() if pair[1]}


@WAVE_SIZES
@pytest.mark.parametrize("name", paths.CALLS)
def test_every_kernel_and_every_way_through_it(name, wave_size):
    taken = paths.check_all(simulated(wave_size), name)
    missed = kernels_of(name) - {way[:3] for way in taken}
    # No schedule of a sorted scatter is drawn, so its wide kernels take the far tensors below.
    assert missed <= ({(3, "wide", False)} if name == "add_rows" else set())
    traits = {way.trait for way in taken}
    assert [trait for trait in TRAITS.get(name, ()) if trait not in "\n".join(traits)] == []
    staged = "\n".join(way.trait for way in taken if way.variant == "staged")
    assert [trait for trait in STAGED_TRAITS.get(name, ()) if trait not in staged] == []
    if name in ("sub", "softmax"):
        cuts = {trait.split(maxsplit=2)[2] for trait in traits if trait.startswith("chunk:")}
        assert len(cuts) == len(enumerators("Cut"))


def test_the_ops_have_every_variant_between_them():
    names = [
        "sub",
        "softmax",
        "rope_qk",
        "norm_gradient",
        "renormalize_top_p",
        "top_tokens",
        "scale_channels",
    ]
    found = set().union(*map(kernels_of, names))
    assert {variant for _, variant, _ in found} == set(enumerators("Variant"))
    assert {is_fused for *_, is_fused in found} == {False, True}


@pytest.mark.parametrize("shift", range(1, 8))
def test_narrow_input_shifted_into_place(machine, shift):
    machine.check(case_of("add", "bf16 bf16", Data.NORMAL, x=lay_out((3, 200), shift=shift), y=(3, 200)))


@pytest.mark.parametrize("shift", [1, 2])
def test_interleaved_input_moves_twice_as_far_as_its_shifted_result(shift):
    case = case_of(
        "swiglu_interleaved", "f16", Data.NORMAL, x=lay_out((400,), shift=shift), out=lay_out((200,), shift=1)
    )
    machine = simulated(32)
    for seed in range(16):
        with machine.drawing_schedules(seed):
            machine.check(case)


def test_a_window_is_loaded_once_only_along_its_own_axis(machine):
    square = lay_out((2, 16, 16), order=[0, 2, 1])
    assert "another tap" in machine.check(case_of(paths.ALL_OPS["stencil"], "", x=(2, 16, 16)))
    assert "another tap" not in machine.check(case_of(paths.ALL_OPS["stencil"], "", x=square, out=square))


def far(shape, dimension, span):
    """That dimension reaches over so many elements."""
    return evolve(lay_out(shape), far=(dimension, span // (shape[dimension] - 1) // 64 * 64))


@WAVE_SIZES
@pytest.mark.parametrize(
    ("name", "tensors"),
    [
        ("add", {"x": far((9, 200), 0, 2**33), "y": (200,)}),
        ("add", {"x": (9, 200), "y": (9, 1), "out": far((9, 200), 0, 2**32)}),
        ("rms_norm", {"x": far((9, 200), 0, 2**33), "weight": (200,)}),
        ("running_sum", {"x": far((9, 200), 0, 2**32)}),
        ("quantize_ragged", {"x": far((9, 200), 0, 2**33)}),
    ],
)
def test_rows_that_lie_far_apart_are_cut_into_pieces(name, tensors, wave_size):
    plan = simulated(wave_size).check(case_of(paths.ALL_OPS[name], paths.CALLS[name][0], **tensors))
    assert launch_count(plan) > 2
    assert "wide" not in {way.variant for way in ways(plan)}


@WAVE_SIZES
@pytest.mark.parametrize(
    ("name", "tensors"),
    [
        ("sum_columns", {"x": far((9, 200), 0, 2**33)}),
        ("layer_norm", {"x": far((3, 40), 1, 2**32), "weight": (40,), "bias": (40,)}),
        ("norm_gradient", {"g": far((9, 200), 0, 2**32), "x": (9, 200)}),
        ("gated_recurrence", {"gate": (2, 9, 8), "x": far((2, 9, 8), 1, 2**33)}),
        ("quantize_ragged", {"x": far((3, 200), 1, 2**33)}),
        ("top_tokens", {"logits": far((3, 200), 1, 2**32)}),
        ("rope_qk", {"q": (5, 4, 64), "k": (5, 2, 64), "positions": (5,), "table": far((3, 64), 0, 2**31)}),
        ("add_rows", {"out": far((3, 8), 0, 2**31), "y": (15, 8), "rows": (15,), "w": (15,)}),
        ("add_rows", {"out": (9, 8), "y": far((15, 8), 0, 2**32), "rows": (15,), "w": (15,)}),
    ],
)
def test_a_row_that_spans_past_32_bits_takes_wide_offsets(name, tensors, wave_size):
    plan = simulated(wave_size).check(case_of(paths.ALL_OPS[name], paths.CALLS[name][0], **tensors))
    assert "wide" in {way.variant for way in ways(plan)}


@pytest.mark.parametrize(("name", "shape"), [("sum_all", (130004,)), ("softmax", (2, 70004))])
def test_results_do_not_depend_on_the_order_of_workgroups_or_lanes(name, shape):
    x = np.random.default_rng(0).standard_normal(shape, np.float32)
    first, *others = (simulated(64, order_seed=seed).call(OPS[name], x) for seed in range(3))
    for other in others:
        assert_same(other, first)
