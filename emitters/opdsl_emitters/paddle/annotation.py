"""The keys of `@paddle(…)`."""

import re
from collections.abc import Iterator

from opdsl.api import Constant, Kind, Op, Option, Record, Subject

ENTRY_KEYS = (
    "forward",
    "infer_meta",
    "kernel",
    "invoke",
    "composite",
    "data_transform",
    "no_need_buffer",
    "backward",
    "support_dygraph_mode",
    "support_tensor",
    "traits",
    "interfaces",
)
"""The keys of Paddle's YAML that opdsl carries and does not interpret."""

_NAMING_FIELDS = {
    "infer_meta": ("param",),
    "kernel": ("param", "data_type", "backend", "layout"),
    "data_transform": ("skip_transform", "support_trans_dtype"),
    "no_need_buffer": (),
    "support_tensor": (),
}
"""The keys that name arguments, each with the fields that do so if its value is a record."""


def _words(value: Constant, fields: tuple[str, ...]) -> Iterator[str]:
    if isinstance(value, Record):
        value = tuple(each for field, each in value.entries if field in fields)
    if isinstance(value, tuple):
        yield from (word for each in value for word in _words(each, ()))
    elif type(value) is str:
        yield from map(str.strip, re.split("[,>]", value))


def _entry_key(key: str) -> Option:
    def arguments(op: Op, value: Constant) -> Iterator[str]:
        """Without literals and expressions, and without the names that only Paddle has for them."""
        spelled = op.annotation("paddle").get("spelled_names")
        labels = [str(label) for _, label in spelled.entries] if isinstance(spelled, Record) else []
        paddles = {label.partition("@")[0] or "out" for label in labels}
        paddles |= {f"{tensor.name}_out" for tensor in op.inputs if tensor.mutable}
        return (
            word for word in _words(value, _NAMING_FIELDS[key]) if word.isidentifier() and word not in paddles
        )

    names = Subject.PARAMETER if key in _NAMING_FIELDS else None
    return Option(
        key, Kind.CONSTANT, "the key of that name in the op's YAML", names=names, find_names=arguments
    )


ANNOTATION = (
    Option("name", Kind.TEXT, "the op's name in Paddle, where that differs"),
    Option("file", Kind.TEXT, "the YAML file that holds the op, if not ops.yaml"),
    Option("backward_op", Kind.FLAG, "whether it is a backward op, if `forward` does not tell"),
    *map(_entry_key, ENTRY_KEYS),
    Option("other", Kind.CONSTANT, "a record of any further keys of the entry"),
    Option(
        "spelled_defaults",
        Kind.CONSTANT,
        'the YAML\'s spelling of defaults: {beta = "0.9f"}',
        names=Subject.PARAMETER,
    ),
    Option(
        "spelled_types",
        Kind.CONSTANT,
        'the YAML\'s spelling of types: {axis = "int32_t"}',
        names=Subject.PARAMETER,
    ),
    Option(
        "spelled_names",
        Kind.CONSTANT,
        'the YAML\'s spelling of names: {out = ""} for a bare `Tensor`',
        names=Subject.PARAMETER,
    ),
    Option("spelled_marks", Kind.CONSTANT, 'the YAML\'s spelling of marks: {optional = "y, x"}'),
)
