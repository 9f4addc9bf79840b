"""Signatures of every form, wrong calls, and what PyTorch does around an op."""

import inspect
import math
import sys
import typing
import warnings

import pytest
import torch
from torch._subclasses import FakeTensorMode
from torch.utils._python_dispatch import TorchDispatchMode

from tests.torch_backend.calls import INDUCTOR, assert_close, outcome


@pytest.fixture(autouse=True)
def fresh_start():
    torch.manual_seed(0)
    torch.compiler.reset()


@pytest.fixture
def new(device):
    return lambda *shape, dtype=torch.float32: torch.randn(shape).to(device, dtype)


def test_reserved_names_and_defaults(package, ops, new):
    x, y = new(5), new(5)
    assert_close([package.lambda_(from_=x, self_=y), ops.lambda_(x, y)], [x * -2.5 + y] * 2)
    assert_close([package.lambda_(x, y, v_hidden=2, in_=new(5))], [x * 2 + y])
    assert not package.lambda_(x, y, NoneType_=False).any()
    assert not ops.lambda_(x, y, torch=0).any()


def test_defaults_that_a_schema_cannot_spell(package, ops, new):
    x = new(5) * 1e30
    assert_close([package.name_(x), ops.name_(x), ops.name_(x, 0, 0)], [x, x, x.relu() * 2])
    assert inspect.signature(package.name_).parameters["low"].default == -math.inf


def test_docstrings_keep_the_users_text(package):
    text = inspect.getdoc(package.lambda_)
    assert text.startswith('Ends a docstring: """ and \\N{bad}, {braces}, and a backslash \\\n\nop lambda(')
    assert text.endswith('Args:\n    from_: The "first" one,\n        on two lines.')


def test_type_hints(package):
    tensor = torch.Tensor
    assert typing.get_type_hints(package.center) == {
        "x": tensor,
        **dict.fromkeys(["count", "out", "means"], tensor | None),
        "return": tuple[tensor, tensor | None],
    }
    assert typing.get_type_hints(package.scale)["by"] == float | int
    assert typing.get_type_hints(package.convert)["T"] == torch.dtype | None


def test_a_required_argument_after_an_optional_one(package, new):
    x, bias = new(2, 3), new(3)
    assert_close([package.late_bias(x, bias=bias), package.late_bias(x, None, bias)], [x + bias] * 2)
    with pytest.raises(RuntimeError, match=r"argument 'bias'.*MissingArgument"):
        package.late_bias(x)


def test_optional_tensors_are_written_only_when_passed(package, new):
    x, count, means = new(2, 3), new(2, dtype=torch.int32).zero_(), new(2, 1)
    assert package.center(x)[1] is None
    out, returned = package.center(x, count, means=means)
    assert returned is means
    assert_close([out, means], [x - x.mean(-1, keepdim=True), x.mean(-1, keepdim=True)])
    assert count.tolist() == [1, 1]


def test_an_attribute_takes_the_dtype_of_its_instance(package, ops, new):
    one = new(1).fill_(1)
    assert package.scale(one.long(), 2**60 + 1).item() == 2**60 + 1
    assert (package.scale(one, 0.5).item(), ops.scale(one).item()) == (0.5, 3)
    assert package.convert(one, 2049, T=torch.int32).item() == 2049  # In f16, the shift is 2048.
    with pytest.raises(TypeError, match="scale: `by` must be an integer"):
        package.scale(one.long(), 0.5)


def test_a_dtype_by_name_from_a_result_or_by_default(package, new):
    x, fnuz = new(2, 8), torch.float8_e4m3fnuz
    assert package.quantize_per_token(x)[0].dtype == torch.float8_e4m3fn
    assert package.quantize_per_token(x, Q=fnuz)[0].float().abs().max() == 240
    assert package.quantize_per_token(x, q=new(2, 8, dtype=fnuz), scale=new(2))[0].float().abs().max() == 240
    assert package.add(new(3, dtype=torch.bfloat16), new(3)).dtype == torch.float32


def test_an_op_without_inputs(package, device):
    assert package.count_up(4).tolist() == [0, 1, 2, 3]
    compiled = torch.compile(lambda x: package.count_up(len(x)) + x, fullgraph=True, backend="aot_eager")
    assert compiled(torch.ones(3, device=device)).tolist() == [1, 2, 3]
    assert package.count_up(0).shape == compiled(torch.ones(0, device=device)).shape == (0,)


@pytest.mark.parametrize(
    "layout",
    [
        lambda x: x.transpose(0, 1),
        lambda x: x[1:, ::2],
        lambda x: x[:1].expand(3, -1),
        lambda x: x[:0],
        lambda x: x[1, 1],
        lambda x: x._neg_view(),
        torch.nn.Parameter,
    ],
)
def test_layouts(package, new, layout):
    x = layout(new(4, 6))
    assert_close([package.mul(x, x), package.sum_all(x)], [x * x, x.sum()])


def test_a_call_with_a_workspace(package, new):
    x = new(2, 40000).abs()
    assert_close([package.sum_rows(x)], [x.sum(-1)])


WRONG_CALLS = [
    (lambda p, new: p.bias_gelu(new(2, 3), new(4)), ValueError, "bias_gelu: `bias`"),
    (lambda p, new: p.add(new(2, 3), new(4)), ValueError, "add: `y`.*broadcast"),
    (lambda p, new: p.moe_sum(new(2, 3)), ValueError, "moe_sum: `x`.*rank"),
    (lambda p, new: p.silu_and_mul(new(2, 3)), ValueError, "silu_and_mul: `x`"),
    (lambda p, new: p.add_rms_norm(new(3), new(2, 3), new(3)), ValueError, "`x`.*must be all of"),
    (lambda p, new: p.softmax(new(2, 3), out=new(3, 3)), ValueError, "softmax: `out`"),
    (lambda p, new: p.quantize_per_group(new(4), 0), ValueError, "`group_size` is 0, and an extent"),
    (lambda p, new: p.softmax(new(3).half()), TypeError, "softmax: `x` is f16, where this build takes f32"),
    (lambda p, new: p.convert(new(3)), TypeError, "convert: `T` is required"),
    (
        lambda p, new: p.convert(new(3), T=torch.int8),
        TypeError,
        "`T` is i8, where this build takes f16 or i32",
    ),
    (lambda p, new: p.quantize_per_token(new(2, 3), scale=new(2)), TypeError, "this call lacks `q`"),
]


@pytest.mark.parametrize(("call", "error", "message"), WRONG_CALLS)
def test_the_kernel_and_the_fake_refuse_alike(package, new, device, call, error, message):
    with pytest.raises(error, match=message):
        call(package, new)
    with FakeTensorMode(), pytest.raises(error, match=message):
        call(package, lambda *shape: torch.empty(shape, device=device))


def test_wrong_memory(package, new, device):
    x = new(8)
    with pytest.raises(ValueError, match=r"add: .*overlap"):
        package.add(x[:4], x[:4], out=x[1:5])
    with pytest.raises(ValueError, match=r"add: `y` must be a strided tensor on (a GPU|the CPU)"):
        package.add(x, x.cpu() if device == "cuda" else x.to_sparse())
    with pytest.raises(ValueError, match="add: `y` is on meta"):
        package.add(x, x.to("meta"))


def test_a_mode_sees_the_op(package, ops, new):
    class Watching(TorchDispatchMode):
        def __torch_dispatch__(self, op, types, arguments, keywords):
            seen.append(op)
            return op(*arguments, **keywords)

    seen, x = [], new(3)
    with Watching():
        out = package.add(x, x)
    assert seen == [ops.add.default]
    assert_close([out], [x + x])


def test_inference_mode(package, new):
    with torch.inference_mode():
        x, residual = new(2, 4), new(2, 4)
        total = x + residual
        package.add_rms_norm(x, residual, new(4))
    assert_close([residual], [total])


def test_calls_leak_no_references(package, new):
    x, out = new(3), new(3)
    package.add(x, x, out=out)
    before = sys.getrefcount(x), sys.getrefcount(out)
    for _ in range(10):
        package.add(x, x, out=out)
        fresh = package.add(x, x)
    assert (sys.getrefcount(x), sys.getrefcount(out)) == before
    assert sys.getrefcount(fresh) == sys.getrefcount(x)


def test_opcheck_of_the_other_forms(ops, new):
    x, count = new(2, 4), new(2, dtype=torch.int32)
    for op, positional, keywords in [
        (ops.lambda_.default, (x, new(4)), {}),
        (ops.name_.default, (x,), {}),
        (ops.rms_norm.default, (x,), {}),
        (ops.rms_norm.out, (x, new(4)), {"out": new(2, 4)}),
        (ops.center.default, (x, count), {"means": new(2, 1)}),
        (ops.center.out, (x,), {"out": new(2, 4)}),
        (ops.scale.default, (x, 0.5), {}),
        (ops.convert.default, (x,), {"T": torch.float16}),
    ]:
        assert set(torch.library.opcheck(op, positional, keywords).values()) == {"SUCCESS"}


def test_inductor_keeps_writes_in_order(package, new):
    """Inductor would compute `before` from the new `x`, if it were left to itself."""

    def block(x, residual, qkv, table, out):
        before = x * 2
        package.add_rms_norm(x, residual, before.sum(0))
        q, k = qkv[:, :2], qkv[:, 2:3]
        package.rope_qk(q, k, torch.arange(len(qkv), device=x.device), table)
        package.rms_norm(package.lambda_(x, before), out=out)
        quantized, scale = package.quantize_per_token(package.name_(out), Q=torch.float8_e4m3fnuz)
        names = ("keys", "keyset_", "cls_", "kernel_")
        relayed = package.relay(scale, **{name: torch.empty_like(scale) for name in names})
        return *relayed, before + x + out, quantized, scale, qkv.sum(1)

    compiled = torch.compile(block, fullgraph=True, dynamic=True, options=INDUCTOR)
    for rows in (3, 7):
        tensors = new(rows, 8), new(rows, 8), new(rows, 4, 6), new(9, 6), new(rows, 8)
        assert_close(outcome(compiled, tensors), outcome(block, tensors))


def test_dynamo_leaves_the_kernels_alone(ops, new):
    """It would otherwise trace any Python that is called from a function that it passes over."""
    passed_over, x = torch.compiler.disable(lambda x: ops.add(x, x), recursive=False), new(3)
    with warnings.catch_warnings(action="error", category=UserWarning):
        assert_close([torch.compile(lambda x: passed_over(x) * 2, backend="eager")(x)], [x * 4])


def test_export(package, new):
    class Block(torch.nn.Module):
        def forward(self, x):
            return package.silu_and_mul(package.rms_norm(x))

    shapes = [{0: torch.export.Dim("rows"), 1: 2 * torch.export.Dim("half")}]
    program = torch.export.export(Block(), (new(3, 8),), dynamic_shapes=shapes)
    x = new(5, 12)
    assert_close([program.module()(x)], [Block()(x)])
