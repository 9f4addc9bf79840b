"""Finds the inputs that are read at other positions than the one being computed."""

from opdsl.model import body as nodes
from opdsl.model.ops import Op


def read_elsewhere(op: Op, body: nodes.Body) -> tuple[str, ...]:
    """Reductions, scans and constant slices of constant axes do not count: they read before they write."""
    tensors = {tensor.name: tensor for tensor in op.inputs}
    bits = {name: 1 << place for place, name in enumerate(tensors)}
    scattered = {write.tensor for write in body.writes if write.scattered}
    found = 0
    # Per value and axis, a bit for each input that it reads at the position being computed.
    in_place: list[dict[str, int]] = []
    for value in body.values:
        node = value.node
        inputs = dict.fromkeys(value.axes, 0)
        if isinstance(node, nodes.Load):
            bit = bits[node.tensor]
            inputs |= dict.fromkeys(nodes.own_axes(node, tensors), bit)
            is_moved = node.gathered or any(op.constant_extent(axis) is None for axis, _ in node.fixed)
            found |= bit if is_moved or node.tensor in scattered else 0
        elif isinstance(node, nodes.Gather) or (
            isinstance(node, nodes.Slice) and op.constant_extent(node.axis) is None
        ):
            for axis in nodes.consumed_axes(node):
                found |= in_place[node.operand].get(axis, 0)
        for place, source in enumerate(_sources(body, node)):
            for axis in nodes.axes_through(node, place, in_place[source]):
                if axis in inputs:
                    inputs[axis] |= in_place[source][axis]
        in_place.append(inputs)
    return tuple(name for name, bit in bits.items() if found & bit)


def _sources(body: nodes.Body, node: nodes.Node) -> tuple[nodes.ValueId, ...]:
    """A result that is read back is computed again, from the same reads."""
    if isinstance(node, nodes.Stored):
        return tuple(write.value for write in body.writes if write.tensor == node.tensor)
    return nodes.operands_of(node)
