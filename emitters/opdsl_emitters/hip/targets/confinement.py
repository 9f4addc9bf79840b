"""Has sim refuse any access that lies outside the memory of a call."""

import ctypes
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from numpy.lib.array_utils import byte_bounds

from opdsl.targets.arrays import Array
from opdsl_emitters.hip.targets.library import Library


class _Span(ctypes.Structure):
    _fields_ = (("first", ctypes.c_size_t), ("end", ctypes.c_size_t), ("is_writable", ctypes.c_bool))


@contextmanager
def confined(library: Library, readable: Iterable[Array], writable: Iterable[Array]) -> Iterator[None]:
    """NumPy gives the bounds, so that they do not share a mistake with the planner's."""
    spans = [_Span(*byte_bounds(array), False) for array in readable]
    spans += [_Span(*byte_bounds(array), True) for array in writable]
    library.functions.OpdslConfine((_Span * len(spans))(*spans), len(spans))
    try:
        yield
    finally:
        library.functions.OpdslConfine(None, 0)
