"""Ops as MLIR dialects: Paddle's PTEN kernels, with a def per target and dtype, or a project of its own."""

from opdsl.api import BASIC_FUNCTIONS, Command, Construct, Context, Emitter, Kind, Option, Subject, fault
from opdsl_emitters.tablegen.files import base_file, dialect_files, kernel_file
from opdsl_emitters.tablegen.kernels import Style, dialects_of

_DIALECT = "dialect"
_LOWERED_FUNCTIONS = BASIC_FUNCTIONS | {
    *("atan2", "uniform", "argmax", "argmin", "cutoff"),
    *("cumsum", "cumprod", "cummax", "cummin", "linear_scan"),
}
"""Those in dialect/support/Functions.cpp and Reductions.cpp."""


def emit(context: Context) -> None:
    if context.options["style"] == _DIALECT:
        from opdsl_emitters.tablegen.dialect.project import write_project

        write_project(context)
    elif context.options["name"] is not None:
        raise fault(None, "bad-option", "only `style=dialect` takes a `name`", "add `--option style=dialect`")
    else:
        _write_kernels(context, Style(context.options["style"]))


def _write_kernels(context: Context, style: Style) -> None:
    if style is Style.INFRT and context.options["dialect"]:
        message = "`dialect` needs the base file, which `style=infrt` leaves to infrt"
        raise fault(None, "bad-option", message, "drop one of the two options")
    dialects = dialects_of(context, style)
    for dialect in dialects:
        context.write(f"{dialect.name}_kernels.td", kernel_file(dialect, style))
    if style is Style.STANDALONE:
        context.write("phi_base.td", base_file(dialects))
    if context.options["dialect"]:
        for path, text in dialect_files(dialects).items():
            context.write(path, text)


EMITTER = Emitter(
    api_version=1,
    summary="MLIR TableGen: PTEN kernels, or a dialect with verifiers and a lowering",
    emit=emit,
    constructs=frozenset(Construct),
    functions=_LOWERED_FUNCTIONS,
    options=(
        Option(
            "style",
            Kind.TEXT,
            "standalone and infrt write Paddle's PTEN kernels; dialect writes a whole MLIR project",
            Style.STANDALONE.value,
            (*(style.value for style in Style), _DIALECT),
        ),
        Option("name", Kind.TEXT, "for style=dialect: the name of the dialect"),
        Option("targets", Kind.LIST, "the targets of ops that name none", ("CPU", "GPU")),
        Option("dialect", Kind.FLAG, "add the C++ and CMake files of a library, opt tool and plugin", False),
    ),
    annotation=(
        Option("name", Kind.TEXT, "the kernel's name, if not the op's; several ops may share one"),
        Option("targets", Kind.LIST, "the targets that have this kernel"),
        Option("layout", Kind.TEXT, "the layout that selects this kernel", "ANY"),
        Option(
            "tensor_targets",
            Kind.CONSTANT,
            'tensors on another target, as in {shape = "CPU"}',
            names=Subject.TENSOR,
        ),
        Option(
            "tensor_layouts",
            Kind.CONSTANT,
            'tensors in another layout, as in {x = "SPARSE_COO"}',
            names=Subject.TENSOR,
        ),
        Option("side_effects", Kind.FLAG, "whether it does more than it declares; assumed without a body"),
    ),
)

COMPAT = Command("opdsl_emitters.tablegen.compat", "write infrt's kernel .td files from JSON")
IMPORTER = Command("opdsl_emitters.tablegen.importer.command", "Paddle's kernel registry, as JSON")
