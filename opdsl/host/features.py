"""Which optional parts of the language an op uses, and where."""

from collections.abc import Iterator
from typing import TypeAlias, assert_never

from opdsl.api.emitter import Construct, Feature
from opdsl.diagnostics import Span
from opdsl.model import Body, Formula, Op, body

Use: TypeAlias = tuple[Feature | Construct, Span]


def features_of(op: Op) -> Iterator[Use]:
    if op.body is None:
        yield Feature.DECLARATIONS, op.span
    for parameter in op.tensors:
        if parameter.optional:
            yield Feature.OPTIONAL_TENSORS, parameter.span
        if parameter.mutable:
            yield Feature.MUT_TENSORS, parameter.span
        if parameter.like:
            yield Construct.LIKE_RESULTS, parameter.span
    for axis in op.axes:
        if axis.is_local:
            yield Construct.LOCAL_AXES, axis.span
        if isinstance(axis.extent, Formula | body.Size):
            yield Construct.COMPUTED_EXTENTS, axis.span
    if op.body is None:
        return
    for target in op.body.locals:
        yield Construct.SCATTERS, target.span
    for value in op.body.values:
        yield from _of_value(op.body, value)
    for write in op.body.writes:
        if write.scattered or write.adds:
            yield Construct.SCATTERS, write.span
        if write.fixed:
            yield Feature.SLICE_WRITES, write.span
    for tensor in op.inputs:
        if tensor.mutable and tensor.name in op.body.read_elsewhere:
            yield Construct.RACING_READS, tensor.span


def _of_value(checked: Body, value: body.Value) -> Iterator[Use]:
    match node := value.node:
        case body.Reduce():
            yield Feature.REDUCTIONS, value.span
        case body.Load():
            if node.gathered:
                yield Feature.GATHERS, checked.values[body.operands_of(node)[0]].span
        case body.Gather():
            yield Construct.VALUE_GATHERS, value.span
        case body.Scan():
            yield Construct.SCANS, value.span
        case body.TopK():
            yield Construct.TOP_K, value.span
        case body.ToBits() | body.FromBits():
            yield Construct.BITS, value.span
        case body.Immediate() | body.Limit() | body.Attribute() | body.Present() | body.Size() | body.Index():
            pass
        case body.Stored() | body.Slice() | body.Apply() | body.Cast():
            pass
        case _:
            assert_never(node)
