"""aiter's `binary_op_dispatch`, on top of the hip back end's kernels."""

from opdsl.api import CPP_FUNCTIONS, Command, Context, Emitter, Feature, Kind, Option


def _emit(context: Context) -> None:
    from opdsl_emitters.aiter.files import emit  # Checking a file loads this module, and needs none of that.

    emit(context)


EMITTER = Emitter(
    api_version=1,
    summary="aiter's binary_op_dispatch over HIP kernels, for ops with two inputs and one result",
    emit=_emit,
    functions=CPP_FUNCTIONS,
    options=(
        Option(
            "dtypes",
            Kind.LIST,
            "the pairs of input dtypes to emit, such as float32_float16 or bfloat16_*",
            default=("*",),
        ),
        Option(
            "entry",
            Kind.TEXT,
            "what binary_op_dispatch takes: torch::Tensor, or aiter_tensor_t",
            default="torch",
            choices=("torch", "aiter_tensor"),
        ),
    ),
    features=frozenset(Feature) - {Feature.DECLARATIONS},
)

COMPAT = Command("opdsl_emitters.aiter.compat", "write the kernels of aiter's binary ops")
