"""Which optional parts of the language an op uses, and where."""

from collections.abc import Iterator
from typing import TypeAlias, assert_never

from opdsl.api.emitter import Construct, Emitter, Feature
from opdsl.diagnostics import Span
from opdsl.model import FUNCTIONS, Body, DType, Formula, Op, body

Use: TypeAlias = tuple[Feature | Construct, Span]


def first_unsupported(op: Op, emitter: Emitter) -> tuple[str, Span] | None:
    """Why a back end cannot have an op whose definitions are expanded, and the place of the cause."""
    supported = emitter.features | emitter.constructs
    for part, span in features_of(op) if emitter.reads_bodies else _of_signature(op):
        if part not in supported:
            return "it has no body" if part is Feature.DECLARATIONS else f"it does not support {part}", span
    for function, span in _functions_of(op.body) if op.body and emitter.reads_bodies else ():
        if function not in emitter.functions:
            spelling = FUNCTIONS[function].spelling if function in FUNCTIONS else function
            return f"it does not support `{spelling}`", span
    return None


def features_of(op: Op) -> Iterator[Use]:
    yield from _of_signature(op)
    if op.body is None:
        return
    for axis in op.axes:
        if axis.is_local:
            yield Construct.LOCAL_AXES, axis.span
            if isinstance(axis.extent, Formula | body.Size):
                yield Construct.COMPUTED_EXTENTS, axis.span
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


def _of_signature(op: Op) -> Iterator[Use]:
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
        if isinstance(axis.extent, Formula | body.Size) and not axis.is_local:
            yield Construct.COMPUTED_EXTENTS, axis.span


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
        case body.Cast(_, to):
            if isinstance(to, DType) and to.is_packed:
                yield Construct.BITS, value.span
        case body.Immediate() | body.Limit() | body.Attribute() | body.Present() | body.Size() | body.Index():
            pass
        case body.Stored() | body.Slice() | body.Apply():
            pass
        case _:
            assert_never(node)


def _functions_of(checked: Body) -> Iterator[tuple[str, Span]]:
    """But for those of constants, which `infer_types` folds."""
    constants: set[body.ValueId] = set()
    for place, value in enumerate(checked.values):
        node = value.node
        if isinstance(node, body.Immediate | body.Limit | body.Apply) and constants.issuperset(
            body.operands_of(node)
        ):
            constants.add(place)
        elif isinstance(node, body.Apply | body.Reduce):
            yield node.function, value.span
