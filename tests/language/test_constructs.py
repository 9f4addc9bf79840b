"""What the checker says about extents, scatters, selections, scans, bits and `like`."""

import pytest

from opdsl.model import infer_types, spell_extent, spell_signature
from tests.support.language import accepted, refused

SIGNATURE = "op f(x: f32[t, d], p: i32[t], w: i32[t]?, n: i32, s: f32) -> (y: f32[t, d])"


@pytest.mark.parametrize(
    ("body", "code", "words"),
    [
        ("let i = axis(«0») y = x", "bad-extent", "positive"),
        ("let i = axis(«s») y = x", "bad-extent", "`s`"),
        ("let i = axis(«d») y = x", "bad-extent", "size(d)"),
        ("let i = axis(size(d) «/» 2) y = x", "bad-extent", "`//`"),
        ("let i = axis(1 + «p») y = x", "bad-extent", "`p`"),
        ("let i = axis(3 «**» n) y = x", "bad-extent", "constant"),
        ("let i = axis(2) y = «x + index(i)»", "extra-axis", "sum(…, i)"),
        ("let i = axis(2) y = x + (index(i))[i = «2»]", "out-of-range", "extent 2"),
        ("y = x + size(«axis(2)»)", "needs-let", "let i = axis(3)"),
        ("y = «zeros(f32, d)»", "needs-let", "let z = zeros"),
        ("let z = zeros(«f4e2m1fn», d) z += 1 y = z", "bad-type", "from_bits"),
        ("let z = x «z» += 1 y = z", "not-writable", "zeros"),
        ("let z = zeros(f32, d) y = «z» z += 1", "read-before-write", "last write"),
        ("y[t = p] += 1 y[t = p] = «y» * 2", "read-before-write", "last write"),
        ("y = x y += 1 «y» = 2", "written-twice", "`y`"),
        ("y[t = «s»] = 1", "needs-integer", "cast"),
        ("y[t = «-1»] = 1", "out-of-range", "size(t) - 1"),
        ("y[t = «w»] = 1", "bare-optional", "??"),
        ("y[t = n] += «x»", "extra-axis", "sum(…, t)"),
        ("let z = zeros(i32, d) «z += s» y = z", "needs-cast", "cast"),
        ("let z = zeros(bool, d) «z += 1» y = z", "bad-type", "= true"),
        ("y = «argmax»(x)", "wrong-arguments", "argmax(x, d)"),
        ("y = x[d = argtopk(x, d, «2»)]", "not-an-axis", "axis(2)"),
        ("y = x[d = argtopk(x, d, «t»)]", "extra-axis", "already"),
        ("y = cutoff(x, 1, d, «x»)", "extra-axis", "total"),
        ("y = «cutoff»(x, d, 3)", "wrong-arguments", "weights"),
        ("y = cumsum(x, «(t, d)»)", "not-an-axis", "axis(size((t, d)))"),
        ("y = index(«(t, d)»)", "not-an-axis", "index(t) * size(d) + index(d)"),
        ("let z = zeros(f32, (d, «4»)) y = x", "not-an-axis", "axis(4)"),
        ("y[t = p] «-»= 1", "syntax", "+= -"),
        ("y = linear_scan(s, p, «d»)", "missing-axis", "`d`"),
        ("y = from_bits(«x», f32)", "needs-integer", "from_bits"),
        ("y = cast(x, «f8e8m0fnu»)", "bad-type", ">> 23"),
        ("y = «uniform(n, s)»", "needs-integer", "uniform"),
        ("y = «uniform(1 << 63, 0)»", "out-of-range", "i64"),
        ("y = «topk»(x, 2)", "unknown-function", "argtopk"),
    ],
)
def test_faults_of_bodies(body, code, words):
    refused(f"{SIGNATURE} {{ {body} }}", code, words)


@pytest.mark.parametrize(
    ("signature", "code", "words"),
    [
        ("(x: f32[a: «size(b)», b: size(a) + 1])", "bad-extent", "`a` needs `b` needs `a`"),
        ("(x: f32[a, b: «a» * 2])", "not-a-value", "size(a)"),
        ("(x: f32[a, b: 1 + «x»])", "bad-extent", "`x`"),
        ("(x: f32[*], k: list(i32), y: f32[b: 2 * «k»])", "bad-extent", "`k`"),
        ("(x: f32[a, b: size(a)], y: f32[b: «size(a) + 1»])", "bad-extent", "size(a) before"),
        ("(n: i32, x: f32[a: «where(n, 1, 2)»])", "bad-extent", "comparison"),
        ("(x: f32[a: «2 - 3»])", "bad-extent", "positive"),
        ("(x: f32[(«a», b: size(a))]) {}", "unknown-extent", "`a`"),
        ("(x: «f4e2m1fn»[d])", "bad-type", "u8"),
        ("(x: f32[d], y: «like(x)»)", "bad-type", "result"),
        ("(x: f32[d], s: f32) -> (y: like(«s»))", "bad-type", "tensor parameter"),
        ("(x: f32[d]) -> («y: like(x)?»)", "bad-type", "leave out"),
        ("(x: f32[d]) -> (y: like(x), z: f32[d]) { y = x z = «y» }", "not-readable", "let"),
        ("(«s: scalar?») {}", "declaration-only", "optional"),
        ("(x: i32[d], s: scalar = «0.5») {}", "bad-default", "i64"),
    ],
)
def test_faults_of_signatures(signature, code, words):
    refused(f"op f{signature}", code, words)


@pytest.mark.parametrize(
    ("extent", "spelled"),
    [
        ("2 * 3", "6"),
        ("(n)", "n"),
        ("size(a) >> n - 1", "size(a) // (2 ** (n - 1))"),
        ("size(late)", "size(late)"),
        ("ceil_div(size((a, late)), n)", "(size((a, late)) + n - 1) // n"),
        ("n - (size(a) - 1) * max(n, 2)", "n - (size(a) - 1) * max(n, 2)"),
        ("n - (n - size(a) % (n * 2))", "n - (n - size(a) % (n * 2))"),
    ],
)
def test_an_extent_is_reduced_to_a_formula(extent, spelled):
    (op,) = accepted(
        f"fn ceil_div(a, b) = (a + b - 1) // b op f(x: f32[e: {extent}, a, late], n: i32) {{}}"
    ).ops
    assert spell_extent(op.axes[0].extent) == spelled


def test_an_extent_that_doubles_with_each_let_is_refused_quickly():
    lets = " ".join(f"let a{step + 1} = a{step} + a{step}" for step in range(60))
    refused(f"op f(a0: i32) {{ {lets} let i = axis(«a60») }}", "limit", "extent")


@pytest.mark.parametrize(
    ("value", "result", "operands"),
    [
        ("argmax(h, d)", "i64", ["f32"]),
        ("cumsum(b, d)", "i64", ["i64"]),
        ("cummax(b, d)", "i32", ["i32"]),
        ("linear_scan(0.5, b, d)", "f32", ["f32", "f32"]),
        ("cutoff(b, h, d, 1)", "i32", ["i32", "f32", "f32"]),
        ("cutoff(h, 1, d, 20)", "f32", ["f32", "i64", "i64"]),
        ("to_bits(h, f16)", "i32", ["f32"]),
        ("to_bits(b, i64)", "i64", ["i32"]),
        ("from_bits(b, f64)", "f64", ["i64"]),
        ("uniform(b, 1 << 40)", "f32", ["i64", "i64"]),
        ("(h > 0)[d = b]", "bool", ["bool", "i64"]),
    ],
)
def test_types(value, result, operands):
    (op,) = accepted(f"op f(h: f16[d], b: u8[d]) {{ let v = {value} }}").ops
    typing = infer_types(op, next(op.instances()))[-1]
    assert (typing.result, list(typing.operands)) == (result, operands)


@pytest.mark.parametrize(
    ("body", "is_elsewhere"),
    [
        ("x = cumsum(x, d) + argmax(x, d)", False),
        ("x += 1", False),
        ("x = (x + 1)[d = p]", True),
        ("x = (sum(x, d) + p)[d = p]", False),
        ("x = x[d = 0]", True),
        ("x[d = p] = x", True),
    ],
)
def test_reads_that_could_race_are_noted(body, is_elsewhere):
    (op,) = accepted(f"op f(mut x: f32[d], p: i32[d]) {{ {body} }}").ops
    assert ("x" in op.body.read_elsewhere) == is_elsewhere


def test_new_words_are_not_reserved():
    accepted(
        "type f4e2m1fn = u8 fn axis(v) = v fn zeros(like) = like * 0 "
        "op f(argmax: f4e2m1fn[d]) -> (y: f32[d]) "
        "{ let a = axis(argmax) let z = zeros(a) y = cast(z, f4e2m1fn) }"
    )


@pytest.mark.parametrize(
    ("members", "declared", "dtypes"),
    [
        ("f16 | i32 | f64", "scalar", ["f32", "f32", "f64"]),
        ("u8 | i32", "scalar", ["i64", "i64"]),
        ("f8e5m2 | f64", "scalar", ["f64", "f64"]),
        ("f16", "scalar(i32)", ["i32"]),
    ],
)
def test_a_body_beside_a_frameworks_scalar_and_marks(members, declared, dtypes):
    results = "y: T[...] inplace(x), z: T[...] view(x) intermediate"
    signature = f"op f<T: {members}>(x: T[...], by: {declared} = 2) -> ({results})"
    (op,) = accepted(f"{signature} {{ y = cast(x * by, T) z = x }}").ops
    assert [instance.resolve(op.attributes[0].element) for instance in op.instances()] == dtypes
    assert spell_signature(op) == signature
