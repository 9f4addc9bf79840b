"""The conformance suite on the hip kernels. OPDSL_TEST_MATRIX=full runs all of it, not the sample."""

import pytest

from opdsl.testing import conformance_checks
from tests.support.toolchains import IS_FULL


@pytest.mark.parametrize("check", conformance_checks("hip", full=IS_FULL), ids=str)
def test_conformance(machine, check):
    device = getattr(machine.memory, "device", None)
    assert check.run(machine.function(check.op), device=device, elements=None if device or IS_FULL else 1500)
