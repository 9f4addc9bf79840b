"""Checked ops."""

import functools
import itertools
import math
from collections.abc import Iterable, Iterator
from typing import TypeAlias

from attrs import field, frozen

from opdsl.diagnostics import Diagnostic, Span
from opdsl.model.body import Body, Size
from opdsl.model.dtypes import DType
from opdsl.model.types import (
    Constant,
    Element,
    FrameworkType,
    Instance,
    ListType,
    ScalarType,
    Shape,
    TensorType,
    Type,
)


@frozen
class TypeParameter:
    """A name for one of several dtypes."""

    name: str
    dtypes: tuple[DType, ...]
    default: DType | None
    doc: str
    span: Span = field(eq=False, repr=False)


@frozen
class Formula:
    """An extent that is computed, in exact integers. Division rounds down, and a zero divisor gives 0."""

    function: str
    """`add`, `subtract`, `multiply`, `floor_divide`, `remainder`, `min` or `max`."""
    operands: "tuple[Extent, Extent]"
    shorthand: str | None = field(default=None, eq=False, repr=False)
    """A shorter way to write it, such as `(2 ** n)`."""


Extent: TypeAlias = int | str | Size | Formula
"""A constant, the name of an integer attribute, a product of other extents, or a formula of those."""


def leaves_of(extent: Extent) -> Iterator[int | str | Size]:
    if isinstance(extent, Formula):
        for operand in extent.operands:
            yield from leaves_of(operand)
    else:
        yield extent


@frozen
class Axis:
    """A named axis."""

    name: str
    extent: Extent | None
    """None if the tensors give it."""
    span: Span = field(eq=False, repr=False)
    is_local: bool = False
    """Whether the body declares it, so that no parameter or result has it."""


@frozen
class Parameter:
    """A parameter or a result."""

    name: str
    type: Type
    span: Span = field(eq=False, repr=False)
    doc: str = ""
    optional: bool = False
    mutable: bool = False
    default: "Constant | None" = field(default=None, eq=repr)  # As an `Immediate` is compared.
    like: str | None = None
    """The input whose dtype, actual shape and presence this result has. `type` and `optional` repeat its."""
    framework_type: FrameworkType | None = None
    """The `scalar` that an op with a body declares. `type` then says what the body gets."""
    # The marks that results may carry.
    inplace: str | None = None
    """The parameter whose memory the op's in-place form reuses for this result."""
    view: str | None = None
    """The parameter that this result is a view of."""
    intermediate: bool = False
    """Kept for the backward pass, and hidden from the op's callers."""
    size: str | None = None
    """The length of a list, in the framework's own language."""

    @property
    def declared_type(self) -> Type:
        """As a framework's signature has it."""
        return self.framework_type or self.type

    @property
    def is_tensor(self) -> bool:
        return isinstance(self.type, TensorType)

    @property
    def holds_tensors(self) -> bool:
        """Whether it is a tensor or a list of them."""
        return self.is_tensor or (isinstance(self.type, ListType) and isinstance(self.type.item, TensorType))

    @property
    def item_type(self) -> TensorType | ScalarType | FrameworkType:
        """Its type, less any lists around that."""
        inner = self.type
        while isinstance(inner, ListType):
            inner = inner.item
        return inner

    @property
    def has_element(self) -> bool:
        return not isinstance(self.item_type, FrameworkType)

    @property
    def element(self) -> Element:
        """The dtype of a tensor or a scalar, or of those in a list."""
        if isinstance(inner := self.item_type, FrameworkType):
            raise TypeError(f"`{self.name}` is a {self.type}, which has no dtype")
        return inner.element

    @property
    def shape(self) -> Shape:
        """The shape of a tensor; every tensor of an op with a body has one."""
        if not isinstance(self.type, TensorType) or self.type.shape is None:
            raise TypeError(f"`{self.name}` is a {self.type}, which has no shape")
        return self.type.shape


@frozen
class AnnotationEntry:
    """One `key = value` of an annotation."""

    key: str
    value: "Constant" = field(eq=repr)
    span: Span = field(eq=False, repr=False)


@frozen
class Annotation:
    """An op's `@backend(…)`, as written."""

    backend: str
    entries: tuple[AnnotationEntry, ...]
    span: Span = field(eq=False, repr=False)


@frozen
class Op:
    """An op that the checker has accepted."""

    name: str
    doc: str
    type_parameters: tuple[TypeParameter, ...]
    parameters: tuple[Parameter, ...]
    results: tuple[Parameter, ...]
    axes: tuple[Axis, ...]
    """The named axes, in the order of their first appearance."""
    body: Body | None
    annotations: tuple[Annotation, ...]
    span: Span = field(eq=False, repr=False)
    """Its name."""
    derivative_of: str | None = field(default=None, eq=False)
    """The op from which `grad` made it."""

    @functools.cached_property
    def inputs(self) -> tuple[Parameter, ...]:
        """The parameters that hold tensors."""
        return tuple(parameter for parameter in self.parameters if parameter.holds_tensors)

    @functools.cached_property
    def attributes(self) -> tuple[Parameter, ...]:
        return tuple(parameter for parameter in self.parameters if not parameter.holds_tensors)

    @functools.cached_property
    def tensors(self) -> tuple[Parameter, ...]:
        """The inputs, then the results."""
        return self.inputs + self.results

    @functools.cached_property
    def written(self) -> tuple[Parameter, ...]:
        """The `mut` inputs, then the results."""
        return tuple(parameter for parameter in self.parameters if parameter.mutable) + self.results

    def parameter(self, name: str) -> Parameter:
        """The parameter, result or local target of that name."""
        return self._by_name[name]

    @functools.cached_property
    def _by_name(self) -> dict[str, Parameter]:
        named = self.parameters + self.results + (self.body.locals if self.body else ())
        return {parameter.name: parameter for parameter in named}

    def constant_extent(self, axis: str) -> int | None:
        return self._constant_extents.get(axis)

    def constant_size(self, axes: Iterable[str], otherwise: int = 0) -> int:
        """The product of some extents, with `otherwise` for each that is no constant."""
        return math.prod(self.constant_extent(axis) or otherwise for axis in axes)

    @functools.cached_property
    def _constant_extents(self) -> dict[str, int]:
        return {axis.name: axis.extent for axis in self.axes if isinstance(axis.extent, int)}

    def annotation(self, backend: str) -> "dict[str, Constant]":
        """The entries of `@backend(…)`; none if the op lacks it."""
        found = (annotation for annotation in self.annotations if annotation.backend == backend)
        return {entry.key: entry.value for annotation in found for entry in annotation.entries}

    def instances(self) -> Iterator[Instance]:
        """Every dtype combination; the last type parameter varies fastest."""
        choices = ([(variable.name, dtype) for dtype in variable.dtypes] for variable in self.type_parameters)
        return map(Instance, itertools.product(*choices))

    def may_share(self, result: Parameter, source: Parameter) -> bool:
        """Whether a caller may pass the very same view as this result and as this input."""
        return (
            self.body is not None
            and not source.mutable
            and source.shape == result.shape
            and source.name not in self.body.read_elsewhere
            and not self.body.is_scattered(result.name)
            and result.like is None
        )


@frozen
class Model:
    """The ops of some files."""

    ops: tuple[Op, ...]
    files: tuple[str, ...] = field(default=(), eq=False)
    """Every file that was read, imports included."""
    warnings: tuple[Diagnostic, ...] = field(default=(), eq=False)

    def op(self, name: str) -> Op:
        return {op.name: op for op in self.ops}[name]
