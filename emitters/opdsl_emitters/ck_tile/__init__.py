"""Ops in the form of AMD's ck_tile library: working ones from bodies, and scaffolds from signatures."""

import re

from opdsl.api import CPP_FUNCTIONS, Command, Context, Emitter, Kind, Op, Option, fault, lower
from opdsl.api import kernel as k
from opdsl_emitters.ck_tile.names import NameClaims, OpNames
from opdsl_emitters.ck_tile.operands import obstacle
from opdsl_emitters.ck_tile.scaffold import scaffold_files
from opdsl_emitters.ck_tile.working import library_files, working_files


def _emit(context: Context) -> None:
    prefix = context.options["prefix"]
    if prefix and not re.fullmatch("[A-Za-z](_?[A-Za-z0-9])*", prefix):
        message = f"the ck_tile option `prefix` must be a name such as `my_lib`, and is {prefix!r}"
        raise fault(None, "bad-option", message)
    claims = NameClaims(context.report)
    needs_library = False
    for op in context.ops:
        names = OpNames.of(op, prefix)
        if not claims.admit(op, names):
            continue
        kernels = _served_kernels(context, op)
        needs_library |= bool(kernels)
        files = working_files(op, names, kernels) if kernels else scaffold_files(op, names)
        for path, text in files.items():
            context.write(path, text, scaffold=not kernels)
    if needs_library:
        for path, text in library_files().items():
            context.write(path, text)


def _served_kernels(context: Context, op: Op) -> list[k.Kernel]:
    """All its instances, or none if it is to have a scaffold."""
    if op.body is None or op.annotation(context.backend).get("scaffold", context.options["scaffold"]):
        return []
    if reason := obstacle(lower(op, next(op.instances()))):
        message = f"the ck_tile back end gives `{op.name}` a scaffold, not a working op: {reason}"
        hint = "the hip back end serves it; `@ck_tile(scaffold = true)` silences this note"
        context.report.note(op.span, "unsupported", message, hint)
        return []
    return [lower(op, instance) for instance in op.instances()]


EMITTER = Emitter(
    api_version=1,
    summary="ck_tile ops: working ones for pointwise bodies and row reductions, and scaffolds for the rest",
    emit=_emit,
    functions=CPP_FUNCTIONS,
    options=(
        Option("scaffold", Kind.FLAG, "give ops with a body a scaffold too", default=False),
        Option("prefix", Kind.TEXT, "the start of each op's names, files and folder", default=""),
    ),
    annotation=(Option("scaffold", Kind.FLAG, "whether this op gets a scaffold, whatever the option says"),),
)

COMPAT = Command("opdsl_emitters.ck_tile.compat", "write the seven-file scaffold of a ck_tile op")
