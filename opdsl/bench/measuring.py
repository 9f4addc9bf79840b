"""Makes the tensors of a described call, and times an op and a user's function on them."""

import functools
import importlib.util
import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from attrs import evolve, frozen

from opdsl.bench import timing
from opdsl.bench.traffic import AT_THE_FLOOR, bytes_moved, obstacles
from opdsl.model import Op
from opdsl.runtime.binding import bind
from opdsl.runtime.ops import function_for
from opdsl.runtime.progress import shown_progress
from opdsl.runtime.scalars import attribute_value
from opdsl.runtime.target import Call, LayoutTarget, Target, TensorLayout
from opdsl.verify.against.calling import library_dtype
from opdsl.verify.against.function import Adapter, UnfitFunctionError, quiet
from opdsl.verify.memory import GUARD, Layout, Placed, memory_for
from opdsl.verify.positions import Positions
from opdsl.verify.samples import Data, sample

_MOST_DRAWN = 1_000_003


@frozen
class Measurement:
    """Times are in microseconds."""

    bytes: int
    floor: float
    op: float
    function: float | None
    reasons: tuple[str, ...]
    """For the op's distance from the floor."""
    plan: str
    """In the target's own words."""


def measure(
    op: Op, arguments: Mapping[str, Any], target: Target, adapter: Adapter | None, devices: list[str | None]
) -> Measurement:
    """Each tensor of `arguments` is a `TensorLayout`. The function gets the first of `devices` it takes."""
    call = bind(op, LayoutTarget(), (), arguments)
    size, is_gpu = bytes_moved(call), target.device == "cuda"
    microseconds = timing.gpu_microseconds if is_gpu else timing.cpu_microseconds
    step = "making the tensors"
    with shown_progress(lambda: step):
        placed = _filled(call)
        count = timing.set_count(max(size, sum(each.buffer.nbytes for each in placed.values())))

        def sets(names: Mapping[str, Any], device: str | None, count: int) -> list[dict[str, Any]]:
            upload = memory_for(device).upload
            passed = {name: each for name, each in placed.items() if name in names}
            return [
                {name: upload(each.buffer, each.layout)[1] for name, each in passed.items()}
                for _ in range(count)
            ]

        step = f"timing {op.name}"
        function, ours = (
            function_for(op, target),
            sets(arguments, target.device or _cpu_tensors(call, devices), count),
        )
        time = microseconds([functools.partial(function, **{**arguments, **each}) for each in ours])
        plan = target.explain(bind(op, target, (), {**arguments, **ours[0]}))
        del ours
        theirs = None
        if adapter:
            step = "timing the function"
            names = {name: each for name, each in placed.items() if adapter.takes(name)}
            with quiet():
                calls = _function_calls(
                    adapter, call, lambda device, n: sets(names, device, n), devices, count
                )
                if is_gpu:
                    theirs = timing.gpu_microseconds(calls, captured=not timing.waits_for_gpu(calls[0]))
                else:
                    theirs = timing.cpu_microseconds(calls)
            del calls
        step = "timing the floor"
        floor = timing.gpu_floor(size) if is_gpu else timing.cpu_floor(size)
    return Measurement(
        size, floor, time, theirs, tuple(obstacles(call, target) if time > AT_THE_FLOOR * floor else ()), plan
    )


def _cpu_tensors(call: Call, devices: list[str | None]) -> str | None:
    """The op gets the kind that the function would, and with no function PyTorch's, if it is installed."""
    if any(stride < 0 for tensor in call.tensors.values() for stride in tensor.strides):
        return None
    return devices[0] if devices else "cpu" if importlib.util.find_spec("torch") else None


def _function_calls(
    adapter: Adapter,
    call: Call,
    sets: Callable[[str | None, int], list[dict[str, Any]]],
    devices: list[str | None],
    count: int,
) -> timing.Calls:
    for each in call.op.parameters:
        if adapter.takes(each.name):
            continue
        is_default = each.name in call.attributes and call.attributes[each.name] == attribute_value(
            each.name, each.default, call.instance.resolve(each.element)
        )
        if not is_default and (each.name in call.attributes or each.name in call.tensors):
            raise UnfitFunctionError(
                f"the function has no parameter for `{each.name}`, so it would do other work"
            )
    refusals = []
    for device in devices:
        others = {
            **call.attributes,
            **{name: library_dtype(dtype, device) for name, dtype in call.instance.items()},
        }
        try:
            adapter.bound(others | sets(device, 1)[0])()
        except Exception as error:
            refusals.append(f"{type(error).__name__}: {error}")
        else:
            return [adapter.bound(others | each) for each in sets(device, count)]
    raise UnfitFunctionError(f"the function refuses these arguments: {refusals[0]}")


def _filled(call: Call) -> dict[str, Placed]:
    """Floats are normal, and positions are in range and spread widely."""
    rng, placed = np.random.default_rng(0), {}
    for name, tensor in call.tensors.items():
        layout = _layout(tensor)
        drawn = sample(rng, Data.NORMAL, tensor.dtype, (min(layout.length, _MOST_DRAWN),))
        placed[name] = Placed(np.resize(drawn, layout.length), layout)
    values = {name: each.values for name, each in placed.items()}
    for name, positions in (Positions(call.op).in_range(evolve(call, tensors=values)) or {}).items():
        values[name][...] = positions
    return placed


def _layout(tensor: TensorLayout) -> Layout:
    reaches = [stride * max(size - 1, 0) for size, stride in zip(tensor.shape, tensor.strides, strict=True)]
    before = GUARD * math.ceil(-sum(reach for reach in reaches if reach < 0) / GUARD) + tensor.offset
    return Layout(tensor.shape, tensor.strides, before, before + sum(r for r in reaches if r > 0) + 1)
