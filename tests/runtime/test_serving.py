"""The ops of examples/serving.opdsl on the reference, against PyTorch and ml_dtypes."""

import ml_dtypes
import numpy as np
import pytest
import torch
import torch.nn.functional as F

import opdsl
from tests.support.arrays import array, assert_same
from tests.support.toolchains import EXAMPLES

OPS = opdsl.build(EXAMPLES / "serving.opdsl")
T = torch.from_numpy


def normal(*shape):
    return np.random.default_rng(shape).standard_normal(shape, np.float32)


def close(found, expected):
    torch.testing.assert_close(T(found), expected, rtol=1e-5, atol=1e-6, check_dtype=False)


def test_write_cache_skips_padding_and_slots_past_the_end():
    key, value, keys, values = normal(5, 2, 3), normal(5, 2, 3) + 1, normal(3, 4, 2, 3), normal(3, 4, 2, 3)
    expected = [each.reshape(12, 2, 3).copy() for each in (keys, values)]
    expected[0][[7, 0]], expected[1][[7, 0]] = key[[0, 2]], value[[0, 2]]
    OPS.write_cache(key, value, np.array([7, -1, 0, 12, -(2**63)]), keys, values)
    assert_same(np.stack([keys, values]).reshape(2, 12, 2, 3), np.stack(expected))


def test_rope_and_cache():
    q, k, v, table = normal(3, 4, 8), normal(3, 2, 8), normal(3, 2, 8) * 300, normal(6, 8)
    positions, slots = np.array([5, 0, 2]), np.array([4, -1, 1])
    c, s = T(table)[positions][:, None].chunk(2, -1)

    def rotated(x):
        a, b = T(x).chunk(2, -1)
        return torch.cat([a * c - b * s, b * c + a * s], -1)

    expected = rotated(q)
    keys, values = array(np.ones((5, 2, 8)), "f8e4m3fn"), array(np.ones((5, 2, 8)), "f8e4m3fn")
    OPS.rope_and_cache(q, k, v, positions, table, slots, keys, values, 2.0)
    assert_same(q, expected.numpy())
    for cache, rows in ((keys, rotated(k)), (values, T(v))):
        wanted = torch.ones(5, 2, 8)
        wanted[[4, 1]] = (rows[[0, 2]] * 2).clamp(-448, 448).to(torch.float8_e4m3fn).float()
        assert_same(cache.astype(np.float32), wanted.numpy())


def test_partial_rope_by_a_right_angle():
    q = array([[range(1, 9)]])
    OPS.partial_rope(q, array([[0, 0]]), array([[1, 1]]))
    assert q.ravel().tolist() == [-3, -4, 1, 2, 5, 6, 7, 8]


def test_joins_and_windows():
    own, common = normal(3, 2, 4), normal(3, 5)
    close(OPS.join_keys(own, common), torch.cat([T(own), T(common)[:, None].expand(3, 2, 5)], -1))
    x, w = normal(2, 7, 3), normal(4, 3)
    convolved = F.conv1d(F.pad(T(x).mT, (3, 0)), T(w).T[:, None], groups=3)
    close(OPS.causal_conv(x, w), F.silu(convolved).mT)
    image = normal(2, 8, 7, 3)
    close(OPS.max_pool(image), F.max_pool2d(T(image).permute(0, 3, 1, 2), 3, 2).permute(0, 2, 3, 1))


@pytest.mark.parametrize(
    ("row", "best"), [([2, 4, 1, 4], 1), ([np.nan, np.inf], 0), ([np.inf, np.nan], 1), ([], -1)]
)
def test_greedy(row, best):
    assert OPS.greedy(array([row])).tolist() == [best]


def test_sample_draws_from_the_softmax():
    logits = np.broadcast_to(np.log(array([0.1, 0.2, 0.7])), (20_000, 3))
    tokens = OPS.sample(logits, np.ones(20_000, np.float32), np.array(7))
    np.testing.assert_allclose(np.bincount(tokens) / 20_000, [0.1, 0.2, 0.7], atol=0.01)
    assert set(OPS.sample(logits, np.zeros(20_000, np.float32), np.array(7))) == {2}


def test_routing():
    logits, bias = normal(5, 64), normal(64) / 4
    for found, expected in zip(OPS.top_tokens(logits, 9), T(logits).topk(9), strict=True):
        close(found, expected)
    weights, experts = T(logits).softmax(-1).topk(3)
    for found, expected in zip(OPS.route(logits, 3), (weights / weights.sum(-1, True), experts), strict=True):
        close(found, expected)
    score = T(logits).sigmoid()
    groups = (score + T(bias)).view(5, 8, 8)
    allowed = torch.zeros(5, 8, dtype=torch.bool).scatter(
        1, groups.topk(2).values.sum(-1).topk(4).indices, True
    )
    experts = groups.masked_fill(~allowed[..., None], -torch.inf).flatten(1).topk(8).indices
    found = OPS.route_grouped(logits, bias)
    close(found[0], F.normalize(score.gather(1, experts), 1))
    close(found[1], experts)


def test_counting_sorting_and_adding_by_expert():
    experts = np.random.default_rng(0).integers(0, 6, (9, 2), np.int32)
    counts = T(experts).flatten().bincount(minlength=7)
    close(np.stack(OPS.count_tokens(experts, 7)), torch.stack([counts, counts.cumsum(0) - counts]))
    close(OPS.sort_by_expert(experts), T(experts).flatten().argsort(stable=True))
    out, y, rows, w = normal(6, 4), normal(9, 4), experts[:, 0].astype(np.int64), normal(9)
    expected = T(out).index_add(0, T(rows), T(y) * T(w)[:, None])
    OPS.add_rows(out, y, rows, w)
    close(out, expected)


def test_top_p():
    probs, p = T(normal(4, 30)).softmax(-1), array([0.01, 0.5, 0.9, 2])
    falling, order = probs.sort(descending=True)
    kept = falling * (falling.cumsum(-1) - falling < T(p)[:, None])
    close(OPS.keep_top_p(falling.numpy(), p), kept)
    close(OPS.renormalize_top_p(probs.numpy(), p), F.normalize(kept.gather(1, order.argsort()), 1))


def test_scans():
    gate, x = normal(2, 128, 3), normal(2, 128, 3)[::-1].copy()
    states = [torch.zeros(2, 3)]
    for step in range(128):
        states.append(T(gate)[:, step].sigmoid() * states[-1] + T(x)[:, step])
    close(OPS.gated_recurrence(gate, x), torch.stack(states[1:], 1))
    close(OPS.chunk_cumsum(gate), T(gate).view(2, 2, 64, 3).cumsum(2).view(2, 128, 3))


def test_mxfp4():
    x = normal(3, 64) * array([[1e-20], [1], [1e20]])
    x[1, :32] = [1, -6] + [0] * 30
    q, scale = OPS.quantize_mxfp4(x)
    assert q[1, 0] == 0xF2
    blocks = x.reshape(3, 2, 32).astype(np.float64)
    unit = 2 ** (np.floor(np.log2(np.abs(blocks).max(-1, keepdims=True))) - 2)
    assert_same(scale.view(ml_dtypes.float8_e8m0fnu).astype(np.float64), unit[..., 0])
    expected = np.clip(blocks / unit, -6, 6).astype(ml_dtypes.float4_e2m1fn).astype(np.float64) * unit
    assert_same(OPS.dequantize_mxfp4(q, scale), expected.reshape(3, 64).astype(ml_dtypes.bfloat16))
    x[0, 40] = np.nan
    assert OPS.quantize_mxfp4(x)[1][0, 1] == 255


def test_quantize_ragged():
    x = normal(2, 300)
    q, scale = OPS.quantize_ragged(x)
    expected = F.pad(T(x), (0, 84)).view(2, 3, 128).abs().amax(-1) / torch.tensor(448.0)
    assert_same(scale, expected.numpy())
    codes = (T(x) / expected.repeat_interleave(128, 1)[:, :300]).to(torch.float8_e4m3fn)
    assert_same(q.astype(np.float32), codes.float().numpy())


def test_dropout_keeps_the_share_that_it_should():
    ones = np.ones((200, 200), np.float32)
    values, counts = np.unique(OPS.dropout_add(ones, ones, np.array(3), 0.2), return_counts=True)
    assert values.tolist() == [1, 2.25]
    assert counts[0] / ones.size == pytest.approx(0.2, abs=0.01)
