"""Paddle's operants: the layer between Tensor's operators and the eager, static and phi implementations."""

from opdsl.api import Command, Context, Emitter, Kind, Option
from opdsl_emitters import cpu
from opdsl_emitters.paddle.annotation import ANNOTATION


def _emit(context: Context) -> None:
    # Every file that has `@paddle` imports this module, whatever the back end.
    from opdsl_emitters.paddle.files import emit

    emit(context)


EMITTER = Emitter(
    api_version=1,
    summary="Paddle's tensor operants, their manager and Tensor's operators",
    emit=_emit,
    constructs=cpu.EMITTER.constructs,
    functions=cpu.EMITTER.functions,
    options=(
        Option("interface", Kind.TEXT, "the Paddle to write for", "3.3", ("3.3", "2023-02")),
        Option("operants", Kind.LIST_FILE, "a tensor_operants.yaml: emit the ops that it lists"),
        Option("inplace", Kind.FLAG, "also emit `name_` for each op with an `inplace` result", False),
        Option("members", Kind.LIST, "further methods that your tensor.h declares on Tensor", ()),
        *(option for option in cpu.EMITTER.options if option.name == "instances"),
    ),
    annotation=ANNOTATION,
    keeps_order=True,
)

COMPAT = Command("opdsl_emitters.paddle.compat", "write Paddle's operants from its YAML")
IMPORTER = Command("opdsl_emitters.paddle.importer.command", "Paddle's op files, such as ops.yaml")
