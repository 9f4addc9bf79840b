"""The derivatives of seeded bodies, against finite differences and against PyTorch's autograd."""

import math

import numpy as np
import pytest
import torch

import opdsl
from opdsl.formatting.bodies import format_op
from opdsl.model import Instance
from opdsl.verify.derivatives import backward_of
from opdsl.verify.differences import check_derivative
from tests.grad import torch_bodies
from tests.grad.random_bodies import EXTENTS, LEADING, random_source
from tests.support.language import accepted
from tests.support.toolchains import IS_FULL

SEEDS = range(1000 if IS_FULL else 36)


def inputs_for(op, seed):
    generator, tensors = torch.Generator().manual_seed(seed), {}
    for each in op.inputs:
        leading = LEADING if each.name == "x" or each.mutable else [LEADING, (3,), (2, 1)][seed % 3]
        named = [math.prod(EXTENTS[axis] for axis in axes) for axes in each.shape.dimensions]
        shape = [*leading] * each.shape.leading + named
        tensors[each.name] = torch.randn(shape, generator=generator, dtype=torch.float64, requires_grad=True)
    tensors["at"] = torch.randint(-1, 4, (EXTENTS["a"],), generator=generator)
    return {name: tensor for name, tensor in tensors.items() if name != "w" or seed % 4}


def gradients(outputs, weights, inputs):
    """Of the weighted sum of the outputs, and then of the sum of the squares of those."""
    anchor = sum((each**3).sum() for each in inputs) * 0
    loss = anchor + sum((output * weight).sum() for output, weight in zip(outputs, weights, strict=True))
    first = torch.autograd.grad(loss, inputs, create_graph=True)
    return first, torch.autograd.grad(sum((each * each).sum() for each in first), inputs)


@pytest.mark.parametrize("seed", SEEDS)
def test_against_pytorch(seed):
    model = accepted(random_source(seed) + "\nop backward = grad(f)")
    op, tensors = model.op("f"), inputs_for(model.op("f"), seed)
    inputs = [tensor for tensor in tensors.values() if tensor.requires_grad]
    theirs = list(torch_bodies.evaluate(op, tensors, LEADING, EXTENTS).values())
    weights = [torch.randn_like(each) for each in theirs]
    first, second = gradients(theirs, weights, inputs)

    printed = opdsl.build(accepted(format_op(model.op("backward")))).backward
    is_mutated = op.parameter("m").mutable
    with torch.no_grad():
        found = printed(*weights[is_mutated:], *weights[:is_mutated], **tensors)
    torch.testing.assert_close([each for each in found if each is not None], first)

    if not any(write.tensor == "m" and write.scattered for write in op.body.writes):
        mutated = tensors["m"].clone()
        results = opdsl.build(model).f(**tensors | {"m": mutated})
        ours = [*[mutated] * is_mutated, *(results if isinstance(results, tuple) else [results])]
        loss = sum((output * weight).sum() for output, weight in zip(ours, weights, strict=True))
        torch.testing.assert_close(ours, theirs)
        torch.testing.assert_close(torch.autograd.grad(loss, inputs, retain_graph=True), first)
        torch.testing.assert_close(gradients(ours, weights, inputs), (first, second))


@pytest.mark.parametrize("seed", SEEDS[::6])
def test_against_finite_differences(seed):
    model = accepted(random_source(seed))
    op, backward_op, backward = backward_of(model.op("f"), {})
    with np.errstate(all="ignore"):
        findings = check_derivative(op, Instance(), backward_op, backward)
    assert findings.failure is None
    assert findings.agreeing > findings.unjudged
