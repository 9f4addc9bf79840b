"""Peers of examples/gallery/sampling.opdsl."""

import math

import torch
from torch.nn import functional

from benchmarks.suites.case import ints
from benchmarks.suites.gallery.common import (
    VOCABULARY,
    again,
    floats,
    suite_for,
)

SUITE = suite_for(__name__)
add, peer = SUITE.add, SUITE.peer

ROWS = 256
# Where a row's running sum passes a number depends on its rounding, once in a hundred rows or so.
DRAWS = 5e-2


def logits(t):
    return 4 * floats(t, VOCABULARY)


def probabilities(t):
    return logits(t).softmax(1)


def some(t):
    return torch.rand(t, VOCABULARY) < 0.1


def uniform(seed, counter):
    """Philox4x32-10, for counters below 2^34."""
    low = 2**32 - 1
    words, keys = [counter >> 2, *[torch.zeros_like(counter)] * 3], [seed & low, seed >> 32 & low]
    for _ in range(10):
        a, b = words[0] * 0xD2511F53, words[2] * 0xCD9E8D57
        words = [each & low for each in (b >> 32 ^ words[1] ^ keys[0], b, a >> 32 ^ words[3] ^ keys[1], a)]
        keys = [keys[0] + 0x9E3779B9, keys[1] + 0xBB67AE85]
    return (torch.stack(words, 1).gather(1, counter[:, None] % 4) >> 8) / 2**24


def drawn(weights, seed):
    share = uniform(seed, torch.arange(len(weights), device=weights.device))
    return torch.searchsorted(weights.cumsum(1), share * weights.sum(1, keepdim=True), right=True)[:, 0]


def kth_largest(x, k):
    return x.topk(100).values.gather(1, k.long()[:, None] - 1)


@peer(
    "apply_repetition_penalties",
    ROWS,
    lambda t: (logits(t), some(t), some(t), 1 + torch.rand(t)),
    extra_bytes=again(0),
)
def _(x, in_prompt, in_output, penalty):
    factor = torch.where(in_prompt | in_output, penalty[:, None], 1)
    x.copy_(torch.where(x > 0, x / factor, x * factor))


@peer(
    "apply_penalties",
    ROWS,
    lambda t: (logits(t), ints(1000, t, 512) - 1, floats(t), floats(t)),
    extra_bytes=again(0),
)
def _(x, tokens, frequency, presence):
    counts = torch.zeros_like(x).scatter_add_(1, tokens.clamp(min=0), (tokens >= 0).float())
    x -= frequency[:, None] * counts + presence[:, None] * (counts > 0)


@peer(
    "apply_token_bitmask",
    ROWS,
    lambda t: (logits(t), ints(1 << 32, t, VOCABULARY // 32).int()),
    extra_bytes=again(0),
)
def _(x, mask):
    bits = mask[..., None] >> torch.arange(32, device=x.device) & 1
    x.masked_fill_(bits.flatten(1) == 0, -math.inf)


@peer("apply_min_p", ROWS, lambda t: (logits(t), torch.full((t,), 0.05)), extra_bytes=again(0))
def _(x, p):
    x.masked_fill_(x < x.amax(1, keepdim=True) + p.log()[:, None], -math.inf)


@peer("top_k_mask_logits", ROWS, lambda t: (logits(t), 1 + ints(100, t).int()))
def _(x, k):
    return x.masked_fill(x < kth_largest(x, k), -math.inf)


@peer("top_k_renorm_probs", ROWS, lambda t: (probabilities(t), 1 + ints(100, t).int()))
def _(probs, k):
    return functional.normalize(probs * (probs >= kth_largest(probs, k)), p=1)


add("sampling_from_probs", drawn, ROWS, lambda t: (probabilities(t), ints(1 << 62)), tolerance=DRAWS, tiny=5)


@peer(
    "top_p_sampling_from_probs",
    ROWS,
    lambda t: (probabilities(t), torch.full((t,), 0.9), ints(1 << 62)),
    tolerance=DRAWS,
)
def _(probs, p, seed):
    falling = probs.sort(descending=True).values
    least = falling.gather(1, torch.searchsorted(falling.cumsum(1), p[:, None]))
    return drawn(probs * (probs >= least), seed)


@peer("token_logprobs", ROWS, lambda t: (logits(t), ints(VOCABULARY, t)))
def _(x, token):
    return x.log_softmax(1).gather(1, token[:, None])[:, 0], (x >= x.gather(1, token[:, None])).sum(1)


def drafts(t):
    x = logits(4 * t).view(t, 4, -1)
    return (x[:, :3].argmax(2) + (torch.rand(t, 3) < 0.3)).int(), x


@peer("rejection_greedy_sample", 64, drafts, tiny=4)
def _(draft, x):
    own = x.argmax(2)
    is_kept = functional.pad((draft == own[:, :-1]).cumprod(1), (1, 0), value=1)
    return torch.where(is_kept == 1, own, -1)
