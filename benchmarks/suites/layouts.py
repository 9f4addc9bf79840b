"""Ops and shapes from vision, diffusion and training code."""

import torch
from torch.nn import functional

from benchmarks.suites import llm
from benchmarks.suites.case import BF16, F16, F32, FP8, HERE, Suite, ints, rand, shaped

_suite = Suite(HERE / "layouts.opdsl", *llm.SOURCES)
add, peer, cases = _suite.add, _suite.peer, _suite.cases


def _permuted(n):
    return rand(n, 24, 20, 56, 56), rand(56, 20, n, 56, 24).permute(2, 4, 1, 0, 3)


add("rms_norm 2048x18432", llm.rms_norm, 2048, shaped((..., 18432), (18432,)))
add("rms_norm 524288x127", llm.rms_norm, 1 << 19, shaped((..., 127), (127,)))
add("softmax 150528x197", llm.softmax, 150528, shaped((..., 197), dtype=F16))
add("softmax 2097152x8", llm.softmax, 1 << 21, shaped((..., 8), dtype=F32))
add("sum rows 4Mx3", llm.sum_rows, 1 << 22, shaped((..., 3), dtype=F32), op="sum_rows")
add("sum columns 16384x4099", llm.sum_columns, 16384, shaped((..., 4099)), op="sum_columns")
add("add width 3", llm.plus, 1 << 23, shaped((..., 3), (3,), dtype=F32))
add("add 5 dims permuted", llm.plus, 16, _permuted, tiny=1)
add(
    "average_pool", lambda x: functional.avg_pool2d(x, 2), 64, shaped((..., 128, 112, 112), dtype=F16), tiny=1
)
add(
    "pixel_shuffle",
    lambda x: functional.pixel_shuffle(x, 2),
    16,
    shaped((..., 256, 96, 96), dtype=F16),
    tiny=1,
)
add("cast_transpose", lambda x: (x.to(FP8), x.t().contiguous().to(FP8)), 8192, shaped((..., 8192)))


def group_norm_silu(x, weight, bias):
    return functional.silu(functional.group_norm(x, 32, weight, bias))


_affine = shaped((320,), (320,), dtype=F16)
for _name, _images in {
    "nchw": lambda n: (rand(n, 320, 64, 64, dtype=F16), *_affine(n)),
    "nhwc": lambda n: (llm.channels_last(n, 320, 64, 64), *_affine(n)),
}.items():
    add(f"group_norm {_name}", group_norm_silu, 32, _images, op="group_norm_silu", tiny=1, tolerance=2e-3)


@peer("channel_stats nhwc", 64, lambda n: (llm.channels_last(n, 256, 56, 56),), tiny=1, tolerance=1e-4)
def _(x):
    spread, average = torch.var_mean(x.float(), (0, 2, 3), correction=0)
    return average, spread


@peer("rope_pairs", 8192, lambda t: (rand(t, 32, 128), rand(t, 64, dtype=F32), rand(t, 64, dtype=F32)))
def _(x, c, s):
    a, b, c, s = x[..., ::2], x[..., 1::2], c[:, None], s[:, None]
    return torch.stack([a * c - b * s, b * c + a * s], -1).flatten(-2).to(x.dtype)


def _image(n):
    return ints(256, n, 224, 224, 3, dtype=torch.uint8), rand(3, dtype=F32), rand(3, dtype=F32).abs() + 1


@peer("normalize_image", 256, _image)
def _(x, average, spread):
    return ((x / 255 - average) / spread).permute(0, 3, 1, 2).contiguous().half()


@peer("dequantize_blocks", 56, lambda m: (rand(128 * m, 8192, dtype=FP8), rand(m, 64, dtype=F32)), tiny=1)
def _(q, scale):
    return (q.view(-1, 128, 64, 128).float() * scale[:, None, :, None]).to(BF16).view(q.shape)


def _choices(t):
    return rand(8 * t, 7168), torch.randperm(8 * t).int().view(t, 8), rand(t, 8, dtype=F32)


@peer("moe_combine", 2048, _choices)
def _(y, rows, w):
    return (y[rows] * w[..., None]).sum(1).to(y.dtype)


@peer("rms_norm_backward", 16384, shaped((..., 4096), (..., 4096), (4096,)))
def _(g, x, w):
    dtype, g, x, w = x.dtype, g.float(), x.float(), w.float()
    r = torch.rsqrt((x * x).mean(-1, keepdim=True) + 1e-6)
    dx = r * (g * w - x * r * r * (g * w * x).mean(-1, keepdim=True))
    return dx.to(dtype), (g * x * r).sum(0).to(dtype)


def _saved(t):
    return rand(t, 1024), rand(t, 1024), rand(1024), rand(t, dtype=F32), rand(t, dtype=F32)


@peer("layer_norm_backward", 65536, _saved)
def _(g, x, w, mu, r):
    dtype, g, r = x.dtype, g.float(), r[:, None]
    unit = (x - mu[:, None]) * r
    dx = r * (g * w - (g * w).mean(-1, keepdim=True) - unit * (g * w * unit).mean(-1, keepdim=True))
    return dx.to(dtype), (g * unit).sum(0).to(dtype), g.sum(0).to(dtype)
