"""The bytes that a call must move, and what may keep it from moving them at full speed."""

import math
from collections.abc import Iterable, Iterator

from opdsl.model import Parameter
from opdsl.model import body as nodes
from opdsl.model.positions import computed_subscripts
from opdsl.runtime.target import Call, TensorLayout
from opdsl.verify.errors import RELATIVE_ERRORS

AT_THE_FLOOR = 1.15
_SMALL_BYTES = 1 << 20


def bytes_moved(call: Call) -> int:
    """Each element that is read counts once, and each that is written. Its tensors are `TensorLayout`s."""
    body = call.op.body
    assert body is not None

    def points(axes: Iterable[str]) -> int:
        return math.prod(call.extents[axis] for axis in axes)

    def written(tensor: Parameter, write: nodes.Store) -> int:
        subscripted = {axis for axis, _ in write.fixed + write.scattered}
        along = {axis for _, position in write.scattered for axis in body.values[position].axes}
        return points(along | set(tensor.shape.axes) - subscripted)

    total = 0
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
        total += (min(held, reads) + min(held, stores)) * layout.dtype.size
    return total


def obstacles(call: Call) -> Iterator[str]:
    """What is known of the call that usually costs time, on any target."""
    body = call.op.body
    assert body is not None
    if (size := bytes_moved(call)) < _SMALL_BYTES:
        yield f"The call moves only {size:,} bytes, so its fixed cost counts for more than its memory."
    for name, layout in call.tensors.items():
        strides = [
            stride for size, stride in zip(layout.shape, layout.strides, strict=True) if size > 1 and stride
        ]
        if strides and strides[-1] != 1:
            yield f"The last dimension of `{name}` has a stride of {strides[-1]}, so neighbours lie apart."
    for subject in dict.fromkeys(each.subject for each in computed_subscripts(call.op)):
        yield f"{f'`{subject}`' if subject else 'A computed value'} is accessed at computed positions."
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
