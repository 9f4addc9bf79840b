"""Kernels to ops. Kernels that differ only in their dtype and target become one op with a type parameter."""

from collections.abc import Collection, Iterable, Iterator, Sequence

from attrs import evolve, frozen

from opdsl.api import (
    Annotation,
    AnnotationEntry,
    Constant,
    DType,
    Element,
    ListType,
    Namer,
    Op,
    Parameter,
    Record,
    Source,
    Span,
    TensorType,
    TypeParameter,
    TypeVariable,
    spell_constant,
    spell_signature,
)
from opdsl.importing import format_source
from opdsl_emitters.tablegen.importer.naming import TYPE_PARAMETER, Argument, Arguments, Callers
from opdsl_emitters.tablegen.importer.registry import Kernel, Triple
from opdsl_emitters.tablegen.placement import ANY_LAYOUT, default_layout
from opdsl_grammar import RESERVED

_T = TypeVariable(TYPE_PARAMETER)


@frozen
class _Group:
    """The kernels of all these targets and dtypes. `first` gives the rest of their signature."""

    first: Kernel
    elements: tuple[Element, ...]
    """Of the inputs, then the outputs."""
    dtypes: tuple[DType, ...]
    targets: tuple[str, ...]


def declare(kernels: Iterable[Kernel], named_by: Iterable[Op] = (), pure: Collection[str] = ()) -> list[Op]:
    """`named_by` holds the ops of Paddle's YAML files; `pure` names the kernels without side effects."""
    by_name: dict[str, list[Kernel]] = {}
    for kernel in kernels:
        by_name.setdefault(kernel.name, []).append(kernel)
    callers, namer = Callers(named_by), Namer([*by_name, *RESERVED])
    ops = []
    for name, siblings in by_name.items():
        groups = _across_targets(group for alike in _by_form(siblings) for group in _across_dtypes(alike))
        main = max(
            groups, key=lambda g: (g.first.key.layout == ANY_LAYOUT, "CPU" in g.targets, len(g.dtypes))
        )
        for group in groups:
            keeps_name = group is main and name not in RESERVED
            op_name = name if keeps_name else namer.fresh(_variant_name(group, main))
            ops.append(_op(op_name, group, callers.arguments(group.first), name in pure))
    return ops


def spell_ops(ops: Iterable[Op], path: str) -> str:
    """A formatted file. `path` is what messages call it."""
    items = []
    for op in ops:
        keys = [f"{key} = {spell_constant(value)}" for key, value in op.annotation("tablegen").items()]
        items.append(f"@tablegen({', '.join(keys)})\n{spell_signature(op)}\n")
    return format_source(Source(path, "\n".join(items)))


def _tensors(kernel: Kernel) -> tuple[Triple, ...]:
    return kernel.inputs + kernel.outputs


def _form(kernel: Kernel) -> object:
    """All of a signature but its dtypes and the kernel's own target."""
    places = tuple((t.target != kernel.key.target and t.target, t.layout) for t in _tensors(kernel))
    return kernel.key.layout, len(kernel.inputs), places, kernel.attributes


def _by_form(kernels: Iterable[Kernel]) -> Iterable[list[Kernel]]:
    alike: dict[object, list[Kernel]] = {}
    for kernel in kernels:
        alike.setdefault((kernel.key.target, _form(kernel)), []).append(kernel)
    return alike.values()


def _across_dtypes(kernels: Sequence[Kernel]) -> Iterator[_Group]:
    """A tensor with one dtype in all of several kernels keeps it, even where that is also the key."""
    columns = zip(*(_tensors(kernel) for kernel in kernels), strict=True)
    is_fixed = [len(kernels) > 1 and len({tensor.dtype for tensor in column}) == 1 for column in columns]
    groups: dict[tuple[Element, ...], list[Kernel]] = {}
    for kernel in kernels:
        elements: tuple[Element, ...] = tuple(
            _T if tensor.dtype is kernel.key.dtype and not fixed else tensor.dtype
            for tensor, fixed in zip(_tensors(kernel), is_fixed, strict=True)
        )
        groups.setdefault(elements, []).append(kernel)
    for elements, members in groups.items():
        yield _Group(members[0], elements, tuple(k.key.dtype for k in members), (members[0].key.target,))


def _across_targets(groups: Iterable[_Group]) -> list[_Group]:
    merged: dict[object, _Group] = {}
    for group in groups:
        key = _form(group.first), group.elements, group.dtypes
        known = merged.get(key)
        merged[key] = evolve(known, targets=known.targets + group.targets) if known else group
    return list(merged.values())


def _variant_name(group: _Group, main: _Group) -> str:
    """The kernel's name, and what sets this group apart from the main one."""
    layout = group.first.key.layout
    words = [layout] if layout != main.first.key.layout else []
    if not set(group.targets) & set(main.targets):
        words.append(group.targets[0])
    if not words or (len(group.dtypes) == 1 and group.elements != main.elements):
        words.append("kernel" if group is main else group.dtypes[0])
    return "_".join([group.first.name, *dict.fromkeys(word.lower() for word in words)])


def _tensor(argument: Argument, element: Element, span: Span) -> Parameter:
    tensor = TensorType(element, None)
    declared = ListType(tensor) if argument.is_list else tensor
    return Parameter(argument.name, declared, span, optional=argument.is_optional)


def _op(name: str, group: _Group, arguments: Arguments, is_pure: bool) -> Op:
    kernel, span = group.first, group.first.span
    tensors = [
        _tensor(argument, element, span)
        for argument, element in zip(arguments.inputs + arguments.outputs, group.elements, strict=True)
    ]
    attributes = [
        Parameter(argument.name, declared, span, optional=argument.is_optional)
        for argument, declared in zip(arguments.attributes, kernel.attributes, strict=True)
    ]
    places = [(tensor.name, place) for tensor, place in zip(tensors, _tensors(kernel), strict=True)]
    targets = [(tensor, place.target) for tensor, place in places if place.target != kernel.key.target]
    usual = default_layout(kernel.key.layout)
    layouts = [(tensor, place.layout) for tensor, place in places if place.layout != usual]
    keys: dict[str, Constant] = {
        "name": name != kernel.name and kernel.name,
        "targets": group.targets,
        "layout": kernel.key.layout != ANY_LAYOUT and kernel.key.layout,
        "tensor_targets": bool(targets) and Record(tuple(targets)),
        "tensor_layouts": bool(layouts) and Record(tuple(layouts)),
    }
    entries = [AnnotationEntry(key, value, span) for key, value in keys.items() if value]
    if is_pure:
        entries.append(AnnotationEntry("side_effects", False, span))
    return Op(
        name,
        "",
        type_parameters=(TypeParameter(TYPE_PARAMETER, group.dtypes, None, "", span),),
        parameters=(*tensors[: len(kernel.inputs)], *attributes),
        results=tuple(tensors[len(kernel.inputs) :]),
        axes=(),
        body=None,
        annotations=(Annotation("tablegen", tuple(entries), span),),
        span=span,
    )
