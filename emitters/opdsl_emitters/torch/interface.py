"""An op's arguments, as its schemas and its Python function take them."""

import math
import re
import sys

from attrs import evolve, frozen

from opdsl.api import DType, Op, Parameter, TypeParameter
from opdsl_emitters.hip.abi import tensors_of
from opdsl_emitters.torch.names import parameter_name


@frozen
class Argument:
    """An argument, as a schema and a Python function spell it."""

    name: str
    kind: str
    """Its type in a schema."""
    hint: str
    """Its type in Python."""
    default: str | None = None
    """As Python source."""
    schema_default: str | None = None
    like: str | None = None
    """For a result that is allocated exactly when this optional input is present."""

    @property
    def is_allocated(self) -> bool:
        return not self.default or self.like is not None

    @property
    def is_attribute(self) -> bool:
        return not self.kind.startswith(("Tensor", "ScalarType"))


@frozen
class Interface:
    """The arguments of one op, by how they are passed."""

    positional: tuple[Argument, ...]
    results: tuple[Argument, ...]
    """As they are passed: by keyword, to be written."""
    dtypes: tuple[Argument, ...]
    """The type parameters that no tensor is sure to give."""

    @property
    def arguments(self) -> tuple[Argument, ...]:
        return self.positional + self.results + self.dtypes


def interface_of(op: Op) -> Interface:
    return Interface(
        tuple(_tensor(op, each) if each.is_tensor else _attribute(op, each) for each in op.parameters),
        tuple(_tensor(op, result) for result in op.results),
        tuple(
            Argument(parameter_name(each.name), "ScalarType?", "torch.dtype | None", "None", "None")
            for each in op.type_parameters
            if all(tensor.optional or tensor in op.results for tensor in tensors_of(op, each))
        ),
    )


def schemas(op: Op, interface: Interface) -> dict[str, str]:
    """By overload. The default one allocates the results that are not optional, and `out` takes them.

    `pure` is for a call that passes none of the optional tensors to write: Inductor 2.13 fails on a call that
    could write an argument, writes none, and has one result.
    """
    optional = [result for result in interface.results if not result.is_allocated]
    count = len(op.results) - len(optional)
    returns = "Tensor" if count == 1 else f"({', '.join(['Tensor'] * count)})"
    found = {"default": f"{_parameters(interface, optional)} -> {returns}"}
    if optional_written(op):
        unwritten = evolve(interface, positional=tuple(map(_unwritten, interface.positional)))
        found["pure"] = f"{_parameters(unwritten, [])} -> {returns}"
    return found | ({"out": f"{_parameters(interface, list(interface.results))} -> ()"} if count else {})


def optional_written(op: Op) -> list[str]:
    """The tensors that a call may pass to be written, if it need pass none."""
    optional = [each for each in op.written if each.optional and not each.like]
    is_pure = all(each.optional for each in op.inputs if each.mutable) and len(optional) < len(op.written)
    return [parameter_name(each.name) for each in optional if is_pure]


def _unwritten(argument: Argument) -> Argument:
    """It keeps its place, and takes only None, for which a schema has no type."""
    return evolve(argument, kind="bool?") if "!" in argument.kind else argument


def fallback_dtype(op: Op, variable: TypeParameter) -> DType | None:
    """Its dtype if neither the caller nor a tensor gives one. Any will do if only absent tensors have it."""
    users = [
        each for each in op.parameters + op.results if variable.name in re.findall(r"\w+", str(each.element))
    ]
    is_free = len(variable.dtypes) == 1 or (users and all(user.optional for user in users))
    return variable.default or (variable.dtypes[0] if is_free else None)


def python_number(value: object) -> str:
    return f'float("{value}")' if isinstance(value, float) and not math.isfinite(value) else repr(value)


def _parameters(interface: Interface, results: list[Argument]) -> str:
    def spell(argument: Argument, has_default: bool = True) -> str:
        default = argument.schema_default
        return f"{argument.kind} {argument.name}" + (f"={default}" if default and has_default else "")

    # A positional argument without a default cannot follow one that has one.
    last = max((at for at, each in enumerate(interface.positional) if not each.default), default=-1)
    words = [spell(each, at > last) for at, each in enumerate(interface.positional)]
    if keywords := [*results, *interface.dtypes]:
        words += ["*", *map(spell, keywords)]
    return f"({', '.join(words)})"


def _tensor(op: Op, tensor: Parameter) -> Argument:
    name = parameter_name(tensor.name)
    kind = f"Tensor(a{op.written.index(tensor)}!)" if tensor in op.written else "Tensor"
    if tensor.optional:
        return Argument(
            name, f"{kind}?", "Tensor | None", "None", "None", tensor.like and parameter_name(tensor.like)
        )
    return Argument(name, kind, "Tensor")


def _attribute(op: Op, attribute: Parameter) -> Argument:
    dtypes = {instance.resolve(attribute.element) for instance in op.instances()}
    hints = {"float" if dtype.is_float else "int" if dtype.is_integer else "bool" for dtype in dtypes}
    hint = " | ".join(sorted(hints))
    # With a plain `int`, `torch.compile` traces again for each value. A plain `bool` reads None as false.
    kind = {"float": "float", "int": "SymInt", "bool": "bool?"}.get(hint, "Scalar")
    name, value = parameter_name(attribute.name), attribute.default
    if not isinstance(value, int | float):
        return Argument(name, kind, hint)
    value = float(value) if hint == "float" else int(value) if hint == "int" else value
    # None stands for a default that a schema cannot spell: an infinity, NaN or a subnormal number. It stands
    # for a zero too, since PyTorch drops an argument that equals its default, as -0 does 0.
    if "float" in hints and not sys.float_info.min <= abs(value) < math.inf:
        return Argument(name, f"{kind}?", hint, python_number(value), "None")
    return Argument(name, kind, hint, repr(value), repr(value))
