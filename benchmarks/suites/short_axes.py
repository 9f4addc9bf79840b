"""Ops along short constant axes, and moves of columns. The peers compute in f32."""

import torch
from torch.nn import functional

from benchmarks.suites.case import F16, F32, HERE, Suite, rand, shaped
from benchmarks.suites.fusions import butterflies, convolved, depthwise

_suite = Suite(HERE / "short_axes.opdsl")
add, peer, cases = _suite.add, _suite.peer, _suite.cases_in_f32


def _columns(width):
    return lambda rows: (rand(rows, width, dtype=F16), torch.randperm(width))


def _knots(rows):
    return torch.rand(rows), rand(rows, 8, dtype=F32), rand(rows, 8, dtype=F32)


def _with_bounds(rows):
    return rand(rows, 4096, dtype=F16), torch.linspace(-2, 2, 15)


_IMAGES = (..., 96, 56, 56)

add("long_filter", lambda x, w: convolved(x, w, 15), 32, shaped((..., 512, 1024), (512, 31)), tiny=1)
add("downsample", lambda x, w: convolved(x, w, 5, 2), 32, shaped((..., 256, 4096), (256, 12)), tiny=1)
add("nearest_code", torch.bucketize, 8192, _with_bounds)
add("hadamard", lambda x: butterflies(x, 5), 8192, shaped((..., 2048)))
add("pick_columns", lambda x, order: x[:, order], 1024, _columns(14336))
add("place_columns", lambda x, order: torch.zeros_like(x).index_copy(1, order, x), 4096, _columns(4096))


@peer("depthwise_backward", 32, shaped(_IMAGES, _IMAGES, (96, 7, 7)), tiny=1)
def _(grad, x, k):
    return torch.func.vjp(depthwise, x, k)[1](grad)


@peer("median_filter", 32, shaped((..., 512, 512), dtype=F32), tiny=1)
def _(x):
    return functional.pad(x, (1,) * 4).unfold(1, 3, 1).unfold(2, 3, 1).flatten(3).sort().values[..., 4]


@peer("compress", 4096, shaped((..., 8192), dtype=F16))
def _(x):
    groups = x.unflatten(1, (-1, 4))
    best = groups.abs().sort(descending=True, stable=True).indices[..., :2]
    return groups.gather(2, best).flatten(1), best[..., 0] + 4 * best[..., 1]


@peer("route", 1 << 20, shaped((..., 8), dtype=F32))
def _(logits):
    best, experts = logits.sort(descending=True, stable=True)
    return best[:, :2].softmax(1), experts[:, :2]


@peer("spline", 1 << 20, _knots)
def _(x, widths, heights):
    w, h = widths.softmax(1), heights.softmax(1)
    ends = w.cumsum(1)
    bins = (ends <= x[:, None]).sum(1, keepdim=True).clamp(max=7)
    return (h.cumsum(1) + (x[:, None] - ends) * h / w).gather(1, bins)[:, 0]


@peer("reflect_backward", 2048, shaped((..., 8198)))
def _(grad):
    x = grad.new_empty(len(grad), grad.shape[1] - 6)
    return torch.ops.aten.reflection_pad1d_backward(grad, x, (3, 3))
