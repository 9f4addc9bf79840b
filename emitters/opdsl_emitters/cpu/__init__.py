"""Threaded and vectorised C++17 for any body, behind the hip back end's C ABI."""

from typing import TYPE_CHECKING

from opdsl.api import CPP_FUNCTIONS, Construct, Context, Emitter, Feature, TargetSpec
from opdsl_emitters.hip import OPTIONS

if TYPE_CHECKING:
    from opdsl.targets import Target

FUNCTIONS = CPP_FUNCTIONS | {"argmax", "argmin", "cutoff", "uniform"}
CONSTRUCTS = frozenset(
    {
        *(Construct.COMPUTED_EXTENTS, Construct.LOCAL_AXES, Construct.VALUE_GATHERS, Construct.RACING_READS),
        *(Construct.SCATTERS, Construct.TOP_K, Construct.SCANS, Construct.BITS, Construct.LIKE_RESULTS),
    }
)


def _emit(context: Context) -> None:
    # Checking a file loads this module, and needs none of that.
    from opdsl_emitters.cpu.output import KERNELS
    from opdsl_emitters.hip.output import emit

    emit(context, KERNELS)


def _target() -> "Target":
    from opdsl_emitters.cpu.target import CpuTarget

    return CpuTarget()


EMITTER = Emitter(
    api_version=1,
    summary="threaded and vectorised C++17 behind a C ABI over DLPack",
    emit=_emit,
    options=OPTIONS,
    takes_every_argument=True,
    features=frozenset(Feature) - {Feature.DECLARATIONS},
    constructs=CONSTRUCTS,
    functions=FUNCTIONS,
)
TARGET = TargetSpec(
    api_version=1,
    summary="the emitted C++ on the CPU's threads, for any tensor that speaks DLPack",
    create=_target,
    backend="cpu",
)
