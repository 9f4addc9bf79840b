"""Selections from a few long rows, and of many from each row."""

import torch

from benchmarks.suites.case import F32, HERE, Suite, shaped
from benchmarks.suites.serving import CHOICES, VOCABULARY, least_kept, peaked_probabilities

_suite = Suite(HERE / "selections.opdsl")
add, cases = _suite.add, _suite.cases


def _rows_of(length):
    return shaped((..., length), dtype=F32)


def _nucleus(probs, p):
    return torch.where(probs >= least_kept(probs, p), probs, 0)


def _keep_fifty(logits):
    return torch.where(logits >= logits.topk(50).values[:, -1:], logits, -torch.inf)


def _median(x):
    return x.sort().values[:, (x.shape[1] - 1) // 2].contiguous()


def _best_keys(scores):
    return scores.topk(2048).indices.int()


def _expert_choice(scores):
    return scores.t().topk(512).indices.int()


add("decode nucleus", _nucleus, 4, peaked_probabilities, tolerance=CHOICES)
add("decode keep_fifty", _keep_fifty, 4, _rows_of(VOCABULARY))
add("keep_fifty of 32000", _keep_fifty, 512, _rows_of(32000))
add("median of 4096", _median, 4096, _rows_of(4096))
add("median of all", _median, 1 << 24, shaped((1, ...), dtype=F32), tiny=9)
add("best_keys of 16384", _best_keys, 2048, _rows_of(16384), tolerance=CHOICES)
add("best_keys of 131072", _best_keys, 64, _rows_of(131072), tolerance=CHOICES, tiny=1)
add("expert_choice", _expert_choice, 16384, _rows_of(128), tolerance=CHOICES, tiny=512)
