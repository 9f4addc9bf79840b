"""An op's `@tablegen(…)`, checked."""

import re
from collections.abc import Iterable, Mapping

from attrs import frozen

from opdsl.api import Op, Record, Span, fault

ANY_LAYOUT = "ANY"
INFRT_TARGETS = ("CPU", "GPU")


@frozen
class Placement:
    """Where an op's kernels stand in the registry, and where their tensors live."""

    name: str
    targets: tuple[str, ...]
    layout: str
    tensor_targets: Mapping[str, str]
    tensor_layouts: Mapping[str, str]

    def layout_of(self, tensor: str) -> str:
        return self.tensor_layouts.get(tensor, default_layout(self.layout))


def default_layout(kernel_layout: str) -> str:
    """That of a kernel's tensors. Paddle registers them as NCHW where the kernel takes any."""
    return "NCHW" if kernel_layout == ANY_LAYOUT else kernel_layout


def placement_of(op: Op, default_targets: tuple[str, ...]) -> Placement:
    values = op.annotation("tablegen")
    spans = {e.key: e.span for found in op.annotations if found.backend == "tablegen" for e in found.entries}

    def per_tensor(key: str, example: str) -> dict[str, str]:
        record = values.get(key, Record(()))
        if not isinstance(record, Record):
            raise fault(spans[key], "bad-annotation", f'`{key}` is written {{x = "{example}"}}')
        return {name: _word(value, example, spans[key]) for name, value in record.entries}

    name = str(values.get("name", op.name))
    if not (name.isascii() and name.isidentifier()):
        raise fault(spans["name"], "bad-annotation", "a kernel's name is a C identifier")
    targets = values.get("targets")
    return Placement(
        name,
        checked_targets(targets, spans["targets"]) if isinstance(targets, tuple) else default_targets,
        _word(values.get("layout", ANY_LAYOUT), "NHWC", spans.get("layout")),
        per_tensor("tensor_targets", "CPU"),
        per_tensor("tensor_layouts", "NHWC"),
    )


def checked_targets(values: Iterable[object], span: Span | None = None) -> tuple[str, ...]:
    """Those of an annotation, or with no span, those of the option."""
    targets = tuple(dict.fromkeys(_word(value, "CPU", span) for value in values))
    if not targets:
        raise fault(span, "bad-annotation" if span else "bad-option", "`targets` is empty")
    return targets


def _word(value: object, example: str, span: Span | None) -> str:
    """Plugins add targets and layouts to Paddle, so any name will do that C++ and MLIR can carry."""
    if isinstance(value, str) and re.fullmatch("[A-Z][A-Z0-9_]*", value):
        return value
    message = f'a target or layout is a word in capitals, such as "{example}"; found {value!r}'
    raise fault(span, "bad-annotation" if span else "bad-option", message)
