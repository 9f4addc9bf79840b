"""Every conversion and every function, on the values at which they go wrong."""

import itertools

import numpy as np
import pytest

from opdsl.model import FUNCTIONS, DType, Instance
from opdsl.model.functions import REDUCTIONS, Rule
from opdsl.runtime.arrays import NUMPY_DTYPES, convert
from opdsl.verify.case import Case
from opdsl.verify.memory import Placed, lay_out
from opdsl.verify.samples import Data, sample
from tests.support.random_cases import assert_agrees, random_cases
from tests.support.random_ops import DTYPES, model_of

NARROW_FLOATS = [dtype for dtype in DTYPES if dtype.is_float and dtype.size <= 2]


def op_of(inputs, results):
    """`results` maps each expression to the type that it is written as."""
    declared = ", ".join(f"r{number}: {kind}" for number, kind in enumerate(results.values()))
    body = "\n".join(f"r{number} = {expression}" for number, expression in enumerate(results))
    return model_of(f"op scalars({inputs}) -> ({declared}) {{\n{body}\n}}").ops[0]


def judged(machine, op, **values):
    tensors = {name: Placed.holding(x, lay_out(x.shape), written=False) for name, x in values.items()}
    case = Case("edge values", op, Instance(()), {}, tensors)
    return assert_agrees(case, machine.function(op), machine.memory)


def all_values(dtype):
    return np.arange(256**dtype.size).astype(f"u{dtype.size}").view(NUMPY_DTYPES[dtype])


def around_every_rounding(dtype):
    """The midpoints of every narrower float format, the limits of the integers, and their neighbours."""
    kind = NUMPY_DTYPES[dtype]
    points = [np.array([0, 0.5, 1.5, 65520, 3.3961775e38, 464, 248, 61440, *(2.0 ** np.arange(65))])]
    with np.errstate(all="ignore"):
        for narrow in NARROW_FLOATS:
            values = all_values(narrow).astype(np.float64)
            values = np.unique(values[np.isfinite(values) & (values >= 0)])
            points.append(((values[1:] + values[:-1]) / 2)[:: 1 if narrow.size == 1 else 7])
        points = np.concatenate(points)
        points = convert(np.concatenate([points, -points]), dtype)
        if dtype.is_float:
            neighbours = [np.nextafter(points, kind.type(side)) for side in (-np.inf, np.inf)]
        else:
            neighbours = [points - 1, points + 1]
    others = [sample(np.random.default_rng(0), data, dtype, (4000,)) for data in (Data.BITS, Data.NORMAL)]
    specials = sample(np.random.default_rng(0), Data.SPECIAL, dtype, (300, 1)).ravel()
    return np.concatenate([points, *neighbours, *others, specials])


@pytest.mark.parametrize("source", [DType.I32, DType.I64, DType.F32, DType.F64])
def test_narrowing_to_every_dtype_is_exact(machine, source):
    op = op_of(f"x: {source}[n]", {f"cast(x, {dtype})": f"{dtype}[n]" for dtype in DTYPES})
    x = around_every_rounding(source)
    assert judged(machine, op, x=x).exact == x.size * len(DTYPES)


def test_widening_every_value_of_every_narrow_dtype_is_exact(machine):
    narrow = [dtype for dtype in DTYPES if dtype.size <= 2 and dtype is not DType.BOOL]
    inputs = ", ".join(f"x_{dtype}: {dtype}[n]" for dtype in narrow)
    op = op_of(inputs, {f"x_{dtype}": "f32[n]" for dtype in narrow})
    values = {f"x_{dtype}": np.resize(all_values(dtype), 65536) for dtype in narrow}
    assert judged(machine, op, **values).exact == 65536 * len(narrow)


def call_of(function):
    operands = {Rule.LOGIC: ("(x > 1)", "(y > 1)"), Rule.SELECT: ("x < y", "x", "y")}
    operands = operands.get(function.rule, "xyx")[: function.arity]
    if function.operator is None:
        return f"{function.name}({', '.join(operands)})"
    return (
        f" {function.operator} ".join(operands)
        if function.arity == 2
        else f"{function.operator} {operands[0]}"
    )


def edge_pairs(dtype):
    rng = np.random.default_rng(0)
    edges = [0, 1, -1, 2, -2, 3, -7, 31, 32, 63, 64, dtype.lowest, dtype.highest]
    if dtype.is_float:
        edges += [
            -0.0,
            0.1,
            0.25,
            0.5,
            -0.5,
            1.5,
            2.5,
            1e-40,
            1e-20,
            88.7,
            -87.3,
            -104,
            np.inf,
            -np.inf,
            np.nan,
        ]
    columns = np.array(list(itertools.product(edges, edges)), NUMPY_DTYPES[dtype]).T
    kinds = (Data.NORMAL, Data.POSITIVE, Data.BITS)
    return [
        np.concatenate([each, *(sample(rng, data, dtype, (1500,)) for data in kinds)]) for each in columns
    ]


@pytest.mark.parametrize("dtype", [DType.I32, DType.I64, DType.F32, DType.F64])
def test_every_function(machine, dtype):
    results = {}
    for function in FUNCTIONS.values():
        if not (dtype.is_float and function.rule in (Rule.BITWISE, Rule.SHIFT)):
            is_float = function.rule is Rule.FLOAT and not dtype.is_float
            results[call_of(function)] = f"{'f32' if is_float else dtype}[n]"
    results["1 + tanh(x)"] = "f64[n]"
    x, y = edge_pairs(dtype)
    verdict = judged(machine, op_of(f"x: {dtype}[n], y: {dtype}[n]", results), x=x, y=y)
    assert verdict.unjudged < 0.01 * x.size * len(results)


@pytest.mark.parametrize("dtype", [DType.F32, DType.F64])
def test_value_that_is_never_negative_may_still_be_nan(machine, dtype):
    uses = ["{} > -1", "{} >= 0", "-{} <= 0", "not ({} > -1)", "min(-1, {})", "max({}, -1)", "sign({})"]
    uses += ["cast({}, i64)", "cast({}, i8)", "cast({}, f8e4m3fn)", "cast({}, bool)", "{} // 1", "{} % 2"]
    results = {use.format(value): "f32[n]" for use in uses for value in ("(x * x)", "abs(x)", "exp(x)")}
    op = op_of(f"x: {dtype}[n]", results)
    x = np.array([np.nan, 0, -np.nan, 2] * 4, NUMPY_DTYPES[dtype])
    assert judged(machine, op, x=x).exact >= 8 * len(results)


@pytest.mark.parametrize("dtype", [DType.I8, DType.F64])
def test_every_reduction(machine, dtype):
    results = {
        f"{name}({'x > 0' if reduction.rule is Rule.LOGIC else 'x'}, d)": "f64[...]"
        for name, reduction in REDUCTIONS.items()
    }
    op = op_of(f"x: {dtype}[..., d]", results)
    for case in random_cases(op, 0, 40, negative_strides=machine.memory.takes_negative_strides):
        machine.check(case)
