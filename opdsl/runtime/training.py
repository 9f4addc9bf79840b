"""The calls of a built op that PyTorch's autograd or autocast has a say in."""

import functools
from collections.abc import Callable, Mapping
from typing import Any

import torch

from opdsl.diagnostics import SourceError
from opdsl.grad import autograd
from opdsl.grad.overrides import overriding
from opdsl.grad.passes import Passes
from opdsl.grad.signature import Names, reason_of
from opdsl.grad.training import derived_training, kinds_of
from opdsl.model import DType, Op
from opdsl.runtime.binding import by_name, naming
from opdsl.runtime.instances import choose_instance
from opdsl.runtime.tensors import DTYPES_OF_TORCH, TORCH_DTYPES

Function = Callable[..., Any]


def _is_usable(tensor: Any) -> bool:
    return isinstance(tensor, torch.Tensor) and tensor.dtype in DTYPES_OF_TORCH


def _is_dtype(name: Any) -> bool:
    return isinstance(name, str) and name in TORCH_DTYPES


class TrackedOp:
    """Derives its backward ops when a call first needs them."""

    def __init__(
        self, op: Op, function: Function, ops: Mapping[str, Op], build: Callable[[Op], Function]
    ) -> None:
        """`ops` are those of its model, and `build` makes the function of any op."""
        self.op, self.function, self.build = op, function, build
        self.ops = dict(ops)
        self.functions = {op.name: function}
        self.passes_of_kinds = functools.cache(self._derive)
        self.passes_for = functools.cache(self._passes_for)
        self.conversions = functools.cache(self._conversions)

    def intercept(self, positional: tuple[Any, ...], keywords: Mapping[str, Any]) -> Any:
        """Gives NotImplemented for a call that needs neither, or whose mistake the binder will report."""
        op, is_differentiated = self.op, autograd.is_differentiated(positional, keywords)
        if not (is_differentiated or torch._C._is_any_autocast_enabled()):
            return NotImplemented
        with naming(op):
            given = {
                name: each for name, each in by_name(op, positional, keywords).items() if each is not None
            }
            tensors = {each.name: given[each.name] for each in op.tensors if each.name in given}
            for name, tensor in tensors.items() if is_differentiated else ():
                if not isinstance(tensor, torch.Tensor):
                    raise TypeError(f"`{name}` must be a PyTorch tensor, since another needs a gradient")
            chosen = tuple((each.name, given[each.name]) for each in op.type_parameters if each.name in given)
            if (
                not tensors
                or not all(map(_is_usable, tensors.values()))
                or not all(_is_dtype(d) for _, d in chosen)
            ):
                return NotImplemented
            dtypes = tuple((name, DTYPES_OF_TORCH[tensor.dtype]) for name, tensor in tensors.items())
            changes = self._autocast(dtypes + chosen, next(iter(tensors.values())).device.type)
            passes = self.passes_for(dtypes, chosen) if is_differentiated and not changes else None
        if changes:
            return self.function(**given | {name: given[name].to(dtype) for name, dtype in changes.items()})
        return NotImplemented if passes is None else self._differentiate(passes, given)

    def _autocast(self, dtypes: tuple[tuple[str, str], ...], device: str) -> dict[str, torch.dtype]:
        is_on = torch.amp.is_autocast_available(device) and torch.is_autocast_enabled(device)
        return self.conversions(dtypes, torch.get_autocast_dtype(device)) if is_on else {}

    def _differentiate(self, passes: Passes | str, given: dict[str, Any]) -> Any:
        op = self.op
        if reason := autograd.obstacle(passes, given):
            read = [given[each.name] for each in op.inputs if each.name in given]
            # These come first, as autograd may forbid the write.
            autograd.cut_off(op.name, reason, [given[t.name] for t in op.written if t.name in given], read)
            with torch.no_grad():
                allocated = self._run(op.name, given)
            autograd.cut_off(op.name, reason, allocated.values(), read)
        else:
            assert isinstance(passes, Passes)
            allocated = autograd.record(passes, self._run, given)
        results = tuple(allocated.get(each.name, given.get(each.name)) for each in op.results)
        return results[0] if len(results) == 1 else results or None

    def _run(self, name: str, arguments: dict[str, Any]) -> dict[str, torch.Tensor]:
        op = self.ops[name]
        if name not in self.functions:
            self.functions[name] = self.build(op)
        for variable in op.type_parameters:
            if isinstance(dtype := arguments.get(variable.name), torch.dtype):
                arguments = arguments | {variable.name: str(DTYPES_OF_TORCH[dtype])}
        returned = self.functions[name](**arguments)
        results = zip(op.results, returned if isinstance(returned, tuple) else (returned,), strict=False)
        return {
            each.name: tensor for each, tensor in results if tensor is not None and each.name not in arguments
        }

    def _passes_for(
        self, dtypes: tuple[tuple[str, DType], ...], chosen: tuple[tuple[str, str], ...]
    ) -> Passes | str:
        return self.passes_of_kinds(kinds_of(choose_instance(self.op, dict(dtypes), dict(chosen))))

    def _derive(self, kinds: tuple[bool, ...]) -> Passes | str:
        """Or why there are none."""
        try:
            training = overriding(self.op, self.ops) or derived_training(self.op, kinds, Names(self.ops))
        except SourceError as error:
            return reason_of(error)
        self.ops |= {op.name: op for op in training.ops}
        return training.passes

    def _conversions(
        self, dtypes: tuple[tuple[str, str], ...], narrow: torch.dtype
    ) -> dict[str, torch.dtype]:
        op = self.op
        instances = (
            {name: TORCH_DTYPES[dtype] for name, dtype in each.items()}
            | {tensor.name: TORCH_DTYPES[each.resolve(tensor.element)] for tensor in op.tensors}
            for each in op.instances()
        )
        given = {name: TORCH_DTYPES[DType(dtype)] for name, dtype in dtypes}
        return autograd.autocast_dtypes(
            instances, given, [t.name for t in op.inputs if not t.mutable], narrow
        )
