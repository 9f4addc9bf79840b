"""Chooses the instance of an op that a call asks for."""

import itertools
from collections.abc import Mapping
from typing import Any

from opdsl.model import DType, Instance, Op, TypeParameter, TypeVariable
from opdsl.model.types import variables_of


def choose_instance(op: Op, dtypes: Mapping[str, DType], by_name: Mapping[str, Any]) -> Instance:
    """`dtypes` are those of the passed tensors, and `by_name` the type parameters that were passed."""
    choices = {
        variable.name: _choices(variable, by_name.get(variable.name)) for variable in op.type_parameters
    }
    reasons = {name: f"`{name}` is {dtype}" for name, dtype in by_name.items() if dtype is not None}
    elements = {name: op.parameter(name).element for name in dtypes}
    for name, element in elements.items():
        if isinstance(element, TypeVariable):
            if dtypes[name] not in choices[element.name]:
                raise _wrong_dtype(name, dtypes[name], choices[element.name], reasons.get(element.name))
            choices[element.name] = [dtypes[name]]
            reasons.setdefault(element.name, f"`{name}` is {dtypes[name]}")

    combinations = itertools.product(*choices.values())
    instances = [Instance(tuple(zip(choices, each, strict=True))) for each in combinations]
    for name, element in elements.items():
        possible = [instance.resolve(element) for instance in instances]
        if dtypes[name] not in possible:
            reason = " and ".join(reasons[v.name] for v in variables_of(element) if v.name in reasons)
            raise _wrong_dtype(name, dtypes[name], possible, reason)
        instances = [instance for instance in instances if instance.resolve(element) is dtypes[name]]

    first = instances[0]
    for variable in op.type_parameters:
        is_open = any(instance[variable.name] is not first[variable.name] for instance in instances)
        if is_open and first[variable.name] is not variable.default and _matters(op, variable.name, dtypes):
            example = f'{variable.name}="{first[variable.name]}"'
            raise TypeError(f"no argument fixes `{variable.name}`; pass it by name, as in {example}")
    return first


def _choices(variable: TypeParameter, given: Any) -> list[DType]:
    """The default comes first."""
    if given is None:
        return sorted(variable.dtypes, key=lambda dtype: dtype is not variable.default)
    if not isinstance(given, str) or given not in variable.dtypes:
        error = ValueError if isinstance(given, str) else TypeError
        names = ", ".join(f'"{dtype}"' for dtype in variable.dtypes)
        raise error(f"`{variable.name}` must be one of the strings {names}, and is {given!r}")
    return [DType(given)]


def _wrong_dtype(name: str, found: DType, possible: list[DType], reason: str | None) -> TypeError:
    since = f", since {reason}" if reason else ""
    return TypeError(f"`{name}` is {found}, and must be {' or '.join(dict.fromkeys(possible))}{since}")


def _matters(op: Op, variable: str, passed: Mapping[str, DType]) -> bool:
    """False if only absent tensors name it."""
    users = [
        each for each in op.parameters + op.results if TypeVariable(variable) in variables_of(each.element)
    ]
    return not users or any(user.name in passed or not user.optional for user in users)
