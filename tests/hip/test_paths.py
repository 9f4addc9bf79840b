"""Each kernel, and each way through it, against the reference. Plans show which ways were taken."""

import functools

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


@WAVE_SIZES
@pytest.mark.parametrize("name", paths.CALLS)
def test_every_way_gives_the_right_values(name, wave_size):
    paths.check_all(simulated(wave_size), name)


@functools.cache
def reached(name, wave_size):
    return {way for *_, found in paths.covering_sample(simulated(wave_size), name) for way in found}


@WAVE_SIZES
@pytest.mark.parametrize("name", paths.CALLS)
def test_every_kernel_that_is_compiled_is_reached(name, wave_size):
    kernels = compiled_kernels(simulated(wave_size).target.prepare(paths.ALL_OPS[name], paths.instance(name)))
    compiled = {(*pair, len(kernel) > 1) for kernel in kernels for pair in kernel.items() if pair[1]}
    assert compiled
    assert compiled - {way[:3] for way in reached(name, wave_size)} == set()


@WAVE_SIZES
def test_every_variant_and_every_cut_is_reached(wave_size):
    found = {way for name in paths.CALLS for way in reached(name, wave_size)}
    assert {way.variant for way in found} == set(enumerators("Variant"))
    cuts = {way.trait.split(maxsplit=2)[2] for way in found if way.trait.startswith("chunk:")}
    assert len(cuts) == len(enumerators("Cut"))


SPLIT = "in each of N workgroups"


@WAVE_SIZES
@pytest.mark.parametrize(
    ("name", "traits"),
    [
        ("sub", ["turned in shared memory", "shifted into place", "one element at a time", "once per chunk"]),
        ("softmax", ["a row is kept", "a row is read again", "side by side", "spans waves", "within a wave"]),
        # The third launch merges the parts, for the sweep that stores.
        ("rms_norm", [SPLIT, "launches: 1", "launches: 2", "launches: 3"]),
        ("sum_columns", [SPLIT, "side by side"]),
        ("norm_gradient", ["partial sums: N", SPLIT]),
        ("running_sum", [SPLIT, "side by side", "spans waves"]),
        ("greedy", [SPLIT]),
        ("top_tokens", [SPLIT, "sorted:"]),
        ("count_tokens", ["copies in shared", "cached in shared"]),
    ],
)
def test_the_ways_that_an_op_is_here_for_are_reached(name, traits, wave_size):
    found = "\n".join({way.trait for way in reached(name, wave_size)})
    assert [trait for trait in traits if trait not in found] == []


@pytest.mark.parametrize("shift", range(1, 8))
def test_narrow_input_shifted_into_place(machine, shift):
    machine.check(case_of("add", "bf16 bf16", Data.NORMAL, x=lay_out((3, 200), shift=shift), y=(3, 200)))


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
