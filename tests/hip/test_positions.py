"""Integers that are computed in 32 bits, where their bounds allow that."""

import itertools
import random

import numpy as np
import pytest

from opdsl.api import FUNCTIONS
from opdsl.verify.samples import Data
from opdsl_emitters.hip.instance import instance_text
from opdsl_emitters.hip.positions import FUNCTION_BOUNDS, Bounds
from tests.hip.machines import case_of, simulated
from tests.hip.test_random import SCALE
from tests.support.random_ops import op_of

ENDS = [-(2**31), -33, -5, -1, 0, 1, 2, 7, 31, 40, 2**31 - 1]
LEAVES = ["index(n)", "index(m)", "index(c)", "size(n)", "small", "whole", "large", "by"]
CONSTANTS = [1, 2, 3, 7, 15, 31, 32, -1, -4, 2**16, 2**28, 2**31 - 1, -(2**31)]
FORMS = [
    *(f"({{}} {sign} {{}})" for sign in ["+", "-", "*", "//", "%", "&", "|", "^", "<<", ">>"]),
    *("min({}, {})", "max({}, {})", "where({} < {}, {}, {})", "abs({})", "sign({})", "(-{})", "(~{})"),
]


def text_of(body, signature="(x: f32[m, n], q: i32[m, n], by: i32) -> (out: f32[m, n])"):
    op = op_of(f"op f{signature} {{ out = {body} }}")
    return instance_text(op, next(op.instances()), "")


@pytest.mark.parametrize("function", sorted(FUNCTION_BOUNDS.keys() - {"where"}))
def test_bounds_hold_every_value(function):
    row = FUNCTIONS[function]
    intervals = [Bounds(*pair) for pair in itertools.combinations_with_replacement(ENDS, 2)]
    for operands in itertools.product(intervals, repeat=row.arity):
        points = [[end for end in ENDS if each.low <= end <= each.high] for each in operands]
        with np.errstate(divide="ignore"):
            values = row.array_function()(*(np.array(each, np.int64) for each in np.meshgrid(*points)))
        bounds = FUNCTION_BOUNDS[function](*operands)
        assert bounds.low <= values.min() <= values.max() <= bounds.high, operands


def expression(rng, depth):
    if depth == 0:
        return f"cast({rng.choice(LEAVES if rng.random() < 0.7 else CONSTANTS)}, i64)"
    form = rng.choice(FORMS)
    return form.format(*(expression(rng, rng.randrange(depth)) for _ in range(form.count("{}"))))


@pytest.mark.parametrize("seed", range(3 * SCALE))
def test_random_arithmetic(machine, seed):
    rng, names = random.Random(seed), [f"out{number}" for number in range(16)]
    op = op_of(f"""
        op f(small: i8[m, c: 9, n], whole: i32[m, n], large: i64[n], by: i32)
        -> ({", ".join(f"{name}: i64[m, c, n]" for name in names)}) {{
            {" ".join(f"{name} = {expression(rng, 3)}" for name in names)}
        }}""")
    assert "<Position>" in instance_text(op, next(op.instances()), "")
    for data, n, by in [(Data.WHOLE, 8, -3), (Data.SPECIAL, 13, 2**31 - 1), (Data.BITS, 6, 0)]:
        machine.check(case_of(op, "", data, small=(3, 9, n), whole=(3, n), large=(n,), by=by))


@pytest.mark.parametrize("dtype", [np.int32, np.int64])
def test_many_integers_divided_by_one(machine, dtype):
    op = op_of("""
    op f<T: i32 | i64>(x: T[n], by: T[m]) -> (quotient: T[m, n], rest: T[m, n]) {
        quotient = x // by
        rest = x % by
    }""")
    edges = [
        sign * 2**bits + step
        for bits in (0, 2, 16, 30, 31, 32, 63)
        for sign in (1, -1)
        for step in (-1, 0, 1)
    ]
    limits = np.iinfo(dtype)
    numbers = [each for each in [*edges, 50, 641, 3**19, 3**20] if limits.min <= each <= limits.max]
    given = machine.tensor(np.array(numbers, dtype))
    quotients, rests = (machine.values(each).tolist() for each in machine.function(op)(given, given))
    for by, row, left in zip(numbers, quotients, rests, strict=True):
        exact = [x // by if by else 0 for x in numbers]
        assert row == [each if each <= limits.max else limits.min for each in exact]
        assert left == [x % by if by else 0 for x in numbers]


@pytest.mark.parametrize(
    ("body", "longest"),
    [
        ("where(index(n) <= index(m), x, 0)", 2**31 - 1),
        ("x[n = (index(n) + size(n) - 1) % size(n)]", 2**30),
        ("x * (5 * index(n) - 2)", 2**28),
    ],
)
def test_no_more_is_assumed_of_an_axis_than_the_steps_need(body, longest):
    assert f"longest_extent = {longest};" in text_of(body)


@pytest.mark.parametrize("body", ["x * (index(n) * size(m))", "x * (index(n) - by)", "x * (q + index(n))"])
def test_what_may_pass_32_bits_keeps_64(body):
    assert "Position" not in text_of(body)


def test_a_constant_axis_needs_no_assumption():
    text = text_of("(q >> 4 * index(i)) & 15", "(q: i32[n]) -> (out: f32[n, i: 8])")
    assert "right_shift<Position>" in text
    assert "short_axes" not in text


@pytest.mark.parametrize("extent", [2**28, 2**28 + 1, 2**30, 2**33])
def test_a_longer_axis_than_was_assumed_gets_64_bits(extent):
    op = op_of("op f(x: f32[n], y: i64[k]) -> (out: i64[k]) { out = y + (7 * size(n) - index(k)) }")
    out = simulated(32).function(op)(np.broadcast_to(np.float32(0), extent), np.zeros(8, np.int64))
    assert out.tolist() == [7 * extent - k for k in range(8)]
