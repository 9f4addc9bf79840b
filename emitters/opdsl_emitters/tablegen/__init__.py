"""Paddle's PTEN kernels as MLIR dialects: one TableGen def per op, target and dtype combination."""

from opdsl.api import Command, Construct, Context, Emitter, Kind, Option, Subject, fault
from opdsl_emitters.tablegen.files import base_file, dialect_files, kernel_file
from opdsl_emitters.tablegen.kernels import Style, dialects_of


def emit(context: Context) -> None:
    style = Style(context.options["style"])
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
    summary="MLIR TableGen definitions of PTEN kernels, one dialect per target",
    emit=emit,
    constructs=frozenset({Construct.COMPUTED_EXTENTS, Construct.LIKE_RESULTS}),
    reads_bodies=False,
    options=(
        Option(
            "style",
            Kind.TEXT,
            "standalone brings its own base file; infrt builds inside Paddle's infrt of 2022",
            Style.STANDALONE.value,
            tuple(style.value for style in Style),
        ),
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
