"""The lowered form of a body: stages of strided loads, scalar steps, reductions and stores.

Steps compare by identity, and equal computations are one step. Every step has a compute type, and the
operands of an `Apply` already have the type that it works in. A back end meets a class that serves a
`Construct` or a function only if it has opted in to that.
"""

import functools
from collections.abc import Container, Iterable
from enum import StrEnum
from typing import TYPE_CHECKING, TypeAlias

from attrs import field, frozen

from opdsl.model import LEADING, DType, Instance, Op
from opdsl.model.ops import Extent


@frozen
class Access:
    """A strided view of a tensor or a temporary."""

    tensor: str
    dtype: DType
    """As stored."""
    axes: tuple[str, ...]
    """The axes that the iteration moves along, outermost first."""
    fixed: tuple[tuple[str, int], ...] = ()
    """Positions on axes of constant extent; always in range."""
    optional: bool = False
    """If the tensor is absent, a load gives 0 and a store does nothing."""


@frozen
class Affine:
    """A position that is `offset` plus each axis's index times its factor, in i64 arithmetic that wraps."""

    factors: tuple[tuple[str, Extent], ...]
    offset: Extent


@frozen(eq=False, kw_only=True)
class _Step:
    """A scalar value."""

    dtype: DType
    axes: frozenset[str] = frozenset()
    """The axes that its value varies along."""
    operands: "tuple[Step, ...]" = field(default=(), repr=False)
    name: str | None = None
    """What the source calls it, if anything. Not unique."""


@frozen(eq=False, kw_only=True)
class Immediate(_Step):
    """A constant."""

    value: bool | int | float
    """Of the Python type that matches `dtype`; an f32 is yet to be rounded."""


@frozen(eq=False, kw_only=True)
class Attribute(_Step):
    """A scalar argument, rounded to its declared dtype."""

    parameter: str


@frozen(eq=False, kw_only=True)
class Present(_Step):
    """Whether an optional tensor was passed."""

    tensor: str


@frozen(eq=False, kw_only=True)
class Size(_Step):
    """The product of some extents."""

    of: tuple[str, ...]


@frozen(eq=False, kw_only=True)
class Index(_Step):
    """The position along an axis."""

    axis: str


@frozen(eq=False, kw_only=True)
class FlatIndex(_Step):
    """The row-major position within several axes, or within `...`."""

    of: tuple[str, ...]


@frozen(eq=False, kw_only=True)
class Load(_Step):
    """An element of a strided view."""

    access: Access


@frozen(eq=False, kw_only=True)
class Gather(_Step):
    """A load whose position on each of `indexed` is the matching i64 operand; 0 if one is out of range."""

    access: Access
    indexed: tuple[str, ...]
    """Only in a temporary can `...` be among them, with a flat position."""
    affine: tuple[Affine | None, ...] = ()
    """For each operand, the same position as strides, if it is affine."""


@frozen(eq=False, kw_only=True)
class Apply(_Step):
    """A function or an operator."""

    function: str
    """A key of `FUNCTIONS`. `floor`, `ceil`, `round` and `fma` get only floats."""
    approximate: bool = False
    """Of a division: it may go through a bare reciprocal, if it does so in every stage that has it."""


@frozen(eq=False, kw_only=True)
class Cast(_Step):
    """Rounds its operand to `to`, and widens that to `dtype`.

    One that changes no type stands between a product and a sum, and bars fusing the two.
    """

    to: DType


@frozen(eq=False, kw_only=True)
class ToBits(_Step):
    """Rounds its operand to `of`, and gives the bits of that."""

    of: DType


@frozen(eq=False, kw_only=True)
class FromBits(_Step):
    """Reads the low bits of its operand as an `of`, and widens that."""

    of: DType


@frozen(eq=False, kw_only=True)
class Reduce(_Step):
    """Combines the terms of a row. The second operand of `argmax` and `argmin` is each term's position."""

    function: str
    """A key of `REDUCTIONS` other than `mean`, which is lowered to others and a division."""
    over: frozenset[str]


@frozen(eq=False, kw_only=True)
class Scan(_Step):
    """Combines each term of a row with those before it. Only stores and pointwise steps use its value.

    With `fuse`, so may a `Reduce` other than a `cutoff`. No element and no other `Reduce` needs that one.
    """

    function: str
    """A key of `SCANS`."""
    along: str
    reverse: bool = False
    """Whether it starts from the end of the row."""
    exclusive: bool = False
    """Whether it leaves out the term itself. Its first value is then unspecified."""


@frozen(eq=False, kw_only=True)
class TopK(_Step):
    """Along `along`, the second operand at the largest values of the first; -1 past the end of the row.

    The second is a distinct position, which breaks ties. It is all that its stage stores, into a temporary;
    with `fuse`, that stage may also store reductions of the same rows.
    """

    over: frozenset[str]
    along: str


if TYPE_CHECKING:
    # A closed union, so that a type checker finds each dispatch that misses a kind.
    Step: TypeAlias = (
        Immediate | Attribute | Present | Size | Index | FlatIndex | Load | Gather
        | Apply | Cast | ToBits | FromBits | Reduce | Scan | TopK
    )  # fmt: skip
else:
    Step = _Step


@frozen
class Store:
    """A value that is rounded and written to a strided view."""

    access: Access
    value: Step
    """Of type `access.dtype.compute`. The store rounds it, as a `Cast` would."""

    @property
    def operands(self) -> tuple[Step, ...]:
        return (self.value,)

    @property
    def axes(self) -> frozenset[str]:
        """It happens once for each point of these."""
        return frozenset(self.access.axes)


class Update(StrEnum):
    """What a `Scatter` does to an element."""

    REPLACE = "replace"
    """Of several values for one element, any may stay."""
    ADD = "add"
    """No two points name the same element. A value of f64 is added as that, whatever the tensor's dtype."""
    ADD_ATOMICALLY = "add atomically"
    """Several may. The tensor is of i32 or i64, or with `adds_in_order` of f32 or f64."""


@frozen
class Scatter(Store):
    """A store whose position on each of `indexed` is computed, as a `Gather`'s is. Out of range, it skips."""

    indexed: tuple[str, ...]
    positions: tuple[Step, ...]
    affine: tuple[Affine | None, ...]
    update: Update = Update.REPLACE

    @property
    def operands(self) -> tuple[Step, ...]:
        return (self.value, *self.positions)

    @property
    def axes(self) -> frozenset[str]:
        return frozenset(self.access.axes).union(*(position.axes for position in self.positions))


@frozen(kw_only=True)
class SortedScatter(Scatter):
    """Sums the values that name one element, in the same order on every run, and updates that once.

    It is all that its stage stores, and `REPLACE` means that the tensor holds 0. Only a back end that passes
    `fuse` to `lower` meets it.
    """

    over: frozenset[str]
    """The axes along which elements may repeat: the inner ones of its stage."""

    @property
    def key(self) -> Step:
        """Stands for each position that is not affine: the row-major position within all their axes.

        It is -1 to skip a write. It loads a temporary whose last axes are those of `over`.
        """
        return self.positions[self.affine.index(None)]


@frozen
class WholeStore(Store):
    """A store to a `like` result, which is skipped if that is broadcast. A later stage then sums it."""


@frozen
class PartialSums(Store):
    """Sums a value across rows, along the outer axes `over`, and leaves the last additions to a later stage.

    Each position of the axis `parts` of its temporary gets the sum of some of those rows. Only a back end
    that passes `fuse` to `lower` meets it.
    """

    over: frozenset[str]
    parts: str

    @property
    def axes(self) -> frozenset[str]:
        return frozenset(self.access.axes) - {self.parts} | self.over


@frozen
class Copy:
    """Marks a temporary as a copy. A back end may skip its stage, and read the tensor itself."""

    tensor: str
    apart_from: tuple[str, ...] = ()
    """It must not if one of these is in the tensor's memory."""
    picked: frozenset[str] = frozenset()
    """Of a packed copy, the axes that are read at computed positions."""
    together: frozenset[str] = frozenset()
    """Of a packed copy, the axes along which those positions stay the same. It has them innermost."""


@frozen
class Temporary:
    """Scratch memory that a stage writes and later ones read. Its name is no identifier.

    A long body writes it again, after the last of those.
    """

    name: str
    dtype: DType
    axes: tuple[str, ...]
    copy: Copy | None = None


@frozen
class DerivedAxis:
    """An axis that the lowering adds to the op's. Its name is no identifier."""

    name: str
    product_of: tuple[str, ...] | None
    """None for the `parts` of `PartialSums`, whose extent the back end chooses: at least 1."""


@frozen(cache_hash=True)
class Stage:
    """For each row (a point of `outer`): reductions over all of `inner`, and then scans and stores.

    A pointwise stage has no inner axes and no reductions. A store's axes are `outer`, or `outer` and `inner`.
    A store may hit memory that a load of the same row and point reads, so do those loads first.
    """

    outer: tuple[str, ...]
    inner: tuple[str, ...]
    steps: tuple[Step, ...]
    """Operands come before their uses."""
    stores: tuple[Store, ...]
    broadcast: str | None = None
    """A `like` result, if the stage only stores a sum to that, and only where it is broadcast.

    `...` is then both inner and outer: inner for the dimensions along which the result is broadcast.
    """

    def varies(self, item: Step | Access | Store) -> bool:
        """Whether it changes along a row."""
        if self.broadcast:
            is_sum = isinstance(item, Reduce | Store) or item == self.stores[0].access
            return LEADING in item.axes and not is_sum
        return any(axis in self.inner for axis in item.axes)

    def depths(self) -> dict[Step, int]:
        """For each step, the number of passes over the row that must end before its value is known."""
        depths: dict[Step, int] = {}
        for step in self.steps:
            depths[step] = max(map(depths.__getitem__, step.operands), default=0) + isinstance(step, Reduce)
        return depths

    def passes(self) -> tuple[tuple[Reduce, ...], ...]:
        """The reductions, grouped so that each depends only on those of earlier groups."""
        groups: dict[int, list[Reduce]] = {}
        for step, depth in self.depths().items():
            if isinstance(step, Reduce):
                groups.setdefault(depth, []).append(step)
        return tuple(tuple(groups[depth]) for depth in sorted(groups))

    def needed_for(self, wanted: Iterable[Step], known: Container[Step] = ()) -> tuple[Step, ...]:
        """The steps to evaluate, in order, to get `wanted` when `known` are at hand."""
        needed: set[Step] = set()
        waiting = list(wanted)
        while waiting:
            if (step := waiting.pop()) not in needed and step not in known:
                needed.add(step)
                waiting += step.operands
        return self.in_order(needed)

    def in_order(self, steps: Iterable[Step]) -> tuple[Step, ...]:
        """Some of its steps, operands before their uses."""
        return tuple(sorted(steps, key=self._positions.__getitem__))

    @functools.cached_property
    def _positions(self) -> dict[Step, int]:
        return {step: position for position, step in enumerate(self.steps)}


@frozen
class Kernel:
    """One instance of an op. Run in order, its stages are right even where a result shares an input's memory.

    All instances of an op have the same stages, axes and accesses; they differ in dtypes and casts.
    Only in a long body, or one that scatters, may the temporaries and their stages differ too.
    """

    op: Op = field(repr=False)
    instance: Instance
    temporaries: tuple[Temporary, ...]
    stages: tuple[Stage, ...]
    derived_axes: tuple[DerivedAxis, ...] = ()

    def may_meet(self, written: str, read: str) -> bool:
        """Whether two tensors or temporaries may be the same memory in some call."""
        copy = next((each.copy for each in self.temporaries if each.name == read), None)
        if copy and written not in (read, *copy.apart_from):
            read = copy.tensor  # The copy may have been skipped.
        results = (each for each in self.op.results if each.name == written)
        sources = [each for each in self.op.inputs if each.name == read]
        return written == read or any(
            self.op.may_share(result, each) for result in results for each in sources
        )
