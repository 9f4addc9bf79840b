"""A package for pip, which builds the hip back end's kernels and registers them with PyTorch."""

from collections.abc import Mapping

from opdsl.api import FUNCTIONS, REDUCTIONS, Context, Emitter, Kind, Op, Option
from opdsl_emitters import hip


def _emit(context: Context) -> None:
    from opdsl_emitters.torch.output import emit  # Checking a file loads this module, and needs none of that.

    emit(context)


def _check_backward(op: Op, ops: Mapping[str, Op]) -> None:
    from opdsl.api.training import overriding

    overriding(op, ops)


EMITTER = Emitter(
    api_version=1,
    summary="a package for pip that registers the kernels as PyTorch ops, on ROCm, CUDA and the CPU",
    emit=_emit,
    # A function and its definition may differ in their derivatives, so it expands them itself, afterwards.
    functions=frozenset(FUNCTIONS.keys() | REDUCTIONS.keys()),
    constructs=hip.EMITTER.constructs,
    options=(
        Option("package", Kind.TEXT, "the name to import, and the namespace in torch.ops", "opdsl_ops"),
        Option("version", Kind.TEXT, "the package's version", "0.1.0"),
        Option("derivatives", Kind.INTEGER, "how often autograd can differentiate an op: 0, 1 or 2", 1),
        *(option for option in hip.OPTIONS if option.name == "instances"),
    ),
    annotation=(
        Option(
            "backward",
            Kind.TEXT,
            "the op that autograd runs in place of the derivative",
            check=_check_backward,
        ),
    ),
    features=hip.EMITTER.features,
)
