"""Resolves the types of one op's parameters, and collects the axes that they name."""

from collections.abc import Collection

from attrs import evolve

from opdsl import limits
from opdsl.check.faults import wrong_arity
from opdsl.check.modules import DTYPES, Module
from opdsl.diagnostics import fault
from opdsl.model import (
    Axis,
    DType,
    Element,
    Floating,
    FrameworkKind,
    FrameworkType,
    ListType,
    Op,
    Promoted,
    ScalarType,
    Shape,
    TensorType,
    Type,
    TypeVariable,
)
from opdsl.model.types import variables_of
from opdsl.syntax import tree

_FRAMEWORK_KINDS = {kind.value: kind for kind in FrameworkKind}


class TypeResolver:
    """Serves one op."""

    def __init__(self, module: Module, variables: Collection[str]) -> None:
        self.module = module
        self.variables = variables
        self.axes: dict[str, Axis] = {}
        self.extents: list[tuple[str, tree.Expr]] = []
        """Each extent that is stated, with its axis, to be checked once all parameters are known."""

    def type(self, node: tree.Type) -> Type:
        match node:
            case tree.TensorType(_, element, dimensions):
                return TensorType(self.element(element), self.shape(dimensions))
            case tree.Name(_, text) if text in _FRAMEWORK_KINDS and text not in self.variables:
                return FrameworkType(_FRAMEWORK_KINDS[text])
            case tree.TypeCall(_, tree.Name(_, "list" | "scalar") as function, arguments):
                if len(arguments) != 1:
                    raise wrong_arity(function, 1, len(arguments))
                (item,) = arguments
                if function.text == "list":
                    return ListType(self.type(item))
                if not (isinstance(item, tree.Name) and item.text in DTYPES):
                    raise fault(item.span, "bad-type", "`scalar(…)` takes a dtype")
                return FrameworkType(FrameworkKind.SCALAR, DTYPES[item.text])
        return ScalarType(self.element(node))

    def element(self, node: tree.Type) -> Element:
        match node:
            case tree.Name(_, text) if text in self.variables:
                return TypeVariable(text)
            case tree.Name(_, text) if text in DTYPES or text in self.module.types:
                return self.module.dtype(node)
            case tree.Name(_, text) if text not in _FRAMEWORK_KINDS:
                raise self.module.unknown(
                    node, "type", [*DTYPES, *self.module.types, *self.variables, *_FRAMEWORK_KINDS]
                )
            case tree.TypeCall(_, tree.Name(_, "promote" | "floating") as function, arguments):
                arity = 2 if function.text == "promote" else 1
                if len(arguments) != arity:
                    raise wrong_arity(function, arity, len(arguments))
                elements = [self.element(argument) for argument in arguments]
                return Promoted(*elements) if arity == 2 else Floating(*elements)
            case tree.TypeCall(_, tree.Name(_, "like")):
                raise fault(node.span, "bad-type", "`like(…)` stands only as the whole type of a result")
            case tree.TypeCall(_, function) if function.text not in ("list", "scalar"):
                raise self.module.unknown(function, "type", ["promote", "floating", "list", "scalar", "like"])
        raise fault(node.span, "bad-type", "expected a dtype")

    def shape(self, dimensions: tuple[tree.Dimension, ...]) -> Shape | None:
        if len(dimensions) == 1 and isinstance(dimensions[0], tree.AnyShape):
            return None
        leading = bool(dimensions) and isinstance(dimensions[0], tree.Leading)
        seen: set[str] = set()
        named = tuple(self.dimension(node, seen) for node in dimensions[leading:])
        if len(named) > limits.RANK:
            raise fault(dimensions[-1].span, "bad-shape", f"a tensor has at most {limits.RANK} dimensions")
        return Shape(leading, named)

    def dimension(self, node: tree.Dimension, seen: set[str]) -> tuple[str, ...]:
        match node:
            case tree.Axis():
                return (self.axis(node, seen),)
            case tree.Split(_, axes):
                return tuple(self.axis(axis, seen) for axis in axes)
            case tree.Literal(_, value) if type(value) is int and value == 1:
                return ()
            case tree.Literal():
                hint = f"write `n: {node.span.text}`"
                raise fault(node.span, "bad-shape", "a dimension other than 1 needs a name", hint)
            case tree.Leading():
                raise fault(node.span, "bad-shape", "`...` stands only for the leading dimensions")
        raise fault(node.span, "bad-shape", "`*` stands for a whole shape, and so stands alone")

    def axis(self, node: tree.Axis, seen: set[str]) -> str:
        name = node.name.text
        if name in seen:
            raise fault(node.name.span, "bad-shape", f"the axis `{name}` stands twice in this tensor")
        seen.add(name)
        self.axes.setdefault(name, Axis(name, None, node.name.span))
        if node.extent is not None:
            self.extents.append((name, node.extent))
        return name


def with_plain_scalars(op: Op) -> Op:
    """Gives each `scalar` of an op with a body the dtype in which the body gets it."""
    parameters = tuple(
        evolve(each, type=ScalarType(each.type.element or _scalar_element(op)), framework_type=each.type)
        if isinstance(each.type, FrameworkType)
        else each
        for each in op.parameters
    )
    return evolve(op, parameters=parameters)


def _scalar_element(op: Op) -> Element:
    """i64 if no tensor can be a float. Otherwise f32, or f64 in an instance that has an f64 tensor."""
    members = {each.name: set(each.dtypes) for each in op.type_parameters}
    sources: dict[Element, set[DType]] = {}
    for tensor in op.tensors:
        sources |= {each: members[each.name] for each in variables_of(tensor.element)}
        sources |= {tensor.element: {tensor.element}} if isinstance(tensor.element, DType) else {}
    is_floating = any(isinstance(tensor.element, Floating) for tensor in op.tensors)
    if not is_floating and not any(dtype.is_float for dtypes in sources.values() for dtype in dtypes):
        return DType.I64
    wide = [element for element, dtypes in sources.items() if DType.F64 in dtypes]
    if DType.F64 in wide or any(dtype.is_fp8 for element in wide for dtype in sources[element]):
        return DType.F64  # fp8 has no promoted type.
    element: Element = DType.F32
    for each in wide:
        element = Promoted(each, element)
    return element
