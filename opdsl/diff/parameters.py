"""Changes to the names, order, defaults and shapes of parameters and results."""

from collections.abc import Iterator, Sequence
from typing import TypeAlias

from opdsl.diagnostics import Span
from opdsl.diff.extents import are_equal
from opdsl.model import (
    FrameworkType,
    ListType,
    Op,
    Parameter,
    Shape,
    TensorType,
    Type,
    spell_constant,
    spell_extent,
)

Change: TypeAlias = tuple[Span, str]


def shared(old: Sequence[Parameter], new: Sequence[Parameter]) -> list[tuple[Parameter, Parameter]]:
    """Those that keep their name and their kind of type."""
    successors = {each.name: each for each in new}
    pairs = [(each, successors[each.name]) for each in old if each.name in successors]
    return [(before, after) for before, after in pairs if _kind(before.type) == _kind(after.type)]


def parameter_changes(old: Op, new: Op) -> Iterator[Change]:
    for role, before, after in (
        ("parameter", old.parameters, new.parameters),
        ("result", old.results, new.results),
    ):
        yield from _order_changes(role, before, after)
        successors = {each.name: each for each in after}
        for each in before:
            if successor := successors.get(each.name):
                yield from ((successor.span, message) for message in _changes(role, each, successor))


def _order_changes(role: str, old: Sequence[Parameter], new: Sequence[Parameter]) -> Iterator[Change]:
    old_names, new_names = [each.name for each in old], [each.name for each in new]
    for place, (before, after) in enumerate(zip(old, new, strict=False)):
        if before.name not in new_names and after.name not in old_names:
            yield after.span, f"the {role} `{before.name}` is renamed to `{after.name}`"
            old_names[place] = after.name
    for name, before in zip(old_names, old, strict=True):
        if name not in new_names:
            yield before.span, f"the {role} `{name}` is removed"
    kept = iter([name for name in old_names if name in new_names])
    for place, after in enumerate(new):
        if after.name in old_names:
            if after.name != next(kept):
                yield after.span, f"the {role} `{after.name}` has moved"
        elif role == "result":
            yield after.span, f"the result `{after.name}` is added, so a call returns more"
        elif later := [name for name in new_names[place:] if name in old_names]:
            yield after.span, f"the parameter `{after.name}` is inserted before `{later[0]}`"
        elif after.default is None and not after.optional:
            yield after.span, f"the parameter `{after.name}` is added without a default"


def _kind(declared: Type) -> object:
    """A type without its dtype and shape, which are compared across the whole op."""
    if isinstance(declared, ListType):
        return [_kind(declared.item)]
    return declared if isinstance(declared, FrameworkType) else type(declared)


def _changes(role: str, old: Parameter, new: Parameter) -> Iterator[str]:
    name = f"`{old.name}`"
    if _kind(old.type) != _kind(new.type):
        yield f"the type of {name} changes from `{old.type}` to `{new.type}`"
    if old.mutable != new.mutable:
        yield f"{name} is {'now' if new.mutable else 'no longer'} `mut`"
    if old.optional and not new.optional:
        yield f"{name} is no longer optional"
    if role == "result" and new.optional and not old.optional:
        yield f"{name} is now written only when it is passed"
    if old.default is not None and new.default is None:
        yield f"{name} no longer has a default"
    elif new.default is not None and (old.default is not None or old.optional):
        before, after = (
            "none" if old.default is None else spell_constant(old.default),
            spell_constant(new.default),
        )
        # By value, since 1 and 1.0 are one default; and by spelling, since a NaN does not equal itself.
        if (old.default != new.default and before != after) or (before == "-0.0") != (after == "-0.0"):
            yield f"the default of {name} changes from {before} to {after}"
    if old.like != new.like:
        yield f"{name} is " + (f"now like `{new.like}`" if new.like else f"no longer like `{old.like}`")
    for mark in ("inplace", "view", "intermediate", "size"):
        if getattr(old, mark) != getattr(new, mark):
            yield f"the `{mark}` mark of {name} changes"


def shape_changes(old: Op, new: Op) -> Iterator[Change]:
    """Axes may be renamed, an input may take any shape, and an op without `...` may gain it."""
    matcher = _AxisMatcher(old, new)
    inputs, results = shared(old.inputs, new.inputs), shared(old.results, new.results)
    had_leading = any(shape and shape.leading for shape in map(_shape, old.tensors))
    for tensor, successor in inputs + results:  # A formula may name an axis of a later tensor.
        if (before := _shape(tensor)) and (after := _shape(successor)):
            matcher.pair_axes(before, after)
    for tensor, successor in inputs + results:
        before, after = _shape(tensor), _shape(successor)
        if before is None or after is None:
            is_kept = before is None if tensor in old.results else after is None
        else:
            is_kept = matcher.match(before, after) and (before.leading == after.leading or not had_leading)
        if not is_kept:
            was, now = _spell(old, before), _spell(new, after)
            yield successor.span, f"the shape of `{tensor.name}` changes from {was} to {now}"


def _shape(tensor: Parameter) -> Shape | None:
    inner = tensor.item_type
    return inner.shape if isinstance(inner, TensorType) else None


def _spell(op: Op, shape: Shape | None) -> str:
    if shape is None:
        return "[*]"
    extents = [
        f"{axis.name}: {spell_extent(axis.extent)}"
        for axis in op.axes
        if axis.extent and axis.name in shape.axes
    ]
    return f"{shape} ({', '.join(extents)})" if extents else str(shape)


class _AxisMatcher:
    """Pairs each old axis with one new axis, throughout an op."""

    def __init__(self, old: Op, new: Op) -> None:
        self.old_extents = {axis.name: axis.extent for axis in old.axes}
        self.new_extents = {axis.name: axis.extent for axis in new.axes}
        self.forward: dict[str, str] = {}

    def pair_axes(self, old: Shape, new: Shape) -> list[tuple[str, str]] | None:
        """None if the shapes are split otherwise. An axis keeps the first partner that it gets."""
        if list(map(len, old.dimensions)) != list(map(len, new.dimensions)):
            return None
        pairs = list(zip(old.axes[old.leading :], new.axes[new.leading :], strict=True))
        for before, after in pairs:
            if before not in self.forward and after not in self.forward.values():
                self.forward[before] = after
        return pairs

    def match(self, old: Shape, new: Shape) -> bool:
        pairs = self.pair_axes(old, new)
        return pairs is not None and all(
            self.forward.get(before) == after
            and are_equal(self.old_extents[before], self.new_extents[after], self.forward)
            for before, after in pairs
        )
