"""The conformance suite itself: what it covers, whom it asks for what, and that it can fail."""

import numpy as np
import pytest
from attrs import evolve

import opdsl
from opdsl.api import FUNCTIONS, REDUCTIONS, Construct, Emitter, Feature
from opdsl.host.features import features_of
from opdsl.model import SCANS
from opdsl.testing import check_tables, conformance_checks
from tests.support.toolchains import IS_FULL

SAMPLE = {check.name: check for check in conformance_checks()}
SILENT = Emitter(api_version=1, summary="", emit=lambda context: None)


def reference(check):
    return opdsl.build(check.model)[check.name]


def functions_of(checks):
    return {getattr(value.node, "function", None) for check in checks for value in check.op.body.values}


def test_the_sample_has_every_function_and_feature():
    assert functions_of(SAMPLE.values()) >= {*FUNCTIONS, *REDUCTIONS, *SCANS}
    used = {feature for check in SAMPLE.values() for feature, _ in features_of(check.op)}
    assert used == {*Feature, *Construct} - {Feature.DECLARATIONS}


@pytest.mark.parametrize("check", conformance_checks(full=IS_FULL), ids=str)
def test_the_reference_conforms(check):
    assert check.run(reference(check), elements=300) > 0


def test_a_full_run_has_more_dtypes_and_more_calls():
    full = {check.op.name: check for check in conformance_checks(full=True)}
    assert full.keys() > SAMPLE.keys()
    assert len(list(full["rotate_f32"].cases(300))) > 2 * len(list(SAMPLE["rotate_f32"].cases(300)))


def test_a_back_end_is_asked_only_for_what_it_declares():
    checks = conformance_checks(evolve(SILENT, features=frozenset({Feature.OPTIONAL_TENSORS})))
    assert {feature for check in checks for feature, _ in features_of(check.op)} == {Feature.OPTIONAL_TENSORS}
    assert {"functions_f32", "optional_f16"} < {check.name for check in checks}


def test_one_wrong_edge_value_is_found_and_shown_alone():
    check = SAMPLE["narrowing_f32"]

    def without_saturation(x, of_i8, **others):
        results = reference(check)(x=x, of_i8=of_i8, **others)
        of_i8[x == 128] = -128
        return results

    with pytest.raises(AssertionError, match=r"(?s)of_i8\[0\] is -128.* gives 127.*values=\[128.0\]"):
        check.run(without_saturation)


def test_a_target_may_state_its_own_errors():
    check = SAMPLE["functions_f32"]

    def coarse(of_cos, **others):
        results = reference(check)(of_cos=of_cos, **others)
        of_cos *= np.float32(1 + 2**-20)
        return results

    with pytest.raises(AssertionError, match="of_cos"):
        check.run(coarse)
    assert check.run(coarse, errors={"cos": 10})
    with pytest.raises(ValueError, match="`add` has no error to give"):
        check.run(coarse, errors={"add": 1})


def test_the_reference_gives_the_known_results_of_exact_arithmetic():
    check = SAMPLE["exact_f32"]
    x, scale = next(check.cases()).tensors["x"].values, np.float32(1 / 0.7)
    weights, rounded, cut, small, residue, centred, most, least = reference(check)(x)
    assert (weights[0] == np.float32(1) / np.float32(768)).all()
    assert [*rounded[1, :2], *cut[2, :2], *small[3, :2]] == [6, 127, 2, 4, 448, -160]
    assert not centred[[0, 4]].any()
    np.testing.assert_array_equal(residue, x.astype(np.float64) * scale - x * scale)
    assert np.signbit([most[5:7], least[5:7]]).tolist() == [[False] * 2, [True] * 2]
    assert np.isnan([most[7], least[7]]).all()


@pytest.mark.parametrize("backend", ["hip", "ck_tile", "json"])
def test_a_back_end_prints_every_row_that_it_claims(backend):
    assert check_tables(backend) > 5 * len(REDUCTIONS) + 4 * len(FUNCTIONS)


def test_a_row_that_is_claimed_and_not_printed_is_named():
    def emit(context):
        for op in context.ops:
            if op.name == "functions_i32_erf":
                raise KeyError("erf")
            if op.name == "reductions_f32_prod":
                context.skip(op, "it multiplies")

    with pytest.raises(AssertionError) as caught:
        check_tables(evolve(SILENT, emit=emit))
    named = [line.partition(":")[0] for line in str(caught.value).splitlines()[1:]]
    assert named == ["functions_i32_erf", "reductions_f32_prod"]
