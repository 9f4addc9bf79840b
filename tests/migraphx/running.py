"""Emits the kernels for one call, and runs them as their plan says."""

import json

import numpy as np

from opdsl.api import DType
from opdsl.host import run_backend
from opdsl.runtime.arrays import NUMPY_DTYPES
from opdsl.verify.memory import MARKER, NumpyMemory
from tests.support.random_cases import assert_agrees

ALIGNMENT = 256


def options_for(case):
    def spell(numbers):
        return "x".join(map(str, numbers))

    layouts = {name: placed.layout for name, placed in case.tensors.items()}
    return {
        "shapes": [f"{name}:{spell(layout.shape)}" for name, layout in layouts.items()],
        "strides": [f"{name}:{spell(layout.strides)}" for name, layout in layouts.items()],
        "dtypes": [f"{name}:{dtype}" for name, dtype in case.instance.items()],
        "attributes": [f"{name}:{str(value).lower()}" for name, value in case.attributes.items()],
    }


def emit(case, folder, options=None):
    """Writes the back end's output, and gives the op's plan."""
    files = run_backend("migraphx", [case.op], options_for(case) | (options or {}), [case.op.name]).files
    for path, file in files.items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_text(file.text, encoding="utf-8")
    return json.loads(files[f"{case.op.name}/plan.json"].text)


def aligned(length, dtype, first=0):
    """Markers, of which the one at `first` is aligned as a device allocation is."""
    raw = np.full(length * dtype.itemsize + ALIGNMENT, MARKER, np.uint8)
    start = -(raw.ctypes.data + first * dtype.itemsize) % ALIGNMENT
    return raw[start : start + length * dtype.itemsize].view(dtype)


def allocate(argument):
    """A row-major buffer for one of a plan's arguments."""
    lens = argument["lens"]
    return aligned(int(np.prod(lens)), NUMPY_DTYPES[DType(argument["dtype"])]).reshape(lens)


class AlignedMemory(NumpyMemory):
    def upload(self, buffer, layout):
        copy = aligned(len(buffer), buffer.dtype, layout.offset)
        copy[:] = buffer
        return copy, layout.view(copy)


def assert_runs(case, plan, launch):
    """`launch(position, arrays)` runs one of the plan's kernels."""

    def function(**given):
        arrays = {each["name"]: given.get(each["name"], allocate(each)) for each in plan["arguments"]}
        for position in range(len(plan["kernels"])):
            launch(position, list(arrays.values()))
        return tuple(arrays.get(result.name) for result in case.op.results)

    return assert_agrees(case, function, AlignedMemory())
