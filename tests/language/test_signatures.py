import math

import pytest

from opdsl import load
from opdsl.model import DType, Record, Verbatim, spell_signature
from tests.support.language import EXAMPLES, accepted, refused


@pytest.mark.parametrize("path", EXAMPLES, ids=lambda path: path.name)
def test_a_spelled_signature_reads_back_the_same(path):
    for op in load(path).ops:
        (again,) = accepted(spell_signature(op)).ops
        assert again.axes == tuple(axis for axis in op.axes if not axis.is_local)
        assert spell_signature(again) == spell_signature(op)
        assert [each.type for each in again.tensors] == [each.type for each in op.tensors]


@pytest.mark.parametrize(
    "text",
    [
        "op f()",
        "op f(a: f32 = 1e-06, x: f32[], b: bool = true, c: i64 = -3)",
        "op f<T: f16 | f32, Q: i8 | u8 = u8>(x: T[..., d], alpha: T = 1) -> (q: Q[..., d])",
        "op f<A: u8 | i8, B: f16>(a: A[m, n], b: B[n, 1]) -> (out: floating(promote(A, B))[m])",
        "op f(mut x: f32[..., (half: 2, d)]?, y: f32[i: size], size: i32) -> (out: f32[d]?)",
        "op f(a: any[*], b: undefined[*], c: str[*], d: list(any[*])?, e: c128[*], g: u64[n])",
        'op f(a: str = "x, \\"{y}\\"\\n", b: list(i32) = [1, 1], c: list(list(bool)) = [[], [false]])',
        "op f(a: scalar = 1.0, b: scalar(i64) = 0, c: int_array = [])",
        'op f(a: dtype = f32, b: place, c: layout = "NCHW")',
        'op f(a: f32 = -inf, b: f64 = nan, c: f32 = verbatim("1.0f/3"))',
        'op f(x: any[*]) -> (a: any[*]? inplace(x) view(x), b: list(any[*]) intermediate size("x.size()"))',
    ],
)
def test_declarations_are_spelled_as_they_were_written(text):
    assert spell_signature(accepted(text).ops[0]) == text


def test_sets_hold_sets_and_items_come_in_any_order():
    op = accepted("op f<T: B | f16 | i8>(x: T[]) type B = A | f32 type A = f16 | bf16").ops[0]
    assert op.type_parameters[0].dtypes == ("f16", "bf16", "f32", "i8")


def test_annotations_hold_any_constant():
    op = accepted('@a(n = -1, s = "f32", t = f32, r = {k = [inf], "a b" = verbatim("x")}) op f()').ops[0]
    record = Record((("k", (math.inf,)), ("a b", Verbatim("x"))))
    assert op.annotation("a") == {"n": -1, "s": "f32", "t": "f32", "r": record}
    assert [type(entry.value) for entry in op.annotations[0].entries[1:3]] == [str, DType]


@pytest.mark.parametrize(
    "signature",
    [
        "(x: f32[(a, b)], y: f32[(b, c)], z: f32[c]) -> (out: f32[])",
        "(x: f32[(a, b: n)], n: i64) -> (out: f32[])",
        "(x: f32[d]) -> (out: f32[m, d])",
        "<N: i32 | i64>(x: f32[a: n], n: N) -> (out: f32[])",
    ],
)
def test_extents_come_from_constants_attributes_and_passed_tensors(signature):
    accepted(f"op f{signature} {{ out = 0 }}")


@pytest.mark.parametrize(
    ("marked", "code", "words"),
    [
        ("op f(x: «bfloat16»[d])", "unknown-type", "write `bf16`"),
        ("op f(x: «f33»[d])", "unknown-type", "did you mean `f32`?"),
        ("type Float = f32 op f<T: «Flaot»>()", "unknown-type", "did you mean `Float`?"),
        ("op f(x: «promot»(f32, f16)[d])", "unknown-type", "did you mean `promote`?"),
        ("type F = f16 | f32 op f(x: «F»[d])", "bad-type", "`<T: F>`"),
        ("op f(x: «scalar»[d])", "bad-type", "expected a dtype"),
        ("op f(x: scalar(«list(f32)»))", "bad-type", "takes a dtype"),
        ("op f(x: «promote»(f32)[d])", "wrong-arguments", "takes 2 arguments, and gets 1"),
        ("op f(x: «list»(f32, f32))", "wrong-arguments", "takes 1 argument,"),
        ("op f(«mut a: f32»)", "bad-type", "only a tensor"),
        ("op f() -> (a: «f32»)", "bad-type", "`f32[]`"),
        ("op f() -> («mut a: f32[]»)", "bad-type", "`mut` parameter"),
        ("type A = B | f32 type B = «A»", "recursion", "contains itself"),
        ("type «f32» = f16", "duplicate-name", "built-in"),
        ("op f<«f32»: f16>()", "duplicate-name", "built-in"),
        ("type A = f16 type «A» = f32", "duplicate-name", "main.opdsl:1:6"),
        ("op f() op «f»()", "duplicate-name", "main.opdsl:1:4"),
        ("op f(x: f32, «x»: f32)", "duplicate-name", "defined twice"),
        ("op f<T: f32>(«T»: f32)", "duplicate-name", "defined twice"),
        ("op f(x: f32[]) -> («x»: f32[])", "duplicate-name", "defined twice"),
        ("op f(x: f32[d], «d»: i32)", "duplicate-name", "defined twice"),
        ("@a @«a» op f()", "duplicate-name", "defined twice"),
        ("@a(k = 1, «k» = 2) op f()", "duplicate-name", "defined twice"),
        ("@a(k = «subtract») op f()", "not-constant", '"subtract"'),
        ("op f(a: bool = «True»)", "not-constant", "did you mean `true`?"),
        ("op f(a: f32 = «sqrt(3)»)", "not-constant", "verbatim"),
        ("op f(a: i32 = «1.5»)", "bad-default", "`i32`"),
        ("op f(a: u8 = «-1»)", "bad-default", "`u8`"),
        ("op f(a: bool = «1»)", "bad-default", "`bool`"),
        ("op f(a: f32 = «true»)", "bad-default", "`f32`"),
        ("op f(a: list(i32) = «[1, []]»)", "bad-default", "`list(i32)`"),
        ("op f<T: f32 | f16>(a: T = «1e6»)", "bad-default", "when T = f16"),
        ("op f<T: f32 | f16 = «i8»>()", "bad-default", "one of f32, f16"),
        ("op f(x: f32[] = «0»)", "bad-default", "`?`"),
        ("op f() -> (x: f32[] = «0»)", "bad-default", "a result"),
        ("op f(x: f32[d, «d»])", "bad-shape", "twice"),
        ("op f(x: f32[d, «...»])", "bad-shape", "leading"),
        ("op f(x: f32[d, «*»])", "bad-shape", "stands alone"),
        ("op f(x: f32[«3»])", "bad-shape", "`n: 3`"),
        ("op f(x: f32[a, b, c, d, e, g, h, i, «j»])", "bad-shape", "at most 8"),
        ("op f(x: f32[n: «0»])", "bad-extent", "positive"),
        ("op f(x: f32[n: «1.0»])", "bad-extent", "integer"),
        ("op f(x: f32[n: 2], y: f32[n: «3»])", "bad-extent", "one name means one extent"),
        ("op f(x: f32[n: «eps»], eps: f32)", "bad-extent", "integer attribute"),
        ("op f(x: f32[n: «szie»], size: i32)", "bad-extent", "did you mean `size`?"),
        ("op f(x: f32[(«a», b)]) -> (out: f32[]) { out = 0 }", "unknown-extent", "`a: 2`"),
        ("op f<T: f32 | f8e5m2>(x: «promote(T, f32)[]»)", "no-promotion", "when T = f8e5m2"),
        ("op f(x: «f32[*]») {}", "declaration-only", "`[*]`"),
        ("op f(x: «c64[d]») {}", "declaration-only", "c64"),
        ("op f<T: f32 | «u32»>() {}", "declaration-only", "u32"),
        ("op f(x: «list(i32)») {}", "declaration-only", "list(i32)"),
        ("op f(x: «str») {}", "declaration-only", "str"),
        ("op f(«x: f32?») {}", "declaration-only", "optional scalar"),
        ('op f(x: f32 = «verbatim("1")») {}', "declaration-only", "verbatim"),
        ('op f() -> (y: f32[] «size("1")») { y = 0 }', "declaration-only", "mark"),
        ("op f(x: f32[] «intermediate»)", "bad-mark", "only results"),
        ("op f(x: f32[]) -> (y: f32[] «inplcae(x)»)", "bad-mark", "did you mean `inplace`?"),
        ("op f(x: f32[]) -> (y: f32[] «size(1)»)", "bad-mark", 'size("'),
        ("op f(xs: f32[]) -> (y: f32[] view(«x»))", "unknown-name", "did you mean `xs`?"),
    ],
)
def test_faults(marked, code, words):
    refused(marked, code, words)


@pytest.mark.parametrize(
    "pattern", ["op f(a: f32 = {})", "@b(k = [{}]) op f()", "op f() -> (out: f32[]) {{ out = {} }}"]
)
def test_ops_are_equal_only_if_their_constants_are_the_same(pattern):
    first, second = ([accepted(pattern.format(n)).ops for n in ("nan", "0", "0.0", "-0.0")] for _ in range(2))
    assert first == second
    assert len({*first, *second}) == len(first)
