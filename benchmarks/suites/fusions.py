"""Ops that are bound by their instructions sooner than by memory. The peers compute in f32."""

import torch
from torch.nn import functional

from benchmarks.suites.case import F16, F32, HERE, Suite, ints, rand, shaped

_suite = Suite(HERE / "fusions.opdsl")
add, peer, cases = _suite.add, _suite.peer, _suite.cases_in_f32


def convolved(x, w, before, step=1):
    padded = functional.pad(x, (before, w.shape[1] - 1 - before))
    return sum(padded[..., k : k + x.shape[2] : step] * w[:, k, None] for k in range(w.shape[1]))


def butterflies(x, steps):
    for step in range(steps):
        first, second = x.unflatten(1, (-1, 2, 1 << step)).unbind(2)
        x = torch.stack([first + second, first - second], 2).flatten(1)
    return x


def depthwise(x, k):
    return functional.conv2d(x, k[:, None], padding=k.shape[1] // 2, groups=len(k))


def _scaled(x, dimension):
    scale = x.abs().amax(dimension, keepdim=True) / 448
    return x / scale, scale.squeeze(dimension)


_SEQUENCES, _IMAGES, _SCORES = (..., 256, 4096), (..., 64, 112, 112), (..., 16, 512, 512)

add("pool", lambda x: functional.max_pool2d(functional.pad(x, (1,) * 4), 3, 2), 32, shaped(_IMAGES), tiny=1)
add("strided_conv", lambda x, w: convolved(x, w, 2, 2), 32, shaped(_SEQUENCES, (256, 5)), tiny=1)
add("depthwise", depthwise, 32, shaped(_IMAGES, (64, 5, 5)), tiny=1)
add("depthwise 28x28", depthwise, 128, shaped((..., 256, 28, 28), (256, 5, 5)), tiny=1)
add("upsample", lambda x: functional.interpolate(x, scale_factor=2), 16, shaped(_IMAGES), tiny=1)
add("bilinear", lambda x: functional.interpolate(x, None, 2, "bilinear"), 16, shaped(_IMAGES), tiny=1)
add("edge_pad", lambda x: functional.pad(x, (1,) * 4, "replicate"), 32, shaped(_IMAGES), tiny=1)
add("cubic_gelu", lambda x: functional.gelu(x, approximate="tanh"), 8192, shaped((..., 4096)))
add("transpose_and_peak", lambda x: (x, x.t(), x.abs().amax()), 8192, shaped((..., 4096)))
add("hadamard", lambda x: butterflies(x, 3), 8192, shaped((..., 2048)))
add("keep_eight", lambda x: torch.where(x >= x.topk(8).values[:, -1:], x, 0), 1 << 17, shaped((..., 128)))
add(
    "biased_softmax",
    lambda x, bias: (x + bias).softmax(-1),
    16,
    shaped((4, ..., 1024, 1024), (..., 1024, 1024)),
    tiny=1,
)


@peer("conv_backward", 32, shaped(_SEQUENCES, _SEQUENCES, (256, 4)), tiny=1)
def _(grad, x, w):
    return torch.func.vjp(lambda x, w: functional.silu(convolved(x, w, 3)), x, w)[1](grad)


@peer("pool_backward", 32, shaped((..., 64, 56, 56), _IMAGES), tiny=1)
def _(grad, x):
    # Unlike `max_pool2d`, `amax` shares the gradient among ties.
    def pool(x):
        return functional.pad(x, (1,) * 4).unfold(2, 3, 2).unfold(3, 3, 2).amax((4, 5))

    return torch.func.vjp(pool, x)[1](grad)


@peer("alibi_softmax", 8, lambda b: (*shaped(_SCORES)(b), rand(16, dtype=F32).abs()), tiny=1)
def _(x, slope):
    places = torch.arange(x.shape[-1], device=x.device)
    ahead = places - places[:, None]
    return torch.where(ahead <= 0, x + slope[:, None, None] * ahead, -torch.inf).softmax(-1)


@peer("capped_softmax", 8, lambda b: (*shaped(_SCORES)(b), rand(b, 512) > -1), tiny=1)
def _(x, keep):
    return torch.where(keep[:, None, None], 50 * (x / 50).tanh(), -torch.inf).softmax(-1)


@peer("silu_quantize", 2048, shaped((..., 28672)))
def _(x):
    gate, up = x.chunk(2, 1)
    return _scaled(functional.silu(gate) * up, 1)


@peer("quantize_both_ways", 8192, shaped((..., 4096)), tiny=32)
def _(x):
    (q, s), (qt, st) = (_scaled(each.unflatten(1, (-1, 32)), 2) for each in (x, x.t()))
    return q.flatten(1), s, qt.flatten(1), st


@peer("keep_two_of_four", 4096, shaped((..., 4096)))
def _(x):
    sizes = x.unflatten(1, (-1, 4)).abs()
    larger = (sizes[..., None, :] > sizes[..., None]).sum(-1)
    return torch.where(larger.flatten(1) < 2, x, 0)


@peer("scale_by_group", 8192, lambda m: (ints(100, m, 4096, dtype=torch.int8), rand(m, 32, dtype=F16)))
def _(x, scale):
    return x * scale.repeat_interleave(128, 1)


@peer("response_norm", 64, shaped((..., 28, 28, 768), (768,)), tiny=1)
def _(x, gain):
    norm = x.square().sum((1, 2), keepdim=True).sqrt()
    return x + gain * (x * (norm / (norm.mean(-1, keepdim=True) + 1e-6)))


@peer("filter", 512, shaped((..., 48000), (16,)))
def _(x, taps):
    padded = functional.pad(x, (len(taps) - 1, 0))
    return sum(padded[:, k : k + x.shape[1]] * taps[-1 - k] for k in range(len(taps)))


@peer("gelu_backward", 8192, shaped((..., 3072), (..., 3072), (3072,)))
def _(grad, x, bias):
    return torch.func.vjp(lambda x, bias: functional.gelu(x + bias), x, bias)[1](grad)


@peer("scale_channels 7x7", 256, shaped((..., 2048, 7, 7), (2048,), (2048,)), tiny=1)
def _(x, scale, shift):
    return (x * scale[:, None, None] + shift[:, None, None]).relu()


@peer("quantize_columns", 4096, shaped((..., 8192)), tiny=8)
def _(x):
    return _scaled(x.t(), 1)
