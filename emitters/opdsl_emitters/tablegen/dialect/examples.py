"""The lit tests: a valid use of each op, and uses that its verifier must reject."""

from collections.abc import Iterator, Mapping

from attrs import evolve, frozen

from opdsl.api import (
    Constant,
    DType,
    FrameworkKind,
    FrameworkType,
    Instance,
    ListType,
    Parameter,
    ScalarType,
    Shape,
    ShapeError,
    TensorType,
    Type,
    TypeVariable,
    full_shape,
    solve_shapes,
)
from opdsl_emitters.tablegen.dialect.attributes import spell_attribute
from opdsl_emitters.tablegen.dialect.definitions import Definition, is_variadic
from opdsl_emitters.tablegen.dialect.elements import BUILTIN_TYPES

_TRIED_EXTENTS = (4, 64, 1, 4096)
"""A computed extent may be negative for some."""


@frozen
class _Use:
    """An op with every tensor present."""

    definition: Definition
    shapes: Mapping[str, tuple[int, ...]]
    elements: Mapping[str, str]
    attributes: tuple[str, ...]

    def tensor_type(self, tensor: Parameter) -> str:
        return (
            f"tensor<{''.join(f'{size}x' for size in self.shapes[tensor.name])}{self.elements[tensor.name]}>"
        )

    def function(self, dialect: str, check: str) -> str:
        op, names = self.definition.op, self.definition.names
        values = {each.name: f"%{names[each.name]}" for each in op.inputs}
        operands = ", ".join(values[each.name] for each in op.inputs if not is_variadic(each))
        named = [f"{names[each.name]}({values[each.name]})" for each in op.inputs if is_variadic(each)]
        attributes = f"{{{', '.join(self.attributes)}}}" * bool(self.attributes)
        count = len(self.definition.results)
        results = ", ".join(map(self.tensor_type, self.definition.results))
        words = [f"%0:{count} =" * bool(count), f"{dialect}.{op.name}", operands, *named, attributes]
        arguments = ", ".join(f"{values[each.name]}: {self.tensor_type(each)}" for each in op.inputs)
        inputs = ", ".join(map(self.tensor_type, op.inputs))
        returned = ", ".join(f"%0#{number}" for number in range(count))
        return "\n".join(
            [
                f"func.func @{op.name}({arguments}) -> ({results}) {{",
                f"  // {check}",
                f"  {' '.join(filter(None, words))} : ({inputs}) -> ({results})",
                f"  return {returned} : {results}" if count else "  return",
                "}\n",
            ]
        )


def valid_use(definition: Definition, dialect: str) -> str | None:
    """None if no simple choice of sizes suits the op's computed extents."""
    use, name = _find_use(definition), definition.op.name
    if use is None:
        return None
    lowered = f"// LOWERED-LABEL: @{name}(\n// LOWERED{'-NOT' * bool(definition.op.body)}: {dialect}.{name}\n"
    return f"// CHECK-LABEL: @{name}(\n{lowered}{use.function(dialect, f'CHECK: {dialect}.{name}')}"


def invalid_uses(definition: Definition, dialect: str) -> Iterator[str]:
    """One for each kind of check that the op has."""
    if (use := _find_use(definition)) is None:
        return
    for kind in (_wrong_elements, _wrong_ranks, _wrong_sizes):
        for wrong, message in kind(use):
            yield wrong.function(dialect, f"expected-error @+1 {{{{{message}}}}}")
            break


def _wrong_elements(use: _Use) -> Iterator[tuple[_Use, str]]:
    definition = use.definition
    typed = [(each, element) for each in definition.tensors if (element := definition.element_of(each))]
    seen = set()
    for tensor, element in typed:
        others = {BUILTIN_TYPES[each] for each in definition.instances.dtypes(element)}
        others.remove(use.elements[tensor.name])
        if isinstance(element, TypeVariable) and element in seen and others:
            message = f"`{definition.names[tensor.name]}` is of {min(others)}, and must be of"
            yield evolve(use, elements={**use.elements, tensor.name: min(others)}), message
        seen.add(element)
    for tensor, _ in typed:
        yield evolve(use, elements={**use.elements, tensor.name: "i7"}), "must be"


def _wrong_ranks(use: _Use) -> Iterator[tuple[_Use, str]]:
    for tensor in filter(use.definition.has_shape, use.definition.tensors):
        rank = len(tensor.shape.dimensions) + (-1 if tensor.shape.leading else 1)
        if rank >= 0:
            yield evolve(use, shapes={**use.shapes, tensor.name: (1,) * rank}), "its rank must be"


def _wrong_sizes(use: _Use) -> Iterator[tuple[_Use, str]]:
    """Lengthens a dimension whose extents are all constant, or shown by an earlier one."""
    op = use.definition.op
    known = {axis.name for axis in op.axes if isinstance(axis.extent, int)}
    for tensor in filter(use.definition.has_shape, use.definition.tensors):
        for place, axes in enumerate(tensor.shape.dimensions, -len(tensor.shape.dimensions)):
            if known.issuperset(axes):
                shape = list(use.shapes[tensor.name])
                shape[place] += 1
                yield evolve(use, shapes={**use.shapes, tensor.name: tuple(shape)}), "which does not fit"
            known.update(axes if len(axes) == 1 else ())


def _find_use(definition: Definition) -> _Use | None:
    op, instance = definition.op, definition.instances.all[0]
    extents = _find_extents(definition)
    if extents is None:
        return None
    shapes = {
        each.name: full_shape(each, (2,), extents) if definition.has_shape(each) else (2,)
        for each in definition.tensors
    }
    elements = {
        each.name: BUILTIN_TYPES.get(instance.resolve(each.element), "f32") for each in definition.tensors
    }
    values = {each.name: _concrete(each.type, instance) for each in op.attributes if _is_given(each)}
    attributes = {name: spell_attribute(_some_value(kind), kind) for name, kind in values.items()}
    attributes |= {each.name: BUILTIN_TYPES[instance[each.name]] for each in definition.type_attributes}
    spelled = [f"{definition.names[name]} = {text}" for name, text in attributes.items()]
    if sum(map(is_variadic, definition.results)) > 1:
        spelled.append(f"resultSegmentSizes = array<i32: {', '.join('1' * len(definition.results))}>")
    return _Use(definition, shapes, elements, tuple(spelled))


def _find_extents(definition: Definition) -> dict[str, int] | None:
    """Gives the solver a tensor for each free axis, from which it computes the others."""
    op = definition.op
    shapes = [Shape(False, ((axis.name,),)) for axis in op.axes if axis.extent is None]
    probes = [Parameter(str(shape), TensorType(DType.F32, shape), op.span) for shape in shapes]
    probes.append(Parameter("[...]", TensorType(DType.F32, Shape(True, ())), op.span))
    probed = evolve(op, parameters=(*probes, *op.attributes), results=(), body=None)
    attributes = {each.name: each.default if isinstance(each.default, int) else 2 for each in op.attributes}
    for extent in _TRIED_EXTENTS:
        sizes = {probe.name: (2 if probe.shape.leading else extent,) for probe in probes}
        try:
            return solve_shapes(probed, sizes, attributes)[1]
        except ShapeError:
            continue
    return None


def _is_given(attribute: Parameter) -> bool:
    return not isinstance(attribute.default, int | float | str | tuple)


def _concrete(declared: Type, instance: Instance) -> Type:
    return ScalarType(instance.resolve(declared.element)) if isinstance(declared, ScalarType) else declared


def _some_value(declared: Type) -> Constant:
    match declared:
        case ListType() | FrameworkType(FrameworkKind.INT_ARRAY):
            return ()
        case FrameworkType(FrameworkKind.DTYPE):
            return DType.F32
        case FrameworkType(FrameworkKind.PLACE | FrameworkKind.LAYOUT) | ScalarType(DType.STR):
            return "text"
    return 2
