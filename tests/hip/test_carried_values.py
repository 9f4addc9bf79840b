"""A resident row computes a costly value once, for all its sweeps."""

import re

import pytest

from opdsl.verify.samples import Data
from opdsl_emitters.hip.instance import instance_text
from tests.hip.machines import OPS as EXAMPLES
from tests.hip.machines import case_of
from tests.support.random_ops import model_of

OPS = model_of("""
import "opdsl:nn"

op capped(x: bf16[m, n], w: f32[n]) -> (out: f32[m, n]) { out = softmax(50 * tanh(x / 50) + w, n) }
op dropped(x: bf16[m, n], w: f32[n]) -> (out: f32[m, n]) {
    let y = where(uniform(7, index(m) * size(n) + index(n)) < 0.5, x, w)
    out = y - amax(y, n)
}
op dropped_twice(x: bf16[m, n], w: f32[n]) -> (out: f32[m, n]) {
    let keeps = uniform(7, index(m) * size(n) + index(n)) < 0.5
    let y = x / w
    out = where(keeps, y - amax(where(keeps, y, w), n), 2 * y)
}
op after_a_pass(x: bf16[m, n], w: f32[n]) -> (out: f32[m, n], top: f32[m]) {
    let y = (x - amin(x, n)) / w + x[m = cast(abs(w), i32)]
    top = amax(y, n)
    out = y - top
}
op looked_up(x: bf16[m, n], w: f32[n]) -> (out: f32[m, n]) {
    let y = x[m = (index(m) + 1) % size(m)] / w
    out = y - amin(y, n)
}
op ranked(x: bf16[m, n], w: f32[n]) -> (out: i64[m, k: 2]) {
    let y = x / w
    out = argtopk(y - amax(y, n), n, k)
}
""")


def text_of(op):
    return instance_text(op, next(op.instances()), "")


@pytest.mark.parametrize("op", OPS.ops, ids=lambda op: op.name)
def test_rows_with_a_carried_value(machine, op):
    assert "opdsl::Carried" in text_of(op)
    plans = ""
    # A team takes several rows in turn, and the last chunks of some are empty.
    for m, n in [(700, 8), (9, 88), (3, 1000), (5, 13)]:
        plans += machine.check(case_of(op, "", Data.NORMAL, x=(m, n), w=(n,)))
    assert "kernel: resident" in plans


def test_the_test_of_a_draw_is_carried_beside_a_float():
    assert re.findall(r"Carried<opdsl::(\w+)>", text_of(OPS.op("dropped_twice"))) == ["f32", "b8"]


def test_it_is_the_last_value_that_the_sweeps_share():
    text = text_of(OPS.op("after_a_pass"))
    assert len(re.findall(r"const float y = carried\(", text)) == 2
    assert "first_pass = 1;" in text


@pytest.mark.parametrize("name", ["softmax", "rms_norm", "add_rms_norm", "layer_norm"])
def test_a_cheap_value_is_computed_again(name):
    assert "Carried" not in text_of(EXAMPLES[name])
