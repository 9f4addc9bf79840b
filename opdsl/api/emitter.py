"""What an entry point in `opdsl.emitters` names, and what its `emit` is given."""

from collections.abc import Callable, Iterable, Mapping
from enum import StrEnum
from typing import Any

from attrs import define, field, frozen

from opdsl.diagnostics import Reporter, Span
from opdsl.model import Constant, Op, Record

API_VERSION = 1

BASIC_FUNCTIONS = frozenset(
    [
        *("add", "subtract", "multiply", "divide", "floor_divide", "remainder", "power", "negative", "fma"),
        *("equal", "not_equal", "less", "less_equal", "greater", "greater_equal", "isnan", "isinf"),
        *("logical_and", "logical_or", "logical_not", "where", "min", "max"),
        *("bitwise_and", "bitwise_or", "bitwise_xor", "invert", "left_shift", "right_shift"),
        *("abs", "sign", "floor", "ceil", "round", "sqrt", "rsqrt", "sin", "cos", "tanh", "erf", "sigmoid"),
        *("exp", "exp2", "expm1", "log", "log2", "log1p"),
        *("sum", "prod", "mean", "amax", "amin", "any", "all"),
    ]
)
"""The functions and reductions that every back end of this API version prints. It never grows."""


class Kind(StrEnum):
    """The type of an option, or of an annotation's entry."""

    TEXT = "text"
    INTEGER = "integer"
    FLAG = "flag"
    LIST = "list"
    """A tuple of strings; on the command line, separated by commas."""
    LIST_FILE = "list file"
    """The path of a YAML list of strings, which the host reads into a `dict[str, Span]`. Options only."""
    CONSTANT = "constant"
    """Any `Constant`, which the emitter checks itself. Annotations only."""


class Subject(StrEnum):
    """What the value of an annotation's key may name."""

    PARAMETER = "parameter"
    """Any parameter or result."""
    TENSOR = "tensor"
    ATTRIBUTE = "attribute"
    TYPE_PARAMETER = "type parameter"


def _plain_names(op: Op, value: Constant) -> Iterable[str]:
    if isinstance(value, Record):
        return (key for key, _ in value.entries)
    return (item for item in (value if isinstance(value, tuple) else (value,)) if type(item) is str)


@frozen
class Option:
    """One option of a back end, or one key of its annotation."""

    name: str
    kind: Kind
    help: str
    default: Any = None
    choices: tuple[str, ...] = ()
    """If there are any, the only values of a text, or of a list's items."""
    keyed: bool = False
    """For a list of `KEY:VALUE` items: a key may stand once, and flags override `opdsl.yaml` key by key."""
    names: Subject | None = None
    """For an annotation: what the value names. A name that the op lacks is an error."""
    find_names: Callable[[Op, Constant], Iterable[str]] = _plain_names
    """The names in a value. By default: a string, the strings of a list, or the keys of a record."""
    check: Callable[[Op, Mapping[str, Op]], object] | None = None
    """For an annotation that names another op: takes its op and all ops by name, and raises `SourceError`."""


class Feature(StrEnum):
    """A part of the language that a back end may lack. The host skips the ops that need it, and says so."""

    DECLARATIONS = "ops without a body"
    REDUCTIONS = "reductions"
    GATHERS = "gathers"
    SLICE_WRITES = "slice writes"
    OPTIONAL_TENSORS = "optional tensors"
    MUT_TENSORS = "`mut` tensors"


class Construct(StrEnum):
    """A part of the language that a back end must ask for by name, since this set grows."""

    COMPUTED_EXTENTS = "computed extents"
    LOCAL_AXES = "local axes"
    VALUE_GATHERS = "gathers from computed values"
    RACING_READS = "reads of a `mut` tensor at other positions than those written"
    SCATTERS = "scatters"
    """Also `+=` and `zeros`."""
    TOP_K = "`argtopk`"
    SCANS = "scans"
    BITS = "`to_bits`, `from_bits` and floats of 4 bits"
    LIKE_RESULTS = "results declared with `like`"


@frozen
class OutputFile:
    """One file of a back end's output."""

    content: str | bytes
    scaffold: bool = False
    """A start for the user to edit: once edited, it is never replaced or removed."""

    @property
    def text(self) -> str:
        return (
            self.content if isinstance(self.content, str) else self.content.decode(errors="surrogateescape")
        )

    @property
    def data(self) -> bytes:
        """As it lies on the disk."""
        return (
            self.content.encode(errors="surrogateescape") if isinstance(self.content, str) else self.content
        )


@define
class Context:
    """One run of one back end. Nothing reaches the disk if any back end reports an error."""

    backend: str
    ops: tuple[Op, ...]
    options: Mapping[str, Any]
    """Every declared option, checked, with its default where the user gave none."""
    report: Reporter
    """Takes `error`, `warning` and `note`. Raising `SourceError` reports too, and ends the run."""
    requested: frozenset[str] = frozenset()
    """The ops that the user asked for by name."""
    files: dict[str, OutputFile] = field(factory=dict)

    def write(self, path: str, text: str | bytes, *, scaffold: bool = False) -> None:
        """Adds text or bytes as a file, by its path in the back end's folder, with `/` between the parts."""
        if self.files.setdefault(path, file := OutputFile(text, scaffold)) != file:
            self.report.error(None, "name-collision", f"the {self.backend} back end writes {path} twice")

    def skip(self, op: Op, reason: str, span: Span | None = None) -> None:
        """Says that an op is left out: as a warning, or as an error if the user asked for it by name."""
        say = self.report.error if op.name in self.requested else self.report.warning
        say(span or op.span, "unsupported", f"the {self.backend} back end cannot emit `{op.name}`: {reason}")


@frozen(kw_only=True)
class Emitter:
    """A back end. Its name is that of its entry point."""

    api_version: int
    """Write the number that you built against, not `API_VERSION`."""
    summary: str
    emit: Callable[[Context], None]
    options: tuple[Option, ...] = ()
    annotation: tuple[Option, ...] = ()
    """The keys of `@name(…)`."""
    features: frozenset[Feature] = frozenset(Feature)
    constructs: frozenset[Construct] = frozenset()
    functions: frozenset[str] = BASIC_FUNCTIONS
    """The functions and reductions that it prints. It gets any other's definition, or else not the op."""
    reads_bodies: bool = True
    """False if it prints signatures alone, so that nothing in a body keeps an op from it."""
    keeps_order: bool = False
    """True if the order of the input files is part of its interface. If not, it gets them in a fixed one."""
    takes_every_argument: bool = False
    """True if callers pass all arguments by position, as in C, so that any new parameter breaks them."""
