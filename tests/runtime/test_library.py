"""The helpers of `opdsl:nn`, against formulas in f64 that do not cancel."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F

import opdsl
from opdsl.model import FUNCTIONS
from opdsl.model.terms import Term
from opdsl.runtime.builtins import Arrays
from tests.support.language import accepted

EXACT = {
    "relu": torch.relu,
    "silu": lambda x: x * x.sigmoid(),
    "log_sigmoid": F.logsigmoid,
    "normal_cdf": lambda x: (-x / 2**0.5).erfc() / 2,
    "gelu": lambda x: x * (-x / 2**0.5).erfc() / 2,
    "gelu_tanh": lambda x: x * F.logsigmoid(2 * (2 / torch.pi) ** 0.5 * (x + 0.044715 * x**3)).exp(),
}


def built(expression):
    source = f'import "opdsl:nn" op f<T: f32 | f64>(x: T[..., d]) -> (y: T[..., d]) {{ y = {expression} }}'
    return opdsl.build(accepted(source)).f


@pytest.mark.parametrize("name", EXACT)
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_an_activation_is_as_accurate_as_its_condition_allows(name, dtype):
    x = np.concatenate([np.linspace(-36, 36, 2001), [1e-30, -1e-30, 1e30, -1e30]]).astype(dtype)
    precise = torch.from_numpy(x).double().requires_grad_()
    expected = EXACT[name](precise)
    (slope,) = torch.autograd.grad(expected.sum(), precise)
    expected, limits = expected.detach().numpy(), np.finfo(dtype)
    allowed = limits.eps * (16 * np.abs(expected) + 4 * np.abs(x * slope.numpy())) + limits.tiny
    assert (np.abs(built(f"{name}(x)")(x) - expected) <= allowed).all()


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_the_definition_of_normal_cdf_is_within_its_error(dtype):
    row, x = FUNCTIONS["normal_cdf"], np.linspace(-40, 10, 20001).astype(dtype)
    found, exact = (
        row.definition(Term(Arrays(), x)).value,
        EXACT["normal_cdf"](torch.tensor(x).double()).numpy(),
    )
    limits, epsilons = np.finfo(dtype), row.error + np.minimum(x, 0) ** 2
    assert (
        np.abs(found - exact) <= np.maximum(exact * epsilons * limits.eps, 2 * limits.smallest_subnormal)
    ).all()


def test_the_slope_of_gelu_takes_the_density_as_it_is():
    source = 'import "opdsl:nn" op f(x: f32[d]) -> (y: f32[d]) { y = gelu(x) } op g = grad(f)'
    functions = [getattr(each.node, "function", None) for each in accepted(source).op("g").body.values]
    assert (functions.count("normal_cdf"), functions.count("exp"), functions.count("divide")) == (1, 1, 0)


def test_softmax_and_its_logarithm():
    x = np.array([[1, 2, 3], [5, 5, -np.inf], [1e30, -1e30, 0]], np.float32)
    for name in ("softmax", "log_softmax"):
        expected = getattr(torch.from_numpy(x), name)(-1)
        np.testing.assert_allclose(built(f"{name}(x, d)")(x), expected, rtol=1e-6)
    nearly_certain = built("log_softmax(x, d)")(np.array([0, -30], np.float32))
    np.testing.assert_allclose(nearly_certain, [-np.exp(-30), -30], rtol=1e-6)
