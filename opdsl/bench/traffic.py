"""The bytes that a call must move, and what may keep it from moving them at full speed."""

import math
from collections.abc import Iterable, Iterator

from attrs import frozen

from opdsl.model import Parameter
from opdsl.model import body as nodes
from opdsl.model.positions import affine_values, computed_subscripts, sources
from opdsl.runtime.target import Call, Target, TensorLayout
from opdsl.verify.errors import RELATIVE_ERRORS

AT_THE_FLOOR = 1.15
_SMALL_BYTES = 1 << 20


@frozen
class TensorUse:
    """What an op needs of one tensor in a call."""

    read: int
    """Bytes, where each element counts once."""
    written: int
    computed_axes: frozenset[str]
    """Those along which its positions depend on data."""
    is_shifted: bool
    """Whether it may be read at affine positions, as through a window."""


def bytes_moved(call: Call) -> int:
    return sum(use.read + use.written for use in tensor_uses(call).values())


def tensor_uses(call: Call) -> dict[str, TensorUse]:
    """The tensors of the call are `TensorLayout`s."""
    body = call.op.body
    assert body is not None
    affine, subscripts = affine_values(body), computed_subscripts(call.op)
    shifted = [
        value.node
        for value in body.values
        if isinstance(value.node, nodes.Load | nodes.Gather)
        and any(position in affine for _, position in value.node.gathered)
    ]
    shifted_tensors = sources(body, [each.operand for each in shifted if isinstance(each, nodes.Gather)])
    shifted_tensors.update(each.tensor for each in shifted if isinstance(each, nodes.Load))

    def points(axes: Iterable[str]) -> int:
        return math.prod(call.extents[axis] for axis in axes)

    def written(tensor: Parameter, write: nodes.Store) -> int:
        subscripted = {axis for axis, _ in write.fixed + write.scattered}
        along = {axis for _, position in write.scattered for axis in body.values[position].axes}
        return points(along | set(tensor.shape.axes) - subscripted)

    uses = {}
    for tensor in (each for each in call.op.tensors if each.name in call.tensors):
        layout: TensorLayout = call.tensors[tensor.name]
        held = math.prod(
            size if stride else min(size, 1)
            for size, stride in zip(layout.shape, layout.strides, strict=True)
        )
        loads = {
            v.node: v.axes
            for v in body.values
            if isinstance(v.node, nodes.Load) and v.node.tensor == tensor.name
        }
        writes = [write for write in body.writes if write.tensor == tensor.name]
        reads = sum(map(points, loads.values())) + sum(
            written(tensor, w) for w in writes if w.adds and tensor.mutable
        )
        stores = held if tensor in call.op.results else sum(written(tensor, write) for write in writes)
        uses[tensor.name] = TensorUse(
            read=min(held, reads) * layout.dtype.size,
            written=min(held, stores) * layout.dtype.size,
            computed_axes=frozenset(each.axis for each in subscripts if each.subject == tensor.name),
            is_shifted=tensor.name in shifted_tensors,
        )
    return uses


def obstacles(call: Call, target: Target) -> Iterator[str]:
    """What is known of the call that usually costs time."""
    body = call.op.body
    assert body is not None
    if (size := bytes_moved(call)) < _SMALL_BYTES:
        yield f"The call moves only {size:,} bytes, so its fixed cost counts for more than its memory."
    counted = target.obstacles(call)
    yield from _guesses(call) if counted is None else counted
    most = max((math.prod(layout.shape) for layout in call.tensors.values()), default=0)
    points = [math.prod(call.extents[axis] for axis in value.axes) for value in body.values]
    if most and max(points, default=0) >= 2 * most:
        yield f"It computes {max(points) / most:.0f} values for each element of its largest tensor."
    functions = (
        v.node.function
        for v, n in zip(body.values, points, strict=True)
        if isinstance(v.node, nodes.Apply) and 4 * n >= most
    )
    if costly := [f"`{name}`" for name in dict.fromkeys(functions) if name in RELATIVE_ERRORS]:
        yield f"It computes {', '.join(costly)} for its elements, so arithmetic may be the limit."
    if any(isinstance(value.node, nodes.Reduce | nodes.Scan | nodes.TopK) for value in body.values):
        yield "It combines elements along an axis, which takes an exchange between lanes, or a further pass."


def _guesses(call: Call) -> Iterator[str]:
    """At what costs memory traffic, for a target that does not count it."""
    for name, layout in call.tensors.items():
        strides = [
            stride for size, stride in zip(layout.shape, layout.strides, strict=True) if size > 1 and stride
        ]
        if strides and strides[-1] != 1:
            yield f"The last dimension of `{name}` has a stride of {strides[-1]}, so neighbours lie apart."
    for subject in dict.fromkeys(each.subject for each in computed_subscripts(call.op)):
        yield f"{f'`{subject}`' if subject else 'A computed value'} is accessed at computed positions."
