"""Runs ops from Python. Array libraries are imported only with the target that needs them."""

import os
from collections.abc import Iterable

import opdsl
from opdsl.model import Model
from opdsl.runtime.native import native_target
from opdsl.runtime.ops import Ops, function_for, unknown_op
from opdsl.runtime.target import Call, Target

__all__ = ["Call", "Ops", "Target", "build"]


def build(
    source: str | os.PathLike[str] | Model,
    target: str = "reference",
    *,
    wave_size: int | None = None,
    only: Iterable[str] | None = None,
) -> Ops:
    """The ops of a file, a folder or a loaded model, as functions.

    `target` is "reference" (the NumPy interpreter), "sim" (the emitted HIP source on the CPU, in waves of
    `wave_size`) or "gpu". `only` names the ops to build.
    """
    model = source if isinstance(source, Model) else opdsl.load(source)
    names = [op.name for op in model.ops]
    wanted = names if only is None else [only] if isinstance(only, str) else list(only)
    for name in sorted(set(wanted).difference(names)):
        raise ValueError(unknown_op(name, names))
    runner = target_named(target, wave_size)
    chosen = set(wanted)
    return Ops({op.name: function_for(op, runner) for op in model.ops if op.name in chosen})


def target_named(name: str, wave_size: int | None) -> Target:
    if name not in ("reference", "sim", "gpu"):
        raise ValueError(f'`target` must be "reference", "sim" or "gpu", and is {name!r}')
    if wave_size not in (None, 32, 64):
        raise ValueError(f"`wave_size` must be 32 or 64, and is {wave_size!r}")
    try:
        if name == "reference":
            from opdsl.runtime.reference import ReferenceTarget

            return ReferenceTarget()
        return native_target(name, wave_size)
    except ModuleNotFoundError as error:
        if error.name == "torch":
            message = "the gpu target needs torch: install the PyTorch for your GPU, from pytorch.org"
            raise ModuleNotFoundError(message, name=error.name) from None
        if error.name not in ("numpy", "ml_dtypes"):
            raise
        message = f"the {name} target needs {error.name}: install opdsl with its `run` extra, as opdsl[run]"
        raise ModuleNotFoundError(message, name=error.name) from None
