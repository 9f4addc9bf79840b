"""One call of an op, with everything but the tensors' contents fixed, and checked against the signature."""

import math
from collections.abc import Mapping

from attrs import frozen

from opdsl.api import (
    LEADING,
    Constant,
    DType,
    Instance,
    Op,
    Parameter,
    ShapeError,
    Span,
    TypeParameter,
    fault,
    full_shape,
    solve_shapes,
)
from opdsl_emitters.migraphx.settings import Setting, Settings
from opdsl_emitters.migraphx.views import View, row_major


class Unspecified(Exception):
    """The settings under `key` have no entry `name`, and one is needed."""

    def __init__(self, key: str, name: str, span: Span) -> None:
        super().__init__(f"`{name}` has no entry in `{key}`")
        self.key = key
        self.span = span


@frozen
class Problem:
    """An op with its dtypes, shapes and attributes fixed."""

    op: Op
    instance: Instance
    attributes: Mapping[str, bool | int | float]
    extents: Mapping[str, tuple[int, ...]]
    """By axis: one length, or for `LEADING` as many as there are leading dimensions."""
    tensors: Mapping[str, View]
    """Those that are present, in the order of the signature."""

    def lens(self, axes: tuple[str, ...]) -> tuple[int, ...]:
        return tuple(length for axis in axes for length in self.extents[axis])

    def size(self, axes: tuple[str, ...]) -> int:
        return math.prod(self.lens(axes))

    def axis_strides(self, tensor: str) -> dict[str, tuple[int, ...]]:
        """For each axis of a tensor, the strides that match its entry of `extents`."""
        shape, view = self.op.parameter(tensor).shape, self.tensors[tensor]
        first = len(view.lens) - len(shape.dimensions)
        found = {}
        if shape.leading:
            own = tuple(0 if view.lens[at] == 1 else view.strides[at] for at in range(first))
            found[LEADING] = (0,) * (len(self.extents[LEADING]) - first) + own
        for axes, stride in zip(shape.dimensions, view.strides[first:], strict=True):
            steps = row_major(self.lens(axes))
            found |= {axis: (stride * step,) for axis, step in zip(axes, steps, strict=True)}
        return found


def bind(op: Op, settings: Settings) -> Problem:
    """Raises `Unspecified` where the settings say too little, and `SourceError` where they do not fit."""
    shapes = {name: _numbers(setting, f"the shape of `{name}`") for name, setting in settings.shapes.items()}
    for tensor in op.inputs:
        if tensor.name not in shapes and not tensor.optional:
            raise Unspecified("shapes", tensor.name, tensor.span)
    instance = Instance(tuple((each.name, _dtype(each, settings)) for each in op.type_parameters))
    attributes = {each.name: _value(each, instance.resolve(each.element), settings) for each in op.attributes}
    try:
        leading, extents = solve_shapes(op, shapes, attributes)
    except ShapeError as error:
        raise _located(error, op, settings) from None
    tensors = {}
    for tensor in op.tensors:
        if tensor.name in shapes or not tensor.optional:
            lens = shapes[tensor.name] if tensor.name in shapes else full_shape(tensor, leading, extents)
            view = View(instance.resolve(tensor.element), lens, _strides(tensor, lens, settings))
            if tensor in op.written and _may_overlap(view):
                message = f"`{tensor.name}` is written, but its strides may put two elements in one place"
                raise settings.strides[tensor.name].fault(message)
            tensors[tensor.name] = view
        elif setting := settings.strides.get(tensor.name):
            raise setting.fault(f"`{tensor.name}` has strides, but is absent", "give it a shape too")
    by_axis = {axis: leading if axis == LEADING else (extent,) for axis, extent in extents.items()}
    return Problem(op, instance, attributes, by_axis, tensors)


def _located(error: ShapeError, op: Op, settings: Settings) -> Exception:
    culprit = op.parameter(error.argument)
    if setting := (settings.shapes | settings.attributes).get(culprit.name):
        return setting.fault(str(error))
    if culprit.is_tensor:
        return Unspecified("shapes", culprit.name, culprit.span)
    return fault(culprit.span, "bad-extent", str(error))


def _numbers(setting: Setting, what: str) -> tuple[int, ...]:
    items = setting.value if isinstance(setting.value, tuple) else (None,)
    numbers = tuple(item for item in items if type(item) is int and 0 <= item <= DType.I64.highest)
    if len(numbers) != len(items):
        raise setting.fault(f"{what} must be a list of 64-bit integers, none negative")
    return numbers


def _dtype(variable: TypeParameter, settings: Settings) -> DType:
    if setting := settings.dtypes.get(variable.name):
        if not isinstance(setting.value, DType) or setting.value not in variable.dtypes:
            raise setting.fault(f"`{variable.name}` must be one of {', '.join(variable.dtypes)}")
        return setting.value
    if variable.default is None and len(variable.dtypes) > 1:
        raise Unspecified("dtypes", variable.name, variable.span)
    return variable.default or variable.dtypes[0]


def _value(attribute: Parameter, dtype: DType, settings: Settings) -> bool | int | float:
    setting = settings.attributes.get(attribute.name)
    if setting and not _holds(dtype, setting.value):
        raise setting.fault(f"`{attribute.name}` must be a value of type {dtype}")
    value = setting.value if setting else attribute.default
    if not isinstance(value, int | float):
        raise Unspecified("attributes", attribute.name, attribute.span)
    return value


def _holds(dtype: DType, value: Constant) -> bool:
    if not isinstance(value, int | float) or isinstance(value, bool) != (dtype is DType.BOOL):
        return False
    if isinstance(value, float) and not (dtype.is_float and math.isfinite(value)):
        return dtype.is_float
    return dtype.lowest <= value <= dtype.highest


def _strides(tensor: Parameter, lens: tuple[int, ...], settings: Settings) -> tuple[int, ...]:
    if not (setting := settings.strides.get(tensor.name)):
        return row_major(lens)
    strides = _numbers(setting, f"the strides of `{tensor.name}`")
    if len(strides) != len(lens):
        raise setting.fault(f"`{tensor.name}` has the shape {list(lens)}, so it needs {len(lens)} strides")
    return strides


def _may_overlap(view: View) -> bool:
    """Unless each stride clears all the faster dimensions."""
    reach = 0
    for at in reversed(view.order()):
        if view.lens[at] > 1 and view.strides[at] <= reach:
            return view.elements > 0
        reach += (view.lens[at] - 1) * view.strides[at]
    return False
