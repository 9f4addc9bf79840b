"""The statements that write the gradient of one input."""

import itertools
import math

from opdsl.grad.cotangents import Cotangent, Cotangents
from opdsl.grad.reverse import InputGradient
from opdsl.model import DType, Parameter
from opdsl.model import body as nodes
from opdsl.model.body import ValueId

_MOST_SLICES = 16


def writes_of(cotangents: Cotangents, result: Parameter, gradient: InputGradient) -> list[nodes.Store]:
    """However many parts the gradient has, it is rounded once."""
    assert result.like is not None
    graph = cotangents.graph
    graph.span, is_there = result.span, [graph.add(nodes.Present(result.like))]
    whole = [part.without(is_there) for part in gradient.whole]
    by_positions: dict[nodes.Positions, list[Cotangent]] = {}
    for at, part in gradient.scattered:
        by_positions.setdefault(at, []).append(part.without(is_there))
    scattered = {at: cotangents.value(cotangents.add(parts)) for at, parts in by_positions.items()}
    if not scattered:
        slices = _slices(cotangents, result, whole)
        return [nodes.Store(result.name, fixed, value, result.span) for fixed, value in slices]
    writes = [nodes.Store(result.name, (), value, result.span, at, True) for at, value in scattered.items()]
    if whole:
        writes.insert(0, nodes.Store(result.name, (), _total(cotangents, whole), result.span))
    if len(writes) == 1:
        return writes
    element = graph.compute_element(graph.widest(write.value for write in writes)) or DType.F64
    total = graph.target("total", element, result.shape.axes, writes)
    return [nodes.Store(result.name, (), total, result.span)]


def _total(cotangents: Cotangents, parts: list[Cotangent]) -> ValueId:
    return cotangents.value(cotangents.add(parts)) if parts else cotangents.graph.constant(0)


def _slices(
    cotangents: Cotangents, result: Parameter, parts: list[Cotangent]
) -> list[tuple[nodes.Fixed, ValueId]]:
    """Along a short axis that is read only in slices, the gradient is written in slices too."""
    graph = cotangents.graph
    places = [_places(cotangents, part) for part in parts]
    extents = {
        axis: extent
        for axis in result.shape.axes
        if parts and (extent := graph.op.constant_extent(axis)) and all(axis in each for each in places)
    }
    if math.prod(extents.values()) > _MOST_SLICES:
        extents = {}
    found = []
    for positions in itertools.product(*map(range, extents.values())):
        fixed = tuple(zip(extents, positions, strict=True))
        inside = [
            cotangents.gather(part.without(place[axis][1] for axis in extents), graph.positions(fixed, ()))
            for part, place in zip(parts, places, strict=True)
            if all(place[axis][0] == position for axis, position in fixed)
        ]
        found.append((fixed, _total(cotangents, inside)))
    return found


def _places(cotangents: Cotangents, part: Cotangent) -> dict[str, tuple[int, ValueId]]:
    """By axis, the one constant position at which the part is not 0, and the condition that says so."""
    graph, found = cotangents.graph, {}
    for condition in sorted(part.conditions):
        match graph.nodes[condition]:
            case nodes.Apply("equal", (index, position)):
                node, number = graph.nodes[index], graph.number(position)
                if isinstance(node, nodes.Index) and type(number) is int:
                    found[node.axis] = number, condition
    return found
