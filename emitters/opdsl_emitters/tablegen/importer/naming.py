"""Names and marks for a kernel's arguments. The registry has none; the ops that call the kernel do."""

import re
from collections.abc import Iterable, Iterator, Sequence

from attrs import frozen

from opdsl.api import (
    Constant,
    DType,
    FrameworkKind,
    FrameworkType,
    ListType,
    Namer,
    Op,
    Parameter,
    Record,
    Type,
)
from opdsl_emitters.tablegen.importer.registry import Kernel

TYPE_PARAMETER = "T"


@frozen
class Argument:
    """What the registry leaves unsaid about an input, an attribute or an output."""

    name: str
    is_optional: bool = False
    is_list: bool = False


@frozen
class Arguments:
    """Those of one kernel, by role."""

    inputs: tuple[Argument, ...]
    attributes: tuple[Argument, ...]
    outputs: tuple[Argument, ...]


class Callers:
    """The ops of Paddle's YAML files, by the kernels that they call."""

    def __init__(self, ops: Iterable[Op]) -> None:
        self._by_kernel: dict[str, list[Op]] = {}
        for op in ops:
            functions = re.sub(r"\{[^{}]*\}", " ", str(_kernel_keys(op).get("func", "")))
            for name in re.findall(r"\w+", functions):
                self._by_kernel.setdefault(name, []).append(op)

    def arguments(self, kernel: Kernel) -> Arguments:
        """Those of the caller that fits best. A part that fits none gets positional names."""
        candidates = [_offered(op, kernel) for op in self._by_kernel.get(kernel.name, ())]
        inputs, attributes, outputs = max(candidates, key=_fit, default=(None, None, None))
        namer = Namer([TYPE_PARAMETER])

        def named(
            offered: Sequence[Parameter | None] | None, prefix: str, count: int
        ) -> tuple[Argument, ...]:
            return tuple(
                Argument(namer.fresh(given.name), given.optional, isinstance(given.type, ListType))
                if given
                else Argument(namer.fresh(f"{prefix}{index}"))
                for index, given in enumerate(offered or [None] * count)
            )

        # Attributes choose first: MLIR's text shows their names.
        named_attributes = named(attributes, "attr", len(kernel.attributes))
        named_inputs = named(inputs, "in", len(kernel.inputs))
        return Arguments(named_inputs, named_attributes, named(outputs, "out", len(kernel.outputs)))


_Offer = tuple[Sequence[Parameter | None] | None, ...]


def _kernel_keys(op: Op) -> dict[str, Constant]:
    kernel = op.annotation("paddle").get("kernel")
    return dict(kernel.entries) if isinstance(kernel, Record) else {}


def _offered(op: Op, kernel: Kernel) -> _Offer:
    """Inputs, attributes and outputs; None for a part that is not the kernel's, as in another release."""
    passed = list(_passed(op))
    inputs = [parameter for parameter in passed if parameter and parameter.holds_tensors]
    attributes = [parameter for parameter in passed if not (parameter and parameter.holds_tensors)]
    agree = len(attributes) == len(kernel.attributes) and all(
        given is None or _converts(given.type, taken)
        for given, taken in zip(attributes, kernel.attributes, strict=True)
    )
    return (
        inputs if len(inputs) == len(kernel.inputs) else None,
        attributes if agree else None,
        op.results if len(op.results) == len(kernel.outputs) else None,
    )


def _fit(offer: _Offer) -> tuple[bool, ...]:
    inputs, attributes, outputs = (part is not None for part in offer)
    return attributes, inputs, outputs


def _passed(op: Op) -> Iterator[Parameter | None]:
    """What the op hands to its kernel: all its arguments, or those of `param`, where None is a constant."""
    chosen = _kernel_keys(op).get("param")
    if not isinstance(chosen, tuple):
        yield from op.parameters
        return
    spelled = op.annotation("paddle").get("spelled_names")
    labels = dict(spelled.entries) if isinstance(spelled, Record) else {}
    by_label = {labels.get(parameter.name, parameter.name): parameter for parameter in op.parameters}
    yield from (by_label.get(label) for label in chosen)


def _converts(given: Type, taken: Type) -> bool:
    return _family(given) == _family(taken) or {_family(given), _family(taken)} == {"scalar", "number"}


def _family(declared: Type) -> str:
    """Types of one family convert into each other on the way from an op to its kernel."""
    if isinstance(declared, FrameworkType):
        return "list" if declared.kind is FrameworkKind.INT_ARRAY else declared.kind
    if isinstance(declared, ListType):
        return "list"
    return str(declared.element) if declared.element in (DType.STR, DType.BOOL) else "number"
