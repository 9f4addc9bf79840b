"""Calls a user's function on a case, and takes what it gives as NumPy arrays."""

import contextlib
import importlib
from collections.abc import Iterator
from typing import Any

import numpy as np
from attrs import frozen

from opdsl.model import DType, Op
from opdsl.runtime.arrays import NUMPY_DTYPES, Array, dtype_of
from opdsl.verify.against.cases import is_extreme
from opdsl.verify.against.function import Adapter, quiet
from opdsl.verify.against.rounding import WORKING_FLOATS
from opdsl.verify.case import Case
from opdsl.verify.memory import memory_for
from opdsl.verify.recipes import Recipe


class RefusalError(Exception):
    """The function does not take a case."""


@frozen(eq=False)
class Answer:
    """What the function made of a case."""

    tensors: dict[str, Array]
    """By the op's name for each, in the function's own dtypes and shapes."""
    floats: frozenset[DType]
    """The working floats that it was seen to hold."""


@frozen
class Caller:
    """A function, with the kind of tensor that it gets."""

    adapter: Adapter
    device: str | None
    """PyTorch's, or None for NumPy's arrays."""

    @property
    def kind(self) -> str:
        return "NumPy arrays" if self.device is None else f"PyTorch tensors on {self.device}"

    @property
    def op(self) -> Op:
        return self.adapter.op

    def is_extreme(self, case: Case, recipe: Recipe) -> bool:
        return is_extreme(case, recipe)

    def takes(self, name: str) -> bool:
        return self.adapter.takes(name)

    def __call__(self, case: Case) -> Answer:
        memory = memory_for(self.device)
        arguments = {name: memory.upload(each.buffer, each.layout)[1] for name, each in case.tensors.items()}
        arguments |= {
            **case.attributes,
            **{name: library_dtype(dtype, self.device) for name, dtype in case.instance.items()},
        }
        floats = {dtype_of(placed.buffer) for placed in case.tensors.values()}
        try:
            with quiet(), self.watching(floats):
                outputs = self.outputs(arguments)
            tensors = {name: self.array(name, value) for name, value in outputs.items()}
        except Exception as error:
            reason = [type(error).__name__, *str(error).strip().splitlines()[:1]]
            raise RefusalError(": ".join(reason)) from None
        return Answer(tensors, frozenset(floats.union(map(dtype_of, tensors.values())) & set(WORKING_FLOATS)))

    def outputs(self, arguments: dict[str, Any]) -> dict[str, Any]:
        return self.adapter.outputs(arguments, self.adapter.bound(arguments)())

    def array(self, name: str, value: Any) -> Array:
        is_tensor = self.device and hasattr(value, "detach")
        array = (
            memory_for(self.device).download(name, value.detach().contiguous())
            if is_tensor
            else np.asarray(value)
        )
        if array.dtype.kind == "u" and array.itemsize > 1:  # NumPy's sum of u8.
            return array.astype(np.int64)
        if array.dtype not in NUMPY_DTYPES.values():
            raise TypeError(
                f"what it gives for `{name}` is of type {type(value).__name__}, with dtype {array.dtype}"
            )
        return array

    @contextlib.contextmanager
    def watching(self, floats: set[DType]) -> Iterator[None]:
        """Adds the dtypes of the PyTorch tensors that are made meanwhile."""
        if self.device is None:
            yield
            return
        from torch.overrides import TorchFunctionMode

        working = {library_dtype(dtype, self.device): dtype for dtype in WORKING_FLOATS}

        class Watch(TorchFunctionMode):
            def __torch_function__(
                self, function: Any, types: Any, args: Any = (), kwargs: Any = None
            ) -> Any:
                result = function(*args, **(kwargs or {}))
                if dtype := working.get(getattr(result, "dtype", None)):
                    floats.add(dtype)
                return result

        with Watch():
            yield


def library_dtype(dtype: DType, device: str | None) -> Any:
    """What a function gets for a type parameter."""
    if device is None:
        return NUMPY_DTYPES[dtype]
    return getattr(importlib.import_module("torch"), NUMPY_DTYPES[dtype].name, None)
