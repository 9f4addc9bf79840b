"""FlashInfer's kernels for the cases that it has one for."""

import functools
from collections.abc import Callable

import flashinfer
import torch

from benchmarks.suites.case import Case, Peer


@functools.cache
def _page_table(pages: int, page_size: int) -> tuple[torch.Tensor, ...]:
    """Of one sequence that owns all pages in order, so that a position is a slot."""
    with torch.device("cuda"):
        sequences = torch.zeros(pages * page_size, dtype=torch.int32)
        bounds, last = torch.tensor([0, pages]), torch.tensor([page_size])
        return sequences, torch.arange(pages).int(), bounds.int(), last.int()


def _write_cache(key, value, slots, keys, values):
    sequences, *table = _page_table(*keys.shape[:2])
    flashinfer.append_paged_kv_cache(key, value, sequences, slots, (keys, values), *table)


def _sample(logits, temperature, seed):
    return flashinfer.sampling.sampling_from_logits(logits, seed=1, offset=0)


_KERNELS: dict[str, Peer] = {
    "rms_norm": flashinfer.rmsnorm,
    "add_rms_norm": flashinfer.fused_add_rmsnorm,
    "layer_norm": flashinfer.norm.layernorm,
    "silu_and_mul": flashinfer.silu_and_mul,
    "write_cache": _write_cache,
    "sample": _sample,
    "top_tokens": lambda logits: flashinfer.top_k(logits, 20, sorted=True),
    "renormalize_top_p": flashinfer.sampling.top_p_renorm_probs,
}
# These casts are not timed. Its sampler is also spared the temperature.
_OWN_DTYPES: dict[str, Callable[..., tuple[torch.Tensor, ...]]] = {
    "layer_norm": lambda x, weight, bias: (x, weight.float(), bias.float()),
    "write_cache": lambda key, value, slots, *cache: (key, value, slots.int(), *cache),
}


def kernel_for(case: Case) -> Peer | None:
    return _KERNELS.get(case.op_name)


def arguments_for(case: Case, inputs: tuple[torch.Tensor, ...]) -> tuple[torch.Tensor, ...]:
    return _OWN_DTYPES.get(case.op_name, lambda *same: same)(*inputs)
