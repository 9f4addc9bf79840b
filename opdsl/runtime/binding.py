"""From the arguments of a Python call to a checked `Call`, whatever the array library."""

import contextlib
from collections.abc import Iterator, Mapping
from typing import Any

from opdsl.diagnostics import did_you_mean
from opdsl.model import Op
from opdsl.model.shapes import plan_of, solve_extents
from opdsl.runtime.instances import choose_instance
from opdsl.runtime.scalars import attribute_value
from opdsl.runtime.target import Call, Target


@contextlib.contextmanager
def naming(op: Op) -> Iterator[None]:
    """Puts the op's name before the message of a mistake in a call."""
    try:
        yield
    except (TypeError, ValueError) as error:
        error.args = (f"{op.name}: {error}",)
        raise


def bind(op: Op, target: Target, positional: tuple[Any, ...], keywords: Mapping[str, Any]) -> Call:
    """Checks the arguments, and allocates the results that were not passed."""
    given = by_name(op, positional, keywords)
    foreign = {tensor.name: given[tensor.name] for tensor in op.tensors if given.get(tensor.name) is not None}
    passed = {name: target.adopt(name, tensor) for name, tensor in foreign.items()}
    described = {name: target.describe(name, tensor) for name, tensor in passed.items()}
    instance = choose_instance(
        op,
        {name: dtype for name, (dtype, _) in described.items()},
        {variable.name: given.get(variable.name) for variable in op.type_parameters},
    )
    attributes = {
        each.name: attribute_value(
            each.name, given.get(each.name, each.default), instance.resolve(each.element)
        )
        for each in op.attributes
    }
    extents = solve_extents(op, {name: shape for name, (_, shape) in described.items()}, attributes)

    beside = next(iter(passed.values()), None)
    tensors = {}
    for tensor, planned in zip(op.tensors, plan_of(op).tensors, strict=True):
        if tensor.name in passed:
            tensors[tensor.name] = passed[tensor.name]
        elif planned.is_needed(passed):
            shape = extents.shape_of(planned)
            tensors[tensor.name] = target.allocate(instance.resolve(tensor.element), shape, beside)
    return Call(op, instance, attributes, tensors, extents.leading, extents.of, foreign)


def by_name(op: Op, positional: tuple[Any, ...], keywords: Mapping[str, Any]) -> dict[str, Any]:
    names = [parameter.name for parameter in op.parameters]
    if len(positional) > len(names):
        hint = f"; pass a result by name, as in {op.results[0].name}=…" if op.results else ""
        raise TypeError(f"{len(positional)} positional arguments are too many for ({', '.join(names)}){hint}")
    given = dict(zip(names, positional, strict=False))
    names += [result.name for result in op.results] + [variable.name for variable in op.type_parameters]
    for name, value in keywords.items():
        if name not in names:
            raise TypeError(
                "; ".join(filter(None, [f"unknown argument `{name}`", did_you_mean(name, names)]))
            )
        if name in given:
            raise TypeError(f"`{name}` is passed twice")
        given[name] = value
    for parameter in op.parameters:
        if given.get(parameter.name) is None and not parameter.optional and parameter.default is None:
            raise TypeError(f"`{parameter.name}` is required, and is missing or None")
    return given
