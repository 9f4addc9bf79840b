"""Peers of examples/gallery/quantization.opdsl."""

import torch

from benchmarks.suites.case import F16, FP8, ints, narrowed, rand, shaped
from benchmarks.suites.gallery.common import (
    STEPS,
    TOKENS,
    WIDTH,
    floats,
    quantized,
    scalar,
    suite_for,
)
from benchmarks.suites.serving import fp4_codes

SUITE = suite_for(__name__)
add, peer = SUITE.add, SUITE.peer

rows = shaped((..., WIDTH))

add("static_scaled_fp8_quant", torch.div, TOKENS, lambda t: (*rows(t), scalar(0.007)))


@peer("static_scaled_int8_quant", TOKENS, lambda t: (*rows(t), scalar(0.02), scalar(9).int()))
def _(x, scale, zero):
    return ((x / scale).round() + zero).clamp(-128, 127)


@peer("dynamic_scaled_int8_azp_quant", TOKENS, rows, tolerance=STEPS)
def _(x):
    least, most = x.aminmax(dim=1)
    scale = (most - least) / torch.full((), 255, device=x.device)
    zero = (-128 - least / scale).round()
    return ((x / scale[:, None]).round() + zero[:, None]).clamp(-128, 127), scale, zero


@peer("per_token_group_quant_fp8", TOKENS, rows)
def _(x):
    q, scale = quantized(x.unflatten(1, (-1, 128)), 448)
    return q.flatten(1), scale.t()


@peer("per_block_cast_to_fp8", 64, lambda m: rows(128 * m), tiny=1)
def _(x):
    q, scale = quantized(x.view(-1, 128, WIDTH // 128, 128), 448, (1, 3))
    return q.view(x.shape), scale


@peer("moe_smoothquant", 2048, lambda t: (*rows(t), floats(64, WIDTH), ints(64, t, 8).int()))
def _(x, smooth, experts):
    q, scale = quantized(x * smooth[experts.t()], 127)
    return q.round(), scale


@peer("mxfp8_quantize", TOKENS, rows)
def _(x):
    groups = x.unflatten(1, (-1, 32))
    fraction, exponent = quantized(groups, 448)[1].frexp()
    exponent = exponent - (fraction == 0.5).int()
    return torch.ldexp(groups, -exponent[..., None]).flatten(1), exponent + 127


@peer("scaled_fp4_quant", TOKENS, lambda t: (*rows(t), scalar(500.0)))
def _(x, factor):
    groups = x.unflatten(1, (-1, 16))
    scale = narrowed(factor * quantized(groups, 6)[1], FP8).float()
    codes = fp4_codes(groups * (factor / scale)[..., None]).flatten(1)
    return codes[:, ::2] | codes[:, 1::2] << 4, scale


def awq_weights(groups):
    def words(count):
        return torch.randint(-(2**31), 2**31, (count, WIDTH // 8)).int()

    return words(128 * groups), rand(groups, WIDTH, dtype=F16), words(groups)


@peer("awq_dequantize", 112, awq_weights)
def _(q, scale, zero):
    def unpacked(words):
        return torch.stack([words >> 4 * at & 15 for at in (0, 4, 1, 5, 2, 6, 3, 7)], -1).flatten(1)

    return ((unpacked(q).unflatten(0, (-1, 128)) - unpacked(zero)[:, None]) * scale[:, None]).flatten(0, 1)


@peer("packbits", 1 << 23, lambda n: (torch.rand(8 * n) < 0.5,), tiny=100)
def _(x):
    return sum(x[bit::8] * (128 >> bit) for bit in range(8))
