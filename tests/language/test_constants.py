"""Constants mean what they do in Python, and take the type of the value that they meet."""

import itertools
import math

import numpy as np
import pytest

import opdsl
from opdsl.model import FUNCTIONS
from opdsl.model.folding import accepts, fold
from opdsl.model.functions import Rule
from opdsl.runtime import builtins
from tests.support.language import accepted, refused
from tests.support.stage_executor import lowered_function

NUMPY = {"f32": np.float32, "f64": np.float64, "i32": np.int32, "i64": np.int64}
HELPERS = "fn either(c, a, b) = where(c, a, b) fn tiny(n) = 2 ** -n\n"


def results(source, *arguments, **types):
    """From the reference, and from the lowering."""
    model = accepted(source)
    functions = (opdsl.build(model, target="reference").f, lowered_function(model.ops[0]))
    return [function(*arguments, **types) for function in functions]


@pytest.mark.parametrize(
    ("dtype", "statements", "expected"),
    [
        ("f32", "out = x * 10 ** -6", 1e-6),
        ("f32", "out = x * (1 - 0.99999999)", 1 - 0.99999999),
        ("f32", "out = x * ((1048576 // 2) * 65536)", 2**35),
        ("f32", "out = x * (1e300 / 1e290)", 1e10),
        ("f32", "out = x * (highest(i32) + 1)", 2**31),
        ("f32", "out = x * (highest(f64) / 2 ** 1000)", 2**24),
        ("f32", "out = x * (3 ** 600 // 3 ** 599)", 3),
        ("f32", "out = x * ((-1) ** (10 ** 100 + 1) + 2 ** 0 + (0 << 10 ** 100) + (5 >> 10 ** 100))", 0),
        ("f32", "out = x * tiny(130)", 2**-130),
        ("f32", "out = x * (1 / 0)", math.inf),
        ("f32", "out = x * 2 ** -bits", 0.125),
        ("f32", "out = x * -2 ** -bits", -0.125),
        ("f32", "out = x * 10000000000 ** (bits - 2)", 1e10),
        ("f32", "out = x / 2 ** (bits * 20)", 2**-60),
        ("f32", "out = tiny(bits)", 0.125),
        ("f32", "out = x * where(x > 0, tiny(bits), 1)", 0.125),
        ("f32", "let p = tiny(bits)  out = x * p + cast(bits + p, i32) + x * p", 3.25),
        ("f32", "out = x * (1 - 2.0 ** -bits)", 0.875),
        ("f32", "out = x * (2 ** bits - 1 + 2 * (-1) ** -bits)", 5),
        ("f64", "out = x * (1 / 3)", 1 / 3),
        ("f64", "out = x * sqrt(2)", math.sqrt(2)),
        ("f64", "out = x / sqrt(size(d))", 1 / math.sqrt(3)),
        ("f64", "out = x * (bits * 0.1)", 3 * 0.1),
        ("f64", "out = x * (1 / bits)", 1 / 3),
        ("f64", "out = x * where(x > 1, 1, 0.1)", 0.1),
        ("f64", "out = x * where(x > 1, 1, either(x > 2, 1e300, 0.1))", 0.1),
        (
            "f64",
            "let c = either(x > 1, 1, 0.1)  out = cast(x, f32) * c - x * c",
            float(np.float32(0.1)) - 0.1,
        ),
        (
            "f64",
            "let c = 1 / highest(i8)  out = x * c - cast(x, f32) * c",
            1 / 127 - float(np.float32(1 / 127)),
        ),
        ("f64", "out = (x * where(index(d) == 0, 0.1, 1)[d = 0])", 0.1),
        ("i64", "out = x + (1 << 40)", 2**40 + 1),
        ("i64", "out = -x & (1 << 32) - 1", 2**32 - 1),
        ("i64", "out = x * where(x > 0, 1 << 40, 0)", 2**40),
        ("i64", "out = sum(where(x > 0, 1 << 40, 0), d)", 3 << 40),
        ("i64", "let unused = where(x > 0, highest(i64) * 4, 0)  out = x", 1),
        ("i32", "out = x * (2 ** 31 - 1)", 2**31 - 1),
        ("i32", "out = x * (7 // 0 + 7 % 0)", 0),
        ("i32", "out = x ** -bits + 2 * (-x) ** -bits + 4 * 2 ** -bits", -1),
        ("i32", "out = clamp(x, lowest(i64), highest(i64))", 1),
        ("i32", "out = (x + index(d))[d = 3 - 1]", 3),
    ],
)
def test_values(dtype, statements, expected):
    source = f"{HELPERS} op f(x: {dtype}[d], bits: i32) -> (out: {dtype}[d]) {{ {statements} }}"
    for out in results(source, np.ones(3, NUMPY[dtype]), 3):
        assert out.tolist() == [NUMPY[dtype](expected)] * 3


@pytest.mark.parametrize(("dtype", "expected"), [("i8", 128), ("i32", 2**31), ("i64", 2**63)])
def test_limits_are_folded_for_each_instance(dtype, expected):
    source = "op f<Q: i8 | i32 | i64>(x: f32[]) -> (out: f32[]) { out = x * (highest(Q) + 1) }"
    assert results(source, np.ones((), np.float32), Q=dtype) == [expected] * 2


@pytest.mark.parametrize(("dtype", "expected"), [("f32", 1700000000), ("f64", 1700000002)])
def test_integers_become_the_float_of_the_instance(dtype, expected):
    source = "op f<T: f32 | f64>(x: i64[d]) -> (out: T[]) { out = mean(x, d) }"
    assert results(source, np.array([1700000001, 1700000003]), T=dtype) == [expected] * 2


@pytest.mark.parametrize(("attribute", "expression"), [(", s: f64 = 0", "1 / x"), ("", "cast(1 / x, f64)")])
def test_an_f64_attribute_or_cast_counts_too(attribute, expression):
    source = f"op f(x: i32[]{attribute}) -> (out: i64[]) {{ out = cast({expression} * 2 ** 40, i64) }}"
    assert results(source, np.array(3, np.int32)) == [2**40 // 3] * 2


@pytest.mark.parametrize(
    "value", ["q * 2 «**» -n", "x * (1 - 2 «**» -n)", "3 * -10 «**» -(n + 1) * q / 2", "x > q + 2 «**» -n"]
)
def test_a_power_that_would_lose_its_fraction_before_it_meets_a_float(value):
    source = f"op f(x: f32[], q: i8[], n: i32) -> (out: f32[]) {{ out = {value} }}"
    refused(source, "needs-float", "2.0 ** -n")


@pytest.mark.parametrize(
    ("statement", "words"),
    [
        ("out = n + («1 << 40»)", "1099511627776 does not fit in i32"),
        ("out = n + where(x > 0, 1, where(x > 1, «1 << 40», 0))", "i32"),
        ("out = x * «10 ** 39»", "1e+39 does not fit in f32"),
        ("out = x * «2 ** -150»", "f32"),
        ("out = n + (highest(Q) «*» 2 ** 24)", "(when Q = u8)"),
        ("out = x * 10 «**» 1000000000", "range of f64"),
        ("out = x * 10 «**» -1000000000", "range of f64"),
        ("out = x * 9 «**» 9 ** 9", "range of f64"),
        ("out = x * (1 «<<» 10 ** 18)", "range of f64"),
        ("out = x * (1e308 «*» 10 / 1e308)", "range of f64"),
        ("out = x * (1e-200 «*» 1e-200)", "range of f64"),
        ("out = x * (1 / «exp(1000)»)", "range of f64"),
        ("out = x * (highest(f64) «*» 2 > 0)", "range of f64"),
        ("out = n + (1 «<<» -1)", "negative"),
        ("out = x[d = «-1»]", "size(d) - 1"),
        ("out = (x + 1)[d = «1 - 3»]", "size(d) - 2"),
        ("out = x[d = «lowest(i8)»]", "size(d) - 128"),
        ("out = x[d = «1 << 63»]", "outside `d`"),
        ("out = n[k = «1 + 2»]", "of extent 3"),
        ("out = n[k = «highest(Q)»]", "of extent 3"),
        ("out = 0  q = «-1»", "does not fit in u8"),
        ("out = 0  q = «100 + 100»", "cast(…, Q)"),
        ("out = 0  q = where(present(w), 0, «255»)", "does not fit in i8"),
    ],
)
def test_out_of_range(statement, words):
    signature = "op f<Q: i8 | u8>(x: f32[d], n: i32[k: 3], w: f32[]?, mut q: Q[]) -> (out: f32[d, k])"
    rest = "" if "q = " in statement else "q = cast(300, Q)"
    refused(f"{signature} {{ {statement}  {rest} }}", "out-of-range", words)


def test_weak_values_cannot_multiply_without_bound():
    lets = " ".join(f"let v{n + 1} = where(c, v{n}, v{n})" for n in range(60))
    refused(f"op «f»(c: bool) -> (y: f32[]) {{ let v0 = 1 {lets} y = v60 }}", "limit")


def test_defaults_are_folded():
    (op,) = accepted("op f(a: f32 = 10 ** -6, b: i64 = 1 << 40, c: f32 = lowest(f16) / 2)").ops
    assert [each.default for each in op.parameters] == [1e-6, 2**40, -32752]


@pytest.mark.parametrize("parameter", ["a: i32 = «1 << 40»", "a: i32 = «2 ** -1»", "a: f16 = «1e-12»"])
def test_a_default_has_to_fit(parameter):
    refused(f"op f({parameter})", "bad-default")


@pytest.mark.parametrize("function", FUNCTIONS.values(), ids=lambda function: function.name)
def test_folding_agrees_with_the_reference(function):
    pools = [[0.0, -0.0, 0.5, -1.0, 2.5, -3.0, math.inf, -math.inf, math.nan], [0, 1, 2, 7], [False, True]]
    if function.name != "power" and function.rule is not Rule.SHIFT:
        pools[1] += [-1, -7]
    if function.rule in (Rule.ARITHMETIC, Rule.SHIFT, Rule.FLOAT, Rule.CLASSIFY):
        pools.pop()  # The reference gets bools as numbers.
    choices = (
        [[False, True]] * function.conditions + [pool] * (function.arity - function.conditions)
        for pool in pools
    )
    cases = [case for each in choices for case in itertools.product(*each) if accepts(function, case)]
    assert cases
    for case in cases:
        as_float = function.rule is Rule.FLOAT
        expected = builtins.apply(
            function.name, *(np.array(each, float if as_float else None) for each in case)
        )
        found = fold(function, case)
        assert type(found) is type(expected.item()), case
        assert repr(found) == repr(expected.item()) or 0 < abs(found - expected) < 1e-15 * abs(found), case
