"""Connects the package's ops to autograd."""

from collections.abc import Callable, Mapping
from typing import Any

from torch import Tensor

from .autograd import Arguments, Refusal, cut_off, obstacle, record
from .fake import dtypes_of
from .framework import DTYPES
from .passes import Passes
from .signature import Signature

Derivatives = Mapping[tuple[bool, ...], Passes | str]
"""By which of the type parameters are floats: the passes, or why there are none."""


class Trainer:
    """Runs the calls that need a gradient."""

    def __init__(self, package: str, refuse: Refusal) -> None:
        self._package, self._refuse = package, refuse
        self._ops: dict[str, tuple[Signature, Mapping[str, Any]]] = {}

    def add(self, signature: Signature, overloads: Mapping[str, Any]) -> None:
        self._ops[signature.name] = signature, overloads

    def call(
        self, signature: Signature, derivatives: Derivatives, given: Arguments, below: Callable[[], Any]
    ) -> Any:
        """Gives what the overload that was called returns. `below` runs that past autograd."""
        passes = self._choose(signature, derivatives, given)
        if reason := obstacle(passes, given):
            return self._cut_off(signature, reason, given, below)
        assert isinstance(passes, Passes)
        allocated = record(passes._replace(name=f"{self._package}.{signature.name}"), self._run, given)
        results = tuple(allocated[name] for name in passes.required)
        return results[0] if len(results) == 1 else results or None

    def _choose(self, signature: Signature, derivatives: Derivatives, given: Arguments) -> Passes | str:
        if len(derivatives) == 1:
            return next(iter(derivatives.values()))
        dtypes = dtypes_of(signature, given)
        return derivatives[tuple(DTYPES[dtypes[each.name]].is_floating_point for each in signature.types)]

    def _cut_off(self, signature: Signature, reason: str, given: Arguments, below: Callable[[], Any]) -> Any:
        name = f"{self._package}.{signature.name}"
        passed = [tensor for tensor in signature.tensors if tensor.name in given]
        read = [given[tensor.name] for tensor in passed if not tensor.result]
        # These come first, as autograd may forbid the write.
        cut_off(
            name, reason, [given[tensor.name] for tensor in passed if tensor.is_written], read, self._refuse
        )
        results = below()
        cut_off(name, reason, [results] if isinstance(results, Tensor) else results or (), read, self._refuse)
        return results

    def _run(self, name: str, arguments: Arguments) -> dict[str, Tensor]:
        """A result that is like an absent input comes as an empty tensor."""
        signature, overloads = self._ops[name]
        writes = any(tensor.is_written and tensor.name in arguments for tensor in signature.tensors)
        op = overloads["default" if writes or "pure" not in overloads else "pure"]
        keywords = {each: arguments[each] for each in signature.keywords if each in arguments}
        positional = (arguments.get(each, signature.attributes.get(each)) for each in signature.positional)
        returned = op(*positional, **keywords)
        results = [
            each.name for each in signature.tensors if each.result and (each.like or not each.optional)
        ]
        return dict(zip(results, [returned] if len(results) == 1 else returned or (), strict=True))
