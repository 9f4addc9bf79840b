"""The kernels of a registry file. Their spans point into the JSON."""

import re
from collections.abc import Collection

from attrs import field, frozen

from opdsl.api import DType, Reporter, Source, SourceError, Span, Type, did_you_mean, fault
from opdsl.importing import limits
from opdsl_emitters.tablegen.importer.json_cursor import JsonCursor, Text
from opdsl_emitters.tablegen.importer.spellings import DTYPES, attribute_type

_PARTS = ("input", "output", "attribute")
_EXAMPLE = (
    'a registry is {"abs": [{"(CPU, NCHW, float32)": {"input": […], "output": […], "attribute": […]}}]}'
)
_WORD = r"\s*([A-Za-z]\w*)(?:\(\w+\))?\s*"
_TRIPLE = re.compile(",".join([_WORD] * 3), re.ASCII)


@frozen
class Triple:
    """What selects a kernel, or describes one of its tensors."""

    target: str
    layout: str
    dtype: DType


@frozen
class Kernel:
    """One entry of the registry."""

    name: str
    key: Triple
    inputs: tuple[Triple, ...]
    outputs: tuple[Triple, ...]
    attributes: tuple[Type, ...]
    span: Span = field(eq=False, repr=False)


def read_registry(source: Source, reporter: Reporter, only: Collection[str] | None = None) -> list[Kernel]:
    """In the file's order. Kernels that `only` leaves out need only be well formed. Raises `SourceError`."""
    cursor = JsonCursor(source)
    if not cursor.peek():
        raise fault(source.start, "empty-file", f"{source.path} is empty")
    if cursor.peek() != "{":
        raise cursor.expected("a kernel registry in JSON", "wrong-kind", _EXAMPLE)
    kernels: dict[tuple[str, Triple], Kernel] = {}
    is_empty = True
    for name in cursor.keys("the registry", "a kernel's name", may_repeat=True):
        is_wanted = only is None or name.value in only
        if cursor.peek() != "[":
            raise cursor.expected(f"the list of the kernels of {name.span.text}", "wrong-kind", _EXAMPLE)
        entries = [entry for _ in cursor.items("a list of kernels") for entry in _entries(cursor)]
        is_empty &= not entries
        if is_wanted and not entries:
            reporter.warning(name.span, "no-input", f"{name.span.text} has no kernels, and so gets no op")
        for key, parts in entries if is_wanted else ():
            try:
                _add(kernels, _kernel(name, key, parts))
            except SourceError as error:
                reporter.add(*error.diagnostics)
                if reporter.error_count >= limits.ERRORS:
                    reporter.raise_errors()
    if cursor.peek():
        raise cursor.expected("the end of the file")
    reporter.raise_errors()
    if is_empty:
        raise fault(source.start, "no-input", f"{source.path} is empty: it holds no kernels")
    return list(kernels.values())


def _entries(cursor: JsonCursor) -> list[tuple[Text, dict[str, list[Text]]]]:
    entries = []
    for key in cursor.keys("a kernel", "a key such as (CPU, NCHW, float32)"):
        parts = {}
        for part in cursor.keys("a kernel's signature", "input, output or attribute"):
            if part.value not in _PARTS:
                hint = did_you_mean(part.value, _PARTS) or _EXAMPLE
                raise fault(part.span, "bad-entry", f"unknown key {part.span.text}", hint)
            parts[part.value] = [cursor.string(f"an {part.value}") for _ in cursor.items("a list")]
        for missing in (part for part in _PARTS if part not in parts):
            raise fault(key.span, "bad-entry", f'this kernel has no "{missing}"', _EXAMPLE)
        entries.append((key, parts))
    return entries


def _add(kernels: dict[tuple[str, Triple], Kernel], kernel: Kernel) -> None:
    if (first := kernels.setdefault((kernel.name, kernel.key), kernel)) is not kernel:
        message = f"`{kernel.name}` has two kernels for {kernel.span.text}"
        raise fault(kernel.span, "duplicate-name", message, f"the first is at {first.span}")


def _kernel(name: Text, key: Text, parts: dict[str, list[Text]]) -> Kernel:
    if not (name.value.isascii() and name.value.isidentifier()):
        raise fault(name.span, "bad-entry", f"{name.span.text} cannot be the name of a kernel")
    if sum(map(len, parts.values())) > limits.PARAMETERS:
        raise fault(key.span, "limit", f"this kernel has more than {limits.PARAMETERS} arguments and outputs")
    return Kernel(
        name.value,
        _triple(Text(key.value.strip().removeprefix("(").removesuffix(")"), key.span)),
        tuple(map(_triple, parts["input"])),
        tuple(map(_triple, parts["output"])),
        tuple(map(_attribute, parts["attribute"])),
        key.span,
    )


def _triple(text: Text) -> Triple:
    if not (words := _TRIPLE.fullmatch(text.value)):
        message = "expected a target, a layout and a dtype"
        raise fault(text.span, "bad-entry", message, "such as CPU, NCHW, float32")
    target, layout, dtype = words[1].upper(), words[2].upper(), words[3].lower()
    if dtype not in DTYPES:
        raise fault(text.span, "unknown-type", f"unknown dtype `{words[3]}`", did_you_mean(dtype, DTYPES))
    return Triple(target, "ANY" if layout == "UNDEFINED" else layout, DTYPES[dtype])


def _attribute(text: Text) -> Type:
    if (found := attribute_type(text.value)) is None:
        raise fault(text.span, "unknown-type", f"unknown attribute type `{text.value[:100]}`")
    return found
