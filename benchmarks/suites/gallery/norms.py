"""Peers of examples/gallery/norms.opdsl."""

import torch
from torch.nn import functional

from benchmarks.suites.case import rand, shaped
from benchmarks.suites.gallery.common import (
    STEPS,
    TOKENS,
    WIDTH,
    again,
    floats,
    quantized,
    rms_scaled,
    scalar,
    suite_for,
)

SUITE = suite_for(__name__)
peer = SUITE.peer

ROWS, ROW = (..., WIDTH), (WIDTH,)
weighted = shaped(ROWS, ROW)


@peer("gemma_fused_add_rmsnorm", TOKENS, shaped(ROWS, ROWS, ROW), extra_bytes=again(0, 1))
def _(x, residual, weight):
    total = x.float() + residual
    residual.copy_(total)
    x.copy_(rms_scaled(total) * (1 + weight))


@peer("rms_norm_static_fp8_quant", TOKENS, lambda t: (*weighted(t), scalar(0.01)))
def _(x, weight, scale):
    return rms_scaled(x) * weight / scale


@peer("rms_norm_dynamic_per_token_quant", TOKENS, weighted)
def _(x, weight):
    return quantized(rms_scaled(x) * weight, 448)


@peer("rms_norm_per_block_quant", TOKENS, weighted)
def _(x, weight):
    q, scale = quantized((rms_scaled(x) * weight).unflatten(1, (-1, 128)), 448)
    return q.flatten(1), scale


@peer("rmsnorm_with_smoothquant", TOKENS, lambda t: (*weighted(t), floats(WIDTH)), tolerance=STEPS)
def _(x, weight, smooth):
    q, scale = quantized(rms_scaled(x) * weight * smooth, 127)
    return q.round(), scale


@peer("layernorm_with_add", TOKENS, shaped(ROWS, ROWS, ROW, ROW))
def _(x, residual, weight, bias):
    return functional.layer_norm(x + residual, ROW, weight, bias), x + residual


@peer("rms_norm_gated", TOKENS, shaped(ROWS, ROWS, (8, WIDTH // 8)))
def _(x, gate, weight):
    return (rms_scaled((x * functional.silu(gate)).unflatten(1, (8, -1))) * weight).flatten(1)


@peer("l2norm", TOKENS, shaped((..., 32, 128)))
def _(x):
    return functional.normalize(x, dim=-1)


@peer("group_norm", 64, shaped((..., 512, 1024), (512,), (512,)), tiny=1)
def _(x, weight, bias):
    return functional.group_norm(x, 32, weight, bias)


@peer("dyt", TOKENS, lambda t: (rand(t, WIDTH), scalar(0.5), rand(WIDTH), rand(WIDTH)))
def _(x, alpha, gamma, beta):
    return torch.tanh(alpha * x) * gamma + beta


@peer("poly_norm", TOKENS, lambda t: (rand(t, WIDTH), floats(3), scalar(0.5)))
def _(x, weight, bias):
    return sum(weight[k] * rms_scaled(x ** (3 - k)) for k in range(3)) + bias
