"""The rules of the language about values, each with its right result written out."""

from math import inf, nan

import numpy as np
import pytest

import opdsl
from opdsl.model import DType
from opdsl.runtime.arrays import dtype_of
from tests.support.arrays import array, assert_same
from tests.support.random_ops import model_of
from tests.support.toolchains import EXAMPLES

pytestmark = pytest.mark.filterwarnings("error")

I32_LOWEST, I64_HIGHEST = -(2**31), 2**63 - 1


def rule(name, expression, expected, **inputs):
    return pytest.param(expression, expected, inputs, id=name)


RULES = [
    rule("narrow integers widen", "a + a", array([254], "i32"), a=array([127], "i8")),
    rule("narrow floats widen", "a * a / a", array([300], "f16"), a=array([300], "f16")),
    rule("i64 meets f32 as f32", "a + b", array([2**24], "f64"), a=array([2**24 + 1], "i64"), b=array([0])),
    rule(
        "i32 meets i64 as i64",
        "a + b",
        array([2**31], "i64"),
        a=array([2**31 - 1], "i32"),
        b=array([1], "i64"),
    ),
    rule("true division", "a / 3", array([1 / 3], "f64"), a=array([1], "i64")),
    rule(
        "with no f64, it is in f32",
        "cast(a / 3 * 2 ** 30, i64)",
        array([357913952], "i64"),
        a=array([1], "i64"),
    ),
    rule("a float function of an integer", "sqrt(a)", array([np.sqrt(2)], "f64"), a=array([2], "i64")),
    rule("an integer mean", "mean(a, n)", array(1 / 3, "f64"), a=array([1, 0, 0], "i32")),
    rule("an integer sum", "sum(a, n)", array(2**32 - 2, "i64"), a=array([2**31 - 1] * 2, "i32")),
    rule("an integer product", "prod(a, n)", array(127**5, "i64"), a=array([127] * 5, "i8")),
    rule("a literal meets f64", "a + 0.1", array([0.1], "f64"), a=array([0], "f64")),
    rule("a literal meets i64", "a + 5_000_000_000", array([5 * 10**9], "i64"), a=array([0], "i64")),
    rule("a float literal meets an integer", "a + 0.1", array([0.1], "f64"), a=array([0], "i64")),
    rule("literals alone", "0x7fffffff + 1", array(2**31, "i64")),
    rule("bools count", "a + a - true", array([1, -1], "i32"), a=array([True, False], "bool")),
    rule("a cast rounds there", "cast(a, f16) - a", array([-1]), a=array([2049])),
    rule("bf16 is not truncated", "a + 0.005859375", array([1.0078125], "bf16"), a=array([1], "bf16")),
    rule("ties go to even", "a", array([2048, 2052], "f16"), a=array([2049, 2051])),
    rule("f16 overflows", "a", array([65504, inf, -inf], "f16"), a=array([65519, 65520, -1e9])),
    rule("bf16 overflows", "highest(f32)", array(inf, "bf16")),
    rule("fp8 saturates", "a", array([448, 448, -448, nan], "f8e4m3fn"), a=array([480, inf, -inf, nan])),
    rule("e5m2 saturates too", "a", array([57344, -57344, nan], "f8e5m2"), a=array([inf, -1e9, nan])),
    rule("fnuz has one zero", "a", array([0, 0, 240, nan], "f8e4m3fnuz"), a=array([-0.0, -1e-9, inf, nan])),
    rule("f64 rounds once", "a", array([1.0078125], "bf16"), a=array([1 + 2**-8 + 2**-40], "f64")),
    rule("f64 rounds once to fp8", "a", array([1.125], "f8e4m3fn"), a=array([1.0625 + 2**-40], "f64")),
    rule("i32 rounds once", "a", array([2**30 + 2**23], "bf16"), a=array([2**30 + 2**22 + 1], "i32")),
    rule("i64 rounds once", "a", array([-(2**60 + 2**53)], "bf16"), a=array([-(2**60 + 2**52 + 1)], "i64")),
    rule("i64 rounds once to f32", "a", array([2**60 + 2**37]), a=array([2**60 + 2**36 + 1], "i64")),
    rule("integers wrap", "a", array([44, 255], "u8"), a=array([300, -1], "i32")),
    rule("arithmetic wraps", "abs(-a)", array([I32_LOWEST], "i64"), a=array([I32_LOWEST], "i32")),
    rule("nonzero is true", "a", array([False, True, True], "bool"), a=array([-0.0, 1e-45, nan])),
    rule("256 is true", "a", array([True], "bool"), a=array([256], "i32")),
    rule(
        "to an integer",
        "cast(a, i8)",
        array([1, -1, 127, -128, 0], "i8"),
        a=array([1.9, -1.9, 300, -inf, nan]),
    ),
    rule("to u8", "cast(a, u8)", array([0, 255, 254], "u8"), a=array([-3, 256, 254.9])),
    rule(
        "to i64",
        "cast(a, i64)",
        array([I64_HIGHEST, -(2**63), 2**62], "i64"),
        a=array([2.0**63, -1e30, 2.0**62]),
    ),
    rule(
        "floor division",
        "a // b",
        array([-4, -4, 0, I32_LOWEST], "i32"),
        a=array([-7, 7, 7, I32_LOWEST], "i32"),
        b=array([2, -2, 0, -1], "i32"),
    ),
    rule(
        "remainder", "a % b", array([1, -1, 0], "i32"), a=array([-7, 7, 7], "i32"), b=array([2, -2, 0], "i32")
    ),
    rule("float floor division", "a // 0.1", array([9, -10], "f64"), a=array([1, -1], "f64")),
    rule(
        "integer powers",
        "a ** b",
        array([1, 1, -1, 0, 1, -8], "i32"),
        a=array([1, -1, -1, 2, 0, -2], "i32"),
        b=array([-1, -2, -3, -1, 0, 3], "i32"),
    ),
    rule("a power is no square root", "a ** 0.5", array([inf, 0]), a=array([-inf, -0.0])),
    rule("left shifts", "1 << a", array([8, 0, 0], "i32"), a=array([3, 32, -1], "i32")),
    rule("right shifts", "-8 >> a", array([-4, -1, -1], "i32"), a=array([1, 32, -1], "i32")),
    rule("max keeps NaN", "max(a, b)", array([nan, nan]), a=array([nan, 0]), b=array([0, nan])),
    rule("clamp keeps NaN", "clamp(a, 0, 1)", array([nan, 1]), a=array([nan, 3])),
    rule("amin keeps NaN", "amin(a, n)", array(nan), a=array([1, nan, -inf])),
    rule("sign keeps NaN", "sign(a)", array([nan, -1, 0]), a=array([nan, -inf, 0])),
    rule("round goes to even", "round(a)", array([0, 2, 2, -0.0]), a=array([0.5, 1.5, 2.5, -0.5])),
    rule("the limits of fp8", "highest(f8e4m3fn) * 1000 - lowest(f8e4m3fnuz)", array(448240)),
    rule("an accurate sum", "sum(a, n)", array(2**24 + 1000), a=array([2**24] + [1] * 1000)),
    rule("a long f16 mean", "mean(a, n)", array(1, "f16"), a=array([1] * 65536, "f16")),
    rule("an empty sum", "sum(a, n) + 2 * prod(a, n)", array(2), a=array([])),
    rule("an empty amax", "amax(a, n)", array(-inf), a=array([])),
    rule("an empty amin", "amin(a, n)", array(I64_HIGHEST, "i64"), a=array([], "i64")),
    rule("an empty mean", "mean(a, n)", array(nan), a=array([])),
    rule("an empty all", "all(a, n) and not any(a, n)", array(True, "bool"), a=array([], "bool")),
    rule("a gather", "a[n = b]", array([30, 0, 0]), a=array([10, 20, 30]), b=array([2, -1, 3], "i32")),
    rule("a slice past the end", "(a + 1)[n = 1] + (a + 1)[n = 2]", array(21), a=array([10, 20])),
    rule("size and index", "size(n) * 10 + index(n)", array([20, 21], "i64"), a=array([0, 0])),
]


@pytest.mark.parametrize(("expression", "expected", "inputs"), RULES)
def test_rule(expression, expected, inputs):
    parameters = ", ".join(f"{name}: {dtype_of(values)}[n]" for name, values in inputs.items())
    source = f"op f({parameters}) -> (y: {dtype_of(expected)}[{'n' * expected.ndim}]) {{ y = {expression} }}"
    assert_same(opdsl.build(model_of(source)).f(**inputs), expected)


def test_a_result_reads_back_rounded_even_if_absent():
    op = opdsl.build(model_of("op f(x: f32[]) -> (h: f16[]?, y: f32[]) { h = x  y = (h ?? 7) }")).f
    assert op(array(2049), h=array(0, "f16"))[1] == 2048
    assert op(array(2049)) == (None, 7)


def test_a_mut_tensor_reads_as_on_entry_and_keeps_unwritten_slices():
    op = opdsl.build(model_of("op f(mut x: f32[h: 3]) { x[h = 0] = x[h = 1]  x[h = 1] = x[h = 0] }")).f
    op(x := array([1, 2, 3]))
    assert_same(x, array([2, 1, 3]))


def test_a_reduction_sees_the_full_broadcast_shape():
    op = opdsl.build(model_of("op f(x: f32[...], w: f32[...]) -> (y: f32[]) { y = sum(w, ...) }")).f
    assert op(np.zeros((3, 2), np.float32), array([1, 10])) == 33


def test_a_value_is_repeated_along_axes_that_it_lacks_and_follows_names():
    op = opdsl.build(model_of("op f(x: f32[m, n]) -> (y: f32[n, (m, c: 2)]) { y = x }")).f
    assert_same(op(array([[1, 2], [3, 4]])), array([[1, 1, 3, 3], [2, 2, 4, 4]]))


@pytest.mark.parametrize(
    ("dtype", "given", "expected"),
    [
        ("f32", 0.1, float(np.float32(0.1))),
        ("f32", 1e39, inf),
        ("f32", -(10**400), -inf),
        ("f32", 2**60 + 2**36 + 1, 2**60 + 2**37),
        ("f32", -0.0, -0.0),
        ("f64", 5e-324, 5e-324),
        ("f64", DType.F64.highest, DType.F64.highest),
        ("f16", 2049, 2048),
        ("bf16", 1 + 2**-8 + 2**-40, 1.0078125),
        ("f8e4m3fn", -inf, -448),
        ("f8e4m3fnuz", nan, nan),
        ("i8", np.int64(-128), -128),
        ("bool", np.True_, 1),
    ],
)
def test_an_attribute_is_rounded_to_its_dtype(dtype, given, expected):
    op = opdsl.build(model_of(f"op f(s: {dtype}) -> (y: f64[]) {{ y = s }}")).f
    assert_same(op(given), array(expected, "f64"))


def test_faults_of_other_libraries():
    ops = opdsl.build(EXAMPLES / "llm.opdsl")
    assert_same(ops.rms_norm(array([[300] * 8], "f16")), array([[1] * 8], "f16"))
    assert_same(ops.softmax(array([-10000] * 4)), array([0.25] * 4))
    np.testing.assert_allclose(ops.rms_norm(array([[1] * 100, [1000] * 100])), 1, rtol=1e-6)
    assert ops.silu_and_mul(np.zeros((0, 256), np.float16)).shape == (0, 128)
