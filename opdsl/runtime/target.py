"""What a target provides, and the checked call that it is given."""

import abc
import math
from collections.abc import Callable, Mapping
from types import MappingProxyType
from typing import Any, Protocol, TypeAlias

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
    given: Mapping[str, Any] = MappingProxyType({})
    """The tensors that were passed, as they were before `Target.adopt`."""


@frozen
class TensorLayout:
    """A tensor without its values. Strides and the offset count elements."""

    dtype: DType
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    offset: int = 0


def row_major(shape: tuple[int, ...]) -> tuple[int, ...]:
    return tuple(math.prod(shape[dimension + 1 :]) for dimension in range(len(shape)))


class Shortcut(Protocol):
    """A quicker way for calls of one op that are like an earlier one."""

    repeat: Callable[..., Any]
    """Takes the arguments as `learn` does. Gives the results, or does nothing and gives NotImplemented."""

    def learn(self, call: Call, positional: tuple[Any, ...], keywords: Mapping[str, Any]) -> None: ...


class Target(abc.ABC):
    """Runs calls. It raises `TypeError` or `ValueError` that name the argument; the op's name is added."""

    device: str | None = None
    """The type of PyTorch device whose tensors it takes, such as "cuda". None if it takes NumPy arrays."""
    errors: Mapping[str, float] = MappingProxyType({})
    """For `verify`: its relative error in a transcendental function, in epsilons, where that is unusual."""
    case_elements: int | None = None
    """For `verify`: a bound on the size of a case, if it is slow."""

    def adopt(self, name: str, tensor: Any) -> Any:
        """A tensor of the kind that it runs on, over the same memory, if it can make one."""
        return tensor

    def hand_back(self, call: Call) -> Mapping[str, Any]:
        """The tensors of a call that has run, of the kind that the caller gave."""
        return call.tensors

    @abc.abstractmethod
    def describe(self, name: str, tensor: Any) -> tuple[DType, tuple[int, ...]]:
        """The dtype and the shape of an argument, if it is a tensor that this target takes."""

    @abc.abstractmethod
    def allocate(self, dtype: DType, shape: tuple[int, ...], beside: Any) -> Any:
        """A row-major result, on the device of the tensor `beside`, which is None if none was passed."""

    @abc.abstractmethod
    def run(self, call: Call) -> None:
        """Refuses read-only and overlapping tensors before it writes anything."""

    def prepare(self, op: Op, instance: Instance) -> object:
        """Builds an instance ahead of its first call. `verify` calls it from several threads."""
        return None

    def explain(self, call: Call) -> str:
        """How it would run the call, in words. `bench` shows them."""
        return ""

    def obstacles(self, call: Call) -> list[str] | None:
        """What costs a call of `TensorLayout`s memory traffic, in sentences. For None, `bench` guesses."""
        return None

    def shortcut(self, op: Op) -> Shortcut | None:
        return None

    def untraced(self, function: Callable[..., Any]) -> Callable[..., Any]:
        """The same function, hidden from the framework's compiler."""
        return function


class LayoutTarget(Target):
    """A target whose tensors are `TensorLayout`s, for questions that need no values."""

    def describe(self, name: str, tensor: Any) -> tuple[DType, tuple[int, ...]]:
        return tensor.dtype, tensor.shape

    def allocate(self, dtype: DType, shape: tuple[int, ...], beside: Any) -> TensorLayout:
        return TensorLayout(dtype, shape, row_major(shape))

    def run(self, call: Call) -> None:
        raise TypeError("its tensors have no values")
