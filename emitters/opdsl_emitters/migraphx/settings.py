"""What the user fixes about an op: from its annotation, and from options, which win."""

import contextlib
from collections.abc import Iterator

from attrs import frozen

from opdsl.api import (
    Constant,
    Context,
    DType,
    Kind,
    Op,
    Option,
    Record,
    SourceError,
    Span,
    Subject,
    did_you_mean,
    fault,
)


@frozen
class _Key:
    subject: Subject
    """What its entries name."""
    help: str
    annotated: str
    as_option: str


_KEYS = {
    "shapes": _Key(Subject.TENSOR, "the shape of each tensor that is passed", "{x = [8, 4096]}", "x:8x4096"),
    "strides": _Key(Subject.TENSOR, "strides in elements; row-major otherwise", "{x = [1, 8]}", "x:1x8"),
    "dtypes": _Key(Subject.TYPE_PARAMETER, "the dtype of each type parameter", "{T = f16}", "T:f16"),
    "attributes": _Key(
        Subject.ATTRIBUTE, "values to compile in; defaults otherwise", "{eps = 1e-5}", "eps:1e-5"
    ),
}
ANNOTATION = tuple(
    Option(name, Kind.CONSTANT, f"{key.help}: {key.annotated}", names=key.subject)
    for name, key in _KEYS.items()
)
OPTIONS = tuple(
    Option(name, Kind.LIST, f"{key.help}: {key.as_option}, or OP.{key.as_option} for one op", (), keyed=True)
    for name, key in _KEYS.items()
)


@frozen
class Setting:
    """One value from an option or an annotation."""

    value: Constant
    span: Span
    """The annotation's entry; for an option, the declaration that it names."""
    option: str | None = None

    def fault(self, message: str, hint: str | None = None) -> SourceError:
        if self.option is None:
            return fault(self.span, "bad-annotation", message, hint)
        return fault(self.span, "bad-option", f"{message} (option `{self.option}`)", hint)


@frozen
class Settings:
    """All that fixes one op, by the names of its arguments."""

    shapes: dict[str, Setting]
    strides: dict[str, Setting]
    dtypes: dict[str, Setting]
    attributes: dict[str, Setting]


@frozen
class OptionItem:
    """One `KEY:VALUE` item of an option."""

    key: str
    op: str
    """Empty if it is for every op that has the name."""
    name: str
    value: Constant
    text: str

    def applies_to(self, op: Op) -> bool:
        return self.op in ("", op.name) and self.name in _declared(op, self.key)


def option_items(context: Context) -> list[OptionItem]:
    """Those for all ops first, so that those for one op override them."""
    items = [_parse_item(key, text) for key in _KEYS for text in context.options[key]]
    for item in items:
        if not any(map(item.applies_to, context.ops)):
            owner = f"op `{item.op}`" if item.op else "op"
            known = {name for op in context.ops for name in _declared(op, item.key)} - {item.name}
            message = f"option `{item.text}`: there is no {owner} with the {_KEYS[item.key].subject}"
            hint = did_you_mean(item.name, known)
            context.report.error(None, "bad-option", f"{message} `{item.name}`", hint)
    return sorted(items, key=lambda item: bool(item.op))


def settings_for(op: Op, items: list[OptionItem]) -> Settings:
    found: dict[str, dict[str, Setting]] = {key: {} for key in _KEYS}
    for key, name, setting in _annotated(op):
        found[key][name] = setting
    for item in items:
        if item.applies_to(op):
            found[item.key][item.name] = Setting(item.value, _declared(op, item.key)[item.name], item.text)
    return Settings(**found)


def _annotated(op: Op) -> Iterator[tuple[str, str, Setting]]:
    annotations = (annotation for annotation in op.annotations if annotation.backend == "migraphx")
    for entry in (entry for annotation in annotations for entry in annotation.entries):
        key = _KEYS[entry.key]
        if not isinstance(entry.value, Record):
            message = f"`{entry.key}` of `@migraphx` must be a record, such as {key.annotated}"
            raise fault(entry.span, "bad-annotation", message)
        for name, value in entry.value.entries:
            yield entry.key, name, Setting(value, entry.span)


def _declared(op: Op, key: str) -> dict[str, Span]:
    if key == "dtypes":
        return {variable.name: variable.span for variable in op.type_parameters}
    return {each.name: each.span for each in (op.attributes if key == "attributes" else op.tensors)}


def _parse_item(key: str, text: str) -> OptionItem:
    target, colon, spelled = text.partition(":")
    op, _, name = target.strip().rpartition(".")
    with contextlib.suppress(ValueError):
        if colon and name:
            return OptionItem(key, op, name, _parse_value(key, spelled.strip()), f"{key}={text}")
    message = f"the option `{key}` of the migraphx back end cannot hold `{text}`"
    raise fault(None, "bad-option", message, f"write items such as `{_KEYS[key].as_option}`")


def _parse_value(key: str, text: str) -> Constant:
    if key == "dtypes":
        return DType(text)
    if key != "attributes":
        return tuple(map(int, text.split("x"))) if text else ()
    if text in ("true", "false"):
        return text == "true"
    with contextlib.suppress(ValueError):
        return int(text, 0)
    return float(text)
