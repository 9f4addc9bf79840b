"""Kernels that convert what an op reads, and then call it again. A written tensor is never replaced."""

import functools
from collections.abc import Callable, Mapping
from typing import Any

import torch

from .framework import DTYPE_NAMES, DTYPES
from .signature import Signature

_AUTOCAST_DTYPES = ("f16", "bf16", "f32")


def resolving_negation(signature: Signature, op: Any) -> Callable[..., Any]:
    """PyTorch's own fallback writes to a copy of a negated view, and fails before it has copied that back."""

    def kernel(*positional: Any, **keywords: Any) -> Any:
        given = signature.passed(positional, keywords)
        negated = [each for each in signature.tensors if each.name in given and given[each.name].is_neg()]
        for tensor in negated:
            if tensor.is_written:
                raise ValueError(f"{signature.name}: `{tensor.name}` is written, but is a negated view")
        resolved = {tensor.name: given[tensor.name].resolve_neg() for tensor in negated}
        return _call_with(resolved, signature, op, positional, keywords)

    return kernel


def autocasting(signature: Signature, op: Any, device_type: str, key: str) -> Callable[..., Any]:
    """`key` is the dispatch key that it is registered for."""
    excluded = torch._C.DispatchKeySet(getattr(torch._C.DispatchKey, key))
    tensors = [tensor.name for tensor in signature.tensors]
    choose = functools.cache(functools.partial(_autocast_dtypes, signature))

    def kernel(*positional: Any, **keywords: Any) -> Any:
        given = signature.passed(positional, keywords)
        dtypes = [(name, given[name].dtype) for name in tensors if name in given]
        dtypes += [(each.name, given[each.name]) for each in signature.types if each.name in given]
        chosen = choose(tuple(dtypes), torch.get_autocast_dtype(device_type))
        with torch._C._ExcludeDispatchKeyGuard(excluded):
            converted = {name: given[name].to(dtype) for name, dtype in chosen.items()}
            return _call_with(converted, signature, op, positional, keywords)

    return kernel


def _autocast_dtypes(
    signature: Signature, dtypes: tuple[tuple[str, torch.dtype], ...], narrow: torch.dtype
) -> dict[str, torch.dtype]:
    """For the inputs to convert: none if the op takes them as they are, and else the fewest narrowed."""
    given = {name: DTYPE_NAMES.get(dtype) for name, dtype in dtypes}
    read = (tensor.name for tensor in signature.tensors if not tensor.is_written)
    convertible = {name for name in read if given.get(name) in _AUTOCAST_DTYPES}
    options = []
    for instance in signature.dtypes_by_instance():
        changes = {name: DTYPES[instance[name]] for name in given if instance[name] != given[name]}
        if changes.keys() <= convertible and set(changes.values()) <= {torch.float32, narrow}:
            options.append(changes)
    return min(
        options, key=lambda each: (sum(to != torch.float32 for to in each.values()), len(each)), default={}
    )


def _call_with(
    replaced: Mapping[str, Any],
    signature: Signature,
    op: Any,
    positional: tuple[Any, ...],
    keywords: dict[str, Any],
) -> Any:
    """The dispatcher passes every input by position."""
    named = zip(signature.positional, positional, strict=False)
    return op(*(replaced.get(name, value) for name, value in named), **keywords)
