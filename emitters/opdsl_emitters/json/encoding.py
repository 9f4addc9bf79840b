"""The model as plain data. Each key is spelled here, so a change to the model leaves the format alone."""

import math
from pathlib import PurePath
from typing import TypeAlias, assert_never

from opdsl.api import (
    Body,
    Constant,
    DType,
    Element,
    Floating,
    FrameworkType,
    Instance,
    ListType,
    Op,
    Parameter,
    Promoted,
    Record,
    ScalarType,
    TensorType,
    Type,
    TypeVariable,
    Verbatim,
    body,
    infer_types,
)

Data: TypeAlias = dict[str, object]


def encode_op(op: Op, *, resolve: bool) -> Data:
    data: Data = {
        "name": op.name,
        "doc": op.doc,
        "location": {"file": PurePath(op.span.source.path).name, "line": op.span.line},
        "type_parameters": [
            {"name": each.name, "doc": each.doc, "dtypes": each.dtypes, "default": each.default}
            for each in op.type_parameters
        ],
        "parameters": list(map(_parameter, op.parameters)),
        "results": list(map(_parameter, op.results)),
        "axes": [{"name": axis.name, "extent": axis.extent} for axis in op.axes],
        "annotations": {
            each.backend: {key: _constant(value) for key, value in op.annotation(each.backend).items()}
            for each in op.annotations
        },
        "body": _body(op.body) if op.body else None,
    }
    if resolve:
        data["instances"] = [_instance(op, instance) for instance in op.instances()]
    return data


def _parameter(parameter: Parameter) -> Data:
    return {
        "name": parameter.name,
        "doc": parameter.doc,
        "type": _type(parameter.type),
        "optional": parameter.optional,
        "mutable": parameter.mutable,
        "default": None if parameter.default is None else _constant(parameter.default),
        "inplace": parameter.inplace,
        "view": parameter.view,
        "intermediate": parameter.intermediate,
        "size": parameter.size,
    }


def _type(declared: Type) -> Data:
    match declared:
        case TensorType(element, shape):
            layout = shape and {"leading": shape.leading, "dimensions": shape.dimensions}
            return {"kind": "tensor", "element": _element(element), "shape": layout}
        case ScalarType(element):
            return {"kind": "scalar", "element": _element(element)}
        case ListType(item):
            return {"kind": "list", "item": _type(item)}
        case FrameworkType(name, dtype):
            return {"kind": "framework", "name": name, "dtype": dtype}
    assert_never(declared)


def _element(element: Element) -> Data:
    match element:
        case DType():
            return {"kind": "dtype", "name": element}
        case TypeVariable(name):
            return {"kind": "variable", "name": name}
        case Promoted(left, right):
            return {"kind": "promote", "left": _element(left), "right": _element(right)}
        case Floating(operand):
            return {"kind": "floating", "operand": _element(operand)}
    assert_never(element)


def _constant(value: Constant) -> Data:
    match value:
        case bool():
            return {"kind": "bool", "value": value}
        case int():
            return {"kind": "int", "value": value}
        case float():
            return {"kind": "float", "value": value if math.isfinite(value) else str(value)}
        case DType():
            return {"kind": "dtype", "value": value}
        case str():
            return {"kind": "string", "value": value}
        case Verbatim(text):
            return {"kind": "verbatim", "value": text}
        case Record(entries):
            return {"kind": "record", "value": {key: _constant(item) for key, item in entries}}
        case tuple():
            return {"kind": "list", "value": list(map(_constant, value))}
    assert_never(value)


def _body(checked: Body) -> Data:
    return {
        "values": [_node(value.node) | {"name": value.name, "axes": value.axes} for value in checked.values],
        "writes": [
            {"tensor": write.tensor, "fixed": dict(write.fixed), "value": write.value}
            for write in checked.writes
        ],
    }


def _node(node: body.Node) -> Data:
    match node:
        case body.Immediate(value):
            return {"kind": "literal", "value": _constant(value)}
        case body.Limit(element, highest):
            return {"kind": "highest" if highest else "lowest", "element": _element(element)}
        case body.Attribute(name):
            return {"kind": "attribute", "parameter": name}
        case body.Present(tensor):
            return {"kind": "present", "tensor": tensor}
        case body.Size(axes):
            return {"kind": "size", "of": axes}
        case body.Index(axis):
            return {"kind": "index", "axis": axis}
        case body.Load(tensor, fixed, gathered):
            return {"kind": "read", "tensor": tensor, "fixed": dict(fixed), "gathered": dict(gathered)}
        case body.Stored(tensor):
            return {"kind": "stored", "tensor": tensor}
        case body.Slice(operand, axis, position):
            return {"kind": "slice", "operand": operand, "axis": axis, "position": position}
        case body.Apply(function, operands):
            return {"kind": "call", "function": function, "operands": operands}
        case body.Cast(operand, element):
            return {"kind": "cast", "operand": operand, "element": _element(element)}
        case body.Reduce(function, operands, axes):
            operand, *others = operands
            more: Data = {"others": others} if others else {}
            return {"kind": "reduce", "function": function, "operand": operand, **more, "over": axes}
        case body.Gather(operand, gathered):
            return {"kind": "gather", "operand": operand, "gathered": dict(gathered)}
        case body.ToBits(operand, element):
            return {"kind": "to_bits", "operand": operand, "element": _element(element)}
        case body.FromBits(operand, element):
            return {"kind": "from_bits", "operand": operand, "element": _element(element)}
        case body.Scan(function, operands, axis):
            return {"kind": "scan", "function": function, "operands": operands, "along": axis}
        case body.TopK(operand, over, along):
            return {"kind": "argtopk", "operand": operand, "over": over, "along": along}
    assert_never(node)


def _instance(op: Op, instance: Instance) -> Data:
    typed = (each for each in op.parameters + op.results if each.has_element)
    return {
        "bindings": dict(instance),
        "dtypes": {each.name: instance.resolve(each.element) for each in typed},
        "values": [
            {
                "result": typing.result,
                "operands": typing.operands,
                "constant": None if typing.constant is None else _constant(typing.constant),
            }
            for typing in (infer_types(op, instance) if op.body else ())
        ],
    }
