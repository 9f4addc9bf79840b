"""The library's `log_softmax`, whose peak and sums take one pass."""

import re

import numpy as np
import pytest

import opdsl
from opdsl.verify.memory import lay_out
from tests.hip.machines import case_of, simulated
from tests.support.random_ops import model_of

MODEL = model_of("""
import "opdsl:nn"
op logprobs(x: f32[m, n]) -> (out: f32[m, n]) { out = log_softmax(x, n) }
""")
(OP,) = MODEL.ops
SHAPES = [(12, 8), (12, 131), (12, 6000)]


def hard_rows(shape):
    x = np.random.default_rng(0).standard_normal(shape, np.float32)
    x[0] = np.sort(x[0])
    x[1] = np.round(x[1])
    x[2] = 5
    x[3, -1] = 60  # Its logarithm is about -1e-25, and must keep its digits.
    x[4, [0, -1]] = 40
    x[5, :-1] = -np.inf
    x[6] = -np.inf
    x[7, 3] = np.inf
    x[8, 3] = np.nan
    x[9] = np.sort(np.round(x[9]))
    return x


def assert_right(machine, x, layout=None):
    found = machine.values(machine.function(OP)(machine.tensor(x, layout)))
    np.testing.assert_allclose(found, opdsl.build(MODEL).logprobs(x), rtol=2e-5, atol=0)


@pytest.mark.parametrize("shape", SHAPES)
def test_ties_infinities_and_a_probability_near_one(machine, shape):
    for layout in (None, lay_out(shape, order=[1, 0]), lay_out(shape, shift=1)):
        assert_right(machine, hard_rows(shape), layout)


@pytest.mark.parametrize("shape", SHAPES)
def test_the_same_under_drawn_schedules(shape):
    machine = simulated(32)
    for seed in range(1, 17):
        with machine.drawing_schedules(seed):
            assert_right(machine, hard_rows(shape))


def test_a_row_is_swept_once_before_it_is_stored():
    plan = simulated(32).check(case_of(OP, "", x=(2, 3000)))
    assert re.findall(r"sweeps: (\d+)", plan) == ["2"]
