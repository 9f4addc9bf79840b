"""Reductions down columns whose results are transposed, as the quantisers of a backward pass are."""

import numpy as np
import pytest

from opdsl.verify.memory import lay_out
from opdsl.verify.samples import Data
from tests.hip.machines import case_of, simulated
from tests.support.arrays import assert_same
from tests.support.random_ops import model_of

OPS = model_of("""
op codes(x: bf16[m, n]) -> (q: f8e4m3fn[n, m], s: f32[n]) {
    s = amax(abs(x), m) / 448
    q = x / s
}
op both(x: f32[m, n], w: f32[m]?) -> (down: f64[n, m], along: f16[m, n]) {
    let y = x * (w ?? 1) - amin(x, m) + index(m)
    down = y
    along = -y
}
op early(x: i16[m, n]) -> (copy: i16[n, m], best: i64[n]) {
    copy = x
    best = argmax(x, m)
}
""")
TRANSPOSED = "transposed in registers"


@pytest.mark.parametrize("op", OPS.ops, ids=lambda op: op.name)
@pytest.mark.parametrize("shape", [(8, 16), (40, 72), (2400, 8)])
@pytest.mark.parametrize("wave_size", [32, 64])
def test_a_batch_of_each_column_is_one_vector(wave_size, op, shape):
    weights = {"w": shape[:1]} if op.name == "both" and shape[0] > 8 else {}
    case = case_of(op, "", Data.NORMAL, x=shape, **weights)
    assert simulated(wave_size).check_schedules(case, TRANSPOSED, range(1, 40), most=3) == 3


UNFIT = pytest.mark.parametrize(
    "tensors",
    [
        {"x": (12, 16)},
        {"x": (1, 16)},
        {"x": (16, 16), "q": lay_out((16, 16), shift=1)},
        {"x": (16, 16), "q": lay_out((16, 16), padding={1: 2})},
        {"x": (16, 16), "q": lay_out((16, 16), order=[1, 0])},
    ],
)


@UNFIT
def test_other_columns_give_the_reference_too(machine, tensors):
    machine.check(case_of(OPS.op("codes"), "", Data.NORMAL, **tensors))


@UNFIT
@pytest.mark.parametrize("wave_size", [32, 64])
def test_it_needs_whole_and_aligned_vectors_down_the_columns(wave_size, tensors):
    case = case_of(OPS.op("codes"), "", Data.NORMAL, **tensors)
    assert simulated(wave_size).check_schedules(case, TRANSPOSED, range(1, 12), most=1) == 0


@pytest.mark.parametrize("rows", [100, 96, 3])
def test_the_batches_must_be_whole_even_if_that_result_is_absent(machine, rows):
    (op,) = model_of("""op f(x: f32[m, n]) -> (s: f32[n], along: f32[m, n], down: f32[n, m]?) {
        s = sum(x, m)  along = x - s  down = x + s }""").ops
    x = np.arange(rows * 64, dtype=np.float32).reshape(rows, 64)
    sums, along, _ = machine.function(op)(machine.tensor(x))
    assert_same(machine.values(sums), x.sum(0))
    assert_same(machine.values(along), x - x.sum(0))
