"""Ops as Python functions."""

import functools
import sys
from collections.abc import Callable, Iterator, Mapping
from types import MappingProxyType
from typing import TYPE_CHECKING, Any

from opdsl.diagnostics import did_you_mean
from opdsl.model import Op, spell_signature
from opdsl.runtime.binding import bind, naming
from opdsl.runtime.positions import PositionCheck
from opdsl.runtime.target import Target

if TYPE_CHECKING:
    from opdsl.runtime.training import TrackedOp


class Ops:
    """What `build` returns: a function per op, as `ops.name` and as `ops["name"]`.

    It has no methods, since an op may have any name. Iterating gives the names.
    """

    def __init__(self, functions: Mapping[str, Callable[..., Any]]) -> None:
        vars(self).update(functions)

    def __getattr__(self, name: str) -> Callable[..., Any]:
        raise AttributeError(unknown_op(name, list(self)))

    def __getitem__(self, name: str) -> Callable[..., Any]:
        if name not in vars(self):
            raise KeyError(unknown_op(name, list(self)))
        function: Callable[..., Any] = vars(self)[name]
        return function

    def __iter__(self) -> Iterator[str]:
        return iter(vars(self))

    def __repr__(self) -> str:
        return f"<opdsl ops: {', '.join(self)}>"


def unknown_op(name: str, known: list[str]) -> str:
    return "; ".join(filter(None, [f"there is no op `{name}`", did_you_mean(name, known)]))


def function_for(
    op: Op, target: Target, *, check_positions: bool = False, ops: Mapping[str, Op] = MappingProxyType({})
) -> Callable[..., Any]:
    """`ops` are those of its model, of which it may name one as its backward op."""
    check = PositionCheck(op, target) if check_positions and op.body else None
    shortcut = None if check and check.subscripts else target.shortcut(op)

    @functools.cache
    def tracked() -> "TrackedOp":
        from opdsl.runtime.training import TrackedOp  # It imports PyTorch.

        return TrackedOp(
            op, untraced, {**ops, op.name: op}, functools.partial(function_for, target=target, ops=ops)
        )

    def function(*positional: Any, **keywords: Any) -> Any:
        if shortcut and (repeated := shortcut.repeat(positional, keywords)) is not NotImplemented:
            return repeated
        if op.body and _has_torch_tensor(positional, keywords):
            if (compiler := sys.modules["torch"].compiler).is_dynamo_compiling():
                return compiler.disable(function)(*positional, **keywords)
            if (outcome := tracked().intercept(positional, keywords)) is not NotImplemented:
                return outcome
        with naming(op):
            if op.body is None:
                raise TypeError(f"it is declared without a body, at {op.span}, so there is nothing to run")
            call = bind(op, target, positional, keywords)
            if check and (fault := check.fault(call)):
                raise IndexError(f"{op.name}: {fault}")
            target.run(call)
            tensors = target.hand_back(call)
        if shortcut:
            shortcut.learn(call, positional, keywords)
        results = tuple(tensors.get(result.name) for result in op.results)
        return results[0] if len(results) == 1 else results or None

    untraced = target.untraced(function)
    untraced.__name__ = untraced.__qualname__ = op.name
    untraced.__doc__ = _docstring(op)
    return untraced


def _has_torch_tensor(positional: tuple[Any, ...], keywords: Mapping[str, Any]) -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and any(
        isinstance(each, torch.Tensor) for each in (*positional, *keywords.values())
    )


def _docstring(op: Op) -> str:
    documented = [f"{each.name}: {each.doc}" for each in op.parameters + op.results if each.doc]
    return "\n\n".join(filter(None, [spell_signature(op), op.doc, "\n".join(documented)]))
