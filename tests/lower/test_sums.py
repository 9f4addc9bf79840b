"""What the lowering promises of sums and means."""

import numpy as np
import pytest

import opdsl
from opdsl.lower import kernel as k
from opdsl.lower import lower
from opdsl.runtime import builtins
from tests.support.random_ops import model_of
from tests.support.stage_executor import lowered_function


def op_of(statements, dtype="f32"):
    source = f"op f(x: {dtype}[m, (h: 2, d)]) -> (y: {dtype}[m, (h, d)]) {{ {statements} }}"
    return model_of(source).ops[0]


def stages_of(statements):
    op = op_of(statements)
    return lower(op, next(op.instances())).stages


def reductions(statements):
    """The functions of each pass of each stage."""
    passes = (each for stage in stages_of(statements) for each in stage.passes())
    return [" ".join(sorted(step.function for step in each)) for each in passes]


@pytest.fixture
def plain_sums(monkeypatch):
    """Sums as a kernel takes them, in the type of their terms."""
    exact = builtins.reduce

    def reduce(function, terms, dimensions):
        with np.errstate(over="ignore"):
            return terms.cumsum()[-1] if function == "sum" else exact(function, terms, dimensions)

    monkeypatch.setattr(builtins, "reduce", reduce)


CONSTANT_ROWS = [("f32", 1000.1), ("f32", -3e38), ("f32", 1e-45), ("f64", 1000.1), ("f64", 1.7e308)]
CENTERED = [
    "y = x - mean(x, d)",
    "y = x - mean(x, (m, h, d))",
    "y = x * 0.3 - mean(0.3 * x, d)",
    "let a = mean(x, (h, d))  y[h = 0] = x[h = 0] - a  y[h = 1] = x[h = 1] - a",
    "y = x - mean(x, d) + sum(x - mean(x, d), m)",
    "y = x - mean(cast(x, f64), d)",
    "let i = axis(3)  y = x - mean(x[d = (index(d) + index(i)) % size(d)], i)",
    "y = 0.5 * x - 0.5 * mean(x, d)",
    "let z = zeros(f64, (m, h, d))  z += x  y = z - mean(x, d)",
]


@pytest.mark.parametrize(("dtype", "value"), CONSTANT_ROWS)
@pytest.mark.parametrize("statements", CENTERED)
def test_a_constant_row_is_its_own_mean(statements, dtype, value, plain_sums):
    x = np.full((3, 2 * 768), value, dtype.replace("f", "float"))
    assert not lowered_function(op_of(statements, dtype))(x).any()


def test_plain_sums_would_miss_it(plain_sums):
    x = np.full((3, 2 * 768), 1000.1, np.float32)
    assert lowered_function(op_of("y = x - sum(x, d) / size(d)"))(x).all()


@pytest.mark.parametrize("target", ["reference", "sim"])
def test_layer_norm_of_constant_rows(target):
    source = """op f<T: f32 | f64>(x: T[m, d]) -> (y: T[m, d]) {
        let centered = x - mean(x, d)
        y = centered * rsqrt(mean(centered * centered, d) + 1e-5)
    }"""
    function = opdsl.build(model_of(source), target=target).f
    for dtype in (np.float32, np.float64):
        values = np.array([1000.1, -0.1, np.finfo(dtype).max], dtype)
        for length in (3, 768, 20001):
            assert not function(np.repeat(values[:, None], length, 1)).any()


def test_only_a_mean_that_can_center_its_terms_costs_more():
    assert reductions("y = x * rsqrt(mean(x * x, d))") == ["sum"]
    assert reductions("y = mean(x, d)") == ["sum"]
    assert reductions("y[h = 0] = 2 * x[h = 0]  y[h = 1] = mean(x[h = 1], d)") == ["sum"]
    assert reductions("let c = x - mean(x, d)  y = c / mean(c * c, d)") == ["amax amin sum", "sum"]


def test_a_mean_that_is_written_twice_is_one_value(plain_sums):
    source = "op f(x: f32[m, d]) -> (y: f32[m, d], mu: f32[m]) { y = x - mean(x, d)  mu = mean(x, d) }"
    x = np.full((3, 768), 1000.1, np.float32)
    assert (lowered_function(model_of(source).ops[0])(x)[1] == x[:, 0]).all()


def test_a_mean_that_two_stages_use_takes_one_pass():
    assert reductions("let c = x - mean(x, d)  y = c + sum(c, m)") == ["amax amin sum", "sum"]


@pytest.mark.parametrize(
    ("statements", "barriers"),
    [
        ("y = sum(cast(x * x, f32), d)", 1),
        ("y = mean(cast(x * x, f32)[h = 0], d)", 1),
        ("y = sum(x * x, d) + cast(x * x, f32)", 0),
        ("y = amax(cast(x * x, f32), d)", 0),
        ("y = sum(cast(x + x, f32), d)", 0),
    ],
)
def test_a_cast_to_the_same_type_only_keeps_a_product_from_a_sum(statements, barriers):
    steps = [step for stage in stages_of(statements) for step in stage.steps]
    assert sum(isinstance(step, k.Cast) and step.operands[0].dtype is step.to for step in steps) == barriers
