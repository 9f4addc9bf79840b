"""Reductions that take a scan's values as they come."""

import re

import pytest

from opdsl.verify.memory import lay_out
from opdsl.verify.samples import Data
from tests.hip.machines import case_of, simulated
from tests.support.random_ops import model_of

OPS = model_of("""
op draw(p: f32[m, n], u: f32[m]) -> (at: i64[m], chance: f32[m]) {
    at = argmax(cumsum(p, n) > u * sum(p, n), n)
    chance = p[n = at]
}
op drawdown(mut x: i32[t, c], table: i32[k, c], rows: i32[t]) -> (worst: i32[c], when: i64[c], all: i64[c]) {
    let gap = cummax(x, t) - x + table[k = rows]
    worst = amax(gap, t)
    when = argmin(gap, t)
    all = sum(cumsum(x, t) * x, t)
    x = gap
}
op count_kept(x: i32[m, n]) -> (count: i64[m]) { count = sum(cumsum(x >= cutoff(x, 1, n, 40), n) < 9, n) }
""")
LAYOUTS = [(3, 2400), (5, 1031), (70, 3), (4, 0), lay_out((12, 900), order=[1, 0])]


def cases_of(name):
    for layout in LAYOUTS:
        rows, length = getattr(layout, "shape", layout)
        if name == "drawdown":
            x = (length, rows) if layout != LAYOUTS[0] else lay_out((length, rows), order=[1, 0])
            tensors = {"x": x, "table": (5, rows), "rows": (length,)}
        else:
            tensors = {"p": layout, "u": (rows,)} if name == "draw" else {"x": layout}
        yield case_of(OPS.op(name), "", Data.WHOLE, **tensors)


@pytest.mark.parametrize("name", [op.name for op in OPS.ops])
def test_it_is_one_stage(machine, name):
    for case in cases_of(name):
        plan = machine.check(case)
        assert plan.count("reduced: as it is scanned") == len(re.findall(r"stage \d+: ", plan)) == 1


@pytest.mark.parametrize("name", [op.name for op in OPS.ops])
@pytest.mark.parametrize("wave_size", [32, 64])
def test_in_each_kernel_with_whole_rows_and_with_split_ones(wave_size, name):
    def way_of(plan):
        return re.search(r"kernel: (\w+)", plan)[1], " in each of " in plan, "row: 1 " in plan

    seen = simulated(wave_size).check_ways(cases_of(name), range(1, 33), way_of)
    kernels = {"pooled"} if name == "count_kept" else {"aligned", "flexible", "flexible_columns"}
    assert kernels <= {kernel for kernel, is_split, _ in seen if is_split}
    assert {"aligned", "flexible", "wide"} <= {kernel for kernel, is_split, _ in seen if not is_split}
