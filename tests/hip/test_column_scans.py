"""Scans down columns, whose teams trade their totals through shared memory."""

import re

import numpy as np
import pytest

from opdsl.grad import derivative
from opdsl.verify.samples import Data
from tests.hip.machines import case_of, simulated
from tests.support.arrays import assert_same
from tests.support.random_ops import model_of

OPS = model_of("""
op recurrence(a: f32[t, c], x: f32[t, c]) -> (out: f32[t, c]) { out = linear_scan(a, x, t) }
op both(x: i64[t, c], w: i8[t]) -> (total: i64[t, c], peak: i32[t, c]) {
    total = cumsum(x * w, t)
    peak = cummax(cast(x, i32) + index(t), t)
}
op gaps(mut x: i32[t, c]) { x = cumsum(x - amax(x, t), t) }
op totals(x: f32[t, c]) -> (out: f32[t, c]) { out = cumsum(x, t) }
""")
TOTALS = OPS.op("totals")
CALLS = {
    "both": (OPS.op("both"), lambda shape: {"x": shape, "w": shape[:1]}),
    "gaps": (OPS.op("gaps"), lambda shape: {"x": shape}),
    "reversed": (derivative(TOTALS, "backward", TOTALS.span), lambda shape: {"grad_out": shape, "x": shape}),
}
SEEDS = range(1, 120)


def team_of(plan):
    """The kernel, the team and whether rows are split, if it takes a chunk of columns."""
    way = re.search(r"kernel: (aligned|flexible_columns)\n(?:.*\n)*? +per row: (\d+) \S+( in)?", plan)
    return way and (way[1], int(way[2]), bool(way[3]))


@pytest.mark.parametrize("name", CALLS)
@pytest.mark.parametrize("wave_size", [32, 64])
def test_each_team_gives_the_reference(wave_size, name):
    (op, tensors), machine = CALLS[name], simulated(wave_size)
    ways = machine.check_ways([case_of(op, "", Data.WHOLE, **tensors((1101, 12)))], SEEDS, team_of)
    assert len({(team > 1, is_split) for _, team, is_split in ways}) == 4


@pytest.mark.parametrize("wave_size", [32, 64])
def test_a_factor_of_zero_ends_what_is_not_finite_in_any_team(wave_size):
    op, machine, shape = OPS.op("recurrence"), simulated(wave_size), (700, 8)
    a, x = np.ones(shape, np.float32), np.ones(shape, np.float32)
    expected = np.cumsum(x, 0)
    for column, (spoiled, restart) in enumerate([(0, 1), (3, 4), (5, 64), (31, 33), (90, 512), (600, 699)]):
        x[spoiled, column] = expected[spoiled:restart, column] = np.nan if column % 2 else np.inf
        a[restart, column], expected[restart:, column] = 0, np.arange(1, len(x) - restart + 1)
    # Factors whose product overflows leave a state of 0 as it is, and those that underflow keep a NaN.
    a[:, 6], x[:, 6], expected[:, 6] = 1e30, 0, 0
    a[:, 7], x[0, 7], expected[:, 7] = 1e-30, np.nan, np.nan
    teams = set()
    for (_, team, _), _ in machine.new_ways([case_of(op, "", a=shape, x=shape)], SEEDS, team_of):
        assert_same(machine.call(op, a, x), expected)
        teams.add(team)
    assert teams >= {1, 4, 32}


def test_a_wide_matrix_in_many_turns(machine):
    machine.check(case_of(OPS.op("recurrence"), "", Data.NORMAL, a=(300, 72), x=(300, 72)))
