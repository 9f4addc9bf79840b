"""The derivative behind each custom op's gradient op."""

from collections.abc import Sequence
from typing import NamedTuple

from attrs import evolve

from opdsl.api import Instance, Op, Parameter, SourceError, expand_definitions
from opdsl.api.training import derivative, narrowed
from opdsl_emitters import cpu


class Gradient(NamedTuple):
    """Without an op, `reason` says why there is none."""

    op: Op | None
    instances: Sequence[Instance] = ()
    reason: str = ""


def may_be_float(op: Op, tensors: Sequence[Parameter]) -> list[Parameter]:
    return [t for t in tensors if any(instance.resolve(t.element).is_float for instance in op.instances())]


def gradient_of(op: Op, instances: Sequence[Instance], name: str) -> Gradient | None:
    """None if no gradient can flow through it. A type parameter that may be a float is taken for one."""
    if not may_be_float(op, op.inputs) or not may_be_float(op, op.written):
        return None
    floating = narrowed(
        op, tuple(any(dtype.is_float for dtype in each.dtypes) for each in op.type_parameters)
    )
    try:
        backward = derivative(floating, name, op.span)
    except SourceError as error:
        return Gradient(None, reason=error.diagnostics[0].message)
    known = set(floating.instances())
    if not (chosen := [instance for instance in instances if instance in known]):
        return Gradient(None, reason=f"`{op.name}` was built for no floats")
    return Gradient(evolve(expand_definitions(backward, keep=cpu.EMITTER.functions), doc=""), chosen)
