"""Help for the tests of a back end."""

from opdsl.testing.conformance import Check, check_tables, conformance_checks
from opdsl.testing.emitting import Emitted, run_emitter
from opdsl.testing.kernels import check_kernel, strided_tensor

__all__ = [
    "Check",
    "Emitted",
    "check_kernel",
    "check_tables",
    "conformance_checks",
    "run_emitter",
    "strided_tensor",
]
