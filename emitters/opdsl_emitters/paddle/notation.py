"""How Paddle's YAML spells types, defaults and marks. The importer reads by the same rules."""

import math
import re
import sys

from opdsl.api import (
    Constant,
    DType,
    FrameworkKind,
    FrameworkType,
    ListType,
    ScalarType,
    TensorType,
    Type,
    Verbatim,
    c_string,
    spell_constant,
)


class UnsupportedError(Exception):
    """Paddle has no spelling for something. The message ends the sentence "cannot emit this op: …"."""


TENSOR = TensorType(DType.ANY, None)
STRING_TENSOR = TensorType(DType.STR, None)
SCALAR = FrameworkType(FrameworkKind.SCALAR)
_NUMBERS = {"int": DType.I32, "int64_t": DType.I64, "float": DType.F32, "double": DType.F64}
_ITEMS: dict[str, Type] = {
    **{name: ScalarType(dtype) for name, dtype in _NUMBERS.items()},
    "bool": ScalarType(DType.BOOL),
    "str": ScalarType(DType.STR),
    "Scalar": SCALAR,
    "Tensor": TENSOR,
}
TYPES: dict[str, Type] = {
    **_ITEMS,
    **{f"{name}[]": ListType(item) for name, item in _ITEMS.items()},
    **{f"Scalar({name})": FrameworkType(FrameworkKind.SCALAR, dtype) for name, dtype in _NUMBERS.items()},
    "size_t": ScalarType(DType.U64),
    "IntArray": FrameworkType(FrameworkKind.INT_ARRAY),
    "DataType": FrameworkType(FrameworkKind.DTYPE),
    "DataLayout": FrameworkType(FrameworkKind.LAYOUT),
    "Place": FrameworkType(FrameworkKind.PLACE),
    # Second names, which come last so that the first ones are canonical.
    "int32_t": ScalarType(DType.I32),
    "long": ScalarType(DType.I64),
    "SelectedRows": TENSOR,
    "Backend": FrameworkType(FrameworkKind.PLACE),
}
_TYPE_NAMES = {declared: name for name, declared in reversed(TYPES.items())}

_DATA_TYPES = {
    DType.UNDEFINED: "UNDEFINED",
    DType.BOOL: "BOOL",
    DType.STR: "PSTRING",
    DType.BF16: "BFLOAT16",
    DType.F8E4M3FN: "FLOAT8_E4M3FN",
    DType.F8E5M2: "FLOAT8_E5M2",
    **{DType(f"i{bits}"): f"INT{bits}" for bits in (8, 16, 32, 64)},
    **{DType(f"u{bits}"): f"UINT{bits}" for bits in (8, 16, 32, 64)},
    **{DType(f"f{bits}"): f"FLOAT{bits}" for bits in (16, 32, 64)},
    **{DType(f"c{bits}"): f"COMPLEX{bits}" for bits in (64, 128)},
}
_LAYOUTS = "ANY NCHW NHWC NCDHW NDHWC ONEDNN SPARSE_COO SPARSE_CSR STRIDED UNDEFINED ALL_LAYOUT"
_ENUMERATIONS: dict[Type, dict[Constant, str]] = {
    TYPES["DataType"]: {dtype: f"DataType::{name}" for dtype, name in _DATA_TYPES.items()},
    TYPES["DataLayout"]: {name: f"DataLayout::{name}" for name in _LAYOUTS.split()},
    TYPES["Place"]: {"cpu": "CPUPlace()", "gpu": "GPUPlace()"},
}

_STRING = r'"(?:[^"\\]|\\.)*+"'
_TOKEN = re.compile(rf"{_STRING}|[^\w\s]|\w+", re.DOTALL)
_INTEGER = re.compile(r"(-?(?:0|[1-9][0-9]{0,19}))(?:U?LL?)?")
_FLOAT = re.compile(r"(-?(?:[0-9]+\.[0-9]*|\.[0-9]+|[0-9]+(?=[eE]))(?:[eE][+-]?[0-9]+)?)(f?)")
_PLAIN_STRING = re.compile(r'"(?:[^"\\]|\\["\\nt?]|\\[0-3][0-7]{2})*+"')
_CLOSERS = {"(": ")", "[": "]", "{": "}"}
MARK = re.compile(r"(\w+)(?:\s*->\s*(\w+))?")
"""One item of `optional` or `intermediate`, or one pair of `inplace` or `view`."""


def tokens(text: str) -> list[str]:
    """Two spellings with the same tokens differ only in spacing."""
    return _TOKEN.findall(text)


def split_list(text: str) -> list[str] | None:
    """The parts between the commas outside brackets and strings; None if the brackets do not match."""
    parts, expected, start = [], [], 0
    for token in _TOKEN.finditer(text):
        if token[0] in _CLOSERS:
            expected.append(_CLOSERS[token[0]])
        elif token[0] in (")", "]", "}", '"') and (not expected or expected.pop() != token[0]):
            return None
        elif token[0] == "," and not expected:
            parts.append(text[start : token.start()].strip())
            start = token.end()
    if expected:
        return None
    return [*parts, text[start:].strip()] if text.strip() else []


def nearest_type(declared: Type) -> Type:
    """The type that stands for this one in Paddle: itself, or the narrowest that holds all its values."""
    match declared:
        case TensorType():
            return TENSOR
        case ListType(item):
            return ListType(nearest_type(item))
        case _ if declared in _TYPE_NAMES:
            return declared
        case ScalarType(DType() as dtype) if dtype.is_integer:
            return ScalarType(DType.I32 if dtype.size < 4 else DType.I64)
        case ScalarType(DType() as dtype) if dtype.is_float:
            return ScalarType(DType.F32)
    return SCALAR


def spell_type(declared: Type) -> str:
    if (name := _TYPE_NAMES.get(nearest_type(declared))) is None:
        raise UnsupportedError(f"Paddle has no type for `{declared}`")
    return name


def _item_type(declared: Type) -> Type | None:
    if declared == TYPES["IntArray"]:
        return TYPES["int64_t"]
    return declared.item if isinstance(declared, ListType) else None


def spell_default(value: Constant, declared: Type) -> str:
    """The canonical spelling, which is C++, of a default of one of `TYPES`."""
    match value:
        case Verbatim(text):
            return text
        case tuple() if item := _item_type(declared):
            return f"{{{', '.join(spell_default(each, item) for each in value)}}}"
        case str() if declared in _ENUMERATIONS:
            if value in _ENUMERATIONS[declared]:
                return _ENUMERATIONS[declared][value]
        case str():
            return c_string(value)
        case bool():
            return str(value).lower()
        case int() if abs(value) <= sys.float_info.max:
            return _spell_integer(value, declared)
        case float():
            return _spell_float(value, declared == TYPES["float"])
    raise UnsupportedError(f"Paddle has no {spell_type(declared)} for the default {spell_constant(value)}")


def _spell_integer(value: int, declared: Type) -> str:
    """Between braces, C++ converts an integer to a float only if that is exact."""
    if declared == TYPES["float"] and abs(value) > 2**24:
        return f"{value}.0f"
    if (declared == TYPES["double"] and abs(value) > 2**53) or not -(2**63) <= value < 2**64:
        return f"{value}.0"
    return "INT64_MIN" if value == -(2**63) else f"{value}{'ULL' * (value >= 2**63)}"


def _spell_float(value: float, is_single: bool) -> str:
    if math.isfinite(value):
        return re.sub(r"e\+?(-?)0*", r"e\1", repr(value)) + "f" * is_single
    limits = f"std::numeric_limits<{'float' if is_single else 'double'}>"
    return f"{limits}::quiet_NaN()" if math.isnan(value) else f"{'-' * (value < 0)}{limits}::infinity()"


def read_default(text: str, declared: Type) -> Constant:
    """The value of a default of one of `TYPES`. Anything but a literal stays verbatim."""
    if item := _item_type(declared):
        parts = split_list(text[1:-1]) if text.startswith("{") and text.endswith("}") else None
        return Verbatim(text) if parts is None or "" in parts else tuple(read_default(p, item) for p in parts)
    if declared in _ENUMERATIONS:
        return next((v for v, name in _ENUMERATIONS[declared].items() if name == text), Verbatim(text))
    if text in ("true", "false"):
        return text == "true"
    if (integer := _INTEGER.fullmatch(text)) and -(2**63) <= int(integer[1]) < 2**64:
        return int(integer[1])
    # As a double, `0.1f` is not 0.1.
    if (number := _FLOAT.fullmatch(text)) and not (number[2] and declared == TYPES["double"]):
        return float(number[1])
    if _PLAIN_STRING.fullmatch(text):
        escaped = re.sub(r"\\(.)", lambda escape: "?" if escape[1] == "?" else escape[0], text[1:-1])
        try:
            return escaped.encode().decode("unicode_escape").encode("latin-1").decode()
        except UnicodeDecodeError:
            pass
    return Verbatim(text)
