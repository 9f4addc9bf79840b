"""examples/decode.py on the package's kernels: eager, as one compiled graph, and captured."""

import copy
from types import SimpleNamespace

import pytest
import torch

from examples import decode
from tests.examples.test_decode import plain_logits


@pytest.fixture
def step(package):
    """The package has the ops of the examples, but not the gallery's."""

    def moe_unpermute(outputs, rows, weights):
        return (outputs[rows] * weights[..., None]).sum(1)

    functions = {name: getattr(package, name) for name in package.__all__}
    ops = SimpleNamespace(**functions, moe_unpermute=moe_unpermute)

    def step(model, tokens, position, temperature, seed):
        logits = model.logits(ops, tokens, position)
        return logits, ops.sample(logits, temperature, seed)

    return step


@pytest.fixture
def model(device):
    torch.manual_seed(0)
    return decode.Decoder(3, device, torch.float32)


def inputs(device):
    """Four tokens of each sequence, temperatures and a seed."""
    with torch.device(device):
        return torch.arange(12).view(3, 4) * 37, torch.tensor([0, 0.7, 1]), torch.tensor(5)


def assert_right(model, tokens, logits, drawn):
    torch.testing.assert_close(logits, plain_logits(model, tokens)[:, -1], rtol=0, atol=1e-3)
    assert drawn[0] == logits[0].argmax()


def test_eager_and_compiled_steps_agree_with_plain_pytorch(step, model, device):
    (tokens, *sampling), twin = inputs(device), copy.deepcopy(model)
    compiled = torch.compile(step, fullgraph=True, backend="inductor" if device == "cuda" else "aot_eager")
    for position in range(2):
        eager = step(model, tokens[:, position], position, *sampling)
        logits, drawn = compiled(twin, tokens[:, position], position, *sampling)
        assert_right(model, tokens[:, : position + 1], *eager)
        assert_right(model, tokens[:, : position + 1], logits, drawn)
        assert drawn.tolist() == eager[1].tolist()


@pytest.mark.parametrize("device", [pytest.param("cuda", marks=pytest.mark.gpu)], indirect=True)
def test_a_captured_step_takes_new_tokens(step, model, device):
    tokens, *sampling = inputs(device)
    step(model, tokens[:, 0], 0, *sampling)
    latest, graph = tokens[:, 1].clone(), torch.cuda.CUDAGraph()
    step(model, latest, 1, *sampling)  # PyTorch's libraries set themselves up outside the capture.
    with torch.cuda.graph(graph):
        results = step(model, latest, 1, *sampling)
    for column in (2, 3):
        latest.copy_(tokens[:, column])
        graph.replay()
        assert_right(model, tokens[:, [0, column]], *results)
