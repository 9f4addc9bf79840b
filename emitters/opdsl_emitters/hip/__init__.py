"""Self-contained HIP kernels for any body, behind a C ABI over DLPack."""

from opdsl.api import CPP_FUNCTIONS, Command, Construct, Context, Emitter, Feature, Kind, Option
from opdsl_emitters.hip.naming import USUAL_PREFIX


def _emit(context: Context) -> None:
    from opdsl_emitters.hip.output import emit  # Checking a file loads this module, and needs none of that.

    emit(context)


OPTIONS = (
    Option(
        "instances",
        Kind.LIST,
        "the dtype combinations to emit, each as DTYPES or OP:DTYPES, such as bf16_* or add:f32_f16",
        default=("*",),
    ),
    Option("prefix", Kind.TEXT, "the start of every exported name", default=USUAL_PREFIX),
)

EMITTER = Emitter(
    api_version=1,
    summary="HIP kernels behind a C ABI over DLPack; they also build with nvcc",
    emit=_emit,
    functions=CPP_FUNCTIONS | {"argmax", "argmin", "cutoff", "uniform"},
    constructs=frozenset(
        [
            *(
                Construct.COMPUTED_EXTENTS,
                Construct.LOCAL_AXES,
                Construct.VALUE_GATHERS,
                Construct.RACING_READS,
            ),
            *(Construct.SCATTERS, Construct.TOP_K, Construct.SCANS, Construct.BITS, Construct.LIKE_RESULTS),
        ]
    ),
    options=OPTIONS,
    takes_every_argument=True,
    features=frozenset(Feature) - {Feature.DECLARATIONS},
)

EXPLAIN = Command(
    "opdsl_emitters.hip.explain", "print the hip output's launches and memory traffic for a call"
)
