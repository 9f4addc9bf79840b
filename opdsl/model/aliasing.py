"""Finds the inputs that are read at other positions than the one being computed."""

from collections.abc import Iterator

from opdsl.model import body as nodes
from opdsl.model.ops import Op


def read_elsewhere(op: Op, body: nodes.Body) -> tuple[str, ...]:
    """Reductions, scans and constant slices of constant axes do not count: they read before they write."""
    scattered = {write.tensor for write in body.writes if write.scattered}
    found: set[str] = set()
    moved: set[tuple[nodes.ValueId, str]] = set()
    for value in body.values:
        if isinstance(node := value.node, nodes.Load):
            is_moved = node.gathered or any(op.constant_extent(axis) is None for axis, _ in node.fixed)
            if is_moved or node.tensor in scattered:
                found.add(node.tensor)
        elif isinstance(node, nodes.Gather):
            moved.update((node.operand, axis) for axis, _ in node.gathered)
        elif isinstance(node, nodes.Slice) and op.constant_extent(node.axis) is None:
            moved.add((node.operand, node.axis))
    found.update(_loaded_along(body, moved))
    return tuple(tensor.name for tensor in op.inputs if tensor.name in found)


def _loaded_along(body: nodes.Body, uses: set[tuple[nodes.ValueId, str]]) -> Iterator[str]:
    """The inputs that these values load at their own position on these axes."""
    pending, seen = list(uses), set(uses)
    while pending:
        value, axis = pending.pop()
        if isinstance(node := body.values[value].node, nodes.Load):
            yield node.tensor
        for place, source in enumerate(_sources(body, node)):
            if (
                axis in nodes.axes_through(node, place, body.values[source].axes)
                and (source, axis) not in seen
            ):
                seen.add((source, axis))
                pending.append((source, axis))


def _sources(body: nodes.Body, node: nodes.Node) -> tuple[nodes.ValueId, ...]:
    """A result that is read back is computed again, from the same reads."""
    if isinstance(node, nodes.Stored):
        return tuple(write.value for write in body.writes if write.tensor == node.tensor)
    return nodes.operands_of(node)
