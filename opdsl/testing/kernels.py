"""Holding a back end's kernels against the reference. Needs the `run` extra."""

import functools
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from opdsl.model import DType, Op


def check_kernel(
    op: Op,
    function: Callable[..., Any],
    *,
    device: str | None = None,
    dtypes: Mapping[str, str | Iterable[str]] | None = None,
    elements: int | None = None,
    errors: Mapping[str, float] | None = None,
    negative_strides: bool = True,
    sample: bool = False,
) -> int:
    """Runs a function on the cases of `opdsl verify`, and gives their number.

    Raises `AssertionError`, with a small case that reproduces the fault, unless it agrees with the reference.
    The function is called like those of `opdsl.build`, with every argument by name: on NumPy arrays, or on
    PyTorch tensors if a `device` is named. `dtypes` narrows type parameters, as in `{"T": ["f16", "f32"]}`.
    `elements` bounds the size of a case, for slow simulators, and a `sample` is a third of the cases.
    `errors` gives the target's relative error for a transcendental function, in epsilons, as in `{"exp": 8}`.
    """
    from opdsl.verify.case import effects_or_error
    from opdsl.verify.memory import memory_for
    from opdsl.verify.trial import Trial

    __tracebackhide__ = True
    if op.body is None:
        raise ValueError(f"`{op.name}` has no body, so there is no reference for it")
    wanted = {name: [each] if isinstance(each, str) else list(each) for name, each in (dtypes or {}).items()}
    instances = [each for each in op.instances() if all(each.get(name) in wanted[name] for name in wanted)]
    if not instances:
        raise ValueError(f"`{op.name}` has no instance with the dtypes {dtypes}")
    memory = memory_for(device)
    kernel = functools.partial(effects_or_error, function=function, memory=memory)
    trial = Trial(op, negative_strides and memory.takes_negative_strides, sample=sample, errors=errors or {})
    (outcome,) = trial.run([kernel], instances, elements)
    if outcome.failure:
        raise AssertionError(outcome.failure.describe("function", device))
    if outcome.doubt:
        raise AssertionError(f"`{op.name}` is not checked: {outcome.doubt}")
    return outcome.cases


def strided_tensor(
    dtype: str,
    shape: Sequence[int],
    strides: Sequence[int],
    values: Sequence[float] | None = None,
    *,
    offset: int = 0,
    device: str | None = None,
) -> Any:
    """A view among markers, as in the scripts that reproduce failures.

    `strides`, and the `offset` from an aligned address, count elements. `values` are repeated to fill the
    view in row-major order. It is a NumPy array, or a PyTorch tensor if a `device` is named.
    """
    from opdsl.verify.memory import memory_for
    from opdsl.verify.reproduction import place

    placed = place(DType(dtype), tuple(shape), tuple(strides), values, offset)
    return memory_for(device).upload(placed.buffer, placed.layout)[1]
