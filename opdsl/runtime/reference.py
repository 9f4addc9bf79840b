"""The reference target: the interpreter, behind the checks that every target makes of a call's memory."""

import numpy as np

from opdsl.model.checks import View, check_overlaps
from opdsl.model.shapes import plan_of
from opdsl.runtime.arrays import NumpyTarget
from opdsl.runtime.interpreter import Interpreter
from opdsl.runtime.target import Call


class ReferenceTarget(NumpyTarget):
    """Computes every result before it writes one."""

    def run(self, call: Call) -> None:
        check_memory(call)
        interpreter = Interpreter(call)
        written = [tensor for tensor in call.op.written if tensor.name in call.tensors]
        results = [interpreter.passed(tensor, interpreter.entries[tensor.name]) for tensor in written]
        for tensor, values in zip(written, results, strict=True):
            destination = call.tensors[tensor.name]
            destination[...] = values.reshape(destination.shape)


def check_memory(call: Call) -> None:
    """Refuses a call that writes to read-only memory, or to memory that it may also use otherwise."""
    plan, views = plan_of(call.op), {}
    for tensor in plan.tensors:
        if tensor.name in call.tensors:
            array = np.asarray(call.tensors[tensor.name])
            if tensor.is_written and not array.flags.writeable:
                raise ValueError(f"`{tensor.name}` is written, but is read-only")
            views[tensor.name] = View(
                array.ctypes.data, array.shape, array.strides, array.itemsize, array.dtype
            )
    check_overlaps(plan, views)
