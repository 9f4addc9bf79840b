"""The lowered form of a body: stages of strided loads, scalar steps, reductions and stores.

Steps compare by identity, and equal computations are one step. Every step has a compute type, and the
operands of an `Apply` already have the type that it works in.
"""

import functools
from collections.abc import Container, Iterable

from attrs import field, frozen

from opdsl.model import DType, Instance, Op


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


@frozen(eq=False, kw_only=True)
class Step:
    dtype: DType
    axes: frozenset[str] = frozenset()
    """The axes that its value varies along."""
    operands: tuple["Step", ...] = field(default=(), repr=False)
    name: str | None = None
    """What the source calls it, if anything. Not unique."""


@frozen(eq=False, kw_only=True)
class Immediate(Step):
    value: bool | int | float
    """Of the Python type that matches `dtype`; an f32 is yet to be rounded."""


@frozen(eq=False, kw_only=True)
class Attribute(Step):
    """A scalar argument, rounded to its declared dtype."""

    parameter: str


@frozen(eq=False, kw_only=True)
class Present(Step):
    tensor: str


@frozen(eq=False, kw_only=True)
class Size(Step):
    """The product of some extents."""

    of: tuple[str, ...]


@frozen(eq=False, kw_only=True)
class Index(Step):
    axis: str


@frozen(eq=False, kw_only=True)
class Load(Step):
    access: Access


@frozen(eq=False, kw_only=True)
class Gather(Step):
    """A load whose position on each of `indexed` is the matching i64 operand; 0 if one is out of range."""

    access: Access
    indexed: tuple[str, ...]


@frozen(eq=False, kw_only=True)
class Apply(Step):
    function: str
    """A key of `FUNCTIONS`. `floor`, `ceil`, `round` and `fma` get only floats."""
    approximate: bool = False
    """Of a division: it may go through a bare reciprocal, if it does so in every stage that has it."""


@frozen(eq=False, kw_only=True)
class Cast(Step):
    """Rounds its operand to `to`, and widens that to `dtype`.

    One that changes no type stands between a product and a sum, and bars fusing the two.
    """

    to: DType


@frozen(eq=False, kw_only=True)
class Reduce(Step):
    function: str
    """A key of `REDUCTIONS` other than `mean`, which is lowered to others and a division."""
    over: frozenset[str]


@frozen
class Store:
    access: Access
    value: Step
    """Of type `access.dtype.compute`. The store rounds it, as a `Cast` would."""


@frozen
class Temporary:
    """Scratch memory that a stage writes and later ones read. Its name is no identifier.

    A long body writes it again, after the last of those.
    """

    name: str
    dtype: DType
    axes: tuple[str, ...]


@frozen(cache_hash=True)
class Stage:
    """For each row (a point of `outer`): reductions over all of `inner`, and then stores.

    A pointwise stage has no inner axes and no reductions. A store's axes are `outer`, or `outer` and `inner`.
    A store may hit memory that a load of the same row and point reads, so do those loads first.
    """

    outer: tuple[str, ...]
    inner: tuple[str, ...]
    steps: tuple[Step, ...]
    """Operands come before their uses."""
    stores: tuple[Store, ...]

    def varies(self, item: Step | Access) -> bool:
        """Whether it changes along a row."""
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
    Only in a long body, which is cut into phases, may the temporaries and their stages differ too.
    """

    op: Op = field(repr=False)
    instance: Instance
    temporaries: tuple[Temporary, ...]
    stages: tuple[Stage, ...]
