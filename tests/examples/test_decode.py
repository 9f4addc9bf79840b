"""examples/decode.py, step by step, against plain PyTorch over whole sequences."""

import sys

import pytest
import torch
from torch.nn import functional

import opdsl
from benchmarks.suites.gallery.sampling import uniform
from benchmarks.suites.serving import rotated
from examples import decode as example
from tests.support.toolchains import EXAMPLES, run


def plain_logits(model, tokens):
    def norm(x, number):
        return functional.rms_norm(x, x.shape[-1:], model.norms[number], 1e-6)

    x = model.embedding[tokens]
    heads = (norm(x, 0) @ model.qkv).unflatten(2, (-1, example.HEAD_WIDTH)).transpose(1, 2)
    q, k, v = heads.split([example.HEADS, example.KV_HEADS, example.KV_HEADS], 1)
    q, k = (rotated(each, *model.table[: tokens.shape[1]].chunk(2, 1)) for each in (q, k))
    k, v = (each.to(torch.float8_e4m3fn).float() for each in (k, v))
    attended = functional.scaled_dot_product_attention(q, k, v, is_causal=True, enable_gqa=True)
    x = x + attended.transpose(1, 2).flatten(2) @ model.projection
    scores = norm(x, 1) @ model.router
    weights = scores.masked_fill(scores < scores.topk(example.CHOSEN).values[..., -1:], -torch.inf).softmax(2)
    gate, up = torch.einsum("btd,edh->bteh", norm(x, 1), model.up).chunk(2, 3)
    x = x + torch.einsum("bte,bteh,ehd->btd", weights, functional.silu(gate) * up, model.down)
    return norm(x, 2) @ model.head


@pytest.mark.parametrize(
    ("target", "device"), [("reference", "cpu"), pytest.param("gpu", "cuda", marks=pytest.mark.gpu)]
)
def test_steps_agree_with_plain_pytorch(target, device):
    ops = opdsl.build(opdsl.load(*example.SOURCES), target)
    torch.manual_seed(0)
    model = example.Decoder(3, device, torch.float32)
    with torch.device(device):
        tokens, temperature, seed = torch.tensor([[1], [2], [3]]), torch.tensor([0, 0.7, 1]), torch.tensor(5)
        counters = torch.arange(3 * example.VOCABULARY)
    for position in range(6):
        expected = plain_logits(model, tokens)[:, -1]
        torch.testing.assert_close(model.logits(ops, tokens[:, -1], position), expected, rtol=0, atol=1e-3)
        noise = -(-uniform(seed + position, counters).log()).log().view(3, -1)
        drawn = model.step(ops, tokens[:, -1], position, temperature, seed)
        assert drawn.tolist() == (expected + temperature[:, None] * noise).argmax(1).tolist()
        tokens = torch.cat([tokens, drawn[:, None]], 1)


@pytest.mark.gpu
def test_the_example_runs():
    assert run(sys.executable, EXAMPLES / "decode.py").count("[") == 4
