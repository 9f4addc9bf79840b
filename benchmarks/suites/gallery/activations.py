"""Peers of examples/gallery/activations.opdsl."""

import torch
from torch.nn import functional

from benchmarks.suites.case import shaped
from benchmarks.suites.gallery.common import (
    TOKENS,
    WIDTH,
    scalar,
    suite_for,
)

SUITE = suite_for(__name__)
add, peer = SUITE.add, SUITE.peer

one, two, halves = shaped((..., WIDTH)), shaped((..., WIDTH), (..., WIDTH)), shaped((..., 2 * WIDTH))


def gelu_tanh(x):
    return functional.gelu(x, approximate="tanh")


def on_halves(function):
    return lambda x: function(*x.chunk(2, -1))


add("mul_and_silu", on_halves(lambda a, b: a * functional.silu(b)), TOKENS, halves)
add("gelu_tanh_and_mul", on_halves(lambda a, b: gelu_tanh(a) * b), TOKENS, halves)
add("fatrelu_and_mul", on_halves(lambda a, b: functional.threshold(a, 0.5, 0) * b), TOKENS, halves)
add("swiglu", lambda gate, up: functional.silu(gate) * up, TOKENS, two)
add("geglu", lambda gate, up: gelu_tanh(gate) * up, TOKENS, two)
add("gelu_new", gelu_tanh, TOKENS, one)
add("gelu_quick", lambda x: x * torch.sigmoid(1.702 * x), TOKENS, one)
add("relu_squared", lambda x: x.relu().square(), TOKENS, one)


@peer("silu_and_mul_quant", TOKENS, lambda t: (*halves(t), scalar(0.01)))
def _(x, scale):
    gate, up = x.chunk(2, -1)
    return functional.silu(gate) * up / scale
