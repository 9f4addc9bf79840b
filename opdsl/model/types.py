"""The types of parameters and results, and the constants that defaults and annotations hold."""

from collections.abc import Iterator, Mapping
from enum import StrEnum
from typing import TypeAlias

from attrs import frozen

from opdsl.model.dtypes import DType, floating, promote

LEADING = "..."
"""The name of the one axis that stands for all leading dimensions."""


@frozen
class TypeVariable:
    """A use of a type parameter."""

    name: str

    def __str__(self) -> str:
        return self.name


@frozen
class Promoted:
    """The dtype `promote(left, right)`."""

    left: "Element"
    right: "Element"

    def __str__(self) -> str:
        return f"promote({self.left}, {self.right})"


@frozen
class Floating:
    """The dtype `floating(operand)`."""

    operand: "Element"

    def __str__(self) -> str:
        return f"floating({self.operand})"


Element: TypeAlias = DType | TypeVariable | Promoted | Floating
"""A dtype, or a rule that gives one for each instance."""


def variables_of(element: Element) -> list[TypeVariable]:
    """Each once, in the order written."""
    match element:
        case DType():
            return []
        case TypeVariable():
            return [element]
        case Floating(operand):
            return variables_of(operand)
        case Promoted(left, right):
            return list(dict.fromkeys(variables_of(left) + variables_of(right)))


@frozen
class Instance(Mapping[str, DType]):
    """One dtype for each type parameter of an op, in the order of their declaration."""

    bindings: tuple[tuple[str, DType], ...] = ()

    def __getitem__(self, name: str) -> DType:
        return dict(self.bindings)[name]

    def __iter__(self) -> Iterator[str]:
        return (name for name, _ in self.bindings)

    def __len__(self) -> int:
        return len(self.bindings)

    def __str__(self) -> str:
        return ", ".join(f"{name} = {dtype}" for name, dtype in self.bindings)

    def resolve(self, element: Element) -> DType:
        """Raises `TypeError` if a promotion fails, which the checker rules out for an op's own types."""
        match element:
            case DType():
                return element
            case TypeVariable(name):
                return self[name]
            case Floating(operand):
                return floating(self.resolve(operand))
            case Promoted(left, right):
                a, b = self.resolve(left), self.resolve(right)
                if (promoted := promote(a, b)) is None:
                    raise TypeError(f"{a} and {b} have no promoted type")
                return promoted


@frozen
class Shape:
    """The declared shape of a tensor.

    Each of `dimensions` lists its axes, outermost first; one with none has extent 1.
    """

    leading: bool
    dimensions: tuple[tuple[str, ...], ...]

    @property
    def axes(self) -> tuple[str, ...]:
        """Outermost first, `LEADING` included."""
        return (LEADING,) * self.leading + tuple(axis for axes in self.dimensions for axis in axes)

    def __str__(self) -> str:
        names = [
            f"({', '.join(axes)})" if len(axes) > 1 else "".join(axes) or "1" for axes in self.dimensions
        ]
        return f"[{', '.join([LEADING] * self.leading + names)}]"


@frozen
class TensorType:
    """The type `element[shape]`."""

    element: Element
    shape: Shape | None
    """None for `[*]`, which only declarations have."""

    def __str__(self) -> str:
        return f"{self.element}{self.shape or '[*]'}"


@frozen
class ScalarType:
    """A number, a bool or a string, passed at run time."""

    element: Element

    def __str__(self) -> str:
        return str(self.element)


@frozen
class ListType:
    """The type `list(item)`."""

    item: "Type"

    def __str__(self) -> str:
        return f"list({self.item})"


class FrameworkKind(StrEnum):
    """The names of the framework types."""

    SCALAR = "scalar"
    INT_ARRAY = "int_array"
    DTYPE = "dtype"
    PLACE = "place"
    LAYOUT = "layout"


@frozen
class FrameworkType:
    """A type that each framework spells in its own way, such as Paddle's `Scalar` or `Scalar(int64_t)`."""

    kind: FrameworkKind
    element: DType | None = None

    def __str__(self) -> str:
        return f"{self.kind}({self.element})" if self.element else str(self.kind)


Type: TypeAlias = TensorType | ScalarType | ListType | FrameworkType


@frozen
class Verbatim:
    """`verbatim("…")`: a default in the framework's own language, which opdsl does not interpret."""

    text: str


@frozen
class Record:
    """`{key = value, …}` in an annotation."""

    entries: tuple[tuple[str, "Constant"], ...]


Constant: TypeAlias = "bool | int | float | DType | str | Verbatim | Record | tuple[Constant, ...]"
"""A `DType` is also a `str`, and a `bool` an `int`: test for them first."""
