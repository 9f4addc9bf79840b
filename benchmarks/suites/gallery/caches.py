"""Peers of examples/gallery/caches.opdsl."""

import math

import torch
from torch.nn import functional

from benchmarks.suites.case import FP8, ints, rand, shaped
from benchmarks.suites.gallery.common import (
    TOKENS,
    floats,
    put,
    quantized,
    scalar,
    suite_for,
)

SUITE = suite_for(__name__)
peer = SUITE.peer

PAGES, PAGE = 1024, 16


def tokens(pages):
    return *shaped((..., 8, 128), (..., 8, 128))(PAGE * pages), torch.randperm(PAGE * pages)


@peer("reshape_and_cache", PAGES, lambda n: (*tokens(n), rand(n, 8, 16, PAGE, 8), rand(n, 8, 128, PAGE)))
def _(key, value, slots, keys, values):
    place = (slots // PAGE, slots % PAGE)
    put(keys.movedim(3, 1), place, key.unflatten(2, (16, 8)))
    put(values.movedim(3, 1), place, value)


def fp8_pages(n):
    return *tokens(n), scalar(0.01), scalar(0.02), *(rand(n, PAGE, 8, 128, dtype=FP8) for _ in "kv")


@peer("reshape_and_cache_flash", PAGES, fp8_pages)
def _(key, value, slots, key_scale, value_scale, keys, values):
    put(keys.flatten(0, 1), slots, key / key_scale)
    put(values.flatten(0, 1), slots, value / value_scale)


@peer(
    "cache_with_pertoken_quant",
    PAGES,
    lambda n: (*tokens(n)[1:], rand(PAGE * n, 8, 128, dtype=FP8), floats(8, PAGE * n)),
)
def _(x, slots, cache, scales):
    q, scale = quantized(x, 448)
    put(cache, slots, q)
    put(scales.t(), slots, scale)


@peer(
    "concat_and_cache_mla",
    32768,
    lambda t: (rand(t, 512), rand(t, 64), torch.randperm(t), rand(t, 576)),
    tiny=5,
)
def _(latent, rotated_part, slots, cache):
    put(cache, slots, torch.cat([latent, rotated_part], 1))


def two_pages_each(sequences):
    key, value, order = tokens(2 * sequences)
    table = torch.randperm(2 * sequences), torch.arange(sequences) * 2
    places = order // (2 * PAGE), order % (2 * PAGE)
    return key, value, *(each.int() for each in places + table), rand(2 * sequences, 2, PAGE, 8, 128)


@peer("append_paged_kv_cache", PAGES // 2, two_pages_each)
def _(key, value, sequences, positions, pages, starts, cache):
    place = pages[starts[sequences] + positions // PAGE], positions % PAGE
    put(cache.transpose(1, 2), place, torch.stack([key, value], 1))


@peer("copy_blocks", PAGES, lambda n: (rand(2 * n, PAGE * 1024), torch.randperm(2 * n).view(n, 2)))
def _(cache, pairs):
    cache[pairs[:, 1]] = cache[pairs[:, 0]]


def fp8_blocks(s):
    return rand(64 * s, PAGE, 576, dtype=FP8), torch.randperm(64 * s).int().view(s, 64), scalar(0.5)


@peer("gather_and_dequant_cache", 64, fp8_blocks, tiny=1)
def _(cache, table, scale):
    return cache[table].flatten(1, 2) * scale


@peer(
    "compute_slot_mapping",
    TOKENS,
    lambda t: (ints(1 << 30, 64, 256).int(), ints(64, t).int(), ints(4096, t)),
    tiny=50,
)
def _(table, sequences, positions):
    return table[sequences, positions // PAGE].long() * PAGE + positions % PAGE


def ragged_batch(s):
    starts = functional.pad(ints(32 * s, s - 1).sort().values, (1, 0))
    return functional.pad(starts, (0, 1), value=32 * s).int(), (32 * s + ints(1000, s)).int(), 32 * s


@peer("get_batch_indices_positions", 256, ragged_batch, tiny=5)
def _(starts, lengths, count):
    token = torch.arange(count, device=starts.device)
    sequences = torch.searchsorted(starts, token.int(), right=True) - 1
    return sequences, (lengths - starts.diff())[sequences] + token - starts[sequences]


@peer(
    "merge_attn_states", TOKENS, lambda t: (rand(t, 32, 128), floats(32, t), rand(t, 32, 128), floats(32, t))
)
def _(a, a_lse, b, b_lse):
    lse = torch.logaddexp(a_lse, b_lse)
    return a * (a_lse - lse).exp().t()[..., None] + b * (b_lse - lse).exp().t()[..., None], lse


@peer("merge_states", 2048, lambda t: (rand(t, 8, 32, 128), floats(t, 8, 32)))
def _(v, s):
    natural = s * math.log(2)
    return (v * natural.softmax(1)[..., None]).sum(1), natural.logsumexp(1) / math.log(2)
