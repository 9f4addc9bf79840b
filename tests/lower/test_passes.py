"""Which reductions and stores of a fused kernel share a pass over a tensor, and that they still agree."""

import pytest

from opdsl.lower import kernel as k
from opdsl.lower import lower
from tests.support.random_cases import assert_agrees, random_cases
from tests.support.random_ops import op_of
from tests.support.stage_executor import lowered_function


def fused(op, instance):
    return lower(op, instance, fuse=True)


def checked_stages(source):
    op = op_of(source)
    function = lowered_function(op, lowering=fused)
    for case in random_cases(op, 0, 8, elements=40):
        assert_agrees(case, function)
    return fused(op, next(op.instances())).stages


def passes_over_x(stages):
    """The inner axes of each stage that loads it."""
    loads = ((stage, step) for stage in stages for step in stage.steps if isinstance(step, k.Load))
    return sorted("".join(stage.inner) for stage, step in loads if step.access.tensor == "x")


@pytest.mark.parametrize(
    ("results", "body", "passes"),
    [
        ("a: f32[l, m], b: f32[]", "a = sum(x, n)  b = amax(x, (l, m, n))", ["n"]),
        ("a: f32[l, n], b: f32[]", "a = sum(x, m)  b = sum(x * x, (l, m, n))", ["m"]),
        ("a: f32[l, m, n], b: bool[l]", "a = x - amax(x, n)  b = any(a > -1, (m, n))", ["n"]),
        ("a: f32[l, m], b: f32[l, n], c: f32[l]", "a = sum(x, n)  b = sum(x, m)  c = amin(x, (m, n))", ["n"]),
        # The rows wait for the whole, so it gains nothing by them.
        ("a: f32[l, m]", "a = amax(x - amax(x, (l, m, n)), n)", ["lmn", "n"]),
        # A position does not follow from those of the rows.
        ("a: f32[l, m], b: i64[l]", "a = sum(x, n)  b = argmax(x, (m, n))", ["mn", "n"]),
    ],
)
def test_a_reduction_starts_along_the_rows_of_another(results, body, passes):
    assert passes_over_x(checked_stages(f"op f(x: f32[l, m, n]) -> ({results}) {{ {body} }}")) == passes


@pytest.mark.parametrize(
    ("value", "saved"),
    [
        ("mean(logsumexp(x, c) - x[c = label], p)", 1),
        ("sum(amax(x, c) - x[c = label], p)", 1),
        ("amax(sum(x, c) * amax(x, c) - amin(x, c), p)", 1),
        ("sum(where(label < 0, 0, logsumexp(x, c)), p) / sum(label >= 0, p)", 1),
        # The terms would be more than the totals.
        ("sum(amax(x, c) * label, p) + sum(amax(x, c) + label, p)", 1),
        ("sum(sum(x, c) - amax(x, c), p) * sum(sum(x, c) * amax(x, c), p)", 2),
        ("mean(2 * x[c = argmax(abs(x), c)], p)", 1),
    ],
)
def test_the_term_that_a_row_gives_to_a_later_reduction_is_saved(value, saved):
    stages = checked_stages(f"op f(x: f32[c, p], label: i64[p]) -> (y: f32[]) {{ y = {value} }}")
    reads = ((stage, step) for stage in stages for step in stage.steps if isinstance(step, k.Load | k.Gather))
    assert len({store.access.tensor for stage in stages for store in stage.stores} - {"y"}) == saved
    assert len({stage for stage, step in reads if step.access.tensor == "x"}) == 1


FLIPPED = "[n = size(n) - 1 - index(n)]"


@pytest.mark.parametrize(
    ("value", "rows", "saved"),
    [
        ("sum(abs(cumsum(x, n)), (m, n))", ["n", "m"], 0),
        (f"sum(cumsum(x, n) * cumsum(x{FLIPPED}, n){FLIPPED}, (m, n))", ["n", "n", "m"], 1),
        ("sum(cumsum(x, n) > 0, (m, n))", ["n", "m"], 0),
        # These scans go through memory anyway.
        ("sum(cumsum(x, n) * sum(cumsum(x, n), m), (m, n))", ["n", "m", "mn"], 1),
        ("argmax(cumsum(x, n), (m, n))", ["n", "mn"], 1),
    ],
)
def test_a_reduction_of_a_scan_starts_along_its_rows(value, rows, saved):
    stages = checked_stages(f"op f(x: i32[m, n]) -> (y: i64[]) {{ y = {value} }}")
    assert ["".join(stage.inner) for stage in stages] == rows
    assert sum(len(store.axes) == 2 for stage in stages for store in stage.stores) == saved


@pytest.mark.parametrize(
    ("way", "shape", "stored"),
    [
        ("", "n, m", [{"twice", "%0"}, {"peak"}]),
        (FLIPPED, "m, n", [{"twice", "%0"}, {"peak"}]),
        # This result may be in the memory of `x`, which the second stage reads.
        ("", "m, n", [{"%0"}, {"twice", "peak"}]),
    ],
)
def test_a_scan_that_is_saved_also_serves_the_stores_of_its_own_stage(way, shape, stored):
    stages = checked_stages(f"""op f(x: i32[m, n]) -> (twice: i32[{shape}], peak: i64[n]) {{
        let total = cumsum(x{way}, n){way}
        twice = 2 * total
        peak = amax(total + x, m)
    }}""")
    assert [{store.access.tensor for store in stage.stores} for stage in stages] == stored


def test_a_scan_from_the_end_takes_no_store_that_has_another_host():
    body = f"y = 2 * z  c = amax(cumsum(x{FLIPPED}, n){FLIPPED} * z, n)"
    stages = checked_stages(f"op f(x: i32[m, n], z: i32[m, n]) -> (y: i64[m, n], c: i64[m]) {{ {body} }}")
    assert len(stages) == 2


@pytest.mark.parametrize(
    ("results", "body", "has_partial_sums"),
    [
        ("a: f32[l, m], b: f32[l, n]", "a = amax(x, n)  b = sum(x - a, m)", True),
        # It waits for another pass, in which its host has no part.
        ("a: f32[l, m], b: f32[l, n]", "a = amax(x, n)  b = sum(x - amax(x, m), m)", False),
        ("b: f32[l, n]", "b = sum(x * amax(amax(x, n), m), m)", False),
        # No vector would lie along its host's rows.
        ("a: f32[l, n], b: f32[m, n]", "a = amax(x, m)  b = sum(x, l)", False),
        # Its terms come from smaller tensors.
        ("a: f32[l, m], b: f32[l, n]", "a = amax(x, n)  b = sum(u * v, m)", False),
    ],
)
def test_a_sum_across_rows_moves_only_where_that_saves_a_pass(results, body, has_partial_sums):
    stages = checked_stages(f"op f(x: f32[l, m, n], u: f32[l, m], v: f32[l, n]) -> ({results}) {{ {body} }}")
    assert any(isinstance(s, k.PartialSums) for stage in stages for s in stage.stores) == has_partial_sums


def test_results_that_need_different_rows_are_each_stored_with_their_own():
    stages = checked_stages(
        "op f(x: f32[m, n]) -> (a: f32[m, n], b: f32[m, n]) { a = x - amax(x, n)  b = x - amax(x, m) }"
    )
    stored = {store.access.tensor: stage.inner for stage in stages for store in stage.stores}
    assert (stored["a"], stored["b"]) == (("n",), ("m",))


def test_rows_run_as_the_largest_tensor_lies_whichever_axis_is_declared_first():
    stages = checked_stages(
        "op f(w: f32[n], x: f32[m, n]) -> (a: f32[m], b: f32[n]) { a = sum(x * w, n)  b = sum(x, m) }"
    )
    assert passes_over_x(stages) == ["n"]
