"""The JSON Schema of model.json."""

from collections.abc import Iterable

from opdsl.api import FUNCTIONS, REDUCTIONS, DType, FrameworkKind
from opdsl_emitters.json.encoding import Data

VERSION = 1
"""Rises when a key goes or changes its meaning. New keys and new kinds leave it as it is."""
SCHEMA_FILE = "model.schema.json"

TEXT: Data = {"type": "string"}
FLAG: Data = {"type": "boolean"}
INTEGER: Data = {"type": "integer"}


def _ref(name: str) -> Data:
    return {"$ref": f"#/$defs/{name}"}


def _about(description: str, schema: Data) -> Data:
    return {"description": description} | schema


def _one_of(words: Iterable[str]) -> Data:
    return {"enum": list(words)}


def _nullable(*schemas: Data) -> Data:
    return {"anyOf": [*schemas, {"type": "null"}]}


def _list(item: Data) -> Data:
    return {"type": "array", "items": item}


def _by_name(value: Data) -> Data:
    return {"type": "object", "additionalProperties": value}


def _object(required: dict[str, Data], **optional: Data) -> Data:
    properties = required | optional
    return {
        "type": "object",
        "properties": properties,
        "required": [*required],
        "additionalProperties": False,
    }


def _union(variants: dict[str, dict[str, Data]], **shared: Data) -> Data:
    tagged = (_object({"kind": {"const": kind}, **keys, **shared}) for kind, keys in variants.items())
    return {"oneOf": list(tagged)}


DTYPE, ELEMENT, TYPE, CONSTANT, ID = map(_ref, ("dtype", "element", "type", "constant", "value_id"))
AXES = _about("Names of axes; `...` stands for all leading dimensions.", _list(TEXT))
FIXED = _about("The position on each axis that is fixed.", _by_name(INTEGER))

_ELEMENT = _union(
    {
        "dtype": {"name": DTYPE},
        "variable": {"name": TEXT},
        "promote": {"left": ELEMENT, "right": ELEMENT},
        "floating": {"operand": ELEMENT},
    }
)
_SHAPE = _object(
    {
        "leading": _about("Whether the shape starts with `...`.", FLAG),
        "dimensions": _about(
            "Each lists its axes, outermost first; none means extent 1.", _list(_list(TEXT))
        ),
    }
)
_TYPE = _union(
    {
        "tensor": {"element": ELEMENT, "shape": _about("Null for `[*]`.", _nullable(_SHAPE))},
        "scalar": {"element": ELEMENT},
        "list": {"item": TYPE},
        "framework": {"name": _one_of(FrameworkKind), "dtype": _nullable(DTYPE)},
    }
)
_CONSTANT = _union(
    {
        "bool": {"value": FLAG},
        "int": {"value": INTEGER},
        "float": {"value": {"anyOf": [{"type": "number"}, _one_of(["inf", "-inf", "nan"])]}},
        "dtype": {"value": DTYPE},
        "string": {"value": TEXT},
        "verbatim": {"value": TEXT},
        "record": {"value": _by_name(CONSTANT)},
        "list": {"value": _list(CONSTANT)},
    }
)
_VALUE = _union(
    {
        "literal": {"value": CONSTANT},
        "highest": {"element": ELEMENT},
        "lowest": {"element": ELEMENT},
        "attribute": {"parameter": TEXT},
        "present": {"tensor": TEXT},
        "size": {"of": AXES},
        "index": {"axis": TEXT},
        "read": {
            "tensor": _about("Read as on entry; 0 where it is absent or a subscript is out of range.", TEXT),
            "fixed": FIXED,
            "gathered": _about("The value that indexes each gathered axis.", _by_name(ID)),
        },
        "stored": {"tensor": _about("A result, as written and rounded.", TEXT)},
        "slice": {"operand": ID, "axis": TEXT, "position": INTEGER},
        "call": {"function": _one_of(FUNCTIONS), "operands": _list(ID)},
        "cast": {"operand": ID, "element": ELEMENT},
        "reduce": {"function": _one_of(REDUCTIONS), "operand": ID, "over": AXES},
    },
    name=_about("The `let` that names it.", _nullable(TEXT)),
    axes=AXES,
)
_BODY = _object(
    {
        "values": _about("Helpers are expanded, and operands come before their uses.", _list(_ref("value"))),
        "writes": _list(_object({"tensor": TEXT, "fixed": FIXED, "value": ID})),
    }
)
_PARAMETER = _object(
    {
        "name": TEXT,
        "doc": TEXT,
        "type": TYPE,
        "optional": FLAG,
        "mutable": FLAG,
        "default": _nullable(CONSTANT),
        "inplace": _nullable(TEXT),
        "view": _nullable(TEXT),
        "intermediate": FLAG,
        "size": _nullable(TEXT),
    }
)
_TYPING = _object(
    {
        "result": DTYPE,
        "operands": _about("What each operand is cast to.", _list(DTYPE)),
        "constant": _about(
            "Its value, if it is made of literals and dtype limits alone. Take this, rounded to `result`.",
            _nullable(CONSTANT),
        ),
    }
)
_INSTANCE = _object(
    {
        "bindings": _about("By type parameter.", _by_name(DTYPE)),
        "dtypes": _about("By parameter and result.", _by_name(DTYPE)),
        "values": _about("The compute types of each of the body's values.", _list(_TYPING)),
    }
)
_TYPE_PARAMETER = _object({"name": TEXT, "doc": TEXT, "dtypes": _list(DTYPE), "default": _nullable(DTYPE)})
_EXTENT = _about("A constant, an attribute's name, or null if the tensors give it.", _nullable(INTEGER, TEXT))
_OP = _object(
    {
        "name": TEXT,
        "doc": TEXT,
        "location": _object({"file": _about("The file's name, without its folder.", TEXT), "line": INTEGER}),
        "type_parameters": _list(_TYPE_PARAMETER),
        "parameters": _list(_ref("parameter")),
        "results": _list(_ref("parameter")),
        "axes": _list(_object({"name": TEXT, "extent": _EXTENT})),
        "annotations": _about("By back end, and then by key.", _by_name(_by_name(CONSTANT))),
        "body": _nullable(_BODY),
    },
    instances=_about("Only with the option `resolve`.", _list(_INSTANCE)),
)

SCHEMA: Data = {
    "$schema": "https://json-schema.org/draft/2020-12/schema",
    "title": f"opdsl model, version {VERSION}",
    **_object({"$schema": TEXT, "version": {"const": VERSION}, "ops": _list(_ref("op"))}),
    "$defs": {
        "op": _OP,
        "parameter": _PARAMETER,
        "type": _TYPE,
        "element": _ELEMENT,
        "dtype": _one_of(DType),
        "constant": _CONSTANT,
        "value": _VALUE,
        "value_id": _about("A position in the body's values.", {"type": "integer", "minimum": 0}),
    },
}
