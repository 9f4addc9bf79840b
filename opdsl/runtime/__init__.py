"""Runs ops from Python. Array libraries are imported only with the target that needs them."""

import os
from collections.abc import Iterable

import opdsl
from opdsl.model import Model
from opdsl.runtime.finding import target_named
from opdsl.runtime.ops import Ops, function_for, unknown_op
from opdsl.runtime.target import Call, Target

__all__ = ["Call", "Ops", "Target", "build", "target_named"]


def build(
    source: str | os.PathLike[str] | Model,
    target: str = "reference",
    *,
    wave_size: int | None = None,
    only: Iterable[str] | None = None,
    check_positions: bool = False,
) -> Ops:
    """The ops of a file, a folder or a loaded model, as functions.

    `target` is "reference" (the NumPy interpreter), or any other that `opdsl backends` lists. `wave_size` is
    for a target that simulates a GPU. `only` names the ops to build. With `check_positions`, a call waits for
    the device, and raises `IndexError` for a computed position that is out of range and is not -1.
    """
    model = source if isinstance(source, Model) else opdsl.load(source)
    names = [op.name for op in model.ops]
    wanted = names if only is None else [only] if isinstance(only, str) else list(only)
    for name in sorted(set(wanted).difference(names)):
        raise ValueError(unknown_op(name, names))
    runner = target_named(target, wave_size)
    chosen = set(wanted)
    ops = {op.name: op for op in model.ops}
    return Ops(
        {
            name: function_for(op, runner, check_positions=check_positions, ops=ops)
            for name, op in ops.items()
            if name in chosen
        }
    )
