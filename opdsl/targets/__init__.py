"""What a run target needs. It imports no array library; `opdsl.targets.arrays` is for NumPy."""

from opdsl.runtime.binding import bind
from opdsl.runtime.cache import cached
from opdsl.runtime.emitting import emitted_files
from opdsl.runtime.progress import shown_progress
from opdsl.runtime.target import Call, LayoutTarget, Number, Shortcut, Target, TensorLayout, row_major

__all__ = [
    "Call",
    "LayoutTarget",
    "Number",
    "Shortcut",
    "Target",
    "TensorLayout",
    "bind",
    "cached",
    "emitted_files",
    "row_major",
    "shown_progress",
]
