"""Built ops and the ops of a package in PyTorch's autograd."""

import weakref

import pytest
import torch
import torch.nn.functional as F
from torch.autograd import forward_ad, grad, gradcheck, gradgradcheck
from torch.utils.checkpoint import checkpoint

import opdsl
from benchmarks.training import CASES
from opdsl.runtime.reference import ReferenceTarget
from tests.grad.conftest import TRAINING

close = torch.testing.assert_close


def as_tuple(results):
    return results if isinstance(results, tuple) else (results,)


@pytest.fixture
def new(device):
    generator = torch.Generator().manual_seed(0)
    return lambda *shape, **how: torch.randn(shape, generator=generator).to(device, **how).requires_grad_()


def small_inputs(name, device, dtype):
    torch.manual_seed(0)
    return CASES[name].inputs(CASES[name].tiny, device, dtype)


def weighted_gradients(function, inputs):
    results = as_tuple(function(*inputs))
    weights = [torch.linspace(-1, 2, each.numel()).reshape(each.shape).to(each) for each in results]
    return results, grad(results, [x for x in inputs if x.requires_grad], weights, materialize_grads=True)


@pytest.mark.parametrize("name", CASES)
def test_the_examples_agree_with_pytorch(ops, device, name):
    case, inputs = CASES[name], small_inputs(name, device, torch.float32)
    close(
        weighted_gradients(getattr(ops, case.op), inputs),
        weighted_gradients(case.peer, inputs),
        rtol=1e-4,
        atol=1e-4,
    )


@pytest.mark.parametrize("name", CASES)
def test_gradcheck_and_gradgradcheck(name):
    function, inputs = opdsl.build(TRAINING)[CASES[name].op], small_inputs(name, "cpu", torch.float64)
    inputs = [x if x.dtype == torch.float64 else x.detach() for x in inputs]
    assert gradcheck(function, inputs, fast_mode=True)
    assert gradgradcheck(function, inputs, fast_mode=True)


def test_an_incoming_gradient_of_stride_0(ops, device):
    x = torch.tensor([3.0, 4.0], device=device, requires_grad=True)
    ops.unit(x).sum().backward()
    close(x.grad.cpu(), torch.tensor([0.032, -0.024]))


def test_transposed_inputs_and_gradients(ops, new):
    x, weight, incoming = new(5, 3), new(5), new(5, 3).detach().T
    found = grad(ops.rms_norm(x.T, weight), (x, weight), incoming)
    close(found, grad(F.rms_norm(x.T, [5], weight, 1e-6), (x, weight), incoming))


def test_an_ignored_target_gets_exactly_0(ops, new, device):
    logits = new(3, 7).detach()
    logits[1] = torch.tensor([torch.nan, torch.inf, -torch.inf, 0, 1, 2, 3])
    ops.cross_entropy(logits.requires_grad_(), torch.tensor([2, -100, 0], device=device)).sum().backward()
    assert logits.grad[1].tolist() == [0] * 7
    assert logits.grad[0].abs().min() > 0


def test_an_input_that_is_changed_before_the_backward_pass(ops, new):
    x = new(2, 4) * 1
    out = ops.rms_norm(x, new(4))
    x.add_(1)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        out.sum().backward()


def test_a_second_backward_pass(ops, new):
    inputs, incoming = (new(3, 6), new(6), new(6)), new(3, 6).detach()
    out = ops.layer_norm(*inputs)
    first = grad(out, inputs, incoming, retain_graph=True)
    close(grad(out, inputs, incoming), first, rtol=0, atol=0)
    with pytest.raises(RuntimeError, match="second time"):
        grad(out, inputs, incoming)


@pytest.mark.parametrize("is_reentrant", [False, True])
def test_checkpointing(ops, new, is_reentrant):
    def block(x, weight):
        return ops.softmax(ops.rms_norm(x, weight)) * x

    inputs = new(3, 6), new(6)
    checkpoint(block, *inputs, use_reentrant=is_reentrant).sum().backward()
    close([each.grad for each in inputs], grad(block(*inputs).sum(), inputs))


def test_autocast(ops, new, device):
    x, matrix, weight = new(3, 6), new(6, 6), new(6)
    with torch.autocast(device, torch.bfloat16):
        ours, theirs = ops.rms_norm(x @ matrix, weight), F.rms_norm((x @ matrix).float(), [6], weight, 1e-6)
    close(ours, theirs)
    close(grad(ours[0, 1], (x, weight)), grad(theirs[0, 1], (x, weight)), rtol=1e-2, atol=1e-2)


def saved_by(function, *inputs):
    saved = []
    with torch.autograd.graph.saved_tensors_hooks(lambda each: saved.append(each) or each, lambda each: each):
        function(*inputs)
    return [list(each.shape) for each in saved]


def test_only_inputs_that_are_read_and_row_statistics_are_saved(ops, new):
    assert saved_by(ops.add, new(3, 8), new(8)) == []
    assert saved_by(ops.rms_norm, new(3, 8), new(8)) == [[3, 8], [8]]
    assert saved_by(ops.layer_norm, new(3, 8), new(8), new(8)) == [[3, 8], [8], [3], [3]]


def test_a_long_chain_of_reductions_saves_no_statistics(tmp_path):
    """With a result for each of Sinkhorn's 40 sums, the GPU's back end could not run the forward pass."""
    rounds = "".join(f"let v{n + 1} = v{n} / sum(v{n}, {'mn'[n % 2]})\n" for n in range(40))
    source = tmp_path / "sinkhorn.opdsl"
    source.write_text(f"op sinkhorn(v0: f32[m, n]) -> (out: f32[m, n]) {{ {rounds} out = v40 }}")
    assert saved_by(opdsl.build(source).sinkhorn, torch.ones(4, 4, requires_grad=True)) == [[4, 4]]


def test_an_input_that_is_not_read_is_freed(ops, new):
    x = new(3, 8) * 2
    out, watched = ops.add(x, x), weakref.ref(x.untyped_storage())
    del x
    assert watched() is None
    assert out.requires_grad


def test_gradients_that_pass_through_are_not_copied(ops, new):
    x, bias, incoming = new(3, 8), new(8), new(3, 8).detach()
    of_x, of_bias = grad(ops.add(x, bias), (x, bias), incoming)
    assert of_x.data_ptr() == incoming.data_ptr()
    close(of_bias, incoming.sum(0))
    residual = new(3, 8)
    of_x, of_residual = grad(ops.add_rms_norm(x, residual, bias)[0], (x, residual), incoming)
    assert of_x.data_ptr() == of_residual.data_ptr()


def test_a_broadcast_input_does_not_share_a_gradient(ops, new):
    inputs = new(8), new(3, 8), new(8)
    close(
        weighted_gradients(ops.add_rms_norm, inputs), weighted_gradients(CASES["add_rms_norm"].peer, inputs)
    )


def test_only_what_is_needed_is_passed_and_computed(monkeypatch):
    calls, run = [], ReferenceTarget.run
    monkeypatch.setattr(ReferenceTarget, "run", lambda self, call: calls.append(call) or run(self, call))
    x, residual, weight = torch.randn(3, 8), torch.randn(3, 8), torch.randn(8, requires_grad=True)
    opdsl.build(TRAINING).add_rms_norm(x, residual, weight)[0].sum().backward()
    assert {name for name in calls[-1].tensors if name.startswith("grad")} == {"grad_out", "grad_weight"}


def test_an_unused_result_adds_no_nan(ops, device):
    x = torch.tensor([0.0, 4.0], device=device, requires_grad=True)
    ops.root_and_double(x)[1].sum().backward()
    assert x.grad.tolist() == [2, 2]


def test_optional_tensors(ops, new):
    x, weight, sums = new(3, 4), new(4), new(3).detach()
    close(grad(ops.weigh(x)[0].sum(), x)[0], torch.ones_like(x))
    out, returned = ops.weigh(x, weight, sums=sums)
    assert returned is sums
    close(
        grad(out[0, 0] + sums[1], (x, weight)), grad(x[0, 0] * weight[0] + x[1].square().sum(), (x, weight))
    )


def test_a_body_that_asks_whether_a_result_was_passed(ops, new):
    x = new(2)
    assert grad(ops.double_if_copied(x)[0].sum(), x)[0].tolist() == [1, 1]
    assert grad(ops.double_if_copied(x, copy=new(2).detach())[0].sum(), x)[0].tolist() == [2, 2]


def test_an_op_that_takes_integers_too(ops, new, device):
    x, counts = new(4), torch.arange(4, dtype=torch.int32, device=device)
    close(grad(ops.times(x, counts).sum(), x)[0], counts.float())
    close(grad(ops.times(x, x).sum(), x)[0], 2 * x)


def test_a_mut_op_takes_part(ops, new):
    leaf, factor = new(2, 3, 4), new(4)
    ours, theirs = leaf * 1, leaf * 1
    ops.square_in_place(ours[1], factor)
    theirs[1] = leaf[1] * leaf[1] * factor
    close(ours, theirs)
    close(grad(ours.sin().sum(), (leaf, factor)), grad(theirs.sin().sum(), (leaf, factor)))


def test_a_leaf_is_not_written(ops, new):
    leaf = new(3, 4)
    before = leaf.detach().clone()
    with pytest.raises(RuntimeError, match="leaf"):
        ops.square_in_place(leaf, before[0].clone())
    assert torch.equal(leaf, before)


def test_a_write_to_a_cache_refuses_a_backward_pass(ops, new, device):
    cache, rows = torch.zeros(5, 4, device=device), new(2, 4)
    ops.keep(cache, rows, torch.tensor([3, 0], device=device))
    assert torch.equal(cache[3], rows[0])
    with pytest.raises(
        RuntimeError, match="keep has no backward pass: it scatters into the `mut` tensor `cache`"
    ):
        cache.sum().backward()


def test_a_passed_result_refuses_a_backward_pass(ops, new):
    x, out = new(4), new(4).detach()
    ops.add(x, x, out=out)
    with pytest.raises(RuntimeError, match="add has no backward pass: its result `out` was passed in"):
        (out + x).sum().backward()


def test_a_write_spoils_what_autograd_saved(ops, new):
    saved = new(4).detach()
    loss = (new(4) * saved).sum()
    ops.add(saved, saved, out=saved)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


def test_a_backward_op_of_ones_own(ops, new):
    x, step = new(5), new(5)
    close(grad(ops.quantize(x, step.detach()).sum(), x)[0], torch.ones_like(x))
    with pytest.raises(RuntimeError, match="`straight_through` has no gradient for `step`"):
        ops.quantize(x, step).sum().backward()


def test_forward_mode_and_function_transforms_are_refused(ops, new):
    x = new(4).detach()
    with forward_ad.dual_level(), pytest.raises(RuntimeError, match="add has no forward-mode derivative"):
        ops.add(forward_ad.make_dual(x, torch.ones_like(x)), x)
    with pytest.raises(RuntimeError, match=r"softmax has no derivative for torch\.func"):
        torch.func.grad(lambda x: (ops.softmax(x) + x).sum())(x)


def test_a_mistake_in_a_call_is_reported_as_without_gradients(ops, new):
    with pytest.raises(ValueError, match=r"rms_norm.*`weight` has shape \[3\]"):
        ops.rms_norm(new(2, 4), new(3))


def test_an_array_beside_a_tensor_does_not_lose_the_gradient():
    with pytest.raises(TypeError, match="add: `y` must be a PyTorch tensor"):
        opdsl.build(TRAINING).add(torch.ones(3, requires_grad=True), torch.ones(3).numpy())


def test_a_built_op_runs_between_compiled_graphs():
    softmax, x = opdsl.build(TRAINING).softmax, torch.randn(2, 3, requires_grad=True)
    compiled = torch.compile(lambda x: softmax(2 * x)[0, 0] * 3, backend="aot_eager")
    close(grad(compiled(x), x), grad((2 * x).softmax(-1)[0, 0] * 3, x))


def test_a_weight_gradient_is_summed_in_f32():
    x, bias = (
        torch.zeros(4096, 2, dtype=torch.bfloat16),
        torch.zeros(2, dtype=torch.bfloat16, requires_grad=True),
    )
    opdsl.build(TRAINING).add(x, bias).sum().backward()
    assert bias.grad.tolist() == [4096, 4096]
