"""Peers of examples/gallery/training.opdsl."""

import math

import torch
from torch.nn import functional

from benchmarks.suites.case import BF16, ints, rand, shaped
from benchmarks.suites.gallery.common import (
    TOKENS,
    WIDTH,
    again,
    floats,
    suite_for,
)

SUITE = suite_for(__name__)
add, peer = SUITE.add, SUITE.peer

ROWS, CLASSES = 1024, 32000
# These sum tens of thousands of terms of both signs.
SUMS = 1e-4


def logprobs(t):
    return floats(t, CLASSES).log_softmax(1).to(BF16)


def targets(t):
    return ints(CLASSES, t).masked_fill(torch.arange(t) % 8 == 1, -100)


@peer(
    "fused_cross_entropy",
    ROWS,
    lambda t: (rand(t, CLASSES), targets(t)),
    extra_bytes=again(0),
    tolerance=SUMS,
)
def _(logits, target):
    def total(x):
        loss = functional.cross_entropy(x, target, reduction="none", label_smoothing=0.1)
        return loss.sum(), loss

    gradient, loss = torch.func.grad(total, has_aux=True)(logits.float())
    logits.copy_(gradient)
    return loss


@peer("kl_div", ROWS, lambda t: (logprobs(t), logprobs(t).exp()), tolerance=SUMS)
def _(predicted, target):
    return functional.kl_div(predicted, target, reduction="none").sum(1)


@peer("jsd", ROWS, lambda t: (logprobs(t), logprobs(t)), tolerance=SUMS)
def _(student, teacher):
    mixed = torch.logaddexp(student, teacher) - math.log(2)
    return (
        sum(
            functional.kl_div(mixed, each, reduction="none", log_target=True) for each in (student, teacher)
        ).sum(1)
        / 2
    )


add("tvd", lambda p, q: (p - q).abs().sum(1) / 2, ROWS, lambda t: (logprobs(t).exp(), logprobs(t).exp()))


def completions(t):
    return rand(4, t, CLASSES), ints(CLASSES, 4, t), floats(4, t) - 11, floats(4, t) - 11, floats(4)


@peer("grpo_loss", ROWS // 4, completions, tolerance=SUMS)
def _(logits, token, old, reference, advantage):
    logprob = logits.log_softmax(2).gather(2, token[..., None])[..., 0]
    ratio, drift = (logprob - old).exp(), reference - logprob
    policy = torch.minimum(ratio * advantage[:, None], ratio.clamp(0.8, 1.2) * advantage[:, None])
    return 0.04 * (drift.exp() - drift - 1) - policy


@peer("sparsemax", TOKENS, shaped((..., 1024)))
def _(x):
    falling = x.sort(descending=True).values
    excess = falling.cumsum(1) - 1
    support = (falling * torch.arange(1, 1025, device=x.device) > excess).sum(1, keepdim=True)
    return (x - excess.gather(1, support - 1) / support).relu()


add(
    "embedding",
    lambda table, tokens: table[tokens],
    TOKENS,
    lambda t: (rand(t, WIDTH), torch.randperm(t)),
    tiny=5,
)


@peer(
    "embedding_backward",
    2048,
    lambda n: (rand(n, WIDTH), rand(4 * n, WIDTH), ints(n, 4 * n)),
    extra_bytes=again(0),
)
def _(gradient, g, tokens):
    gradient.copy_(gradient.float().index_add_(0, tokens, g))


@peer("swiglu_backward", TOKENS, shaped((..., WIDTH), (..., WIDTH), (..., WIDTH)), extra_bytes=again(1, 2))
def _(g, gate, up):
    _, pull_back = torch.func.vjp(lambda a, b: functional.silu(a) * b, gate.float(), up.float())
    for tensor, gradient in zip((gate, up), pull_back(g), strict=True):
        tensor.copy_(gradient)
