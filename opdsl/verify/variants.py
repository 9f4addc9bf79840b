"""Variants of an op that finite differences can be taken of."""

from typing import NamedTuple

from attrs import evolve

from opdsl.model import (
    LEADING,
    DType,
    Element,
    Instance,
    Op,
    Parameter,
    ScalarType,
    Shape,
    TensorType,
    infer_types,
)
from opdsl.model import body as nodes


class Instrumented(NamedTuple):
    """Two variants of an op, and the names of their further tensors."""

    probe: Op
    """It also gives what `detach` is applied to, and how often each `=` scatter names an element."""
    frozen: Op
    """It takes the detached values as inputs, so that a step leaves them as they are."""
    detached: list[str]
    counts: list[str]


def in_f64(op: Op, instance: Instance) -> Op:
    """One instance, in which no float is rounded."""
    assert op.body is not None

    def wide(element: Element) -> DType:
        return DType.F64 if (dtype := instance.resolve(element)).is_float else dtype

    def parameter(each: Parameter) -> Parameter:
        assert isinstance(each.type, TensorType | ScalarType)
        return evolve(each, type=evolve(each.type, element=wide(each.element)))

    def node(each: nodes.Node) -> nodes.Node:
        match each:
            case nodes.Cast(_, element):
                return evolve(each, to=wide(element))
            case nodes.Limit(element):
                return evolve(each, element=instance.resolve(element))
            case nodes.ToBits(_, element) | nodes.FromBits(_, element):
                return evolve(each, of=instance.resolve(element))
        return each

    values = tuple(evolve(value, node=node(value.node)) for value in op.body.values)
    return evolve(
        op,
        type_parameters=(),
        parameters=tuple(map(parameter, op.parameters)),
        results=tuple(map(parameter, op.results)),
        body=evolve(op.body, values=values, locals=tuple(map(parameter, op.body.locals))),
    )


def instrumented(op: Op) -> Instrumented:
    assert op.body is not None
    body, values = op.body, list(op.body.values)
    one = len(values)
    types = infer_types(op, Instance())
    detached, counts, writes = [], [], []
    for place, value in enumerate(body.values):
        if (
            isinstance(value.node, nodes.Apply)
            and value.node.function == "detach"
            and types[place].constant is None
        ):
            shape = Shape(LEADING in value.axes, tuple((axis,) for axis in value.axes if axis != LEADING))
            detached.append(
                Parameter(f"detached {place}", TensorType(types[place].result, shape), value.span)
            )
            writes.append(nodes.Store(detached[-1].name, (), place, value.span))
            values[place] = evolve(value, node=nodes.Load(detached[-1].name))
    for place, write in enumerate(body.writes):
        if write.scattered and not write.adds:
            counts.append(
                Parameter(
                    f"count {place}", TensorType(DType.I64, op.parameter(write.tensor).shape), write.span
                )
            )
            writes.append(evolve(write, tensor=counts[-1].name, value=one, adds=True))
    op = evolve(op, axes=tuple(evolve(axis, is_local=False) for axis in op.axes))
    probing = evolve(
        body,
        values=(*body.values, nodes.Value(nodes.Immediate(1), (), op.span)),
        writes=(*body.writes, *writes),
    )
    probe = evolve(op, results=(*op.results, *detached, *counts), body=probing)
    frozen = evolve(op, parameters=(*op.parameters, *detached), body=evolve(body, values=tuple(values)))
    return Instrumented(probe, frozen, [each.name for each in detached], [each.name for each in counts])
