"""Custom ops for MIGraphX, which launch the hip back end's kernels on its queue."""

from opdsl.api import Context, Emitter
from opdsl_emitters import hip


def _emit(context: Context) -> None:
    from opdsl_emitters.migraphx_op.output import (
        emit,
    )  # Checking a file loads this module, and needs none of that.

    emit(context)


EMITTER = Emitter(
    api_version=1,
    summary="MIGraphX custom ops over the hip kernels, with a function that adds each to a module",
    emit=_emit,
    options=hip.OPTIONS,
    features=hip.EMITTER.features,
    constructs=hip.EMITTER.constructs,
    functions=hip.EMITTER.functions,
)
