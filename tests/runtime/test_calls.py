"""How Python arguments meet a signature."""

import re
import subprocess
import sys

import numpy as np
import pytest
from numpy.lib.stride_tricks import as_strided

import opdsl
from tests.support.arrays import array, assert_same
from tests.support.random_cases import assert_agrees, random_cases
from tests.support.random_ops import model_of
from tests.support.toolchains import EXAMPLES

pytestmark = pytest.mark.filterwarnings("error")

SOURCE = """
op transpose(x: f32[m, n]) -> (out: f32[n, m]) { out = x }
op reverse(x: f32[n]) -> (out: f32[n]) { out = x[n = size(n) - 1 - index(n)] }
op pair(x: f32[...]) -> (a: f32[...], b: f32[...]?) { a = x + 1  b = x * 2 }
op scale(mut x: f32[...], s: f32[..., 1]) { x = x * s }
op both(mut q: f32[t, d], mut k: f32[t, d]) { q = -q  k = k + 1 }
op iota<T: i32 | f32>() -> (out: T[..., n]) { out = index(n) }
op mixed<W: f16 | f32, V: f16 | f32 = f32>(w: W[..., k]?, v: V[]?) -> (out: f32[]) {
    out = size(k) + size(...) + highest(W) * (highest(V) > 65504)
}
op split(x: f32[(a, b)], w: f32[a]?) -> (out: f32[b]) { out = sum(x, a) }
op widest<A: f16 | f32 | f64>(x: f16[]) -> (out: promote(A, f32)[]) { out = x }
## Has awkward names.
op lambda(
    ## The first.
    self: f32[],
    lambda: f32 = 2, from: i8, positional: bool = false) -> (keywords: f32[]) {
    keywords = self * lambda + from + positional
}
op declared(x: f32[*]) -> (out: f32[*])
"""


@pytest.fixture(scope="module")
def ops():
    examples = opdsl.load(EXAMPLES / "llm.opdsl", EXAMPLES / "binary.opdsl")
    return opdsl.build(type(examples)(examples.ops + model_of(SOURCE).ops))


def ramp(*shape, dtype=np.float32):
    return np.arange(np.prod(shape, dtype=int)).reshape(shape).astype(dtype)


def test_build_takes_a_path_and_chooses_ops():
    ops = opdsl.build(str(EXAMPLES / "binary.opdsl"), only=["div", "add"])
    assert list(ops) == ["add", "div"]
    assert ops["add"] is ops.add and "add" in dir(ops)
    with pytest.raises(AttributeError, match="there is no op `ad`; did you mean `add`"):
        ops.ad  # noqa: B018
    with pytest.raises(KeyError, match="there is no op `sub`"):
        ops["sub"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"only": ["mull"]}, "did you mean `mul`"),
        ({"target": "tpu"}, "`target`"),
        ({"wave_size": 16}, "32 or 64"),
    ],
)
def test_build_refuses_wrong_options(options, message):
    with pytest.raises(ValueError, match=message):
        opdsl.build(EXAMPLES / "binary.opdsl", **options)


def test_binding_needs_no_numpy_and_the_reference_says_what_to_install():
    script = (
        f"import sys, opdsl; sys.modules['numpy'] = None; opdsl.build({str(EXAMPLES / 'binary.opdsl')!r})"
    )
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert "the reference target needs numpy: install opdsl with its `run` extra" in done.stderr


def test_any_name_works(ops):
    function = ops["lambda"]
    assert function(**{"self": array(5), "from": 1}) == 11
    assert function(array(5), 3, -1, True, keywords=array(0)) == 15
    assert function.__name__ == "lambda"
    assert "op lambda(" in function.__doc__ and "Has awkward names.\n\nself: The first." in function.__doc__


def test_results_are_returned_whether_passed_or_not(ops):
    x, b = ramp(2, 3).T, np.empty((3, 2), np.float32)
    a, absent = ops.pair(x)
    assert absent is None and a.flags.c_contiguous
    assert ops.pair(x, a=None, b=b)[1] is b
    assert_same(a, x + 1)
    assert_same(b, x * 2)
    assert ops.scale(x, array([2])) is None


def test_rank_8_empty_and_0d(ops):
    x = ramp(*[2] * 8).transpose(3, 1, 0, 2, 7, 6, 4, 5)
    assert_same(ops.sub(x, x[0, :, :1]), x - x[0, :, :1])
    assert ops.add(ramp(0, 1), ramp(3)).shape == (0, 3)
    assert_same(ops.sub(array(5), array(3)), array(2))


def test_a_layout_changes_nothing(ops):
    for case in random_cases(opdsl.load(EXAMPLES / "llm.opdsl").op("layer_norm"), 0, 20, elements=200):
        assert_agrees(case, ops.layer_norm)
        views = {name: placed.values for name, placed in case.tensors.items() if name != "out"}
        copies = {name: view.copy() for name, view in views.items()}
        np.testing.assert_allclose(
            *(ops.layer_norm(**each).astype(float) for each in (views, copies)), rtol=1e-6
        )


def test_a_passed_result_fixes_extents_and_dtypes(ops):
    assert_same(ops.iota(out=np.empty((2, 3), np.int32)), array([[0, 1, 2]] * 2, "i32"))
    assert_same(ops.split(ramp(6), out=np.empty(2, np.float32)), array([6, 9]))
    q = np.empty(2, array([], "f8e4m3fnuz").dtype)
    assert ops.quantize_per_token(array([1, -2]), q=q)[0].tolist() == [120, -240]
    assert ops.quantize_per_token(array([1, -2]))[0].tolist() == [224, -448]
    assert ops.widest(array(1, "f16"), out=array(0, "f64")) == 1


def test_what_only_absent_tensors_have(ops):
    assert ops.mixed() == 0 + 1 + 65504
    assert ops.mixed(V="f16") == 1
    assert ops.mixed(ramp(2, 3, 4), array(0, "f16")) == 4 + 6
    assert ops.mixed(W="f32") == np.finfo(np.float32).max


def test_the_very_same_view_may_be_input_and_result(ops):
    x = ramp(4, 1, 6)[:, :, ::2]
    expected, same = x + x, as_strided(x, strides=(x.strides[0], 0, x.strides[2]))
    assert ops.add(x, x, out=same) is same
    assert_same(x, expected)
    ops.softmax(x, out=x)
    np.testing.assert_allclose(x.sum(-1), 1, rtol=1e-6)


def test_disjoint_slices_of_one_buffer(ops):
    qkv = ramp(3, 12)
    ops.both(qkv[:, :4], qkv[:, 4:8])
    assert_same(qkv, np.concatenate([-ramp(3, 12)[:, :4], ramp(3, 12)[:, 4:8] + 1, ramp(3, 12)[:, 8:]], 1))
    x = ramp(8)
    ops.add(x[::2], x[::2], out=x[1::2])
    assert x.tolist() == [0, 0, 2, 4, 4, 8, 6, 12]


def test_strides_that_interleave_without_meeting(ops):
    out = as_strided(np.zeros(16, np.float32), (3, 2), (8, 12))
    assert_same(ops.add(ramp(3, 2), array(0), out=out), ramp(3, 2))


def read_only(values):
    values.flags.writeable = False
    return values


BAD_CALLS = [
    (lambda o, a: o.add(a, a.T, out=a), ValueError, "add: `out` is written, but overlaps `y` without being"),
    (lambda o, a: o.add(a[:3], a[:3], out=a[1:]), ValueError, "`out` is written, but overlaps `x`"),
    (lambda o, a: o.add(a, a[0], out=a), ValueError, "overlaps `y`"),
    (lambda o, a: o.add(a.view(np.int32), ramp(4), out=a), ValueError, "overlaps `x`"),
    (lambda o, a: o.transpose(a, out=a), ValueError, "overlaps `x`"),
    (lambda o, a: o.reverse(a[0], out=a[0]), ValueError, "overlaps `x`"),
    (lambda o, a: o.pair(ramp(4, 4), a=a, b=a), ValueError, "`b` is written, but overlaps `a`"),
    (lambda o, a: o.both(a, a), ValueError, "`k` is written, but overlaps `q`"),
    (lambda o, a: o.scale(a, a[..., None]), ValueError, "`x` is written, but overlaps `s`"),
    (lambda o, a: o.add(ramp(4), ramp(4), out=as_strided(a, (4,), (0,))), ValueError, "share their memory"),
    (lambda o, a: o.pair(ramp(3, 3), a=as_strided(a, (3, 3), (8, 4))), ValueError, "share their memory"),
    (lambda o, a: o.both(a, read_only(ramp(4, 4))), ValueError, "`k` is written, but is read-only"),
    (
        lambda o, a: o.scale(a, ramp(2, 4, 4, 1)),
        ValueError,
        "`x` has shape [4, 4], which does not fit [...]: it",
    ),
    (lambda o, a: o.scale(a, ramp(4, 2)), ValueError, "`s` has shape [4, 2], which does not fit [..., 1]"),
    (lambda o, a: o.add(ramp(4), ramp(4), out=a), ValueError, "`out` has shape [4, 4]"),
    (lambda o, a: o.add(a, ramp(3), out=a), ValueError, "`...` does not broadcast with [4, 4], from `x`"),
    (lambda o, a: o.rms_norm(a, ramp(1), out=a), ValueError, "1 must be 4, since d = 4 (from `x`)"),
    (lambda o, a: o.rms_norm(array(1)), ValueError, "its rank must be at least 1"),
    (lambda o, a: o.transpose(a[None]), ValueError, "its rank must be 2"),
    (lambda o, a: o.pair(ramp(*[1] * 9)), ValueError, "`x` has 9 dimensions; the limit is 8"),
    (lambda o, a: o.silu_and_mul(ramp(3)), ValueError, "3 must be a multiple of 2, since half = 2"),
    (lambda o, a: o.quantize_per_group(a, 3), ValueError, "since i = 3 (from `group_size`)"),
    (
        lambda o, a: o.quantize_per_group(a, 0),
        ValueError,
        "`group_size` is 0, and an extent must be positive",
    ),
    (lambda o, a: o.quantize_per_group(a, 2**31), ValueError, "`group_size` does not fit in i32"),
    (lambda o, a: o.quantize_per_group(a, 2.0), TypeError, "`group_size` must be an integer"),
    (lambda o, a: o.rms_norm(a, eps="1", out=a), TypeError, "`eps` must be a number, and is of type str"),
    (lambda o, a: o.split(a[0]), ValueError, "the arguments do not fix `a` and `b`"),
    (lambda o, a: o.split(ramp(0), ramp(0)), ValueError, "do not fix `b`, given a = 0 (from `w`)"),
    (lambda o, a: o.iota(T="i32"), ValueError, "no argument fixes the extent of `n`; pass `out`"),
    (lambda o, a: o.iota(), TypeError, 'no argument fixes `T`; pass it by name, as in T="i32"'),
    (lambda o, a: o.iota(T="i32", out=a), TypeError, "`out` is f32, and must be i32, since `T` is i32"),
    (lambda o, a: o.quantize_per_token(a, Q="f8e5m2"), ValueError, "`Q` must be one of the strings"),
    (
        lambda o, a: o.rms_norm(a, ramp(4, dtype="f2"), out=a),
        TypeError,
        "`weight` is f16, and must be f32, since `x`",
    ),
    (lambda o, a: o.softmax(ramp(4, dtype="f8")), TypeError, "`x` is f64, and must be f16 or bf16 or f32"),
    (lambda o, a: o.add(*[ramp(4, 4, dtype="f2")] * 2, out=a), TypeError, "`out` is f32, and must be f16"),
    (lambda o, a: o.softmax(a.astype(">f4")), TypeError, "`x` has the dtype >f4"),
    (lambda o, a: o.add(a, 1, out=a), TypeError, "`y` must be a NumPy array or speak DLPack"),
    (lambda o, a: o.add(a, None), TypeError, "`y` is required"),
    (lambda o, a: o.add(a, a, a), TypeError, "pass a result by name, as in out="),
    (lambda o, a: o.add(a, a, x=a), TypeError, "`x` is passed twice"),
    (lambda o, a: o.rms_norm(a, epss=1), TypeError, "unknown argument `epss`; did you mean `eps`?"),
    (lambda o, a: o.declared(a), TypeError, "declared: it is declared without a body, at test.opdsl:"),
]


@pytest.mark.parametrize(("call", "error", "message"), BAD_CALLS, ids=[row[2] for row in BAD_CALLS])
def test_a_bad_call_names_the_argument_and_writes_nothing(ops, call, error, message):
    a = ramp(4, 4)
    with pytest.raises(error, match=re.escape(message)):
        call(ops, a)
    assert_same(a, ramp(4, 4))


def test_self_overlap_is_found_exactly(ops):
    rng = np.random.default_rng(0)
    for _ in range(200):
        shape, strides = tuple(rng.integers(1, 4, 3)), rng.integers(-7, 8, 3)
        out = as_strided(np.zeros(128, np.float32)[64:], shape, strides * 4)
        if len({int(np.dot(index, strides)) for index in np.ndindex(shape)}) == out.size:
            assert_same(ops.pair(ramp(*shape), a=out)[0], ramp(*shape) + 1)
        else:
            with pytest.raises(ValueError, match="share their memory"):
                ops.pair(ramp(*shape), a=out)
