"""A position that wraps in 64 bits names what it wraps to, whatever its bounds are in exact integers."""

import numpy as np
import pytest

from opdsl.runtime.ops import function_for
from opdsl.runtime.reference import ReferenceTarget
from tests.lower.test_against_reference import FUSED, LOWERINGS
from tests.support.random_ops import op_of
from tests.support.stage_executor import lowered_function

SIGNATURE = "(g: f32[m, {taps}], e: f32[n], short: f32[z], empty: u8[h, y], by: i64) -> (out: f32[n])"
ARGUMENTS = (
    np.arange(51, dtype=np.float32).reshape(17, 3),
    np.arange(1, 18, dtype=np.float32),
    np.ones(1024, np.float32),
    np.ones((2**62, 0), np.uint8),
    2**62,
)
HUGE = [2**61, "2147483648 * size(z) * size(z) * size(z)", "2 * size(h)", "by"]
POSITIONS = [
    "{huge} * index(m) + index(k)",
    "size(n) - 1 - {huge} * index(m) - index(k)",
    "index(m) + index(k) + {huge} + {huge}",
    "(index(m) + index(k) + {huge} + {huge} - 3) % size(m)",
    "({huge} * index(m) + index(k)) // 2",
]
BODIES = ["out[n = {at}] += g", "out = e + sum((e + 1)[n = {at}] * g, (m, k))"]


@LOWERINGS
@pytest.mark.parametrize("position", POSITIONS)
@pytest.mark.parametrize("body", BODIES)
def test_against_the_reference(body, position, lowering):
    for huge in HUGE:
        for taps in ("k", "k: 3"):
            at = position.format(huge=huge)
            op = op_of(f"op f{SIGNATURE.format(taps=taps)} {{ {body.format(at=at)} }}")
            expected = function_for(op, ReferenceTarget())(*ARGUMENTS)
            assert lowered_function(op, lowering=lowering)(*ARGUMENTS).tolist() == expected.tolist(), at


@pytest.mark.parametrize(("far", "stages"), [("size(m)", 1), ("size(m) + 4 * size(h)", 2)])
def test_two_writes_keep_their_order_if_one_may_wrap_onto_the_other(far, stages):
    op = op_of(f"""op f(mut out: f32[n], x: f32[m], empty: u8[h, y]) {{
        out[n = index(m)] = x  out[n = {far} + index(m)] = -x }}""")
    assert len(FUSED(op, next(op.instances())).stages) == stages
