"""Runs single workgroups of a call on sim, without its tensors, and lists their accesses."""

import contextlib
import ctypes
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from opdsl.targets.arrays import Array
from opdsl_emitters.hip.targets.library import Arguments, Library

SPACING = 1 << 52
"""Bytes between the made-up addresses of two tensors, so that none overlap."""
MOST_ACCESSES = 1 << 22
"""Of one workgroup."""

_ACCESS = np.dtype([("address", "i8"), ("tensor", "u4"), ("thread", "u2"), ("bytes", "u1"), ("kind", "u1")])


class StandIn(NamedTuple):
    """A tensor that lies within half of `SPACING` of a multiple of that."""

    address: int
    values: Array
    """Its memory holds these over and over, from that address on in both directions."""
    keeps_writes: bool


class Workgroup(NamedTuple):
    """What one did."""

    accesses: Array
    """With the fields of `OpdslAccess`. The tensor after the last is the workspace."""
    turns: int
    """How often one of its work-items started, or went on after waiting for others."""


class TooManyAccessesError(Exception):
    """A workgroup makes more than `MOST_ACCESSES`."""


class _Region(ctypes.Structure):
    _fields_ = (
        ("start", ctypes.c_uint64),
        ("origin", ctypes.c_uint64),
        ("values", ctypes.c_void_p),
        ("value_bytes", ctypes.c_int64),
        ("keeps_writes", ctypes.c_bool),
    )


class _Workgroup(ctypes.Structure):
    _fields_ = (("accesses", ctypes.c_void_p), ("count", ctypes.c_int64), ("turns", ctypes.c_int64))


class TracedLaunch(NamedTuple):
    """One launch of a call that is being traced."""

    library: Library
    arguments: Arguments
    number: int
    workgroups: int
    is_split: bool
    """Whether workgroups share rows."""

    def run(self, workgroup: int) -> Workgroup:
        found = _Workgroup()
        chosen = self.number, ctypes.c_uint64(workgroup), ctypes.c_size_t(MOST_ACCESSES)
        self.library.call("OpdslTraceWorkgroup", self.arguments, *chosen, ctypes.byref(found))
        if found.count < 0:
            raise TooManyAccessesError
        listed = ctypes.string_at(found.accesses, found.count * _ACCESS.itemsize)
        return Workgroup(np.frombuffer(listed, _ACCESS), found.turns)


@contextlib.contextmanager
def traced(
    library: Library, arguments: Arguments, tensors: Sequence[StandIn]
) -> Iterator[list[TracedLaunch]]:
    """The tensors are in the order of their addresses. Run the launches in order, as each needs the last."""
    starts = [(each.address + SPACING // 2) // SPACING * SPACING - SPACING // 2 for each in tensors]
    regions = [
        _Region(start, each.address, each.values.ctypes.data, each.values.nbytes, each.keeps_writes)
        for start, each in zip(starts, tensors, strict=True)
    ]
    workspace = ctypes.c_void_p(max(starts, default=0) + SPACING)
    try:
        library.call("OpdslTrace", arguments, workspace, (_Region * len(regions))(*regions), len(regions))
        launches: list[TracedLaunch] = []
        while True:
            library.functions.OpdslTracedGrid(len(launches), grid := (ctypes.c_uint * 4)())
            blocks, parts, _, _ = grid
            if not blocks:
                break
            launches.append(TracedLaunch(library, arguments, len(launches), blocks * parts, parts > 1))
        yield launches
    finally:
        library.functions.OpdslEndTrace()
