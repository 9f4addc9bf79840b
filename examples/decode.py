"""Decodes with a small random mixture of experts. PyTorch does the matrix products, and opdsl the rest.

On a GPU: python examples/decode.py
"""

from pathlib import Path

import torch
from torch import Tensor
from torch.nn import functional

import opdsl
from opdsl.runtime import Ops

SOURCES = [Path(__file__).parent / name for name in ("llm.opdsl", "serving.opdsl", "gallery/experts.opdsl")]
VOCABULARY, WIDTH, HIDDEN = 500, 128, 64
HEADS, KV_HEADS, HEAD_WIDTH = 4, 2, 32
EXPERTS, CHOSEN = 8, 2
CONTEXT = 16


class Decoder:
    """One layer, and its cache for a batch of sequences, which all start at position 0."""

    def __init__(self, batch: int, device: str, dtype: torch.dtype) -> None:
        def weights(*shape: int) -> Tensor:
            return (torch.randn(shape) / shape[-2] ** 0.5).to(device, dtype)

        self.embedding = weights(VOCABULARY, 1, WIDTH)[:, 0]
        self.norms = 1 + weights(3, WIDTH) / 4
        self.qkv = weights(WIDTH, (HEADS + 2 * KV_HEADS) * HEAD_WIDTH)
        self.projection, self.router = weights(HEADS * HEAD_WIDTH, WIDTH), weights(WIDTH, EXPERTS)
        self.up, self.down = weights(EXPERTS, WIDTH, 2 * HIDDEN), weights(EXPERTS, HIDDEN, WIDTH)
        self.head = weights(WIDTH, VOCABULARY)
        angles = torch.arange(CONTEXT)[:, None] * 1e4 ** -torch.arange(0, 1, 2 / HEAD_WIDTH)
        self.table = torch.cat([angles.cos(), angles.sin()], 1).to(device, dtype)
        cache = torch.zeros(2, batch * CONTEXT, KV_HEADS, HEAD_WIDTH, device=device)
        self.keys, self.values = cache.to(torch.float8_e4m3fn)
        self.sequences = torch.arange(batch, device=device)

    def logits(self, ops: Ops, tokens: Tensor, position: int) -> Tensor:
        residual = self.embedding[tokens]
        x = ops.rms_norm(residual, self.norms[0])

        # These are views of one product. The op rotates `q` in place, and writes the others to the cache.
        q, k, v = (x @ self.qkv).unflatten(1, (-1, HEAD_WIDTH)).split([HEADS, KV_HEADS, KV_HEADS], 1)
        positions = torch.full_like(tokens, position)
        slots = self.sequences * CONTEXT + position
        ops.rope_and_cache(q, k, v, positions, self.table, slots, self.keys, self.values)
        x = self._attention(q, position) @ self.projection
        ops.add_rms_norm(x, residual, self.norms[1])

        # A model this small can afford to run every expert on every token.
        weights, experts = ops.route(x @ self.router, CHOSEN)
        outputs = ops.silu_and_mul(x @ self.up) @ self.down
        rows = (experts * len(tokens) + self.sequences[:, None]).int()
        x = ops.moe_unpermute(outputs.flatten(0, 1), rows, weights)
        ops.add_rms_norm(x, residual, self.norms[2])
        return x @ self.head

    def step(self, ops: Ops, tokens: Tensor, position: int, temperature: Tensor, seed: Tensor) -> Tensor:
        return ops.sample(self.logits(ops, tokens, position), temperature, seed + position)

    def _attention(self, q: Tensor, position: int) -> Tensor:
        keys, values = (
            cache.to(q.dtype).unflatten(0, (-1, CONTEXT))[:, : position + 1].transpose(1, 2)
            for cache in (self.keys, self.values)
        )
        return functional.scaled_dot_product_attention(q[:, :, None], keys, values, enable_gqa=True).flatten(
            1
        )


def main() -> None:
    ops = opdsl.build(opdsl.load(*SOURCES), target="gpu")
    decoder = Decoder(batch=3, device="cuda", dtype=torch.bfloat16)
    temperature, seed = torch.tensor([0.0, 0.7, 1.0], device="cuda"), torch.tensor(2026, device="cuda")
    sequence = [torch.ones(3, dtype=torch.int64, device="cuda")]
    for position in range(CONTEXT):
        sequence.append(decoder.step(ops, sequence[-1], position, temperature, seed))
    print(torch.stack(sequence, 1))


if __name__ == "__main__":
    main()
