"""Ops as Python functions."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

from opdsl.diagnostics import did_you_mean
from opdsl.model import Op, spell_signature
from opdsl.runtime.binding import bind
from opdsl.runtime.positions import PositionCheck
from opdsl.runtime.target import Target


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


def function_for(op: Op, target: Target, *, check_positions: bool = False) -> Callable[..., Any]:
    check = PositionCheck(op, target) if check_positions and op.body else None
    shortcut = None if check and check.subscripts else target.shortcut(op)

    def function(*positional: Any, **keywords: Any) -> Any:
        if shortcut and (repeated := shortcut.repeat(positional, keywords)) is not NotImplemented:
            return repeated
        try:
            if op.body is None:
                raise TypeError(f"it is declared without a body, at {op.span}, so there is nothing to run")
            call = bind(op, target, positional, keywords)
            if check and (fault := check.fault(call)):
                raise IndexError(f"{op.name}: {fault}")
            target.run(call)
            tensors = target.hand_back(call)
        except (TypeError, ValueError) as error:
            error.args = (f"{op.name}: {error}",)
            raise
        if shortcut:
            shortcut.learn(call, positional, keywords)
        results = tuple(tensors.get(result.name) for result in op.results)
        return results[0] if len(results) == 1 else results or None

    untraced = target.untraced(function)
    untraced.__name__ = untraced.__qualname__ = op.name
    untraced.__doc__ = _docstring(op)
    return untraced


def _docstring(op: Op) -> str:
    documented = [f"{each.name}: {each.doc}" for each in op.parameters + op.results if each.doc]
    return "\n\n".join(filter(None, [spell_signature(op), op.doc, "\n".join(documented)]))
