"""The parts of a working op's example: one call, on small tensors."""

import math

from opdsl.api import Instance, Op, stored_type
from opdsl_emitters.ck_tile.names import local_name

_EXTENT = 4
"""Of `...`, and of every axis that the source leaves open."""
_RANK = 8


def example_parts(op: Op) -> dict[str, list[str]]:
    instance = Instance(tuple((each.name, each.default or each.dtypes[0]) for each in op.type_parameters))
    settings = [f't.{local_name(name)} = "{dtype}";' for name, dtype in instance.bindings]
    chosen = {attribute.name: 1 for attribute in op.attributes if attribute.default is None}
    extents = {}
    for axis in op.axes:
        if not isinstance(axis.extent, str):
            extents[axis.name] = op.constant_extent(axis.name) or _EXTENT
        elif isinstance(default := op.parameter(axis.extent).default, int) and default > 0:
            extents[axis.name] = default
        else:
            extents[axis.name] = chosen[axis.extent] = _EXTENT
    settings += [f"a.{local_name(name)} = {value};" for name, value in chosen.items()]

    has_room = all(len(tensor.shape.dimensions) < _RANK for tensor in op.tensors)
    tensors, prints = [], []
    for tensor in op.tensors:
        member = local_name(tensor.name)
        variable = f"tensor_{member}"
        lengths = [_EXTENT] * (tensor.shape.leading and has_room)
        lengths += [math.prod(extents[axis] for axis in axes) for axes in tensor.shape.dimensions]
        data_type = stored_type(instance.resolve(tensor.element))
        tensors.append(f"const ExampleTensor<{data_type}> {variable}{{{', '.join(map(str, lengths))}}};")
        settings.append(f"a.{member} = {variable};")
        if tensor in op.written:
            prints.append(f'{variable}.print("{tensor.name}");')
    return {"tensors": tensors, "settings": settings, "prints": prints}
