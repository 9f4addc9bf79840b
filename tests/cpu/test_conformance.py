"""The cpu target against the reference. OPDSL_TEST_MATRIX=full and OPDSL_TEST_SCALE run more cases."""

import os

import pytest

import opdsl
from opdsl.runtime import target_named
from opdsl.runtime.ops import function_for
from opdsl.testing import check_tables, conformance_checks
from tests.support.manual import blocks
from tests.support.random_cases import assert_agrees, random_cases
from tests.support.random_constructs import random_composed_op
from tests.support.random_ops import model_of, random_op
from tests.support.toolchains import EXAMPLES, IS_FULL

SCALE = int(os.environ.get("OPDSL_TEST_SCALE", "1"))
SERVING = opdsl.load(EXAMPLES / "serving.opdsl").ops[:: 1 if IS_FULL else 3]


@pytest.fixture(scope="module")
def on_cpu():
    target = target_named("cpu")
    return lambda op: function_for(op, target)


def test_every_row_that_it_claims_is_printed():
    check_tables("cpu")


@pytest.mark.parametrize("check", conformance_checks("cpu", full=IS_FULL), ids=str)
def test_conformance(on_cpu, check):
    assert check.run(on_cpu(check.op), elements=1 << (17 if IS_FULL else 15))


def check_layouts(on_cpu, op, small, large):
    """The large ones have several tiles."""
    function, instance = on_cpu(op), list(op.instances())[-1]
    for count, elements in ((small, 2000), (large, 100_000)):
        for case in random_cases(op, elements, count * SCALE, instance=instance, elements=elements):
            assert_agrees(case, function)


@pytest.mark.parametrize("op", SERVING, ids=lambda op: op.name)
def test_serving_op_on_random_layouts(on_cpu, op):
    check_layouts(on_cpu, op, 6, 2)


@pytest.mark.parametrize("seed", range(2000, 2000 + 3 * SCALE))
def test_random_body(on_cpu, seed):
    check_layouts(on_cpu, *model_of(random_op(seed)).ops, 10, 2)


@pytest.mark.parametrize("seed", range(100, 100 + 5 * SCALE))
def test_random_body_of_composed_constructs(on_cpu, seed):
    check_layouts(on_cpu, *model_of(random_composed_op(seed)).ops, 10, 1)


def test_the_manuals_example():
    exec(blocks("conformance.md", "python")[0], shown := {})
    shown["test_conformance"](conformance_checks("cpu")[-1])
