"""Kernels that convert what an op reads, and then call it again. A written tensor is never replaced."""

import functools
from collections.abc import Callable, Mapping
from typing import Any

import torch

from .autograd import autocast_dtypes
from .framework import DTYPE_NAMES, DTYPES
from .signature import Signature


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
    instances = ({name: DTYPES[of] for name, of in each.items()} for each in signature.dtypes_by_instance())
    given = {name: DTYPES.get(DTYPE_NAMES.get(dtype, "")) for name, dtype in dtypes}
    return autocast_dtypes(instances, given, (t.name for t in signature.tensors if not t.is_written), narrow)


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
