"""Peers of examples/gallery/rope.opdsl."""

import math

import torch

from benchmarks.suites.case import ints, rand
from benchmarks.suites.gallery.common import (
    TOKENS,
    again,
    rms_scaled,
    suite_for,
)
from benchmarks.suites.serving import rotated

SUITE = suite_for(__name__)
peer = SUITE.peer


def heads(t):
    return rand(t, 32, 128)


def cos_and_sin(table, positions):
    return table[positions][:, None].chunk(2, -1)


def turned(x, positions, frequencies):
    angles = positions[:, None, None] * frequencies
    return rotated(x, angles.cos(), angles.sin())


@peer("rotary_embedding", TOKENS, lambda t: (heads(t), rand(t, 8, 128), torch.randperm(t), rand(t, 64)))
def _(q, k, positions, table):
    for x in (q, k):
        x[..., :64] = rotated(x[..., :64], *cos_and_sin(table, positions))


@peer(
    "rotary_embedding_interleaved",
    TOKENS,
    lambda t: (heads(t), torch.randperm(t), rand(t, 128)),
    extra_bytes=again(0),
)
def _(x, positions, table):
    (c, s), a, b = cos_and_sin(table, positions), x[..., ::2], x[..., 1::2]
    x.copy_(torch.stack([a * c - b * s, b * c + a * s], -1).flatten(-2))


@peer("apply_rope_pos_ids", TOKENS, lambda t: (heads(t), ints(2048, t).int()))
def _(x, positions):
    return turned(x, positions, 1e4 ** -(torch.arange(64, device=x.device) / 64))


@peer("apply_llama31_rope_pos_ids", TOKENS, lambda t: (heads(t), ints(2048, t).int()))
def _(x, positions):
    plain = 5e5 ** -(torch.arange(64, device=x.device) / 64)
    turns = 8192 * plain / (2 * math.pi)
    blended = torch.lerp(plain / 8, plain, (turns - 1) / 3)
    return turned(x, positions, torch.where(turns > 4, plain, torch.where(turns < 1, plain / 8, blended)))


@peer("mrope", TOKENS, lambda t: (heads(t), ints(t, 3, t), rand(t, 128)), extra_bytes=again(0), tiny=5)
def _(x, positions, table):
    sections = table[positions].unflatten(-1, (2, 64)).split([16, 24, 24], -1)
    both = torch.cat([section[at] for at, section in enumerate(sections)], -1)
    x.copy_(rotated(x, both[:, :1], both[:, 1:]))


@peer(
    "qk_norm_rope",
    TOKENS,
    lambda t: (heads(t), rand(128), torch.randperm(t), rand(t, 128)),
    extra_bytes=again(0),
)
def _(x, weight, positions, table):
    x.copy_(rotated(rms_scaled(x.float()) * weight, *cos_and_sin(table, positions)))
