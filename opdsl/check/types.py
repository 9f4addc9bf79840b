"""Resolves the types of one op's parameters, and collects the axes that they name."""

from collections.abc import Collection

from opdsl import limits
from opdsl.check.faults import wrong_arity
from opdsl.check.modules import DTYPES, Module
from opdsl.diagnostics import fault
from opdsl.model import (
    Axis,
    Element,
    Floating,
    FrameworkKind,
    FrameworkType,
    ListType,
    Promoted,
    ScalarType,
    Shape,
    TensorType,
    Type,
    TypeVariable,
)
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
