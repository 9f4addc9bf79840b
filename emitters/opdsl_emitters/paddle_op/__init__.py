"""A package for pip, which builds each op's kernels and registers it as a custom op of Paddle."""

from opdsl.api import Context, Emitter, Kind, Option
from opdsl_emitters import cpu


def _emit(context: Context) -> None:
    from opdsl_emitters.paddle_op.output import (
        emit,
    )  # Checking a file loads this module, and needs none of that.

    emit(context)


EMITTER = Emitter(
    api_version=1,
    summary="a package for pip that registers the cpu and hip kernels as Paddle's custom ops",
    emit=_emit,
    options=(
        Option(
            "package", Kind.TEXT, "the name to import, and the start of the ops' names in Paddle", "opdsl_ops"
        ),
        Option("version", Kind.TEXT, "the package's version", "0.1.0"),
        *(option for option in cpu.EMITTER.options if option.name == "instances"),
    ),
    features=cpu.EMITTER.features,
    constructs=cpu.EMITTER.constructs,
    functions=cpu.EMITTER.functions,
)
