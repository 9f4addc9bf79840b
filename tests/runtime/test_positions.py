"""`opdsl.build(…, check_positions=True)`."""

import numpy as np
import pytest
import torch

import opdsl
from opdsl.model.positions import computed_subscripts

SOURCE = """
op embed(table: f32[v, d]?, ids: i32[...]) -> (out: f32[..., d]) { out = table[v = ids] ?? 0 }
op store(x: f32[t], slots: i64[t], mut cache: f32[page, slot: 2]) {
    cache[page = slots // 2, slot = slots % 2] = x
}
op count(ids: i32[t], n: i32) -> (out: i32[e: n]) { out[e = ids] += 1 }
op pick(x: f32[d], at: i64[k]) -> (out: f32[k]) {
    let doubled = 2 * x
    out = doubled[d = at]
}
op chained(ids: i32[t], x: f32[d]) -> (counts: i32[e: 2], out: f32[e]) {
    counts[e = ids] += 1
    out = x[d = counts]
}
op shift(x: f32[d], by: i32) -> (out: f32[d]) { out = x[d = 2 * index(d) * by - size(d) // 2] }
op square(x: f32[d]) -> (out: f32[d]) { out = x[d = index(d) * index(d)] }
"""
X = np.float32([1, 2, 3])


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    path = tmp_path_factory.mktemp("positions") / "ops.opdsl"
    path.write_text(SOURCE)
    return opdsl.load(path)


@pytest.fixture
def ops(model):
    return opdsl.build(model, check_positions=True)


@pytest.mark.parametrize("target", ["reference", "sim"])
def test_a_stray_position_is_named_and_nothing_is_written(model, target):
    embed = opdsl.build(model, target, check_positions=True).embed
    table, out = X[:, None], np.full((2, 1), 7, np.float32)
    for stray in (3, -2, 2**31 - 1):
        with pytest.raises(
            IndexError, match=f"embed: the position {stray} in `table` is outside `v`, of extent 3"
        ):
            embed(table, np.int32([0, stray]), out=out)
    assert out.tolist() == [[7], [7]]
    assert embed(table, np.int32([2, -1])).tolist() == [[3], [0]]
    assert embed(table, np.int32([])).shape == (0, 1)
    assert embed(None, np.int32([9, 9]), out=out).tolist() == [[0], [0]]


def test_a_scatter(ops):
    cache = np.zeros((2, 2), np.float32)
    with pytest.raises(
        IndexError, match=r"position 2 in `cache` is outside `page`, of extent 2 \(at .*ops.opdsl:4"
    ):
        ops.store(X, np.int64([0, 1, 4]), cache)
    assert not cache.any()
    ops.store(X, np.int64([3, -1, 0]), cache)
    assert cache.tolist() == [[3, 0], [0, 1]]
    with pytest.raises(IndexError, match="position 2 in `out`"):
        ops.count(np.int32([0, 2]), 2)


def test_positions_in_a_computed_value_and_from_a_result(ops):
    with pytest.raises(IndexError, match="position 3 in `doubled`"):
        ops.pick(X, np.int64([3]))
    assert ops.chained(np.int32([0, 0, 1]), X)[1].tolist() == [3, 2]
    with pytest.raises(IndexError, match="position 3 in `x`"):
        ops.chained(np.int32([0, 0, 0]), X)


def test_only_affine_positions_may_leave_the_range(ops, model):
    assert ops.shift(X, 5).tolist() == [0, 0, 0]
    assert computed_subscripts(model.op("shift")) == []
    with pytest.raises(IndexError, match="position 4 in `x`"):
        ops.square(X)


def test_it_is_off_by_default(model):
    assert opdsl.build(model).pick(X, np.int64([3])).tolist() == [0]


@pytest.mark.parametrize("target", ["cpu", pytest.param("gpu", marks=pytest.mark.gpu)])
def test_tensors_that_need_a_gradient(model, target):
    pick, device = opdsl.build(model, target, check_positions=True).pick, "cuda" if target == "gpu" else "cpu"
    x = torch.ones(3, device=device, requires_grad=True)
    for _ in range(3):  # A call like an earlier one must not take a shortcut past the check.
        pick(x, torch.tensor([2], device=device)).sum().backward()
        pick(x.detach(), torch.tensor([2], device=device))
    assert x.grad.tolist() == [0, 0, 6]
    for tensor in (x, x.detach()):
        with pytest.raises(IndexError, match="position 3 in `doubled`"):
            pick(tensor, torch.tensor([3], device=device))
