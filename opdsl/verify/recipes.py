"""Describes a case in a few numbers, so that it can be made for any instance, and made smaller."""

import math
import zlib
from collections.abc import Iterator, Mapping
from enum import Enum, auto

import numpy as np
from attrs import evolve, field, frozen

from opdsl import limits
from opdsl.model import LEADING, Instance, Op, Parameter
from opdsl.model.ops import leaves_of
from opdsl.model.shapes import full_shape, solve_shapes
from opdsl.runtime.arrays import NUMPY_DTYPES, Array, convert, widen
from opdsl.runtime.target import Number
from opdsl.verify.case import Case
from opdsl.verify.memory import FAR, GUARD, Layout, Placed, lay_out
from opdsl.verify.patterns import Pattern, positions
from opdsl.verify.roles import Roles
from opdsl.verify.samples import Data, sample
from opdsl.verify.structure import Structure
from opdsl.verify.traps import Trap, bait

_MOST_DRAWN = 1_000_003
"""Random values for one tensor. It is a prime, so that no two rows of a larger one are alike."""


class View(Enum):
    """How a tensor lies in memory, if not row-major and aligned."""

    SHIFTED = auto()
    PADDED_ROWS = auto()
    """With a marker after each row, which also misaligns the next."""
    WIDE_ROWS = auto()
    """With markers after each row and plane, but still aligned."""
    STEPPED = auto()
    REVERSED = auto()
    EXPANDED = auto()
    TRANSPOSED = auto()
    COLUMN_MAJOR = auto()
    FAR_PLANES = auto()
    """The first dimension reaches past an offset of 2 ** 32."""
    FAR_ROWS = auto()
    """The second does."""

    @property
    def needs_numpy(self) -> bool:
        """PyTorch has no negative strides, and a GPU no sparse memory."""
        return self in (View.REVERSED, View.FAR_PLANES, View.FAR_ROWS)

    def layout(self, shape: tuple[int, ...]) -> Layout:
        last, every = len(shape) - 1, range(len(shape))
        match self:
            case View.SHIFTED:
                return lay_out(shape, shift=1)
            case View.PADDED_ROWS:
                return lay_out(shape, padding={last: 1})
            case View.WIDE_ROWS:
                return lay_out(shape, padding={last: 16, last - 1: 1})
            case View.STEPPED:
                return lay_out(shape, steps={last: 2})
            case View.REVERSED:
                return lay_out(shape, steps=dict.fromkeys(every, -1))
            case View.EXPANDED:
                return lay_out(shape, steps={last: 0})
            case View.TRANSPOSED:
                return lay_out(shape, order=[*every[:-2], *every[-2:][::-1]])
            case View.COLUMN_MAJOR:
                return lay_out(shape, order=every[::-1])
            case View.FAR_PLANES | View.FAR_ROWS:
                long = [dimension for dimension in every if shape[dimension] > 1][
                    : 1 + (self is View.FAR_ROWS)
                ]
                far = (long[-1], GUARD * (FAR // GUARD // (shape[long[-1]] - 1) + 1)) if long else None
                return evolve(lay_out(shape), far=far if math.prod(shape) else None)


def free_extents(op: Op) -> list[str]:
    """The axes whose extents a caller chooses, or the attributes that give them; roughly outermost first."""
    leaves = (
        leaf for axis in op.axes for leaf in ([axis.name] if axis.extent is None else leaves_of(axis.extent))
    )
    return list(dict.fromkeys(leaf for leaf in leaves if isinstance(leaf, str)))


def all_extents(op: Op, chosen: Mapping[str, int]) -> dict[str, int]:
    """From `free_extents`, those and that of every axis. Raises `ShapeError` if one is negative."""
    axes = tuple(evolve(axis, extent=chosen[axis.name]) if axis.extent is None else axis for axis in op.axes)
    return {**solve_shapes(evolve(op, axes=axes, results=()), {}, chosen)[1], **chosen}


def leading_room(op: Op) -> int:
    """The most dimensions that `...` may have."""
    return min((limits.RANK - len(t.shape.dimensions) for t in op.tensors if t.shape.leading), default=0)


@frozen
class Recipe:
    """A case without its dtypes and values."""

    name: str
    sizes: tuple[int, ...]
    """The dimensions of `...`, and then one for each of `free_extents`."""
    data: Data | Trap = Data.NORMAL
    positions: Pattern | None = None
    """For the integer tensors that give positions, in place of `data`."""
    views: Mapping[str, View] = field(factory=dict)
    kept: Mapping[str, tuple[bool, ...]] = field(factory=dict)
    """For a broadcast input, which of the last leading dimensions it has in full. The others are 1."""
    omitted: frozenset[str] = frozenset()
    shared: Mapping[str, str] = field(factory=dict)
    """Results that are passed as the very same view as an input."""
    filled: Mapping[str, Number] = field(factory=dict)
    """Attributes that have a chosen value, and inputs that hold nothing else."""
    use_defaults: bool = False
    period: int | None = None
    """If set, each tensor's values repeat after this many."""

    def smaller(self, op: Op) -> Iterator["Recipe"]:
        """Simpler recipes, the boldest first."""
        if len(self.sizes) > len(free_extents(op)):
            yield evolve(self, sizes=self.sizes[1:])
        for place, size in enumerate(self.sizes):
            for less in sorted({1, 2, 3, size // 4, size // 2, size // 2 + 1, size * 7 // 8}):
                if 0 < less < size:
                    yield evolve(self, sizes=(*self.sizes[:place], less, *self.sizes[place + 1 :]))
        for name in self.views:
            yield evolve(self, views={other: view for other, view in self.views.items() if other != name})
        for period in (1, 3, 7, 31):
            if period < (self.period or math.prod(self.sizes) // 2):
                yield evolve(self, period=period)

    def extents(self, op: Op) -> tuple[tuple[int, ...], dict[str, int]]:
        """The shape of `...`, and the extent of every axis and of each attribute that gives one."""
        names = free_extents(op)
        leading = self.sizes[: len(self.sizes) - len(names)]
        extents = dict(zip(names, self.sizes[len(leading) :], strict=True)) | {LEADING: math.prod(leading)}
        return leading, all_extents(op, extents)

    def case(self, op: Op, instance: Instance) -> Case:
        rng = np.random.default_rng(zlib.crc32(f"{self.name} {self.sizes}".encode()))
        leading, extents = self.extents(op)
        roles = Roles(Structure(op, instance))
        attributes: dict[str, Number] = {}
        for each in op.attributes:
            chosen = self.filled.get(each.name, extents.get(each.name))
            if self.use_defaults and each.default is not None and chosen in (None, each.default):
                continue
            dtype = instance.resolve(each.element)
            value = (
                sample(rng, Data.POSITIVE, dtype, ()) if chosen is None else convert(np.array(chosen), dtype)
            )
            attributes[each.name] = extents.get(each.name, widen(value).item())

        tensors: dict[str, Placed] = {}
        for tensor in op.tensors:
            if tensor.name in self.omitted or tensor.like in self.omitted:
                continue
            dtype = instance.resolve(tensor.element)
            shape = full_shape(tensor, self.part(tensor, leading), extents)
            layout = self.views[tensor.name].layout(shape) if tensor.name in self.views else lay_out(shape)
            if tensor.name in self.shared:
                tensors[tensor.name] = tensors[self.shared[tensor.name]]
            elif tensor in op.results:
                tensors[tensor.name] = Placed.blank(NUMPY_DTYPES[dtype], layout)
            else:
                values = self.values(rng, roles, tensor, shape, extents).ravel()[: self.period]
                tensors[tensor.name] = Placed.holding(
                    np.resize(values, shape), layout, written=tensor.mutable
                )
        return Case(self.name, op, instance, attributes, tensors)

    def values(
        self,
        rng: np.random.Generator,
        roles: Roles,
        tensor: Parameter,
        shape: tuple[int, ...],
        extents: Mapping[str, int],
    ) -> Array:
        """They are repeated to fill the shape."""
        structure, is_weight = roles.structure, tensor.name in roles.weights
        dtype, reach = structure.instance.resolve(tensor.element), roles.reach(tensor.name, extents)
        if tensor.name in self.filled:
            return convert(np.array(self.filled[tensor.name]), dtype)
        if dtype.is_integer and reach is not None and (self.positions or isinstance(self.data, Trap)):
            return positions(rng, self.positions or Pattern.DISTINCT, dtype, shape, reach)
        if isinstance(self.data, Trap):
            rows = _rows(tensor, shape, structure.row_axes())
            values = bait(rng, self.data, dtype, shape, rows, structure, is_weight=is_weight)
        else:
            drawn = shape if math.prod(shape) < _MOST_DRAWN else (_MOST_DRAWN,)
            values = sample(rng, self.data, dtype, drawn, 8 if reach is None else reach)
        return convert(np.asarray(np.abs(widen(values))), dtype) if is_weight else values

    def part(self, tensor: Parameter, leading: tuple[int, ...]) -> tuple[int, ...]:
        """The tensor's own share of `...`."""
        if (name := tensor.like or tensor.name) not in self.kept:
            return leading
        pairs = zip(leading[::-1], self.kept[name][::-1], strict=False)
        return tuple(size if keep else 1 for size, keep in pairs)[::-1]


def _rows(tensor: Parameter, shape: tuple[int, ...], reduced: set[str]) -> tuple[int, ...]:
    """The shape with 1 for the dimensions that are reduced, or else for the last."""
    named = tensor.shape.dimensions
    along = [
        bool(reduced.intersection(axes)) for axes in [(LEADING,)] * (len(shape) - len(named)) + list(named)
    ]
    along = along if any(along) else [place == len(shape) - 1 for place in range(len(shape))]
    return tuple(1 if is_along else size for size, is_along in zip(shape, along, strict=True))
