"""The C++ method for a declaration, with the signature of its function in Paddle's API."""

from attrs import field, frozen

from opdsl.api import (
    DType,
    FrameworkType,
    ListType,
    Namer,
    Op,
    Parameter,
    Span,
    Type,
    Verbatim,
    cpp_identifier,
)
from opdsl_emitters.paddle import notation
from opdsl_emitters.paddle.declaration import Declaration

API = "paddle::experimental"
_API_HEADERS = {None: "api.h", "sparse": "sparse_api.h", "strings": "strings_api.h", "fused": "fused_api.h"}
_NAMES_IN_USE = frozenset(
    """
    Tensor Scalar IntArray Place DataType DataLayout CPUPlace GPUPlace paddle phi Instance OperantsManager
    TensorOperantsBase PhiTensorOperants CurrentOperants eager_operants static_operants phi_operants
    Written opdsl_paddle
    """.split()  # noqa: SIM905
)
_CPP_NAMES = {"str": "std::string", "SelectedRows": "Tensor", "Backend": "phi::Backend"}
_BY_REFERENCE = ("Tensor", "Scalar", "IntArray", "Place", "std::")


@frozen
class Argument:
    """A parameter of a method, in C++."""

    type: str
    name: str
    default: str | None = None

    def declared(self, *, with_default: bool) -> str:
        default = f" = {self.default}" if with_default and self.default is not None else ""
        return f"{self.type} {self.name}{default}"


@frozen
class Method:
    """One virtual method of the operants."""

    name: str
    returns: str
    arguments: tuple[Argument, ...]
    phi_call: str
    """The expression that computes it in phi mode."""
    span: Span = field(repr=False)
    doc: str = ""
    api_header: str = "api.h"
    op: Op | None = field(default=None, repr=False)
    phi_setup: tuple[str, ...] = ()
    phi_value: str | None = None
    """If `phi_setup` runs the op's own body, what is returned in place of `phi_call`."""

    @property
    def identifiers(self) -> set[str]:
        """Its name, that of its function in Paddle's API, and those of its arguments."""
        function = self.phi_call.partition("(")[0].rpartition("::")[2]
        return {self.name, function, *(argument.name for argument in self.arguments)}

    @property
    def overload(self) -> str:
        """What tells it from the other methods of its class."""
        return f"{self.name}({', '.join(argument.type for argument in self.arguments)})"

    @property
    def signature(self) -> str:
        return f"{self.returns} {self.overload}"


def method_name(declaration: Declaration) -> str:
    """The sparse and the strings API reuse the dense one's names, and one class holds them all."""
    namespace = _namespace(declaration)
    return f"{namespace}_{declaration.name}" if namespace else declaration.name


def has_inplace_form(declaration: Declaration) -> bool:
    """Whether Paddle's API has `name_` beside `name`."""
    return not declaration.name.endswith("_") and any(result.inplace for result in declaration.results)


def method_for(declaration: Declaration, *, inplace_form: bool = False) -> Method:
    """Raises `UnsupportedError` if there can be none."""
    _require_api_function(declaration)
    suffix = "_" * inplace_form
    function = declaration.name + suffix
    # `complex` is a macro only in C, and one of Paddle's ops.
    if cpp_identifier(function, _NAMES_IN_USE) != function and function != "complex":
        raise notation.UnsupportedError(
            f"C++ or Paddle reserves `{function}`; give it another `@paddle(name = …)`"
        )
    reused = {result.inplace for result in declaration.results if function.endswith("_")}
    arguments = _arguments(declaration, reused)
    qualified = "::".join(filter(None, [API, _namespace(declaration), function]))
    return Method(
        method_name(declaration) + suffix,
        _return_type(declaration, reused),
        arguments,
        f"{qualified}({', '.join(argument.name for argument in arguments)})",
        declaration.op.span,
        declaration.op.doc,
        _API_HEADERS[declaration.family],
        declaration.op,
    )


def _require_api_function(declaration: Declaration) -> None:
    if declaration.is_backward:
        raise notation.UnsupportedError("it is a backward op, and operants are for forward ops")
    is_static_fusion = declaration.family == "fused" and not declaration.annotation.get(
        "support_dygraph_mode"
    )
    if declaration.family == "static" or is_static_fusion:
        raise notation.UnsupportedError(
            "it is only for static graphs, so Paddle's C++ API has no function for it"
        )


def _namespace(declaration: Declaration) -> str | None:
    return declaration.family if declaration.family in ("sparse", "strings") else None


def _arguments(declaration: Declaration, reused: set[str | None]) -> tuple[Argument, ...]:
    parameters = declaration.arguments
    # C++ allows a default only where all later parameters have one.
    last_required = max((i for i, p in enumerate(parameters) if p.default is None), default=-1)
    namer = Namer()
    arguments = []
    for index, parameter in enumerate(parameters):
        held = _value_type(declaration, parameter)
        if parameter.name in reused and parameter.holds_tensors:
            passed = f"{held}&"
        else:
            is_large = parameter.holds_tensors or held.removeprefix("paddle::optional<").startswith(
                _BY_REFERENCE
            )
            passed = f"const {held}&" if is_large else held
        name = namer.fresh(cpp_identifier(parameter.name, _NAMES_IN_USE))
        arguments.append(
            Argument(passed, name, _default(declaration, parameter) if index > last_required else None)
        )
    return tuple(arguments)


def _return_type(declaration: Declaration, reused: set[str | None]) -> str:
    types = []
    for result in declaration.results:
        if result.inplace is not None and result.inplace in reused:
            source = declaration.op.parameter(result.inplace)
            if not source.holds_tensors:
                raise notation.UnsupportedError(f"`{result.name}` reuses `{source.name}`, which is no tensor")
            types.append(f"{_value_type(declaration, source)}&")
        elif not result.intermediate:
            types.append(_cpp_type(declaration.type_of(result)))
    return f"std::tuple<{', '.join(types)}>" if len(types) > 1 else "".join(types) or "void"


def _cpp_type(spelled: str) -> str:
    if spelled.endswith("[]"):
        return f"std::vector<{'phi::Scalar' if spelled == 'Scalar[]' else _cpp_type(spelled[:-2])}>"
    return _CPP_NAMES.get(spelled, spelled.partition("(")[0])


def _value_type(declaration: Declaration, parameter: Parameter) -> str:
    held = _cpp_type(declaration.type_of(parameter))
    return f"paddle::optional<{held}>" if parameter.optional else held


def _default(declaration: Declaration, parameter: Parameter) -> str | None:
    text = declaration.default_of(parameter)
    value = parameter.default
    if text is None or isinstance(value, Verbatim):
        return text
    declared = notation.nearest_type(parameter.declared_type)
    if isinstance(value, tuple) and isinstance(declared, ListType):
        items = zip(value, notation.split_list(text[1:-1]) or (), strict=True)
        text = f"{{{', '.join(_exact(item, spelled, declared.item) for item, spelled in items)}}}"
    else:
        text = _exact(value, text, declared)
    if not parameter.optional:
        return text
    held = _cpp_type(declaration.type_of(parameter))
    return f"{held}{text}" if isinstance(value, tuple) else f"{held}({text})"


def _exact(value: object, text: str, declared: Type) -> str:
    """The YAML's spelling of a value, unless C++ would refuse it or read it as another."""
    if type(value) is int and declared in (notation.TYPES["float"], notation.TYPES["double"]):
        return notation.spell_default(value, declared)
    if type(value) is int and text.endswith("LL") and isinstance(declared, FrameworkType):
        return f"{'uint64_t' if 'U' in text else 'int64_t'}{{{text}}}"  # `Scalar` takes no `long long`.
    # A bare string literal would end at a NUL, and would make a `Scalar` that holds `true`.
    if not isinstance(value, str) or isinstance(value, DType) or not text.startswith('"'):
        return text
    string = f"std::string({text}, {len(value.encode())})" if "\0" in value else f"std::string({text})"
    if declared == notation.TYPES["str"]:
        return string if "\0" in value else text
    return f"Scalar({string})"
