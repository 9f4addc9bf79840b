"""The format of model.json. Each key is spelled here, so a change to the model leaves the format alone."""

import math
from collections.abc import Mapping
from operator import attrgetter
from pathlib import PurePath
from typing import NamedTuple, assert_never

from opdsl.api import (
    FUNCTIONS,
    REDUCTIONS,
    SCANS,
    DType,
    Floating,
    Formula,
    FrameworkKind,
    FrameworkType,
    Instance,
    ListType,
    Op,
    Promoted,
    Record,
    ScalarType,
    TensorType,
    TypeVariable,
    Typing,
    Verbatim,
    body,
    infer_types,
)
from opdsl_emitters.json.formats import (
    FLAG,
    INTEGER,
    TEXT,
    Data,
    Definitions,
    Format,
    by_name,
    list_of,
    nullable,
    one_of,
    record,
    union,
)

VERSION = 1
"""Rises when a key goes or changes its meaning. New keys and new kinds leave it as it is."""

_DEFINITIONS = Definitions()
OP, PARAMETER, TYPE, ELEMENT, DTYPE, CONSTANT, EXTENT, VALUE, ID = map(
    _DEFINITIONS.reference,
    ("op", "parameter", "type", "element", "dtype", "constant", "extent", "value", "value_id"),
)
AXES = list_of(TEXT).about("Names of axes; `...` stands for all leading dimensions.")
FIXED = by_name(INTEGER).about("The position on each axis that is fixed.")
POSITIONS = by_name(ID).about("The value that gives the position on each of these axes.")


def _itself(value: object) -> object:
    return value


def _by_class(kinds: Mapping[type, tuple[str, Mapping[str, Format]]]) -> Format:
    return union(lambda value: kinds[type(value)][0], dict(kinds.values()))


_ELEMENT = _by_class(
    {
        DType: ("dtype", {"name": DTYPE.of(_itself)}),
        TypeVariable: ("variable", {"name": TEXT}),
        Promoted: ("promote", {"left": ELEMENT, "right": ELEMENT}),
        Floating: ("floating", {"operand": ELEMENT}),
    }
)
_SHAPE = record(
    {
        "leading": FLAG.about("Whether the shape starts with `...`."),
        "dimensions": list_of(list_of(TEXT)).about(
            "Each lists its axes, outermost first; none means extent 1."
        ),
    }
)
_TYPE = _by_class(
    {
        TensorType: ("tensor", {"element": ELEMENT, "shape": nullable(_SHAPE).about("Null for `[*]`.")}),
        ScalarType: ("scalar", {"element": ELEMENT}),
        ListType: ("list", {"item": TYPE}),
        FrameworkType: (
            "framework",
            {"name": one_of(FrameworkKind).of("kind"), "dtype": nullable(DTYPE).of("element")},
        ),
    }
)
_FLOAT = Format(
    {"anyOf": [{"type": "number"}, {"enum": ["inf", "-inf", "nan"]}]},
    lambda number: number if math.isfinite(number) else str(number),
)
_CONSTANT = _by_class(
    {
        bool: ("bool", {"value": FLAG.of(_itself)}),
        int: ("int", {"value": INTEGER.of(_itself)}),
        float: ("float", {"value": _FLOAT.of(_itself)}),
        DType: ("dtype", {"value": DTYPE.of(_itself)}),
        str: ("string", {"value": TEXT.of(_itself)}),
        Verbatim: ("verbatim", {"value": TEXT.of("text")}),
        Record: ("record", {"value": by_name(CONSTANT).of("entries")}),
        tuple: ("list", {"value": list_of(CONSTANT).of(_itself)}),
    }
)
_COMPUTED_EXTENT = _by_class(
    {
        body.Size: ("size", {"of": AXES}),
        Formula: ("formula", {"function": one_of(FUNCTIONS), "operands": list_of(EXTENT)}),
    }
)
_EXTENT = Format(
    {"anyOf": [INTEGER.schema, TEXT.schema, _COMPUTED_EXTENT.schema]},
    lambda extent: extent if isinstance(extent, int | str) else _COMPUTED_EXTENT.encode(extent),
).about("A constant, an attribute's name, a product of other extents, or a formula in exact integers.")


def _kind_of(node: body.Node) -> str:
    match node:
        case body.Immediate():
            return "literal"
        case body.Limit(_, highest):
            return "highest" if highest else "lowest"
        case body.Load():
            return "read"
        case body.Apply():
            return "call"
        case body.ToBits():
            return "to_bits"
        case body.FromBits():
            return "from_bits"
        case body.TopK():
            return "argtopk"
        case body.Attribute() | body.Present() | body.Size() | body.Index() | body.Stored() | body.Slice():
            return type(node).__name__.lower()
        case body.Gather() | body.Cast() | body.Reduce() | body.Scan():
            return type(node).__name__.lower()
    assert_never(node)


_NODES: dict[str, dict[str, Format]] = {
    "literal": {"value": CONSTANT},
    "highest": {"element": ELEMENT},
    "lowest": {"element": ELEMENT},
    "attribute": {"parameter": TEXT},
    "present": {"tensor": TEXT},
    "size": {"of": AXES},
    "index": {"axis": TEXT},
    "read": {
        "tensor": TEXT.about("Read as on entry; 0 where it is absent or a subscript is out of range."),
        "fixed": FIXED,
        "gathered": POSITIONS,
    },
    "stored": {"tensor": TEXT.about("A result or a local target, after all of its writes.")},
    "slice": {"operand": ID, "axis": TEXT, "position": INTEGER},
    "gather": {"operand": ID, "gathered": POSITIONS},
    "call": {"function": one_of(FUNCTIONS), "operands": list_of(ID)},
    "cast": {"operand": ID, "element": ELEMENT.of("to")},
    "to_bits": {"operand": ID, "element": ELEMENT.of("of")},
    "from_bits": {"operand": ID, "element": ELEMENT.of("of")},
    "reduce": {
        "function": one_of(REDUCTIONS),
        "operand": ID.of(lambda node: node.operands[0]),
        "others": list_of(ID).about("The weights and the total of a `cutoff`.").of(lambda n: n.operands[1:]),
        "over": AXES,
    },
    "scan": {"function": one_of(SCANS), "operands": list_of(ID), "along": TEXT},
    "argtopk": {"operand": ID, "over": AXES, "along": TEXT},
}


def _of_node(key: str, field: Format) -> Format:
    get = field.getter or attrgetter(key)
    return field.of(lambda value: get(value.node))


_VALUE = union(
    lambda value: _kind_of(value.node),
    {
        kind: {key: _of_node(key, field) for key, field in fields.items()}
        | {"name": nullable(TEXT).about("The `let` that names it."), "axes": AXES}
        for kind, fields in _NODES.items()
    },
)
_WRITE = record(
    {
        "tensor": TEXT,
        "fixed": FIXED,
        "value": ID,
        "scattered": POSITIONS,
        "adds": FLAG.about("Whether it is `+=`."),
    }
)
_BODY = record(
    {
        "values": list_of(VALUE).about("Helpers are expanded, and operands come before their uses."),
        "writes": list_of(_WRITE).about("In the order of their statements."),
        "locals": list_of(record({"name": TEXT, "type": TYPE})).about("The targets that `zeros` declares."),
    }
)
_PARAMETER = record(
    {
        "name": TEXT,
        "doc": TEXT,
        "type": TYPE,
        "optional": FLAG,
        "mutable": FLAG,
        "default": nullable(CONSTANT),
        "inplace": nullable(TEXT),
        "view": nullable(TEXT),
        "intermediate": FLAG,
        "size": nullable(TEXT),
        "like": nullable(TEXT).about("The input whose actual shape and presence this result has."),
        "framework_type": nullable(TYPE).about("The `scalar` that an op with a body declares."),
    }
)
_TYPING = record(
    {
        "result": DTYPE,
        "operands": list_of(DTYPE).about("What each operand is cast to."),
        "constant": nullable(CONSTANT).about(
            "Its value, if it is made of literals and dtype limits alone. Take this, rounded to `result`."
        ),
    }
)


class _Resolved(NamedTuple):
    bindings: Mapping[str, DType]
    dtypes: Mapping[str, DType]
    values: tuple[Typing, ...]


def _resolved(op: Op, instance: Instance) -> _Resolved:
    typed = op.parameters + op.results + (op.body.locals if op.body else ())
    dtypes = {each.name: instance.resolve(each.element) for each in typed if each.has_element}
    return _Resolved(instance, dtypes, infer_types(op, instance) if op.body else ())


_INSTANCE = record(
    {
        "bindings": by_name(DTYPE).about("By type parameter."),
        "dtypes": by_name(DTYPE).about("By parameter, result and local target."),
        "values": list_of(_TYPING).about("The compute types of each of the body's values."),
    }
)
_INSTANCES = list_of(_INSTANCE).about("Only with the option `resolve`.")
_LOCATION = record(
    {
        "file": TEXT.about("The file's name, without its folder.").of(
            lambda at: PurePath(at.source.path).name
        ),
        "line": INTEGER,
    }
)
_AXIS = record(
    {
        "name": TEXT,
        "extent": nullable(EXTENT).about("Null if the tensors give it."),
        "local": FLAG.about("Whether the body declares it.").of("is_local"),
    }
)
_OP = record(
    {
        "name": TEXT,
        "doc": TEXT,
        "location": _LOCATION.of("span"),
        "type_parameters": list_of(
            record({"name": TEXT, "doc": TEXT, "dtypes": list_of(DTYPE), "default": nullable(DTYPE)})
        ),
        "parameters": list_of(PARAMETER),
        "results": list_of(PARAMETER),
        "axes": list_of(_AXIS),
        "annotations": by_name(by_name(CONSTANT))
        .about("By back end, and then by key.")
        .of(lambda op: {each.backend: op.annotation(each.backend) for each in op.annotations}),
        "body": nullable(_BODY),
    },
    optional={"instances": _INSTANCES},
)
_DEFINITIONS.update(
    op=_OP,
    parameter=_PARAMETER,
    type=_TYPE,
    element=_ELEMENT,
    dtype=one_of(DType),
    constant=_CONSTANT,
    extent=_EXTENT,
    value=_VALUE,
    value_id=Format({"type": "integer", "minimum": 0}).about("A position in the body's values."),
)

SCHEMA: Data = {
    "$schema": "https://json-schema.org/draft/2020-12/schema",
    "title": f"opdsl model, version {VERSION}",
    **record({"$schema": TEXT, "version": Format({"const": VERSION}), "ops": list_of(OP)}).schema,
    "$defs": {name: each.schema for name, each in _DEFINITIONS.items()},
}


def encode_op(op: Op, *, resolve: bool) -> Data:
    data: Data = OP.encode(op)
    if resolve:
        data["instances"] = _INSTANCES.encode(_resolved(op, instance) for instance in op.instances())
    return data
