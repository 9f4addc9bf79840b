"""A user's own function, called on the arguments of an op."""

import contextlib
import functools
import importlib.util
import inspect
import sys
import warnings
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from types import ModuleType
from typing import Any

from opdsl.diagnostics import did_you_mean
from opdsl.model import Op, Parameter

_BY_POSITION = (inspect.Parameter.POSITIONAL_ONLY, inspect.Parameter.POSITIONAL_OR_KEYWORD)


class UnfitFunctionError(Exception):
    """The function cannot be found, or cannot take the op's arguments."""


def find_function(name: str) -> Callable[..., Any]:
    """`MODULE:FUNCTION`, where the module may lie in the current folder; or `FILE.py:FUNCTION`."""
    home, _, path = name.rpartition(":")
    if not home or not path:
        raise UnfitFunctionError(f"--against takes MODULE:FUNCTION or FILE.py:FUNCTION, not `{name}`")
    is_file = home.endswith(".py")
    sys.path.insert(0, str(Path(home).parent.absolute() if is_file else Path.cwd()))
    try:
        with contextlib.redirect_stdout(sys.stderr):
            found: Any = _run_file(Path(home)) if is_file else importlib.import_module(home)
    except (Exception, SystemExit) as error:
        raise UnfitFunctionError(f"cannot import {home}: {type(error).__name__}: {error}") from None
    for word in path.split("."):
        if not hasattr(found, word):
            raise UnfitFunctionError(
                "; ".join(filter(None, [f"{home} has no `{path}`", did_you_mean(word, dir(found))]))
            )
        found = getattr(found, word)
    if not callable(found):
        raise UnfitFunctionError(f"`{name}` is of type {type(found).__name__}, which cannot be called")
    function: Callable[..., Any] = found
    return function


def _run_file(path: Path) -> ModuleType:
    spec = importlib.util.spec_from_file_location(f"_opdsl_against_{path.stem}", path)
    assert spec is not None and spec.loader is not None
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def likely_devices(function: Callable[..., Any], named: str | None = None) -> list[str | None]:
    """The PyTorch devices whose tensors it may take, with None for NumPy's arrays; the likeliest first."""
    if named:
        return [None if named == "numpy" else named]
    if (torch := sys.modules.get("torch")) is None:
        return [None]
    devices: list[str | None] = ["cpu", *["cuda"] * torch.cuda.is_available()]
    scope = getattr(function, "__globals__", {})
    names = getattr(getattr(function, "__code__", None), "co_names", ())
    for values in ([scope.get(name) for name in names], scope.values(), [inspect.getmodule(type(function))]):
        packages = {value.__name__.partition(".")[0] for value in values if isinstance(value, ModuleType)}
        if packages & {"torch", "triton"}:
            break
        if "numpy" in packages:
            return [None, *devices]
    return [*devices, None]


class Adapter:
    """Passes an op's arguments to a function: by name where the names agree, and else in their order."""

    def __init__(self, function: Callable[..., Any], op: Op) -> None:
        self.function = function
        self.op = op
        self.slots = _slots(function, op)
        names = {each.name for each in op.parameters + op.results} | {
            each.name for each in op.type_parameters
        }
        self.sources = {slot.name: slot.name for slot in self.slots if slot.name in names}
        """By parameter of the function, the op's argument that it gets."""
        has_default = {slot.name for slot in self.slots if slot.default is not slot.empty}
        for result in op.results:
            if result.name in has_default and not result.optional:
                del self.sources[result.name]  # The function can allocate it.
        for slot in self.slots:
            if slot.name not in names:
                self._match(slot)
        for each in op.parameters:
            if not self.takes(each.name) and not each.optional and each.default is None:
                raise UnfitFunctionError(f"the function has no parameter for `{each.name}` of `{op.name}`")

    def _match(self, slot: inspect.Parameter) -> None:
        left = [each for each in self.op.parameters + self.op.results if not self.takes(each.name)]
        if slot.default is not slot.empty:
            left = [each for each in left[:1] if each in self.op.parameters and _suits(slot, each)]
        elif not left:
            raise UnfitFunctionError(f"`{self.op.name}` has no argument for the function's `{slot.name}`")
        elif len(left) > (required := self._required()):
            # It cannot take them all, so it takes those that the op cannot do without.
            needed = [
                each
                for each in left
                if each in self.op.parameters and not each.optional and each.default is None
            ]
            left = needed if len(needed) >= required else left
        if left:
            self.sources[slot.name] = left[0].name

    def _required(self) -> int:
        return sum(slot.default is slot.empty and slot.name not in self.sources for slot in self.slots)

    def takes(self, name: str) -> bool:
        return name in self.sources.values()

    def __str__(self) -> str:
        pairs = ((slot.name, self.sources[slot.name]) for slot in self.slots if slot.name in self.sources)
        return ", ".join(ours if theirs == ours else f"{theirs}={ours}" for theirs, ours in pairs)

    def bound(self, arguments: Mapping[str, Any]) -> Callable[[], Any]:
        """An absent tensor is passed as None."""
        positional, keywords = [], {}
        for slot in self.slots:
            value = arguments.get(self.sources[slot.name]) if slot.name in self.sources else slot.default
            if slot.kind is slot.POSITIONAL_ONLY:
                positional.append(value)
            elif slot.name in self.sources:
                keywords[slot.name] = value
        return functools.partial(self.function, *positional, **keywords)

    def outputs(self, arguments: Mapping[str, Any], returned: Any) -> dict[str, Any]:
        """By written tensor. The returned values are the results, and then perhaps the `mut` tensors."""
        passed = {
            t.name: arguments[t.name] for t in self.op.written if self.takes(t.name) and t.name in arguments
        }
        values = list(returned) if isinstance(returned, tuple | list) else [returned]
        wanted = [
            t for t in self.op.results if t.name not in passed and (t.name in arguments or not t.optional)
        ]
        fresh = [value for value in values if value is not None]
        if len(fresh) != len(wanted):
            same = {name for name, tensor in passed.items() if any(value is tensor for value in fresh)}
            fresh = [value for value in fresh if not any(value is tensor for tensor in passed.values())]
            if len(fresh) < len(wanted):
                wanted = [tensor for tensor in wanted if not tensor.optional]
            elif len(fresh) > len(wanted):
                wanted += [t for t in self.op.inputs if t.name in passed and t.name not in same]
        if len(fresh) != len(wanted):
            names = ", ".join(f"`{tensor.name}`" for tensor in wanted) or "none"
            raise TypeError(f"it returns {len(fresh)} values, where the op has {names}")
        return passed | {tensor.name: value for tensor, value in zip(wanted, fresh, strict=True)}


def _slots(function: Callable[..., Any], op: Op) -> list[inspect.Parameter]:
    """One that shows no parameters, as a built-in or a `Module` may, gets the op's required ones in order."""
    try:
        declared = inspect.signature(getattr(function, "forward", function)).parameters.values()
    except ValueError:
        declared = {}.values()
    if slots := [slot for slot in declared if slot.kind not in (slot.VAR_POSITIONAL, slot.VAR_KEYWORD)]:
        return slots
    takes_all = bool(declared)
    wanted = (each for each in op.parameters if takes_all or not (each.optional or each.default is not None))
    return [
        inspect.Parameter(f"_{place}", inspect.Parameter.POSITIONAL_ONLY) for place, _ in enumerate(wanted)
    ]


def _suits(slot: inspect.Parameter, parameter: Parameter) -> bool:
    """Whether a parameter with a default and another name is the op's, and not one such as `dim=-1`."""
    if slot.kind not in _BY_POSITION:
        return False
    if parameter.is_tensor or slot.default is None:
        return slot.default is None
    return parameter.default is None or type(slot.default) is type(parameter.default)


@contextlib.contextmanager
def quiet() -> Iterator[None]:
    """Keeps the function's warnings and prints out of the report."""
    with warnings.catch_warnings(action="ignore"), contextlib.redirect_stdout(sys.stderr):
        yield
