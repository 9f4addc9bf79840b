"""A package for pip, which builds the hip back end's kernels and registers them with PyTorch."""

from opdsl.api import Context, Emitter, Kind, Option
from opdsl_emitters import hip


def _emit(context: Context) -> None:
    from opdsl_emitters.torch.output import emit  # Checking a file loads this module, and needs none of that.

    emit(context)


EMITTER = Emitter(
    api_version=1,
    summary="A package for pip that registers the hip kernels as PyTorch ops, on ROCm or CUDA",
    emit=_emit,
    functions=hip.EMITTER.functions,
    constructs=hip.EMITTER.constructs,
    options=(
        Option("package", Kind.TEXT, "the name to import, and the namespace in torch.ops", "opdsl_ops"),
        Option("version", Kind.TEXT, "the package's version", "0.1.0"),
        *(option for option in hip.OPTIONS if option.name == "instances"),
    ),
    features=hip.EMITTER.features,
)
