"""The reference target: the interpreter, behind the checks that every target makes of a call's memory."""

import numpy as np

from opdsl.runtime.arrays import Array, NumpyTarget
from opdsl.runtime.interpreter import Interpreter
from opdsl.runtime.target import Call

_OVERLAP_WORK = 100_000
"""Candidates to try in one search for a shared element. The question is NP-complete."""


class ReferenceTarget(NumpyTarget):
    def run(self, call: Call) -> None:
        check_memory(call)
        interpreter = Interpreter(call)
        written = [tensor for tensor in call.op.written if tensor.name in call.tensors]
        results = [interpreter.on_exit(tensor, interpreter.entries[tensor.name]) for tensor in written]
        for tensor, values in zip(written, results, strict=True):
            destination = call.tensors[tensor.name]
            destination[...] = values.reshape(destination.shape)


def check_memory(call: Call) -> None:
    """Refuses a call that writes to read-only memory, or to memory that it may also use otherwise."""
    op = call.op
    arrays = {
        tensor: np.asarray(call.tensors[tensor.name]) for tensor in op.tensors if tensor.name in call.tensors
    }
    for tensor in reversed(op.written):
        if (array := arrays.get(tensor)) is None:
            continue
        if not array.flags.writeable:
            raise ValueError(f"`{tensor.name}` is written, but is read-only")
        if _overlaps_itself(tensor.name, array):
            raise ValueError(f"`{tensor.name}` is written, but some of its elements share their memory")
        for other, other_array in arrays.items():
            may_share = not tensor.mutable and other in op.inputs and op.may_share(tensor, other)
            if other is tensor or (may_share and _is_same_view(array, other_array)):
                continue
            if _overlap(array, other_array, f"`{tensor.name}` is written, and may overlap `{other.name}`"):
                hint = " without being the very same view" * may_share
                raise ValueError(f"`{tensor.name}` is written, but overlaps `{other.name}`{hint}")


def _overlap(a: Array, b: Array, doubt: str) -> bool:
    try:
        return np.shares_memory(a, b, max_work=_OVERLAP_WORK)  # type: ignore[arg-type]
    except (np.exceptions.TooHardError, OverflowError):
        raise ValueError(f"{doubt}: the strides are too intricate to tell; pass a copy") from None


def _overlaps_itself(name: str, array: Array) -> bool:
    # Two colliding indices first differ in some dimension. Both can be moved until one is 0 up to there.
    parts = (array[(0,) * dimension] for dimension in range(array.ndim))
    doubt = f"`{name}` is written, and its elements may share their memory"
    return array.size > 0 and any(_overlap(part[:1], part[1:], doubt) for part in parts)


def _is_same_view(a: Array, b: Array) -> bool:
    return (a.ctypes.data, a.dtype, a.shape) == (b.ctypes.data, b.dtype, b.shape) and all(
        size == 1 or one == other for size, one, other in zip(a.shape, a.strides, b.strides, strict=True)
    )
