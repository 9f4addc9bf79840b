"""What the gallery's peers share."""

import torch

from benchmarks.suites.case import EXAMPLES, F32, Suite, narrowed, rand, size_of

TOKENS, WIDTH, VOCABULARY = 8192, 4096, 151936
STEPS = 1e-2
"""The tolerance of an op in which a rounding may decide a code or a choice."""


def suite_for(module):
    return Suite(EXAMPLES / "gallery" / f"{module.rpartition('.')[2]}.opdsl")


def again(*positions):
    """The bytes of the inputs that are both read and written."""
    return lambda *inputs: sum(size_of(inputs[at]) for at in positions)


def floats(*shape):
    return rand(*shape, dtype=F32)


def scalar(value):
    return torch.full((), value)


def rms_scaled(x, eps=1e-6):
    return x * (x.square().mean(-1, keepdim=True) + eps).rsqrt()


def quantized(x, highest, dimensions=-1):
    """The quotients before rounding, and the scales."""
    scale = x.abs().amax(dimensions, keepdim=True).clamp(min=1e-10) / torch.full((), highest, device=x.device)
    return x / scale, scale.squeeze(dimensions)


def put(cache, index, value):
    """`cache[index] = value`, which PyTorch lacks for fp8."""
    bits = {1: torch.int8, 2: torch.int16, 4: torch.int32}[cache.element_size()]
    cache.view(bits)[index] = narrowed(value, cache.dtype).view(bits)
