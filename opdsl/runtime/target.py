"""What a target provides, and the checked call that it is given."""

from collections.abc import Callable, Mapping
from typing import Any, Protocol, TypeAlias, runtime_checkable

from attrs import frozen

from opdsl.model import DType, Instance, Op

Number: TypeAlias = bool | int | float


@frozen
class Call:
    """A call whose dtypes and shapes all agree with the op."""

    op: Op
    instance: Instance
    attributes: Mapping[str, Number]
    """All of them, each rounded to its declared dtype."""
    tensors: Mapping[str, Any]
    """Inputs, then results, by name. Absent ones are left out."""
    leading: tuple[int, ...]
    """The broadcast shape of `...`."""
    extents: Mapping[str, int]
    """Of every axis. That of `LEADING` is the product of `leading`."""


class Target(Protocol):
    """Raises `TypeError` or `ValueError`, naming the argument. Its caller adds the op's name."""

    def describe(self, name: str, tensor: Any) -> tuple[DType, tuple[int, ...]]:
        """The dtype and the shape of an argument, if it is a tensor that this target takes."""

    def allocate(self, dtype: DType, shape: tuple[int, ...], beside: Any) -> Any:
        """A row-major result, on the device of the tensor `beside`, which is None if none was passed."""

    def run(self, call: Call) -> None:
        """Refuses read-only and overlapping tensors before it writes anything."""


class Shortcut(Protocol):
    """A quicker way for calls of one op that are like an earlier one."""

    repeat: Callable[..., Any]
    """Takes the arguments as `learn` does. Gives the results, or does nothing and gives NotImplemented."""

    def learn(self, call: Call, positional: tuple[Any, ...], keywords: Mapping[str, Any]) -> None: ...


@runtime_checkable
class TargetWithShortcuts(Protocol):
    def shortcut(self, op: Op) -> Shortcut | None: ...

    def untraced(self, function: Any) -> Any:
        """The same function, hidden from the framework's compiler."""
