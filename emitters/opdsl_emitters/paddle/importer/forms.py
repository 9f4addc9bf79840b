"""The other forms that Paddle's op files have had, rewritten as the form of today."""

import re

from attrs import evolve

from opdsl.api import Span
from opdsl.importing import Mapping, Node, Scalar, Sequence
from opdsl_emitters.paddle.importer.signatures import malformed

_HEADS = {
    "name": "op",
    "api": "op",
    "sparse_api": "op",
    "backward_api": "backward_op",
    "sparse_bw_api": "backward_op",
}
_CPP_TYPES = {
    r"std::string": "str",
    r"std::vector<\s*(\w+)\s*>": r"\1[]",
    r"(?:paddle::)?optional<([^<>]+)>": r"\1",
    r"const\s+([\w\[\]]+)\s*&\s*": r"\1 ",
    r"\bScalarArray\b": "IntArray",
}
_DEFAULT = r'=(?:"(?:[^"\\]|\\.)*+"|[^,"])*+'


def in_todays_form(entry: Mapping) -> Mapping:
    """An entry that has it already stays as it is."""
    is_named = "op" in entry.keys or "backward_op" in entry.keys
    head = next((key for key in _HEADS if key in entry.keys), None)
    if is_named or head is None:
        return entry
    values = dict(entry.values)
    if "inputs" in values and "args" not in values:
        values = _unparsed(entry)
    for key in ("args", "output"):
        if isinstance(signature := values.get(key), Scalar):
            values[key] = evolve(signature, text=_without_cpp(signature.text))
    kind = "backward_op" if head == "name" and "forward" in values else _HEADS[head]
    values = {kind: values.pop(head), **values}
    return Mapping(entry.span, {key: entry.keys.get(key, entry.keys[head]) for key in values}, values)


def _without_cpp(signature: str) -> str:
    """The first files spelled their types as C++ does."""
    for pattern, plain in _CPP_TYPES.items():
        parts = re.split(f"({_DEFAULT})", signature)
        signature = "".join(part if at % 2 else re.sub(pattern, plain, part) for at, part in enumerate(parts))
    return signature


def _unparsed(entry: Mapping) -> dict[str, Node]:
    """From the `*.parsed.yaml` that Paddle's build writes, where each argument is a mapping."""
    values = {key: node for key, node in entry.values.items() if not _is_empty(node)}
    inputs, attributes, outputs = (_records(values.pop(key, None)) for key in ("inputs", "attrs", "outputs"))
    texts = {"args": _arguments(inputs + attributes), "output": _outputs(outputs)}
    for mark in ("optional", "intermediate"):
        if names := [_field(each, "name") for each in inputs + outputs if _field(each, mark, "") == "true"]:
            texts[mark] = ", ".join(names)
    for key, node in values.items():
        if key in ("inplace", "view") and isinstance(node, Mapping):
            texts[key] = ", ".join(f"({_field(node, output)} -> {output})" for output in node.keys)
        elif key == "forward" and isinstance(node, Mapping):
            given, settings, made = (
                _records(node.values.get(part)) for part in ("inputs", "attrs", "outputs")
            )
            texts[key] = f"{_field(node, 'name')} {_arguments(given + settings)} -> {_outputs(made)}"
        elif key == "invoke" and isinstance(node, Mapping):
            texts[key] = f"{_field(node, 'func')}({_field(node, 'args')})"
        elif key == "composite" and isinstance(node, Mapping):
            texts[key] = f"{_field(node, 'func_name')}({_field(node, 'func_args')})"
        elif key in ("no_need_buffer", "traits", "interfaces") and isinstance(node, Sequence):
            texts[key] = _joined(node, ", ")
    if isinstance(kernel := values.get("kernel"), Mapping):
        kept = {key: _kernel_value(key, node) for key, node in kernel.values.items() if not _is_empty(node)}
        values["kernel"] = evolve(kernel, values=kept)
    span = entry.keys["inputs"].span
    return values | {
        key: _scalar(entry.keys[key].span if key in entry.keys else span, text) for key, text in texts.items()
    }


def _kernel_value(key: str, node: Node) -> Node:
    if key == "func" and isinstance(node, Sequence):
        return _scalar(node.span, _joined(node, ", "))
    if isinstance(node, Mapping) and isinstance(candidates := node.values.get("candidates"), Sequence):
        return _scalar(
            node.span, _joined(candidates, " > " if _field(node, "ordered", "") == "true" else ", ")
        )
    return node


def _arguments(records: list[Mapping]) -> str:
    def spelled(record: Mapping) -> str:
        default = _field(record, "default_value", "")
        return f"{_field(record, 'typename')} {_field(record, 'name')}{default and f' = {default}'}"

    return f"({', '.join(map(spelled, records))})"


def _outputs(records: list[Mapping]) -> str:
    def spelled(record: Mapping) -> str:
        size = _field(record, "size", "")
        return f"{_field(record, 'typename')}({_field(record, 'name')}){size and f'{{{size}}}'}"

    return ", ".join(map(spelled, records))


def _records(node: Node | None) -> list[Mapping]:
    if node is None:
        return []
    if not isinstance(node, Sequence) or not all(isinstance(item, Mapping) for item in node.items):
        raise malformed(node.span, "expected a list of mappings, each with `typename` and `name`")
    return [item for item in node.items if isinstance(item, Mapping)]


def _field(record: Mapping, key: str, default: str | None = None) -> str:
    node = record.values.get(key)
    if isinstance(node, Scalar) and node.kind != "null":
        return node.text
    if default is None or not (node is None or _is_empty(node)):
        raise malformed(record.span, f"expected text for `{key}` here")
    return default


def _joined(names: Sequence, separator: str) -> str:
    if not all(isinstance(item, Scalar) for item in names.items):
        raise malformed(names.span, "expected a list of names")
    return separator.join(item.text for item in names.items if isinstance(item, Scalar))


def _is_empty(node: Node) -> bool:
    return node.kind == "null" if isinstance(node, Scalar) else isinstance(node, Sequence) and not node.items


def _scalar(span: Span, text: str) -> Scalar:
    return Scalar(span, text, "str")
