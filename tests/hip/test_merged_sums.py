"""Sums across narrow rows, which the teams of a workgroup add up before they store them."""

import re

import pytest

from opdsl.verify.memory import lay_out
from tests.hip.machines import case_of, simulated
from tests.support.random_ops import op_of

MARGINS = op_of("""
op margins(g: bf16[b, t, d], x: i32[b, t, d]) -> (peak: f32[b, t], dw: f32[b, d], count: i64[b, d]) {
    peak = amax(g * x, d)
    dw = sum(g * x, t)
    count = sum(cast(x, i64) << 33, t)
}
""")


def case(shape):
    return case_of(MARGINS, "", g=shape, x=shape)


def teams_in(plan):
    found = re.search(r"each from (\d+) teams", plan)
    return int(found[1]) if found else 1


@pytest.mark.parametrize("shape", [(1, 512, 8), (2, 255, 32), (1, 64, 128)])
def test_teams_of_the_same_elements_leave_one_sum(machine, shape):
    assert teams_in(machine.check(case(shape))) > 1


def test_teams_of_other_elements_keep_their_own(machine):
    """Each `b` has three parts, so that a pair of teams would take in the next."""
    plan = machine.check(case((4, 6, 16)))
    assert "partial sums: 3 for each element\n" in plan


@pytest.mark.parametrize("wave_size", [32, 64])
def test_with_teams_of_each_size(wave_size):
    def way_of(plan):
        way = teams_in(plan), "side by side" in plan, " in each of " in plan.partition("stage 2")[0]
        return way if way[0] > 1 else None

    shapes = [(1, 512, 8), (3, 24, 40), (2, 12, 16), (1, 8, 1500), lay_out((2, 64, 300), order=[0, 2, 1])]
    seen = simulated(wave_size, compute_units=8).check_ways(map(case, shapes), range(40), way_of)
    counts, are_abreast, are_split = map(set, zip(*seen, strict=True))
    assert counts >= {2, 4, 32} and are_abreast == are_split == {False, True}, seen
