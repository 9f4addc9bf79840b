"""Peers of examples/gallery/experts.opdsl."""

import torch
from torch.nn import functional

from benchmarks.suites.case import ints, rand
from benchmarks.suites.gallery.common import (
    STEPS,
    TOKENS,
    WIDTH,
    floats,
    suite_for,
)

SUITE = suite_for(__name__)
peer = SUITE.peer


def choices(t):
    return ints(64, t, 8).int()


@peer("topk_softmax", 32768, lambda t: (floats(t, 128),), tolerance=STEPS)
def _(logits):
    return tuple(logits.softmax(1).topk(8))


@peer("topk_sigmoid", 32768, lambda t: (floats(t, 256), floats(256)), tolerance=STEPS)
def _(logits, bias):
    experts = (logits.sigmoid() + bias).topk(8).indices
    return functional.normalize(logits.sigmoid().gather(1, experts), p=1), experts


@peer("grouped_topk", 32768, lambda t: (floats(t, 160),), tolerance=STEPS, tiny=9)
def _(logits):
    scores = logits.softmax(1).unflatten(1, (8, -1))
    best = scores.amax(2)
    return tuple((scores * (best >= best.topk(3).values[:, -1:])[..., None]).flatten(1).topk(6))


@peer("moe_align_block_size", TOKENS, lambda t: (choices(t),), tiny=600)
def _(experts):
    falling, order = experts.flatten().sort(stable=True)
    count, blocks = len(order), len(order) // 64 + 64
    tokens = order.new_zeros(64).index_add_(0, falling, torch.ones_like(order))
    padded = -(-tokens // 64) * 64
    rank = torch.arange(count, device=order.device) - (tokens.cumsum(0) - tokens)[falling]
    placed = order.new_full((64 * blocks,), count).scatter_(
        0, (padded.cumsum(0) - padded)[falling] + rank, order
    )
    owners = torch.searchsorted(padded.cumsum(0), 64 * torch.arange(blocks, device=order.device), right=True)
    return placed, owners, padded.sum()


@peer("moe_permute", 2048, lambda t: (rand(t, WIDTH), choices(t)))
def _(x, experts):
    order = experts.flatten().argsort(stable=True)
    return x[order // 8], order.argsort().view(-1, 8)


@peer(
    "moe_unpermute",
    2048,
    lambda t: (rand(8 * t, WIDTH), torch.randperm(8 * t).int().view(t, 8), floats(t, 8), rand(t, WIDTH)),
)
def _(y, rows, weights, shared):
    return (y[rows] * weights[..., None]).sum(1) + shared
