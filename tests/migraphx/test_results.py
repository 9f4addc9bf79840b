"""The emitted files, compiled unchanged and held against the reference."""

import pytest

from opdsl.testing import check_tables, conformance_checks
from tests.migraphx import serial
from tests.migraphx.calls import CALLS
from tests.migraphx.running import assert_runs
from tests.support.random_cases import random_case
from tests.support.random_ops import model_of, random_source
from tests.support.toolchains import IS_FULL

RANDOM = {
    op.name: random_case(op, seed=0, elements=300, negative_strides=False)
    for op in model_of(random_source(range(12 if IS_FULL else 4))).ops
}
CHECKS = {check.name: check for check in conformance_checks("migraphx", full=IS_FULL)}


def largest_dense_case(check):
    """Each call is a compilation, and `CALLS` has the layouts."""
    dense = (case for case in check.cases(elements=3000) if "values" in case.name)
    return max(dense, key=lambda case: case.points)


@pytest.fixture(scope="module")
def cases():
    return RANDOM | {name: largest_dense_case(check) for name, check in CHECKS.items()}


@pytest.fixture(scope="module")
def built(tmp_path_factory, cases):
    calls = {name: (case, dict(*options)) for name, (_, case, *options) in CALLS.items()}
    calls |= {name: (case, {}) for name, case in cases.items()}
    return serial.build(calls, tmp_path_factory.mktemp("migraphx"))


@pytest.mark.parametrize("name", CALLS)
def test_a_call_takes_its_path_and_matches_the_reference(built, name):
    path, case, *_ = CALLS[name]
    plan, launch = built[name]
    assert path in str([(kernel["algorithm"], kernel["transformers"]) for kernel in plan["kernels"]])
    verdict = assert_runs(case, plan, launch)
    assert verdict.exact + verdict.bounded > verdict.unjudged


@pytest.mark.parametrize("name", [*CHECKS, *RANDOM])
def test_the_conformance_suite_and_random_ops(built, cases, name):
    assert_runs(cases[name], *built[name])


def test_every_row_that_it_claims_is_printed():
    assert check_tables("migraphx", options=lambda op: {"shapes": [f"{x.name}:8" for x in op.inputs]})
