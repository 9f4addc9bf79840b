"""The cases of `opdsl verify`, fitted to a function that takes less than the op does."""

import math
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
from attrs import evolve

from opdsl.model import LEADING, Instance, Op
from opdsl.model.shapes import full_shape
from opdsl.runtime.arrays import Array, convert, dtype_of, widen
from opdsl.runtime.scalars import attribute_value
from opdsl.verify.case import Case
from opdsl.verify.memory import Placed, lay_out
from opdsl.verify.positions import Positions
from opdsl.verify.recipes import Recipe, free_extents
from opdsl.verify.samples import Data
from opdsl.verify.trial import Trial

_ELEMENTS = 1 << 15
_SCALES = (2.0**-10, 2.0**-5, 2.0**3, 2.0**6, 2.0**9)
"""Small values show a constant such as an epsilon, and large ones a clamp."""
_HUGE, _HUGE_INTEGER = 2.0**14, 2**24


class Cases:
    """What the function has no parameter for stays at its default. Positions are in range."""

    def __init__(self, op: Op, takes: Callable[[str], bool], has_negative_strides: bool) -> None:
        self.op = op
        self.takes = takes
        self.trial = Trial(op, has_negative_strides)
        self.positions = Positions(op)

    def of(self, instance: Instance) -> Iterator[tuple[Case, Recipe]]:
        for recipe, _ in self.trial.cases([instance], _ELEMENTS):
            is_about = [*recipe.filled, *(recipe.views if len(recipe.views) == 1 else ())]
            if (
                recipe.shared
                or not all(map(self.takes, is_about))
                or not (case := self.made(recipe, instance))
            ):
                continue
            yield case, recipe
            if recipe.name in ("many short rows", "defaults"):
                for scale in _SCALES:
                    yield from self.changed(
                        case, recipe, f"values times {scale:g}", partial(np.multiply, scale)
                    )
            elif recipe.data is Data.SPECIAL:
                yield from self.changed(case, recipe, "NaN values", lambda x: np.where(abs(x) > _HUGE, 1, x))

    def made(self, recipe: Recipe, instance: Instance) -> Case | None:
        op, extents = self.op, free_extents(self.op)
        fixed = {each.name: each for each in op.attributes if not self.takes(each.name)}
        sizes = list(recipe.sizes)
        for name in fixed.keys() & set(extents):
            sizes[extents.index(name) - len(extents)] = int(str(fixed[name].default))
        if math.prod(sizes) > 16 * _ELEMENTS:
            return None
        absent = {t.name for t in op.tensors if not self.takes(t.name) and (t in op.inputs or not t.optional)}
        required = {t.name for t in op.results if self.takes(t.name) and not t.optional}
        recipe = evolve(recipe, sizes=tuple(sizes), omitted=(recipe.omitted | absent) - required)
        if not (case := self.trial.case(recipe, instance)):
            return None
        given = {name: value for name, value in case.attributes.items() if name not in fixed}
        attributes = {
            each.name: attribute_value(
                each.name, given.get(each.name, each.default), instance.resolve(each.element)
            )
            for each in op.attributes
        }
        return self.in_range(evolve(case, attributes=attributes))

    def flattened(self, recipe: Recipe, instance: Instance) -> Case | None:
        """With one leading dimension, if that is all that makes the case unusual."""
        count = len(recipe.sizes) - len(free_extents(self.op))
        if count < 2 or recipe.views or recipe.kept:
            return None
        sizes = (math.prod(recipe.sizes[:count]), *recipe.sizes[count:])
        return self.made(evolve(recipe, name=f"{recipe.name}, flattened", sizes=sizes), instance)

    def changed(
        self, case: Case, recipe: Recipe, name: str, change: Callable[..., Array]
    ) -> Iterator[tuple[Case, Recipe]]:
        values = {
            name: placed.values
            for name, placed in case.tensors.items()
            if self.op.parameter(name) in self.op.inputs
        }
        with np.errstate(all="ignore"):
            floats = {
                n: convert(np.asarray(change(widen(v))), dtype_of(v))
                for n, v in values.items()
                if dtype_of(v).is_float
            }
        if floats and (changed := self.in_range(evolve(holding(case, floats), name=name))):
            yield changed, recipe

    def in_range(self, case: Case) -> Case | None:
        try:
            values = self.positions.in_range(case.bound())
        except ValueError:
            return None
        return None if values is None else holding(case, values)


def holding(case: Case, values: dict[str, Array]) -> Case:
    """With other values, or dtypes, in the same layouts."""
    tensors = {
        name: Placed.holding(each, case.tensors[name].layout, written=False) for name, each in values.items()
    }
    return evolve(case, tensors={**case.tensors, **tensors})


def is_extreme(case: Case, recipe: Recipe) -> bool:
    """Whether formulas that are equal in algebra may part on it, by overflow or by cancellation."""
    if recipe.data is Data.FAR or any(math.isnan(value) for value in case.attributes.values()):
        return True
    return largest(case) > _HUGE or largest(case, floats=False) > _HUGE_INTEGER


def largest(case: Case, *, floats: bool = True) -> float:
    """The greatest magnitude among the arguments that are floats, or among the others."""
    arrays = [np.asarray(value) for value in case.attributes.values()]
    arrays += [
        each.values for name, each in case.tensors.items() if case.op.parameter(name) in case.op.inputs
    ]
    with np.errstate(all="ignore"):
        chosen = (np.abs(each.astype(np.float64)) for each in arrays if dtype_of(each).is_float == floats)
        return float(max((np.fmax.reduce(each, None, initial=0) for each in chosen), default=0))


def halves(case: Case) -> Iterator[Case]:
    """Parts of a case, with its own values, in row-major tensors."""
    call, op = case.bound(), case.op
    free = [axis.name for axis in op.axes if axis.extent is None]
    sizes: list[tuple[int | str, int]] = [
        *enumerate(call.leading),
        *((axis, call.extents[axis]) for axis in free),
    ]
    for cut, size in sizes:
        for part in (
            (slice(size // 2), slice(size // 2, size), slice(size - 1), slice(1, size)) if size > 1 else ()
        ):
            tensors = {}
            for name, placed in case.tensors.items():
                tensor = op.parameter(name)
                axes: list[str | int] = [*(range(len(call.leading)) if tensor.shape.leading else ())]
                axes += [axis for axis in tensor.shape.axes if axis != LEADING]
                whole = np.broadcast_to(placed.values, full_shape(tensor, call.leading, call.extents))
                split = whole.reshape(
                    [call.leading[a] if isinstance(a, int) else call.extents[a] for a in axes]
                )
                kept = np.asarray(split[tuple(part if axis == cut else slice(None) for axis in axes)])
                extents = {
                    **call.extents,
                    **{a: n for a, n in zip(axes, kept.shape, strict=True) if isinstance(a, str)},
                }
                shape = full_shape(tensor, kept.shape[: sum(isinstance(axis, int) for axis in axes)], extents)
                tensors[name] = Placed.holding(kept.reshape(shape), lay_out(shape), written=False)
            yield evolve(case, tensors=tensors)
