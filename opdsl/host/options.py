"""Holding options and annotations against what a back end declares."""

import itertools
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from opdsl.api.emitter import Kind, Option
from opdsl.diagnostics import SourceError, Span, did_you_mean, fault
from opdsl.host.plugins import Plugin

_FLAGS = {"true": True, "yes": True, "on": True, "1": True}
_FLAGS |= {"false": False, "no": False, "off": False, "0": False}
_EXPECTED = {
    Kind.TEXT: "a string",
    Kind.INTEGER: "an integer",
    Kind.FLAG: "true or false",
    Kind.LIST: "a list of strings",
    Kind.LIST_FILE: "the path of a file",
}


def resolve_options(plugin: Plugin, given: Mapping[str, object]) -> dict[str, object]:
    """Every declared option: as given, in its own type or as on the command line, or else its default."""
    defaults = {option.name: option.default for option in plugin.emitter.options}
    values = defaults | {key: option_value(plugin, key, value) for key, value in given.items()}
    for option in plugin.emitter.options:
        if option.kind is Kind.LIST_FILE and values[option.name] is not None:
            from opdsl.yaml_nodes import read_list  # Most runs need no YAML.

            values[option.name] = read_list(Path(str(values[option.name])))
    return values


def option_named(plugin: Plugin, key: str, span: Span | None = None) -> Option:
    option = next((option for option in plugin.emitter.options if option.name == key), None)
    if option is None:
        message = f"the {plugin.name} back end has no option `{key}`"
        raise unknown_key(span, "unknown-option", message, key, plugin.emitter.options)
    return option


def option_value(plugin: Plugin, key: str, value: object, span: Span | None = None) -> object:
    option = option_named(plugin, key, span)
    typed = _parse(option.kind, value) if isinstance(value, str) else value
    typed = tuple(typed) if isinstance(typed, list) else typed
    if problem := value_problem(option, typed):
        raise fault(span, "bad-option", f"the option `{key}` of the {plugin.name} back end {problem}")
    return typed


def joined(plugin: Plugin, key: str, values: Sequence[object]) -> object:
    """The value of an option that is given several times, where none outranks another."""
    if option_named(plugin, key).kind is Kind.LIST:
        lists = (value for value in values if isinstance(value, tuple))
        return option_value(plugin, key, tuple(itertools.chain(*lists)))
    if rivals := [value for value in values if value != values[0]]:
        message = f"the option `{key}` of the {plugin.name} back end is both `{values[0]}` and `{rivals[0]}`"
        raise fault(None, "bad-option", message)
    return values[0]


def overridden(option: Option, lower: object, higher: object) -> object:
    """The higher value wins; in a keyed list, only for the keys that it has."""
    if option.keyed and isinstance(lower, tuple) and isinstance(higher, tuple) and higher:
        return tuple({_key_of(item): item for item in lower + higher}.values())
    return higher


def split_list(text: str) -> tuple[str, ...]:
    return tuple(filter(None, map(str.strip, text.split(","))))


def unknown_key(span: Span | None, code: str, message: str, key: str, known: Iterable[Option]) -> SourceError:
    names = list(dict.fromkeys(option.name for option in known))
    return fault(span, code, message, did_you_mean(key, names) or f"known: {', '.join(names) or 'none'}")


def value_problem(option: Option, value: object) -> str | None:
    """The end of a sentence that says why the option cannot take the value."""
    if not _has_kind(value, option.kind):
        return f"must be {_EXPECTED[option.kind]}"
    for item in value if isinstance(value, tuple) else (value,):
        if option.choices and item not in option.choices:
            return f"cannot be `{item}`: choose from {', '.join(map(str, option.choices))}"
    if option.keyed and isinstance(value, tuple):
        items: dict[str, str] = {}
        for item in value:
            if (first := items.setdefault(_key_of(item), item)) != item:
                return f"gives `{_key_of(item)}` twice, as `{first}` and as `{item}`"
    return None


def _key_of(item: str) -> str:
    return item.partition(":")[0].strip()


def _has_kind(value: object, kind: Kind) -> bool:
    match kind:
        case Kind.TEXT:
            return isinstance(value, str)
        case Kind.LIST_FILE:
            return isinstance(value, str | Path) and value != ""
        case Kind.INTEGER:
            return type(value) is int
        case Kind.FLAG:
            return isinstance(value, bool)
        case Kind.LIST:
            return isinstance(value, tuple) and all(isinstance(item, str) for item in value)
    return True


def _parse(kind: Kind, text: str) -> object:
    """The value that `text` spells, or else `text` itself."""
    match kind:
        case Kind.INTEGER:
            try:
                return int(text, 0)
            except ValueError:
                return text
        case Kind.FLAG:
            return _FLAGS.get(text.lower(), text)
        case Kind.LIST:
            return split_list(text)
    return text
