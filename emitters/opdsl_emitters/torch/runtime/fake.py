"""The fake kernel: an op's results, from its declared dtypes and shapes. Any size may be symbolic."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch

from . import checks
from .framework import DTYPE_NAMES, DTYPES
from .signature import Signature


def fake_results(signature: Signature, given: Mapping[str, Any], usual_device: str) -> list[torch.Tensor]:
    """Those that a call allocates. An empty tensor stands for one that is like an absent input."""
    dtypes = dtypes_of(signature, given)
    passed = {tensor.name: given[tensor.name] for tensor in signature.tensors if tensor.name in given}
    device = next((tensor.device for tensor in passed.values()), torch.device(usual_device))
    for name, tensor in passed.items():
        if tensor.device != device:
            raise ValueError(f"{signature.name}: `{name}` is on {tensor.device}, and not on {device}")
    results = []
    for name, shape in _result_shapes(signature, given, passed).items():
        models = [passed[each] for each in signature.laid_out_like.get(name, ()) if each in passed]
        results.append(_allocate(models, shape, DTYPES[dtypes[name]], device))
    return results


def _result_shapes(
    signature: Signature, given: Mapping[str, Any], passed: Mapping[str, torch.Tensor]
) -> dict[str, Sequence[Any]]:
    # Not at the top, where SymPy would add a second to importing the package.
    from torch.fx.experimental.symbolic_shapes import expect_true, guard_or_false

    sizes = checks.Sizes(guard_or_false, expect_true, torch.sym_min, torch.sym_max)
    shapes = {name: tuple(tensor.shape) for name, tensor in passed.items()}
    try:
        extents = checks.Extents(signature.plan, shapes, {**signature.attributes, **given}, sizes)
        return {
            tensor.name: extents.shape_of(tensor) if tensor.is_needed(passed) else (0,)
            for tensor in signature.tensors
            if tensor.result and tensor.name not in passed and (tensor.like or not tensor.optional)
        }
    except checks.ShapeError as error:
        raise ValueError(f"{signature.name}: {error}") from None


def _allocate(
    models: Sequence[torch.Tensor], shape: Sequence[Any], dtype: torch.dtype, device: torch.device
) -> torch.Tensor:
    from torch.fx.experimental.symbolic_shapes import guard_or_false

    for model in models:
        if model.dim() == len(shape) and all(
            guard_or_false(size == wanted) and not (guard_or_false(stride == 0) and guard_or_false(size > 1))
            for size, stride, wanted in zip(model.shape, model.stride(), shape, strict=True)
        ):
            return torch.empty_like(model, dtype=dtype)
    return torch.empty(shape, dtype=dtype, device=device)


def dtypes_of(signature: Signature, given: Mapping[str, Any]) -> dict[str, str]:
    """Of the type parameters and the tensors, in the instance that a call asks for."""
    wanted = {}
    for variable in signature.types:
        if variable.name in given:
            wanted[variable.name] = given[variable.name]
        elif not any(name in given for name in variable.tensors):
            if variable.fallback is None:
                raise TypeError(f"{signature.name}: `{variable.name}` is required")
            wanted[variable.name] = DTYPES[variable.fallback]
    wanted |= {tensor.name: given[tensor.name].dtype for tensor in signature.tensors if tensor.name in given}

    instances = signature.dtypes_by_instance()
    for name, dtype in wanted.items():
        found, choices = DTYPE_NAMES.get(dtype, dtype), dict.fromkeys(each[name] for each in instances)
        if found not in choices:
            takes = " or ".join(choices)
            raise TypeError(f"{signature.name}: `{name}` is {found}, where this build takes {takes}")
        instances = [each for each in instances if each[name] == found]
    return instances[0]
