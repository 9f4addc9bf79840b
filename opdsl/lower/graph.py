"""The growing graph of one kernel's steps, in which equal computations are one step."""

import contextlib
import functools
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, TypeVar

from attrs import evolve

from opdsl.lower import kernel as k
from opdsl.lower.polynomials import Linear, Polynomial, Sizes, TooManyTermsError, combine
from opdsl.lower.temporaries import Temporaries
from opdsl.model import LEADING, DType, Instance, Op
from opdsl.model import body as nodes

_S = TypeVar("_S", bound=k.Step)

_RING = ("add", "subtract", "multiply")
_UNIFORM = ("floor_divide", "remainder", "min", "max")
_MOST_PICKED_SLICES = 16


class Graph:
    """Makes the steps and the stores of one kernel, and knows which positions are affine."""

    def __init__(
        self, op: Op, instance: Instance, temporaries: Temporaries, *, fuse: bool, adds_in_order: bool
    ) -> None:
        self.op = op
        self.instance = instance
        self.temporaries = temporaries
        self.fuse = fuse
        self.adds_in_order = adds_in_order
        self.sizes = Sizes(op)
        self.steps: dict[tuple[Any, ...], k.Step] = {}
        self.stores: list[k.Store] = []
        self.name: str | None = None
        """For the steps that are made next."""
        self.repeated: set[k.Step] = set()
        """The steps that are computed at several sets of positions, and must have the same bits at each."""
        self._polynomials: dict[k.Step, Polynomial] = {}
        self._first_spellings: dict[tuple[Polynomial, frozenset[str]], k.Step] = {}
        self._saved: dict[k.Step, k.Access] = {}

    def make(
        self, kind: type[_S], dtype: DType, *operands: k.Step, own: Iterable[str] = (), **fields: Any
    ) -> k.Step:
        """The one step of that description. It has the axes of its operands, less `over`, and its `own`."""
        key = _description(kind, dtype, *operands, **fields)
        if key not in self.steps:
            axes = {axis for operand in operands for axis in operand.axes}.difference(fields.get("over", ()))
            step = kind(dtype=dtype, axes=frozenset(own) | axes, operands=operands, name=self.name, **fields)
            self.steps[key] = step
            if dtype.is_integer:
                with contextlib.suppress(TooManyTermsError):
                    if polynomial := self._expand(step):
                        self._polynomials[step] = polynomial
        return self.steps[key]

    @contextlib.contextmanager
    def naming(self, name: str | None) -> Iterator[None]:
        outer, self.name = self.name, name
        yield
        self.name = outer

    def immediate(self, number: bool | int | float, dtype: DType = DType.I64) -> k.Step:
        if dtype is DType.F32 and isinstance(number, int):
            # Rounding to odd on the way through a Python float keeps the rounding to f32 the only one.
            spacing = 1 << max(number.bit_length() - 52, 0)
            number = (number // spacing | (number % spacing != 0)) * spacing
        convert = bool if dtype is DType.BOOL else float if dtype.is_float else int
        return self.make(k.Immediate, dtype, value=convert(number))

    def apply(self, function: str, *operands: k.Step) -> k.Step:
        """A function that gives the type of its last operand."""
        return self.make(k.Apply, operands[-1].dtype, *operands, function=function)

    def chain(self, function: str, steps: Iterable[k.Step]) -> k.Step:
        """A function of two operands over all the steps, from the first on."""
        return functools.reduce(functools.partial(self.apply, function), steps)

    def multiply_add(self, a: k.Step, b: k.Step, c: k.Step) -> k.Step:
        if c.dtype.is_float:
            return self.apply("fma", a, b, c)
        with self.naming(None):
            product = self.apply("multiply", a, b)
        return self.apply("add", product, c)

    def compare(self, function: str, a: k.Step, b: k.Step) -> k.Step:
        return self.make(k.Apply, DType.BOOL, a, b, function=function)

    def where_all(self, conditions: Iterable[k.Step], step: k.Step, otherwise: k.Step | int = 0) -> k.Step:
        if not (listed := list(conditions)):
            return step
        with self.naming(None):
            other = self.immediate(otherwise, step.dtype) if isinstance(otherwise, int) else otherwise
            condition = self.chain("logical_and", listed)
        return self.apply("where", condition, step, other)

    def cast(self, step: k.Step, to: DType) -> k.Step:
        if step.dtype is to or (isinstance(step, k.Cast) and step.to is to):
            return step
        return self.make(k.Cast, to.compute, step, to=to)

    def reduce(self, function: str, over: Iterable[str], *terms: k.Step) -> k.Step:
        return self.make(k.Reduce, terms[0].dtype, *terms, function=function, over=frozenset(over))

    def size(self, *axes: str) -> k.Step:
        if 0 < (count := self.op.constant_size(axes)) < 2**63:
            return self.immediate(count)
        return self.make(k.Size, DType.I64, of=axes)

    def index(self, *axes: str) -> k.Step:
        """The flat position within them."""
        if axes[1:] or axes == (LEADING,):
            return self.make(k.FlatIndex, DType.I64, own=axes, of=axes)
        return self.make(k.Index, DType.I64, own=axes, axis=axes[0])

    def linear(self, position: k.Step) -> Linear | None:
        """None unless it is affine."""
        return self._polynomials[position].linear() if position in self._polynomials else None

    def equals(self, position: k.Step, polynomial: Polynomial) -> bool:
        return self._polynomials.get(position) == polynomial

    def in_range(self, position: k.Step, axis: str) -> list[k.Step]:
        """The conditions for a position to be inside an axis, but for those that always hold."""
        linear = self.linear(position)
        is_past_start, is_before_end = linear.sides_kept(axis, self.sizes) if linear else (False, False)
        conditions = []
        with self.naming(None):
            if not is_past_start:
                conditions.append(self.compare("greater_equal", position, self.immediate(0)))
            if not is_before_end:
                conditions.append(self.compare("less", position, self.size(axis)))
        return conditions

    def whole(self, tensor: str) -> k.Access:
        if tensor in self.temporaries.by_name:
            return self.temporaries.access(tensor)
        declared = self.op.parameter(tensor)
        return k.Access(
            tensor, self.instance.resolve(declared.element), declared.shape.axes, (), declared.optional
        )

    def subscripts(
        self, whole: k.Access, positions: Mapping[str, k.Step]
    ) -> tuple[k.Access, dict[str, k.Step], tuple[k.Affine | None, ...]]:
        """The view that constant positions leave, the other positions, and those as strides."""
        if not positions:
            return whole, {}, ()
        fixed, computed = {}, {}
        for axis in (axis for axis in whole.axes if axis in positions):
            position = positions[axis]
            constant = self._polynomials[position].constant if position in self._polynomials else None
            # Only at run time is it known whether a position is inside any other axis.
            if constant is not None and 0 <= constant < (self.op.constant_extent(axis) or 0):
                fixed[axis] = constant
            elif not self.equals(position, Polynomial.of(nodes.Index(axis))):
                computed[axis] = position
        free = tuple(axis for axis in whole.axes if axis not in fixed and axis not in computed)
        affine = tuple(each.affine() if each else None for each in map(self.linear, computed.values()))
        return evolve(whole, axes=free, fixed=tuple(fixed.items())), computed, affine

    def read(self, tensor: str, positions: Mapping[str, k.Step]) -> k.Step:
        if LEADING in positions and tensor not in self.temporaries.by_name:
            tensor = self._flat_copy(tensor)
        access, computed, affine = self.subscripts(self.whole(tensor), positions)
        dtype = access.dtype.compute
        if not computed:
            return self.make(k.Load, dtype, own=access.axes, access=access)
        if picked := self._picked(access, computed):
            return picked
        # Windows of windows come to the same positions in several ways.
        for axis, at in computed.items():
            if at in self._polynomials:
                computed[axis] = self._first_spellings.setdefault((self._polynomials[at], at.axes), at)
        fields = {"access": access, "indexed": tuple(computed), "affine": affine}
        return self.make(k.Gather, dtype, *computed.values(), own=access.axes, **fields)

    def write(
        self, tensor: str, positions: Mapping[str, k.Step], value: k.Step, update: k.Update = k.Update.REPLACE
    ) -> None:
        access, computed, affine = self.subscripts(self.whole(tensor), positions)
        if computed or update is not k.Update.REPLACE:
            self.stores.append(
                k.Scatter(access, value, tuple(computed), tuple(computed.values()), affine, update)
            )
        else:
            self.stores.append(k.Store(access, value))

    def save(self, step: k.Step) -> str:
        """The temporary that holds a step's values."""
        if step not in self._saved:
            self._saved[step] = self.temporaries.add(step.dtype, step.axes)
            self.stores.append(k.Store(self._saved[step], step))
        return self._saved[step].tensor

    def _picked(self, access: k.Access, computed: Mapping[str, k.Step]) -> k.Step | None:
        """A gather as a choice among the slices of a short axis, if those are all loaded anyway."""
        (axis, position), *others = computed.items()
        extent, dtype = self.op.constant_extent(axis) or 0, access.dtype.compute
        # A table that many positions share stays in the cache, and is sooner read than searched.
        is_shared = not position.axes.issubset(access.axes)
        if others or is_shared or self.linear(position) or not 0 < extent <= _MOST_PICKED_SLICES:
            return None
        whole, picked = self.whole(access.tensor), self.immediate(0, dtype)
        for place in range(extent):
            positions = {name: self.immediate(at) for name, at in (*access.fixed, (axis, place))}
            view = self.subscripts(whole, positions)[0]
            if not (loaded := self.steps.get(_description(k.Load, dtype, access=view))):
                return None
            with self.naming(None):
                picked = self.apply("where", self.compare("equal", position, positions[axis]), loaded, picked)
        return picked

    def _flat_copy(self, tensor: str) -> str:
        loaded = self.read(tensor, {})
        if loaded not in self._saved:
            whole = self.whole(tensor)
            self._saved[loaded] = self.temporaries.add(whole.dtype, whole.axes, whole.axes)
            self.stores.append(k.Store(self._saved[loaded], loaded))
        return self._saved[loaded].tensor

    def _expand(self, step: k.Step) -> Polynomial | None:
        if not all(operand in self._polynomials for operand in step.operands):
            return None
        operands = [self._polynomials[operand] for operand in step.operands]
        match step:
            case k.Immediate(value=int(value)):
                return Polynomial.of(value)
            case k.Attribute(parameter=name):
                return self.sizes.expand(name)
            case k.Size(of=axes):
                return self.sizes.expand(nodes.Size(axes))
            case k.Index(axis=axis):
                return Polynomial.of(nodes.Index(axis))
            case k.Cast(to=DType.I64):
                return operands[0]
            case k.Apply(function=function):
                exact = _applied(function, operands, 8 * step.dtype.size)
                return exact if step.dtype is DType.I64 else exact and _wrapped_to_i32(exact)
        return None


def _description(kind: type, dtype: DType, *operands: k.Step, **fields: Any) -> tuple[Any, ...]:
    # By repr, since 0.0 equals -0.0 and a NaN does not equal itself.
    named = ((name, repr(v) if isinstance(v, float) else v) for name, v in fields.items())
    return kind, dtype, operands, *named


def _applied(function: str, operands: list[Polynomial], bits: int) -> Polynomial | None:
    first, last = operands[0], operands[-1]
    if function == "negative":
        return first * -1
    if function in ("left_shift", "right_shift") and last.constant in range(bits - 2):
        function = "multiply" if function == "left_shift" else "floor_divide"
        last = Polynomial.of(1 << (last.constant or 0))
    is_uniform = not (first.has_indices or last.has_indices)
    return (
        combine(function, first, last) if function in _RING or (function in _UNIFORM and is_uniform) else None
    )


def _wrapped_to_i32(exact: Polynomial) -> Polynomial:
    return combine("remainder", exact + 2**31, Polynomial.of(2**32)) - 2**31
