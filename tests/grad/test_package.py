"""What only the emitted package does: torch.compile, opcheck, and derivatives built ahead of time."""

import pytest
import torch
from torch.autograd import grad, gradgradcheck

import opdsl
from benchmarks.training import CASES
from examples import transformer
from tests.grad.conftest import FILES, TRAINING
from tests.support.cli import opdsl as command
from tests.support.toolchains import IS_FULL
from tests.torch_backend.calls import INDUCTOR
from tests.torch_backend.packages import emit, install, load


def compiler(device, **options):
    """Inductor is slow to compile for a CPU, so the usual run only traces there."""
    torch.compiler.reset()
    backend = {"options": INDUCTOR} if device == "cuda" or IS_FULL else {"backend": "aot_eager"}
    return torch.compile(fullgraph=True, **backend, **options)


@pytest.mark.parametrize("name", ["add_rms_norm", "cross_entropy", "rope", "add bias"])
def test_opcheck(package, device, name):
    case = CASES[name]
    op = getattr(getattr(torch.ops, package.__name__), case.op).default
    torch.library.opcheck(op, case.inputs(case.tiny, device, torch.float32))


def test_the_transformer_learns_as_in_plain_pytorch(device):
    ops = opdsl.build(TRAINING, "gpu" if device == "cuda" else "reference")
    steps = 30 if device == "cuda" else 12
    ours, theirs = (transformer.losses(each, device, steps) for each in (ops, transformer.PlainOps))
    torch.testing.assert_close(ours, theirs, rtol=0, atol=transformer.TOLERANCE)
    assert ours[-1] < 0.8 * ours[0]


def test_the_transformer_under_torch_compile(package, device):
    steps = 30 if device == "cuda" else 3
    ours, theirs = (
        transformer.losses(package, device, steps, compiler(device)),
        transformer.losses(transformer.PlainOps, device, steps),
    )
    torch.testing.assert_close(ours, theirs, rtol=0, atol=transformer.TOLERANCE)


def test_compiling_with_sizes_that_change(package, device):
    def block(x, weight):
        out, sums = package.weigh(package.layer_norm(x, weight, weight), weight, sums=x.new_empty(len(x)))
        package.square_in_place(out, weight)
        return package.add(out, weight), sums

    compiled = compiler(device, dynamic=True)(block)
    for rows in (3, 7):
        inputs = [torch.randn(shape, device=device, requires_grad=True) for shape in ((rows, 5), (5,))]
        incoming = torch.randn(rows, 5, device=device), torch.randn(rows, device=device)
        torch.testing.assert_close(*(grad(each(*inputs), inputs, incoming) for each in (compiled, block)))


def test_a_compiled_forward_pass_runs_where_its_backward_pass_refuses(package, device):
    def block(rows):
        cache = rows.new_zeros(5, 4)
        package.keep(cache, rows, torch.arange(2, device=device))
        return cache

    out = compiler(device)(block)(torch.ones(2, 4, device=device, requires_grad=True))
    assert out.sum() == 8
    with pytest.raises(RuntimeError, match="keep has no backward pass"):
        out.sum().backward()


def test_only_the_users_ops_are_public(package):
    assert package.__all__ == [op.name for op in opdsl.load(*FILES).ops]


def test_a_second_derivative_must_be_asked_for(package, device):
    x = torch.randn(2, 4, device=device, requires_grad=True)
    (first,) = grad(package.softmax(x)[0, 0], x, create_graph=True)
    with pytest.raises(RuntimeError, match="--option derivatives=2"):
        first.sum().backward()


def test_second_derivatives(device, tmp_path):
    name = f"twice_{device}"
    options = [f"--option={each}" for each in (f"package={name}", "instances=f64", "derivatives=2")]
    package = load(install(emit(tmp_path, FILES[0], "--op=softmax", *options), device), name)
    x = torch.randn(2, 3, dtype=torch.float64, device=device, requires_grad=True)
    assert gradgradcheck(package.softmax, [x])


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["--op=quantize"], "is not among the ops that are emitted"),
        (["--option=derivatives=3"], "must be 0, 1 or 2"),
    ],
)
def test_refusals(tmp_path, arguments, words):
    outcome = command("emit", "--backend=torch", FILES[1], "-o", tmp_path, *arguments)
    assert outcome.status == 1
    assert words in outcome.err
