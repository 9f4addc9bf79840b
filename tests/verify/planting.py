"""Faulty targets for `opdsl verify`. Its worker process imports them from here."""

import ctypes
import functools

from opdsl.runtime import target_named
from opdsl.verify import running
from opdsl_emitters.hip import output as hip_output
from opdsl_emitters.hip.targets.sim import SimTarget
from tests.support.toolchains import QUICK_SIM

_UNMAPPED = 1 << 14


def use_target(monkeypatch, make, *arguments):
    """`make` gets the arguments, then the target's name and the wave size."""
    monkeypatch.setattr(running, "target_named", functools.partial(make, *arguments))


def with_library(files, name, wave_size):
    hip_output.library_files = lambda: files
    return target_named(name, wave_size)


class OtherBodies(SimTarget):
    """Builds each op from its namesake in another model."""

    def __init__(self, model, name, wave_size):
        super().__init__(wave_size, toolchain=QUICK_SIM)
        self.model = model

    def sources(self, op, instance):
        return super().sources(self.model.op(op.name), instance)


def _is_long_and_reversed(name, view):
    return name == "x" and view.dtype == "bf16" and view.shape == (3, 4, 64) and view.strides[0] < 0


class Stray(SimTarget):
    """A bf16 kernel gets a wild pointer for a long reversed view."""

    def __init__(self, name, wave_size):
        super().__init__(wave_size)

    def view(self, name, tensor):
        view = super().view(name, tensor)
        return view._replace(address=_UNMAPPED) if _is_long_and_reversed(name, view) else view


class Unstable(SimTarget):
    """A bf16 call crashes on a long reversed view; an f32 one never ends rows of 3,420."""

    def __init__(self, name, wave_size):
        super().__init__(wave_size)

    def view(self, name, tensor):
        view = super().view(name, tensor)
        if name == "x" and view.dtype == "f32" and view.shape == (2, 3420):
            ctypes.CDLL(None).pause()
        if _is_long_and_reversed(name, view):
            ctypes.string_at(_UNMAPPED)  # In a kernel, sim would refuse this read.
        return view
