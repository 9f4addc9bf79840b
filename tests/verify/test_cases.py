"""The hard cases are what they claim to be, and the judgement is neither blind nor too strict."""

import functools
import re

import numpy as np
import pytest

import opdsl
from opdsl.model.meanings.fma import fma
from opdsl.runtime.arrays import widen
from opdsl.testing import check_kernel
from opdsl.verify.catalogue import covering_instances, recipes
from opdsl.verify.memory import GUARD
from tests.support.random_ops import model_of
from tests.support.toolchains import EXAMPLES

MODEL = model_of("""
op add(x: f32[...], y: f32[...]) -> (out: f32[...]) { out = x + y }
op larger(x: f32[n], y: f32[n]) -> (out: f32[n]) { out = max(x, y) }
op negate(x: f32[n]) -> (out: f32[n]) { out = -x }
op quotient(x: i32[n], y: i32[n]) -> (out: i32[n]) { out = x // y }
op muladd(x: f32[n], y: f32[n]) -> (out: f32[n]) { out = x * y + x }
op dot(x: f32[m, n], y: f32[m, n]) -> (out: f32[m]) { out = sum(x * y, n) }
op share(x: f32[m, n]) -> (out: f32[m, n]) { out = x / sum(x, n) }
op exponential(x: f32[n]) -> (out: f32[n]) { out = exp(x) }
op total(x: f16[m, n]) -> (out: f32[m]) { out = sum(x, n) }
op peak(x: f32[m, n]) -> (out: f32[m]) { out = amax(x, n) }
op lookup(table: f32[row], at: i64[n]) -> (out: f32[n]) { out = table[row = at] }
op scaled(x: f32[n], w: f32[n]?, k: f32 = 3) -> (out: f32[n]) { out = x * (w ?? k) }
op squeeze(x: f32[n]) -> (out: f8e4m3fn[n]) { out = x }
""")
REFERENCE = opdsl.build(MODEL)
pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

KINDS = {
    "a tail": lambda x, y, out: x.size > 1024 and x.size % 2,
    "an offset": lambda x, y, out: x.ctypes.data % 16,
    "a permutation": lambda x, y, out: x.ndim > 1 and 0 < x.strides[-2] < x.strides[-1],
    "a broadcast": lambda x, y, out: x.ndim == y.ndim and x.size < y.size,
    "a broadcast to a higher rank": lambda x, y, out: x.ndim > y.ndim,
    "a stride of 0": lambda x, y, out: x.size > 1 and 0 in x.strides,
    "a negative stride": lambda x, y, out: min(x.strides, default=0) < 0,
    "an empty tensor": lambda x, y, out: x.size == 0,
    "a 0-d tensor": lambda x, y, out: x.ndim == 0,
    "the highest rank": lambda x, y, out: x.ndim == 8,
    "markers between rows": lambda x, y, out: out.ndim > 1 and out.strides[-2] == 4 * (out.shape[-1] + 1),
    "NaN": lambda x, y, out: np.isnan(x).any(),
    "both infinities": lambda x, y, out: np.inf in x and -np.inf in x,
    "a result in an input": lambda x, y, out: x.size and np.shares_memory(x, out),
}


@pytest.fixture(scope="module")
def cases():
    op = MODEL.op("add")
    return [recipe.case(op, instance) for instance in op.instances() for recipe in recipes(op, instance)]


@pytest.mark.parametrize("kind", KINDS)
def test_each_kind_of_hard_case_is_there(cases, kind):
    calls = ([placed.values for placed in case.tensors.values()] for case in cases if len(case.tensors) == 3)
    assert any(KINDS[kind](*call) for call in calls)


def test_every_tensor_has_a_row_of_markers_on_each_side(cases):
    for placed in (placed for case in cases for placed in case.tensors.values() if placed.values.size):
        places = placed.layout.view(np.arange(placed.layout.length))
        assert min(places.min(), placed.layout.length - 1 - places.max()) >= max((GUARD, *places.shape))


def test_covering_instances_give_each_variable_each_dtype():
    for op in opdsl.load(EXAMPLES / "binary.opdsl", EXAMPLES / "llm.opdsl").ops:
        instances = covering_instances(op)
        assert len(instances) == max(len(variable.dtypes) for variable in op.type_parameters)
        for variable in op.type_parameters:
            assert {instance[variable.name] for instance in instances} == set(variable.dtypes)


def kernel(name, compute):
    """Stores what `compute` gives for the inputs, as the op's only result."""

    def function(out=None, **inputs):
        values = compute(**inputs)
        out = REFERENCE[name](**inputs) if out is None else out
        out[...] = values
        return out

    return function


def flat(array, length):
    return np.lib.stride_tricks.as_strided(array, (length,), (array.itemsize,))


def contiguous(x):
    return flat(x, x.size).reshape(x.shape)


def fused_step(total, factors):
    return fma(*factors, np.asarray(total))


def halfway(x):
    return x[:, : x.shape[1] // 2], x[:, x.shape[1] // 2 :]


@pytest.mark.parametrize(
    ("name", "compute"),
    [
        ("add", lambda x, y: y + x),
        ("muladd", lambda x, y: x * y + x),
        ("dot", lambda x, y: functools.reduce(fused_step, zip(x.T, y.T, strict=True), np.float32(0))),
        ("share", lambda x: x * (1 / x.sum(1, keepdims=True))),
        ("exponential", lambda x: np.exp2(x * np.float32(np.log2(np.e)))),
        ("total", lambda x: sum(widen(x).T[::-1], np.float32(0))),
        ("total", lambda x: sum(part.sum(1, np.float32) for part in halfway(x))),
    ],
    ids=[
        "commuted",
        "unfused",
        "fused into a sum",
        "a reciprocal of a sum",
        "exp through exp2",
        "summed backwards",
        "summed in parts",
    ],
)
def test_what_the_language_allows_passes(name, compute):
    assert check_kernel(MODEL.op(name), kernel(name, compute), elements=5000) > 40


WRONG_VALUES = {
    "one unit off": ("add", lambda x, y: np.nextafter(x + y, np.float32(np.inf))),
    "a lost sign of zero": ("negate", lambda x: 0 - x),
    "subnormals flushed": ("add", lambda x, y: np.where(abs(x + y) < 1e-38, (x + y) * 0, x + y)),
    "a dropped stride": ("exponential", lambda x: np.exp(contiguous(x).astype(np.float64))),
    "NaN lost": ("larger", lambda x, y: np.fmax(x, y)),
    "C's division": ("quotient", lambda x, y: np.where(y == 0, 0, np.trunc(x / np.where(y == 0, 1, y)))),
    "a coarse exp": ("exponential", lambda x: np.exp(x.astype(np.float64)) * (1 + 2**-19)),
    "f16 intermediates": ("total", lambda x: sum(x.T, np.float16(0))),
    "a term lost in a long row": ("total", lambda x: np.delete(x, np.s_[30000:30001], 1).sum(1, np.float32)),
    "0 as the identity of max": ("peak", lambda x: x.max(1, initial=0 if x.shape[1] else -np.inf)),
    "a negative index wraps": (
        "lookup",
        lambda table, at: REFERENCE.lookup(table, np.where(at < 0, at + len(table), at)),
    ),
    "a wrong default": ("scaled", lambda x, w=None, k=2: x * (np.float32(k) if w is None else w)),
    "fp8 that does not saturate": ("squeeze", lambda x: x),
}


@pytest.mark.parametrize("fault", WRONG_VALUES)
def test_a_wrong_value_fails(fault):
    name, compute = WRONG_VALUES[fault]
    with pytest.raises(AssertionError, match=r"out\[.*\] is .*, and the reference gives"):
        check_kernel(MODEL.op(name), kernel(name, compute))


def stores_past_the_end(x, y, out):
    if out.size % 4:
        flat(out, out.size + 1)[-1] = 0
    return REFERENCE.add(x, y, out=out)


def skips_the_tail(x, y, out):
    whole = out.size // 4 * 4
    out.flat[:whole] = (x + y).flat[:whole]
    return out


def changes_an_input(x, y, out):
    REFERENCE.add(x, y, out=out)
    y += 1
    return out


def refuses_empty_tensors(x, y, out):
    return REFERENCE.add(x, y, out=out) if 1 // x.size >= 0 else None


def ignores_out(x, y, out):
    return REFERENCE.add(x, y)


def allocates_f64(x, y, out=None):
    return np.array(x + y, np.float64) if out is None else REFERENCE.add(x, y, out=out)


def needs_its_own_result(x, y, out=None):
    out = np.empty(np.broadcast_shapes(x.shape, y.shape), np.float32) if out is None else out
    out[...] = x
    out += y
    return out


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (stores_past_the_end, "it writes to a marker beside `out`, at offset 1 "),
        (skips_the_tail, "is not written"),
        (changes_an_input, "it writes to the memory of the input `y`"),
        (refuses_empty_tensors, 'of extent 0": it raises ZeroDivisionError'),
        (ignores_out, "it does not return `out` as it was passed"),
        (allocates_f64, "`out` is float64[], and not f32[]"),
        (needs_its_own_result, 'fails the case "`out` in `y`"'),
    ],
)
def test_a_wrong_use_of_memory_fails(function, message):
    with pytest.raises(AssertionError, match=re.escape(message)):
        check_kernel(MODEL.op("add"), function)
