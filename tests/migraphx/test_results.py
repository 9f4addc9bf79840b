"""The emitted files, compiled unchanged and held against the reference."""

import pytest

from tests.migraphx import serial
from tests.migraphx.calls import CALLS
from tests.migraphx.running import allocate, assert_runs
from tests.support.exact import assert_exact, exact_rows
from tests.support.random_cases import random_case
from tests.support.random_ops import model_of, random_source

RANDOM = {
    op.name: random_case(op, seed=0, elements=300, negative_strides=False)
    for op in model_of(random_source(range(12))).ops
}


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    calls = {name: (case, dict(*options)) for name, (_, case, *options) in CALLS.items()}
    calls |= {name: (case, {}) for name, case in RANDOM.items()}
    return serial.build(calls, tmp_path_factory.mktemp("migraphx"))


@pytest.mark.parametrize("name", CALLS)
def test_a_call_takes_its_path_and_matches_the_reference(built, name):
    path, case, *_ = CALLS[name]
    plan, launch = built[name]
    assert path in str([(kernel["algorithm"], kernel["transformers"]) for kernel in plan["kernels"]])
    verdict = assert_runs(case, plan, launch)
    assert verdict.exact + verdict.bounded > verdict.unjudged


@pytest.mark.parametrize("name", RANDOM)
def test_a_random_op_matches_the_reference(built, name):
    assert_runs(RANDOM[name], *built[name])


def test_arithmetic_is_exact(built):
    plan, launch = built["exact"]
    arrays = {each["name"]: allocate(each) for each in plan["arguments"]}
    arrays["x"][...] = exact_rows(768)
    for position in range(len(plan["kernels"])):
        launch(position, list(arrays.values()))
    assert_exact(arrays)
