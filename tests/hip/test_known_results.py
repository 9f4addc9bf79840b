"""Results of scatters, selections, bits and random numbers that other libraries have got wrong."""

import numpy as np
import pytest

import opdsl
from opdsl.verify.memory import lay_out
from tests.hip.paths import WEIGHTED_GRADIENT
from tests.support.arrays import array, assert_same
from tests.support.random_ops import model_of
from tests.support.toolchains import EXAMPLES

SERVING = opdsl.load(EXAMPLES / "serving.opdsl")
OWN = model_of("""
op place(x: f32[t], at: i64[t]) -> (out: f32[n: 3]) { out[n = at] = x }
op best(x: f32[m, a, b]) -> (at: i64[m]) { at = argmax(x, (a, b)) }
op scalars(x: f32[n], start: i64 = 0) -> (small: f32[n], drawn: f32[n]) {
    small = cast(x, f4e2m1fn)
    drawn = uniform(0, start + index(n))
}
""")


def results(machine, op, *inputs, **attributes):
    """Its results, and then its inputs as it left them."""
    tensors = [machine.tensor(each) for each in inputs]
    returned = machine.function(op)(*tensors, **attributes)
    returned = returned if isinstance(returned, tuple) else () if returned is None else (returned,)
    return [machine.values(each) for each in (*returned, *tensors)]


@pytest.mark.parametrize("length", [4, 33, 64, 1000, 4100, 70_001])
def test_argmax_takes_the_first_of_a_tie_and_the_first_nan(machine, length):
    logits, places = np.full((3, length), -np.inf, np.float32), np.linspace(0, length - 1, 4).astype(int)
    logits[:, places] = [[2, 4, 1, 4], [np.nan, np.inf, 0, np.nan], [np.inf, np.nan, 0, np.nan]]
    assert results(machine, SERVING.op("greedy"), logits)[0].tolist() == places[[1, 0, 1]].tolist()


def test_a_repeated_position_gets_one_of_its_values(machine):
    inputs = array([5, 6, 7]), array([1, 1, 1], "i64")
    assert opdsl.build(OWN).place(*inputs).tolist() == [0, 7, 0]
    assert results(machine, OWN.op("place"), *inputs)[0].tolist() in ([0, 5, 0], [0, 6, 0], [0, 7, 0])


def test_a_cache_write_to_slot_minus_one_is_skipped(machine):
    new, cache = np.ones((2, 1, 8), np.float32), np.full((2, 3, 1, 8), 9, np.float32)
    *_, keys, values = results(
        machine, SERVING.op("write_cache"), new, -new, array([-1, 4], "i64"), cache, cache
    )
    assert keys[..., 0, 0].tolist() == [[9, 9, 9], [9, 1, 9]]
    assert_same(values, np.where(keys == 1, -keys, keys))


def test_fp4_rounds_ties_to_even(machine):
    small, *_ = results(machine, OWN.op("scalars"), array([0.25, 0.75, 1.25, 1.75, 2.5, 3.5, 5]))
    assert small.tolist() == [0, 1, 1, 2, 2, 4, 4]


def test_mxfp4_has_its_first_value_in_the_low_half(machine):
    codes, scale, _ = results(machine, SERVING.op("quantize_mxfp4"), array([[1, -6] * 16]))
    assert (codes.tolist(), scale.tolist()) == ([[0xF2] * 16], [[127]])


@pytest.mark.parametrize("first", [1, 4, 1027])
def test_counters_that_follow_on_give_the_numbers_of_one_call(machine, first):
    def drawn(start, count):
        return results(machine, OWN.op("scalars"), np.zeros(count, np.float32), start=start)[1]

    whole = drawn(0, 3000)
    assert (whole[:4] * 2**24).tolist() == [0x6627E8, 0xE169C5, 0xBC57AC, 0x9B00DB]
    assert_same(np.concatenate([drawn(0, first), drawn(first, 3000 - first)]), whole)


def test_a_partial_rope_leaves_the_rest(machine):
    q, *_ = results(
        machine, SERVING.op("partial_rope"), array([[range(1, 9)]]), array([[0, 0]]), array([[1, 1]])
    )
    assert q.ravel().tolist() == [-3, -4, 1, 2, 5, 6, 7, 8]


@pytest.mark.parametrize("dtype", ["bf16", "f8e4m3fn"])
def test_a_broadcast_weight_stays_the_same_from_row_to_row(machine, dtype):
    op = model_of(f"""
    op both_sums(x: {dtype}[...], w: {dtype}[...], r: f32[t]) -> (rows: f32[t], columns: f32[...]) {{
        let total = sum(x * w * r, ...)
        rows = total
        columns = sum(x * w * total, t)
    }}
    """).op("both_sums")
    x, r = np.arange(256) % 3, np.arange(3000) % 2
    rows, columns, *_ = results(machine, op, array(x, dtype), array([2], dtype), array(r))
    assert rows.tolist() == (510 * r).tolist()
    assert columns.tolist() == (2 * 510 * 1500 * x).tolist()


@pytest.mark.parametrize("width", [512, 2048, 4096])
def test_every_chunk_of_a_weight_is_loaded_beside_partial_sums(machine, width):
    g, w = np.ones((3, width)), np.arange(width) % 7
    x = np.outer(np.arange(3), np.ones(width))
    dx, dw, *_ = results(machine, WEIGHTED_GRADIENT, *(array(each, "bf16") for each in (g, x, w)))
    assert dx.tolist() == (w - x * x * 6).tolist()
    assert dw.tolist() == [3] * width


@pytest.mark.parametrize("shift", [0, 1, 3])
def test_argmax_of_nothing_but_minus_infinity_is_the_first_that_exists(machine, shift):
    logits = np.full((5, 2, 77), -np.inf, np.float32)
    tensor = machine.tensor(logits, lay_out(logits.shape, shift=shift))
    assert not machine.values(machine.function(OWN.op("best"))(tensor)).any()
