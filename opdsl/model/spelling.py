"""The model as `.opdsl` text."""

import json

from attrs import evolve

from opdsl.model.body import Size
from opdsl.model.dtypes import DType
from opdsl.model.functions import FUNCTIONS
from opdsl.model.ops import Extent, Formula, Op, Parameter, TypeParameter
from opdsl.model.types import Constant, ListType, Record, TensorType, Type, Verbatim
from opdsl_grammar import RESERVED


def spell_constant(value: Constant) -> str:
    """A default or the value of an annotation, as text that reads back as the same value."""
    match value:
        case DType():
            return value.value
        case bool() | str():
            return json.dumps(value, ensure_ascii=False)
        case Verbatim(text):
            return f"verbatim({spell_constant(text)})"
        case Record(entries):
            pairs = [f"{_key(key)} = {spell_constant(entry)}" for key, entry in entries]
            return f"{{{', '.join(pairs)}}}"
        case tuple():
            return f"[{', '.join(map(spell_constant, value))}]"
    return repr(value)


def spell_extent(extent: Extent) -> str:
    """Prints an extent, with no more parentheses than it needs."""
    if isinstance(extent, Size):
        return f"size({extent.of[0]})" if len(extent.of) == 1 else f"size(({', '.join(extent.of)}))"
    if not isinstance(extent, Formula):
        return str(extent)
    if extent.shorthand:
        return extent.shorthand
    left, right = map(spell_extent, extent.operands)
    if not (operator := FUNCTIONS[extent.function].operator):
        return f"{extent.function}({left}, {right})"
    if _binding(extent.operands[0]) < _binding(extent):
        left = f"({left})"
    if _binding(extent.operands[1]) <= _binding(extent):
        right = f"({right})"
    return f"{left} {operator} {right}"


def _binding(extent: Extent) -> int:
    if not isinstance(extent, Formula) or extent.shorthand or extent.function in ("min", "max"):
        return 2
    return 0 if extent.function in ("add", "subtract") else 1


def spell_signature(op: Op) -> str:
    """An op's declaration on one line, without its doc comments, annotations and body."""
    extents = {axis.name: axis.extent for axis in op.axes if axis.extent is not None}
    variables = ", ".join(map(spell_type_parameter, op.type_parameters))
    parameters = ", ".join([spell_parameter(parameter, extents) for parameter in op.parameters])
    results = ", ".join([spell_parameter(result, extents) for result in op.results])
    return f"op {op.name}{variables and f'<{variables}>'}({parameters}){results and f' -> ({results})'}"


def spell_type_parameter(variable: TypeParameter) -> str:
    default = f" = {variable.default}" if variable.default else ""
    return f"{variable.name}: {' | '.join(variable.dtypes)}{default}"


def spell_parameter(parameter: Parameter, extents: dict[str, Extent]) -> str:
    """Takes from `extents` those that it states, so that each stands once in a signature."""
    declared = (
        f"like({parameter.like})"
        if parameter.like
        else _type(parameter.declared_type, extents) + "?" * parameter.optional
    )
    words = [
        parameter.mutable and "mut",
        f"{parameter.name}: {declared}",
        parameter.inplace and f"inplace({parameter.inplace})",
        parameter.view and f"view({parameter.view})",
        parameter.intermediate and "intermediate",
        parameter.size is not None and f"size({spell_constant(parameter.size)})",
        parameter.default is not None and f"= {spell_constant(parameter.default)}",
    ]
    return " ".join(word for word in words if word)


def _key(key: str) -> str:
    return key if key.isascii() and key.isidentifier() and key not in RESERVED else spell_constant(key)


def _type(declared: Type, extents: dict[str, Extent]) -> str:
    if isinstance(declared, ListType):
        return f"list({_type(declared.item, extents)})"
    if not isinstance(declared, TensorType) or declared.shape is None:
        return str(declared)
    dimensions = tuple(
        tuple(f"{axis}: {spell_extent(extents.pop(axis))}" if axis in extents else axis for axis in axes)
        for axes in declared.shape.dimensions
    )
    return f"{declared.element}{evolve(declared.shape, dimensions=dimensions)}"
