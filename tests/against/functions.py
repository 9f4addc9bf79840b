"""What a team might have written before it had ops."""

import numpy as np
import torch
from torch.nn import functional


def silu_and_mul(x):
    gate, up = x.chunk(2, -1)
    return functional.silu(gate) * up


def silu_and_mul_clamped(x):
    gate, up = x.chunk(2, -1)
    return functional.silu(gate) * up.clamp(-50, 50)


def rms_norm(x, w, eps):
    wide = x.float()
    scaled = (wide * torch.rsqrt(wide.pow(2).mean(-1, keepdim=True) + eps)).to(x.dtype)
    return scaled if w is None else w * scaled


def rms_norm_of_matrices(x, w, eps):
    rows, columns = x.shape
    assert x.is_contiguous() and rows * columns
    return rms_norm(x, w, eps)


def rms_norm_in_numpy(x, weight, eps=1e-6):
    return x / np.sqrt(np.mean(x * x, axis=-1, keepdims=True) + eps) * weight


def rms_norm_other_eps(x, w):
    return rms_norm(x, w, 1e-5)


def rms_norm_ignoring_strides(x, w, eps):
    return rms_norm(x.as_strided(x.shape, torch.empty(x.shape).stride()), w, eps)


def add_rms_norm(x, residual, weight, eps):
    total = x + residual
    return rms_norm(total, weight, eps), total


def add_rms_norm_in_place(x, residual, weight, eps):
    residual += x
    x.copy_(rms_norm(residual, weight, eps))


def layer_norm(x, weight, bias, eps):
    return functional.layer_norm(x, x.shape[-1:], weight, bias, eps)


def layer_norm_unbiased(x, weight, bias, eps):
    return (x - x.mean(-1, keepdim=True)) * (x.var(-1, keepdim=True) + eps).rsqrt() * weight + bias


def softmax_unshifted(x):
    return x.exp() / x.exp().sum(-1, keepdim=True)


def bias_gelu(x, bias):
    return functional.gelu(x + bias, approximate="tanh")


def bias_gelu_exact(x, bias):
    return functional.gelu(x + bias)


def quantize_per_token(x):
    scale = x.abs().amax(-1, keepdim=True).float().clamp(min=1e-10) / 448
    return (x / scale).clamp(-448, 448).to(torch.float8_e4m3fn), scale


def embed(table, ids):
    return functional.embedding(ids, table)


def relu(x):
    return x.relu()


def through_bf16(x):
    return (x.bfloat16() * 3).to(x.dtype)


def into(x, out):
    torch.mul(x, 3, out=out)


def refuses(x):
    raise NotImplementedError("not today")


def triple_detached(x):
    return (x * 3).detach() + (x - x.detach()).nan_to_num()


def route(x):
    return tuple(x.softmax(-1).topk(2))


def route_without_softmax(x):
    return tuple(x.topk(2))
