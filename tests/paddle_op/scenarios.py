"""Runs the named scenarios in a process without PyTorch, and prints what each came to."""

import json
import re
import sys
import traceback
from pathlib import Path

import numpy as np
import paddle
import pytest
import trial_ops as ops
from paddle import inference
from paddle.static import InputSpec

paddle.seed(0)
close = np.testing.assert_allclose


def the_manuals_example():
    page = (Path(__file__).parents[2] / "docs/paddle_op.md").read_text("utf-8")
    (shown,) = re.findall(r"(?s)```python\n(.*?)```", page)
    exec(shown.replace("my_ops", "trial_ops").replace("rms_norm", "norm"), scope := {})
    assert scope["x"].grad.shape == [4, 256]


def leaf(*shape, dtype="float32"):
    return paddle.to_tensor(paddle.rand(shape, dtype) + 0.5, stop_gradient=False)


def norm(x, weight=1, eps=1e-6):
    return x * paddle.rsqrt((x * x).mean(-1, keepdim=True) + eps) * weight


def assert_same_gradients(ours, theirs, *inputs):
    found, expected = (paddle.grad((each(*inputs) ** 2).sum(), inputs) for each in (ours, theirs))
    for one, other in zip(found, expected, strict=True):
        assert one.shape == other.shape
        close(one.numpy(), other.numpy(), rtol=1e-4, atol=1e-5)


def eager_calls():
    x, weight = paddle.rand([5, 3]).T, paddle.rand([5])
    close(ops.norm(x).numpy(), norm(x).numpy(), rtol=1e-5)
    close(ops.norm(x, weight, eps=0.5).numpy(), norm(x, weight, 0.5).numpy(), rtol=1e-5)
    assert ops.norm(paddle.zeros([0, 4])).shape == [0, 4]
    big, one = paddle.to_tensor([2**60 + 1]), paddle.to_tensor(1)
    assert ops.add(big, one, times=2**55 + 1).tolist() == [2**60 + 2**55 + 2]
    assert ops.norm.__doc__.startswith("Scales each row")


def several_and_optional_results():
    x = paddle.to_tensor([[1.0, 9, 4]])
    values, places, rest = ops.top_grad_(x)
    assert (values.tolist(), places.tolist(), places.dtype, rest) == ([[9, 4]], [[1, 2]], paddle.int32, None)
    _, places, rest = ops.top_grad_(x, 1, rest=True, Q=paddle.int64)
    assert (places.dtype, rest.tolist()) == (paddle.int64, [[1, 9]])


def writes_in_place():
    whole, twos = paddle.to_tensor([1.0, 2, 3, 4]), paddle.full([2], 2.0)
    assert ops.accumulate(whole, paddle.full([4], 10.0)).item() == 10
    assert ops.accumulate(whole[::2], twos).item() == 40
    assert whole.tolist() == [20, 20, 60, 40]


def backward():
    assert_same_gradients(ops.norm, norm, leaf(3, 5), leaf(5))
    assert_same_gradients(lambda x: ops.norm(x)[:, 0], lambda x: norm(x)[:, 0], leaf(3, 5))
    assert_same_gradients(
        ops.add, lambda x, y: x + 2 * y, leaf(3, 5, dtype="float64"), leaf(5, dtype="float64")
    )
    assert_same_gradients(lambda x: ops.top_grad_(x)[0], lambda x: x.topk(2)[0], leaf(3, 5))


def backward_through_a_write():
    def ours(start, x):
        total = start * 1
        return ops.accumulate(total, x) + total

    def unused_result(start, x):
        ops.accumulate(total := start * 1, x)
        return total

    assert_same_gradients(ours, lambda start, x: start.sum() + start * x, leaf(4), leaf(4))
    assert_same_gradients(unused_result, lambda start, x: start * x, leaf(4), leaf(4))


def errors():
    x = paddle.ones([2, 3])
    with pytest.raises(ValueError, match=r"norm: `weight` has shape \[2\], which does not fit \[d\]"):
        ops.norm(x, paddle.ones([2]))
    with pytest.raises(TypeError, match="norm: `x` is f64, where this build takes f32"):
        ops.norm(x.astype("float64"))
    with pytest.raises(TypeError, match="add: `times` must be an integer"):
        ops.add(x.astype("int64"), x.astype("int64"), 2.5)
    with pytest.raises(TypeError, match="norm: `x` must be a Paddle tensor"):
        ops.norm(None)
    with pytest.raises(ValueError, match="may not be negative"):
        ops.top_grad_(x, 4, rest=True)


class Net(paddle.nn.Layer):
    def __init__(self):
        super().__init__()
        self.weight = self.create_parameter([6])

    def forward(self, x):
        values, _, rest = ops.top_grad_(ops.norm(ops.norm(x), self.weight, 0.25), 2, rest=True)
        total = rest.sum(0)
        ops.accumulate(total, total + 1)
        return values.sum() + total


def to_static_with_unknown_dimensions():
    eager, spec = Net(), [InputSpec([None, 6], "float32")]
    with paddle.pir_utils.IrGuard(), paddle.static.program_guard(paddle.static.Program()):
        inferred = ops.top_grad_(paddle.static.data("x", [-1, 6], "float32"), rest=True)
        assert [list(each.shape) for each in inferred] == [[-1, 2], [-1, 2], [-1, 4]]
    static = paddle.jit.to_static(eager.forward, input_spec=spec, full_graph=True, backend=None)
    for rows in (2, 5):
        close(static(x := leaf(rows, 6)).numpy(), eager(x).numpy(), rtol=1e-5)
        assert_same_gradients(static, eager, x)
    close(paddle.jit.to_static(eager.forward, backend=None)(x).numpy(), eager(x).numpy(), rtol=1e-5)


def saved_for_inference():
    net, x, path = Net(), paddle.rand([3, 6]), f"{sys.argv[1]}/net"
    expected = net(x).numpy()
    paddle.jit.save(net, path, input_spec=[InputSpec([None, 6], "float32")])
    close(paddle.jit.load(path)(x).numpy(), expected, rtol=1e-5)
    predictor = inference.create_predictor(inference.Config(f"{path}.json", f"{path}.pdiparams"))
    close(predictor.run([x])[0].numpy(), expected, rtol=1e-5)


for name in sys.argv[2:]:
    try:
        globals()[name]()
        print("\noutcome", json.dumps([name, "passed"]), flush=True)
    except BaseException:
        print("\noutcome", json.dumps([name, traceback.format_exc()[-2500:]]), flush=True)
