"""The kernels of an inference server, at the sizes of prefill and of decoding."""

import torch
from torch.nn import functional

from benchmarks.suites.case import BF16, EXAMPLES, F16, F32, FP8, Suite, ints, rand, shaped, size_of

_suite = Suite(EXAMPLES / "serving.opdsl")
add, peer, cases = _suite.add, _suite.peer, _suite.cases
VOCABULARY = 151936
_logits = shaped((..., VOCABULARY), dtype=F32)
# Among thousands of rows, a few have ties, or two candidates that differ by a rounding.
CHOICES = 1e-2


def _first_again(first, *others):
    """It is written as well as read."""
    return size_of(first)


def rotated(x, c, s):
    a, b = x.float().chunk(2, -1)
    return torch.cat([a * c - b * s, b * c + a * s], -1)


def write_cache(key, value, slots, keys, values):
    keys.flatten(0, 1)[slots] = key
    values.flatten(0, 1)[slots] = value


def rope_and_cache(q, k, v, positions, table, slots, keys, values):
    c, s = table[positions][:, None].float().chunk(2, -1)
    q.copy_(rotated(q, c, s))
    keys.view(torch.uint8)[slots] = rotated(k, c, s).to(FP8).view(torch.uint8)
    values.view(torch.uint8)[slots] = v.to(FP8).view(torch.uint8)


def _cache_inputs(t):
    pages = shaped((..., 16, 8, 128), (..., 16, 8, 128))(t // 16)
    return rand(t, 8, 128), rand(t, 8, 128), torch.randperm(t), *pages


def _rope_inputs(t):
    heads = shaped((..., 32, 128), (..., 8, 128), (..., 8, 128))(t)
    cache = shaped((..., 8, 128), (..., 8, 128), dtype=FP8)(t)
    return *heads, torch.randperm(t), rand(t, 128), torch.randperm(t), *cache


for _prefix, _tokens in (("", 16384), ("decode ", 64)):
    add(f"{_prefix}write_cache", write_cache, _tokens, _cache_inputs, tiny=32)
    add(f"{_prefix}rope_and_cache", rope_and_cache, _tokens, _rope_inputs, extra_bytes=_first_again)


@peer("partial_rope", 16384, lambda t: (rand(t, 32, 128), rand(t, 32, dtype=F32), rand(t, 32, dtype=F32)))
def _(q, c, s):
    q[..., :64] = rotated(q[..., :64], c[:, None], s[:, None])


@peer("join_keys", 2048, shaped((..., 128, 128), (..., 64)))
def _(own, common):
    return torch.cat([own, common[:, None].expand(-1, own.shape[1], -1)], -1)


@peer("causal_conv", 4096, shaped((4, ..., 4096), (4, 4096)), tiny=5)
def _(x, w):
    padded = functional.pad(x, (0, 0, 3, 0)).float()
    return functional.silu(sum(padded[:, k : k + x.shape[1]] * w[k] for k in range(4))).to(x.dtype)


@peer("max_pool", 128, shaped((..., 113, 113, 64), dtype=F16), tiny=1)
def _(x):
    return functional.max_pool2d(x.permute(0, 3, 1, 2), 3, 2).permute(0, 2, 3, 1)


add("greedy", lambda x: x.argmax(-1), 256, _logits)
add("decode greedy", lambda x: x.argmax(-1), 8, _logits)
add("top_tokens", lambda x: tuple(x.topk(20)), 256, _logits, tolerance=CHOICES)


@peer("sample", 256, lambda t: (*_logits(t), rand(t, dtype=F32).abs() + 0.5, ints(1 << 40)), is_random=True)
def _(logits, temperature, seed):
    return (logits / temperature[:, None] - (-torch.rand_like(logits).log()).log()).argmax(-1)


def route(logits):
    values, experts = logits.topk(8)
    return values.softmax(-1), experts.int()


def route_grouped(logits, bias):
    score = logits.sigmoid()
    biased = (score + bias).unflatten(-1, (8, -1))
    groups = biased.topk(2).values.sum(-1).topk(4).indices
    allowed = (groups[..., None] == torch.arange(8, device=logits.device)).any(1)
    experts = biased.masked_fill(~allowed[..., None], -torch.inf).flatten(1).topk(8).indices
    chosen = score.gather(1, experts)
    return chosen / chosen.sum(-1, keepdim=True), experts.int()


for _prefix, _tokens in (("", 32768), ("decode ", 64)):
    add(f"{_prefix}route", route, _tokens, shaped((..., 128), dtype=F32), tolerance=CHOICES)
    add(
        f"{_prefix}route_grouped",
        route_grouped,
        _tokens,
        shaped((..., 256), (256,), dtype=F32),
        tolerance=CHOICES,
    )


def _experts(t):
    return (ints(256, t, 8, dtype=torch.int32),)


@peer("count_tokens", 32768, _experts)
def _(experts):
    flat = experts.flatten()
    tokens = flat.new_zeros(256).index_add_(0, flat, torch.ones_like(flat))
    return tokens, tokens.cumsum(0, dtype=torch.int32) - tokens


def _weighted_rows(n):
    return rand(n, 4096), rand(8 * n, 4096), ints(n, 8 * n), rand(8 * n, dtype=F32)


@peer("add_rows", 2048, _weighted_rows, extra_bytes=_first_again)
def _(out, y, rows, w):
    out.copy_(out.float().index_add_(0, rows, y * w[:, None]))


def _sorted_probabilities(t):
    return rand(t, VOCABULARY, dtype=F32).softmax(-1).sort(descending=True).values, torch.full((t,), 0.9)


_running_sum = torch.compiler.disable(lambda x: x.cumsum(-1))  # Inductor 2.11 fails on a scan of this length.


@peer("keep_top_p", 256, _sorted_probabilities, tolerance=CHOICES)
def _(x, p):
    return torch.where(_running_sum(x) - x < p[:, None], x, 0)


@torch.compiler.disable
def least_kept(probs, p):
    falling = probs.sort(descending=True).values
    kept = (falling.cumsum(-1) < p[:, None]).sum(-1, keepdim=True)
    return falling.gather(1, kept.clamp(max=VOCABULARY - 1))


def peaked_probabilities(t):
    return (4 * rand(t, VOCABULARY, dtype=F32)).softmax(-1), torch.full((t,), 0.9)


@peer("renormalize_top_p", 256, peaked_probabilities, tolerance=CHOICES)
def _(probs, p):
    kept = torch.where(probs >= least_kept(probs, p), probs, 0)
    return kept / kept.sum(-1, keepdim=True)


def linear_scan(a, h):
    """Along dimension 1. PyTorch has no such scan, so this one doubles its reach."""
    length, step = h.shape[1], 1
    while step < length:
        h = h + a * functional.pad(h[:, :-step], (0, 0, step, 0))
        a = a * functional.pad(a[:, :-step], (0, 0, step, 0))
        step *= 2
    return h


@peer("gated_recurrence", 2048, shaped((8, ..., 2048), (8, ..., 2048)), tiny=5)
def _(gate, x):
    return linear_scan(gate.float().sigmoid(), x.float()).to(x.dtype)


add("sort_by_expert", lambda experts: experts.flatten().argsort(stable=True).int(), 32768, _experts, tiny=20)


@peer("chunk_cumsum", 8192, shaped((8, ..., 512)), tiny=64)
def _(gate):
    return gate.unflatten(1, (-1, 64)).cumsum(2, dtype=F32).flatten(1, 2)


def fp4_codes(x):
    size = x.abs()
    from_two = torch.where(size < 4, size.round() + 2, (size / 2).round() + 4)
    steps = torch.where(size < 2, (2 * size).round(), from_two)
    return steps.clamp(max=7).int() | x.view(torch.int32) >> 28 & 8


def quantize_mxfp4(x):
    groups = x.float().unflatten(-1, (-1, 32))
    exponent = ((groups.abs().amax(-1).view(torch.int32) >> 23) - 2).clamp(min=1)
    scaled = groups * ((254 - exponent) << 23).view(F32)[..., None]
    codes = fp4_codes(scaled).flatten(-2)
    return (codes[:, ::2] | codes[:, 1::2] << 4).to(torch.uint8), exponent.to(torch.uint8)


def dequantize_mxfp4(q, scale):
    codes = torch.stack([q & 15, q >> 4], -1).int()
    steps = codes & 7
    size = torch.where(steps < 4, steps / 2, torch.where(steps < 6, steps - 2, 2 * steps - 8))
    values = torch.where(codes < 8, size, -size).view(len(q), -1, 32)
    return (values * (scale.int() << 23).view(F32)[..., None]).flatten(1).to(BF16)


def mxfp4_tensors(t):
    return ints(256, t, 3584, dtype=torch.uint8), ints(16, t, 224, dtype=torch.uint8) + 120


add("quantize_mxfp4", quantize_mxfp4, 8192, shaped((..., 7168)))
add("dequantize_mxfp4", dequantize_mxfp4, 8192, mxfp4_tensors)


@peer("quantize_ragged", 16384, shaped((..., 2880)))
def _(x):
    groups = functional.pad(x.abs(), (0, -x.shape[1] % 128)).unflatten(-1, (-1, 128))
    scale = groups.amax(-1).float().clamp(min=1e-10) / 448
    return (x / scale[:, torch.arange(x.shape[1], device=x.device) // 128]).clamp(-448, 448).to(FP8), scale


@peer("dropout_add", 16384, lambda t: (rand(t, 4096), rand(t, 4096), ints(1 << 40)), is_random=True)
def _(x, residual, seed):
    return residual + functional.dropout(x, 0.1)
