"""Formats, each of which both encodes a value as plain data and is the JSON Schema of that data."""

from collections.abc import Callable, Iterable, Mapping
from operator import attrgetter
from typing import Any, TypeAlias

from attrs import evolve, frozen

Data: TypeAlias = dict[str, object]


@frozen
class Format:
    """How one kind of value is written."""

    schema: Data
    encode: Callable[[Any], Any] = lambda value: value
    getter: Callable[[Any], Any] | None = None
    """In a record, what gives its value. By default, the attribute that is named as its key is."""

    def about(self, description: str) -> "Format":
        return evolve(self, schema={"description": description} | self.schema)

    def of(self, source: str | Callable[[Any], Any]) -> "Format":
        """In a record, the value of another attribute, or of a function of the whole."""
        return evolve(self, getter=attrgetter(source) if isinstance(source, str) else source)


TEXT = Format({"type": "string"})
FLAG = Format({"type": "boolean"})
INTEGER = Format({"type": "integer"})


def one_of(words: Iterable[str]) -> Format:
    return Format({"enum": list(words)})


def nullable(inner: Format) -> Format:
    schema: Data = {"anyOf": [inner.schema, {"type": "null"}]}
    return Format(schema, lambda value: None if value is None else inner.encode(value))


def list_of(item: Format) -> Format:
    return Format({"type": "array", "items": item.schema}, lambda items: list(map(item.encode, items)))


def by_name(value: Format) -> Format:
    """Of a mapping, or of pairs."""
    schema: Data = {"type": "object", "additionalProperties": value.schema}
    return Format(schema, lambda pairs: {key: value.encode(each) for key, each in dict(pairs).items()})


def record(fields: Mapping[str, Format], optional: Mapping[str, Format] | None = None) -> Format:
    """The schema allows the `optional` keys, which are the caller's to add."""
    schema: Data = {
        "type": "object",
        "properties": {key: each.schema for key, each in {**fields, **(optional or {})}.items()},
        "required": [*fields],
        "additionalProperties": False,
    }
    parts = [(key, each.getter or attrgetter(key), each.encode) for key, each in fields.items()]
    return Format(schema, lambda whole: {key: encode(get(whole)) for key, get, encode in parts})


def union(kind_of: Callable[[Any], str], kinds: Mapping[str, Mapping[str, Format]]) -> Format:
    """Records that the key `kind` tells apart."""
    records = {kind: record({"kind": Format({"const": kind}).of(kind_of), **kinds[kind]}) for kind in kinds}
    schema: Data = {"oneOf": [each.schema for each in records.values()]}
    return Format(schema, lambda value: records[kind_of(value)].encode(value))


class Definitions(dict[str, Format]):
    """Named formats, which may refer to each other and to themselves."""

    def reference(self, name: str) -> Format:
        return Format({"$ref": f"#/$defs/{name}"}, lambda value: self[name].encode(value))
