"""The rows of the tables agree with themselves, and bodies can be built and rewritten without text."""

import itertools
import math

import numpy as np
import pytest

import opdsl
from opdsl.api import BASIC_FUNCTIONS
from opdsl.model import (
    FUNCTIONS,
    REDUCTIONS,
    SCANS,
    BodyBuilder,
    DType,
    Model,
    Term,
    expand_definitions,
    infer_types,
)
from opdsl.model import body as nodes
from opdsl.model.functions import Rule
from opdsl.model.terms import fn
from opdsl.runtime import builtins
from opdsl.runtime.arrays import NUMPY_DTYPES
from tests.support.language import accepted

COMBINED = [row for row in (REDUCTIONS | SCANS).values() if row.combiner]
POOLS = {
    DType.F64: [-2, -0.0, 0.0, 0.5, 1, 1, 4, 4, math.inf, -math.inf, math.nan],
    DType.I64: [-(2**63), -1, 0, 1, 1, 5, 2**63 - 1],
    DType.BOOL: [False, True],
}
ARRAYS = builtins.Arrays()


def dtypes_of(row):
    special = {Rule.LOGIC: [DType.BOOL], Rule.FLOAT: [DType.F64], Rule.ACCUMULATE: [DType.F64, DType.I64]}
    return special.get(row.rule, list(POOLS))


def combined(combiner, states, rng):
    """In a random grouping."""
    if len(states) == 1:
        return states[0]
    cut = rng.integers(1, len(states))
    return combiner.combine(combined(combiner, states[:cut], rng), combined(combiner, states[cut:], rng))


@pytest.mark.parametrize(
    ("row", "dtype"),
    [(row, dtype) for row in COMBINED for dtype in dtypes_of(row)],
    ids=lambda each: getattr(each, "name", None),
)
def test_a_combiner_gives_what_the_reference_gives_in_any_grouping(row, dtype):
    rng, combiner = np.random.default_rng(0), row.combiner
    identity = tuple(
        Term(ARRAYS, np.full(200, each.identity(each.dtype or dtype), NUMPY_DTYPES[each.dtype or dtype]))
        for each in combiner.state
    )
    for length in range(row.name in SCANS, 6):
        operands = rng.choice(np.array(POOLS[dtype], NUMPY_DTYPES[dtype]), (row.arity, length, 200))
        if row.name == "linear_scan" and dtype.is_float:
            operands[0][np.isinf(operands[0]) | np.isnan(operands[0])] = 2  # These would not distribute.
        states = [
            combiner.start(Term(ARRAYS, np.array(place)), *(Term(ARRAYS, each[place]) for each in operands))
            for place in range(length)
        ]
        states.insert(rng.integers(length + 1), identity)
        if combiner.is_commutative:
            rng.shuffle(states)
        found = combiner.finish(
            combined(combiner, states, rng), Term(ARRAYS, np.array(length, operands.dtype))
        )
        if row.name in SCANS:
            expected = builtins.scan(row.name, 0, *operands)[-1]
        else:
            expected = builtins.reduce(row.name, operands[0], (0,))
        np.testing.assert_array_equal(found.value, expected, strict=True)


def test_every_row_has_a_meaning():
    for row in (FUNCTIONS | REDUCTIONS | SCANS).values():
        assert row.definition or callable(row.array_function())
    assert all(row.definition or row.on_numbers for row in FUNCTIONS.values())
    assert all(row.error for row in FUNCTIONS.values() if row.definition and row.on_numbers)


@pytest.mark.parametrize(
    "value",
    [
        "softplus(x)",
        "softplus(where(x > 0, 1, 2)) + softplus(highest(T))",
        "logsumexp(softplus(x), d)",
        "normal_cdf(x)",
        "logsumexp(x > 0, d)",
        "detach(where(x > 0, 1, 2))",
        "detach(x)",
    ],
)
def test_expanding_definitions_keeps_types_and_leaves_basic_functions(value):
    (op,) = accepted(
        f"op f<T: i8 | i64 | f16 | f64>(x: T[d]) -> (y: f32[d]) {{ y = cast({value}, f32) }}"
    ).ops
    expanded = expand_definitions(op)
    for instance in op.instances():
        types = infer_types(expanded, instance)
        assert types[-1] == infer_types(op, instance)[-1]
        computed = (
            each.node
            for each, typing in zip(expanded.body.values, types, strict=True)
            if typing.constant is None
        )
        assert {getattr(node, "function", "add") for node in computed} <= BASIC_FUNCTIONS
    assert expand_definitions(op, keep=FUNCTIONS | REDUCTIONS) is op


def test_logsumexp_at_its_edges():
    op = opdsl.build(accepted("op f(x: f32[t, d]) -> (y: f32[t]) { y = logsumexp(x, d) }")).f
    x = np.array(list(itertools.product([-np.inf, -1e30, 0, 1000, np.inf, np.nan], repeat=2)), np.float32)
    with np.errstate(invalid="ignore"):
        np.testing.assert_allclose(op(x), np.logaddexp(*x.T), rtol=1e-6)
    assert op(x[:1, :0]).tolist() == [-np.inf]


def test_a_built_body_is_the_one_that_text_gives():
    signature = "op f(x: f32[t, d], p: i64[t]) -> (y: f32[t, d])"
    (text,) = accepted(signature + "{ y[t = p] += max(cumsum(x, d) * 2, 0) }").ops
    builder = BodyBuilder(accepted(signature).ops[0])
    positions = builder.add(nodes.Load("p"))
    running = builder.term(nodes.Scan("cumsum", (builder.add(nodes.Load("x")),), "d"))
    builder.store("y", fn.max(running * 2, 0).value, scattered=(("t", positions),), adds=True)
    assert builder.finish() == text


def test_a_built_weak_value_takes_a_type_at_each_use():
    (op,) = accepted("op f(a: f32[], b: f64[]) -> (y: f32[], z: f64[])").ops
    builder = BodyBuilder(op)
    tenth = builder.term(nodes.Immediate(0.1))
    for result, source in ("ya", "zb"):
        builder.store(result, (builder.term(nodes.Load(source)) * tenth).value)
    found = opdsl.build(Model((builder.finish(),))).f(np.ones((), np.float32), np.ones(()))
    assert [float(each) for each in found] == [float(np.float32(0.1)), 0.1]
