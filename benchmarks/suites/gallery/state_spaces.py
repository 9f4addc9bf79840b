"""Peers of examples/gallery/state_spaces.opdsl."""

import math

import torch
from torch.nn import functional

from benchmarks.suites.case import rand, shaped
from benchmarks.suites.gallery.common import (
    WIDTH,
    again,
    floats,
    suite_for,
)
from benchmarks.suites.serving import linear_scan

SUITE = suite_for(__name__)
peer = SUITE.peer


@peer(
    "causal_conv1d_update",
    1024,
    shaped((..., WIDTH), (..., WIDTH, 4), (WIDTH, 4), (WIDTH,)),
    extra_bytes=again(1),
)
def _(x, window, weight, bias):
    window.copy_(torch.cat([window[..., 1:], x[..., None]], 2))
    return functional.silu((window * weight).sum(2) + bias)


def mamba(*leading, channels=WIDTH):
    x, dt, b, read = (rand(*leading, width) for width in (channels, channels, 16, 16))
    return x, dt, -floats(channels, 16).exp(), b, read, floats(channels)


def decay_and_input(x, dt, a, b):
    step = functional.softplus(dt)[..., None]
    return (step * a).exp(), step * x[..., None] * b[..., None, :]


@peer("selective_state_update", 256, lambda s: (floats(s, WIDTH, 16), *mamba(s)), extra_bytes=again(0))
def _(state, x, dt, a, b, read, skip):
    decay, fed = decay_and_input(x, dt, a, b)
    state.mul_(decay).add_(fed)
    return (state * read[:, None]).sum(2) + skip * x


@peer("selective_scan", 1024, lambda t: mamba(4, t, channels=1024), tiny=5)
def _(x, dt, a, b, read, skip):
    decay, fed = decay_and_input(x, dt, a, b)
    states = linear_scan(decay.flatten(2), fed.flatten(2)).view(fed.shape)
    return (states * read[:, :, None]).sum(3) + skip * x


@peer("fused_gdn_gating", 65536, lambda t: (rand(t, 32), rand(t, 32), floats(32), floats(32)))
def _(a, b, a_log, dt_bias):
    return -a_log.exp() * functional.softplus(a + dt_bias), b.sigmoid()


def delta_step(s):
    q, k, v = (rand(s, 32, 128) for _ in "qkv")
    return floats(s, 32, 128, 128), q, k, v, -torch.rand(s, 32), rand(s, 32).sigmoid()


@peer("gated_delta_rule_step", 32, delta_step, extra_bytes=again(0), tiny=1)
def _(state, q, k, v, g, beta):
    state *= g.exp()[..., None, None]
    error = beta[..., None] * (v - (state * k[..., None]).sum(2))
    state += k[..., None] * error[:, :, None]
    return (state * q[..., None]).sum(2) / math.sqrt(128)
