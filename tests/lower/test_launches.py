"""Stages that share a launch, run in the worst order that the launch allows, against the reference."""

import numpy as np
import pytest

import opdsl
from opdsl.lower import Launch, launches, lower
from opdsl.verify.case import judge
from tests.support.random_cases import assert_agrees, random_cases
from tests.support.random_constructs import random_composed_op
from tests.support.random_ops import model_of
from tests.support.stage_executor import lowered_function
from tests.support.toolchains import EXAMPLES

SERVING = opdsl.load(EXAMPLES / "serving.opdsl")


def fused(op, instance):
    return lower(op, instance, fuse=True, pack=True)


def grouped(kernel):
    return list(launches(kernel, lambda stages: True))


def shapes_of(op, fits=lambda stages: True):
    kernel = fused(op, next(op.instances()))
    return [(len(each.stages), each.shared and set(each.shared)) for each in launches(kernel, fits)]


def check(op, count):
    function = lowered_function(op, lowering=fused, grouping=grouped)
    for case in random_cases(op, 0, count, elements=24):
        assert_agrees(case, function)


@pytest.mark.parametrize(
    ("name", "shared"),
    [("rope_and_cache", None), ("route", {"t"}), ("route_grouped", {"t"}), ("quantize_ragged", {"t"})],
)
def test_stages_share_one_launch(name, shared):
    ((stages, axes),) = shapes_of(SERVING.op(name))
    assert (stages > 1, axes) == (True, shared)
    check(SERVING.op(name), 4)


def test_a_stage_that_needs_all_of_an_earlier_one_waits_for_it():
    assert shapes_of(SERVING.op("count_tokens")) == [(1, None)] * 3


def test_sums_whose_axes_overlap_share_a_pass():
    source = """op f(g: f32[n, k, c, h], x: f32[n, k, c, h]) -> (dx: f32[n, k, c, h], dw: f32[k, c]) {
        dx = g - x * mean(g * x, (c, h))  dw = sum(g * x, (n, h)) }"""
    (op,) = model_of(source).ops
    first, second = grouped(fused(op, next(op.instances())))
    assert ([stage.inner for stage in first.stages], first.shared) == ([("h",), ("c",), ()], {"n", "k"})
    assert [stage.inner for stage in second.stages] == [("n",)]
    check(op, 6)


@pytest.mark.parametrize("target", ["cpu", "sim"])
@pytest.mark.parametrize("shared", ["b", "c"])
def test_a_copy_that_is_skipped_is_the_tensor_itself(shared, target):
    model = model_of("""op f(x: f32[m, n]) -> (a: f32[m], b: f32[m, n], c: f32[m, n]) {
        let t = amax(x, (m, n))  a = amax(x * t, n)  b = x * amax(x, m)  c = x * t }""")
    x = np.arange(1, 13, dtype=np.float32).reshape(3, 4)
    assert opdsl.build(model, target=target).f(x, **{shared: x})[0].tolist() == [48, 96, 144]
    check(model.ops[0], 12)


def test_a_back_end_bounds_a_launch():
    assert max(count for count, _ in shapes_of(SERVING.op("route_grouped"), lambda s: len(s) <= 2)) == 2


def test_random_ops():
    ops = [model_of(random_composed_op(seed)).ops[0] for seed in range(100, 160)]
    shared = [(op, [axes for count, axes in shapes_of(op) if count > 1]) for op in ops]
    assert {bool(axes) for _, each in shared for axes in each} == {False, True}
    for op in (op for op, each in shared if each):
        check(op, 2)


@pytest.mark.parametrize("shared", [None, frozenset(["m"])], ids=["independent", "by rows"])
def test_the_executor_exposes_a_launch_that_claims_too_much(shared):
    (op,) = model_of("""op f(x: f32[m, n], at: i32[m]) -> (y: f32[m, n]) {
        y = x + cumsum(x, n)[m = index(m) - 1, n = at] }""").ops
    function = lowered_function(op, lowering=fused, grouping=lambda kernel: [Launch(kernel.stages, shared)])
    assert any(judge(case, function).fault for case in random_cases(op, 0, 30, elements=24))
