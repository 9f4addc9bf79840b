import pytest

from opdsl.model import body as nodes
from opdsl.model import infer_types
from tests.support.language import accepted, check, refused

PARAMETERS = """
    x: f32[..., d], h: f16[d], wide: f64[d], n: i8[d], long: i64[d], flag: bool[d],
    w: f32[d]?, pairs: f32[(half: 2, d)], table: f32[row, d], rows: i64[token], eps: f32,
"""


def body(statements, results="out: f32[..., d]"):
    return f"op f({PARAMETERS}) -> ({results}) {{\n{statements}\n}}"


def value_of(expression, helpers=""):
    """Its compute type and its axes. The op has an f64 tensor only if the expression reads one."""
    source = body(f"let v = {expression}", results="") + helpers
    op = accepted(source if "wide" in expression else source.replace("wide: f64[d],", "")).ops[0]
    (place,) = (place for place, value in enumerate(op.body.values) if value.name == "v")
    return infer_types(op, next(op.instances()))[place].result, " ".join(op.body.values[place].axes)


@pytest.mark.parametrize(
    ("expression", "dtype"),
    [
        ("h + h", "f32"),
        ("n + n", "i32"),
        ("n + long", "i64"),
        ("long + h", "f32"),
        ("x * wide", "f64"),
        ("flag + flag", "i32"),
        ("-flag", "i32"),
        ("flag & flag", "bool"),
        ("flag << 1", "i32"),
        ("n / n", "f32"),
        ("long // n", "i64"),
        ("n ** 2", "i32"),
        ("sqrt(long)", "f32"),
        ("floor(long)", "i64"),
        ("round(n)", "i32"),
        ("isnan(n)", "bool"),
        ("mean(long, d)", "f32"),
        ("sum(n, d)", "i64"),
        ("prod(flag, d)", "i64"),
        ("amax(n, d)", "i32"),
        ("any(flag, d)", "bool"),
        ("n * 0.5", "f32"),
        ("long + 3000000000", "i64"),
        ("wide + 1e300", "f64"),
        ("n + -2147483648", "i32"),
        ("n / n + wide", "f64"),
        ("x < inf and not flag or true", "bool"),
        ("where(flag, 1, long)", "i64"),
        ("clamp(n, 0, 1.5)", "f32"),
        ("cast(x, i8)", "i32"),
        ("cast(1e300, f64)", "f64"),
        ("cast(x, promote(i64, floating(f64)))", "f64"),
        ("highest(f16)", "f32"),
        ("lowest(u8)", "i32"),
        ("size(d)", "i64"),
        ("index(d)", "i64"),
        ("present(w)", "bool"),
        ("w ?? -1", "f32"),
    ],
)
def test_compute_types(expression, dtype):
    assert value_of(expression)[0] == dtype


@pytest.mark.parametrize(
    ("expression", "axes"),
    [
        ("h * rows", "d token"),
        ("w ?? rows", "d token"),
        ("w ?? w ?? 0", "d"),
        ("pairs[half = 1]", "d"),
        ("(pairs * 2)[half = 0]", "d"),
        ("h[d = 1000]", ""),
        ("table[row = rows]", "d token"),
        ("table[row = index(token) // 128, d = 1]", "token"),
        ("h[d = index(d) + 1]", "d"),
        ("sum(x, d)", "..."),
        ("sum(x, ...)", "d"),
        ("amin(x, (..., d))", ""),
        ("size((half, d)) + size(...)", ""),
        ("index(half)", "half"),
    ],
)
def test_axes(expression, axes):
    assert value_of(expression)[1] == axes


def test_a_literal_stays_one_through_let_and_fn():
    op = accepted("fn same(a) = a\n" + body("let c = same(0.1) out = wide * c + h * c")).ops[0]
    pairs = zip(op.body.values, infer_types(op, next(op.instances())), strict=True)
    assert [typing.result for value, typing in pairs if value.node == nodes.Immediate(0.1)] == ["f64", "f32"]


def test_helpers_take_values_axes_and_dtypes():
    helpers = "fn total(v, axes, T) = cast(sum(v, axes), T) fn first(v, axis) = v[axis = 0]"
    assert value_of("total(first(pairs, half) * x, (..., d), f64)", helpers) == ("f64", "")


def test_a_helper_hides_a_built_in():
    assert value_of("sum(h)", "fn sum(v) = v > 0") == ("bool", "d")


@pytest.mark.parametrize(
    "text",
    [
        body("out = 1"),
        body("y[half = 1] = h  y[half = 0] = h  out = y[half = 0]", "y: f32[half, d], out: f32[d]"),
        body("out = present(y) y = h", "y: f32[d]?, out: f32[d]"),
        body("out = 3000000000 y = x > 0", "out: i64[], y: bool[..., d]"),
        "op f() -> (y: f32[a: 2, b: 2]) { y[a = 0] = 1  y[a = 1, b = 0] = 2  y[b = 1, a = 1] = 3 }",
        "op f(mut x: f32[d]?) { let y = x + 1  x = y }",
        "op f(mut x: f32[half: 2, d]) { x[half = 0] = x[half = 1] - mean(x, (half, d)) }",
        "op f(mut x: i64[d], t: i64[row]) { x = t[row = x] }",
        "op f(inf: f32[], nan: f32) -> (y: f32[]) { y = inf + nan }",
        "op f(mut x: f32[h: 2]) { x[h = 0] = x[h = 1]  x[h = 1] = x[h = 0] }",
        "fn g(x) = x op f(mut x: f32[d]) -> (y: f32[d]) { let old = x  x = 1  y = g(old) }",
        "op f(mut x: f32[d]?) -> (y: bool[]) { x = 1  y = present(x) }",
        "op f() {}",
    ],
)
def test_accepted(text):
    accepted(text)


@pytest.mark.parametrize(
    ("statements", "code", "words"),
    [
        ("out = «tabel»", "unknown-name", "did you mean `table`?"),
        ("out = «cos»", "unknown-name", "`cos(…)`"),
        ("out = «y» let y = x", "unknown-name", "`y`"),
        ("out = «sigmod»(x)", "unknown-function", "did you mean `sigmoid`?"),
        ("out = «pow»(x, 2)", "unknown-function", "write `a ** b`"),
        ("out = «x»(1)", "unknown-function", "`x`"),
        ("out = «sum»(x)", "wrong-arguments", "`sum(x, d)`"),
        ("out = «where»(flag, x)", "wrong-arguments", "takes 3 arguments, and gets 2"),
        ("let «x» = 1 out = x", "duplicate-name", "defined twice"),
        ("let «d» = 1 out = x", "duplicate-name", "defined twice"),
        ("let y = 1 let «y» = 2 out = y", "duplicate-name", "defined twice"),
        ("let «out» = x", "duplicate-name", "`out = …`"),
        ("«x» = 1", "not-writable", "`mut x`"),
        ("«ouy» = x", "not-writable", "did you mean `out`?"),
        ("«y» = x out = y", "not-writable", "`let y = …`"),
        ("out = x «out» = x", "written-twice", "`let`"),
        ("out = «out» + 1", "read-before-write", "write `out` first"),
        ("out = «x * rows»", "extra-axis", "sum(…, token)"),
        ("out = «table * rows»", "extra-axis", "sum(…, (row, token))"),
        ("out = x * «w»", "bare-optional", "(w ?? 0)"),
        ("let y = «w» + 1 out = y", "bare-optional", "(w ?? 0)"),
        ("let y = «w» + 1 out = x", "bare-optional", "(w ?? 0)"),
        ("out = «x» ?? 1", "not-optional", "optional tensor"),
        ("out = present(«x»)", "not-optional", "optional tensor"),
        ("out = pairs[half = «2»]", "out-of-range", "of extent 2"),
        ("out = pairs[half = «-1»]", "out-of-range", "of extent 2"),
        ("out = pairs[half = «0.0»]", "needs-integer", "subscript"),
        ("out = table[row = «h»]", "needs-integer", "cast(…, i64)"),
        ("let y = table[row = «h»] out = x", "needs-integer", "cast(…, i64)"),
        ("out = pairs[«hlaf» = 0]", "unknown-name", "did you mean `half`?"),
        ("out = pairs[half = 0, «half» = 1]", "duplicate-name", "twice"),
        ("out = x[«half» = 0]", "missing-axis", "it has (..., d)"),
        ("out = x[«eps» = 0]", "not-an-axis", "`eps`"),
        ("out = sum(h, «...»)", "missing-axis", "it has d"),
        ("out = sum(x, «0»)", "not-an-axis", "by their names"),
        ("out = sum(x, (d, «d»))", "duplicate-name", "twice"),
        ("out = index(«...»)", "not-an-axis", "one named axis"),
        ("out = x / «d»", "not-a-value", "size(d)"),
        ("out = max(x, «d»)", "not-a-value", "`amax`"),
        ("out = «f32»", "not-a-value", "a dtype"),
        ('out = «"1"»', "not-a-value", "strings"),
        ("out = cast(x, «x»)", "bad-type", "not a dtype"),
        ("out = cast(x, «c64»)", "declaration-only", "c64"),
        ("out = «cast(x, promote(f8e5m2, f16))»", "no-promotion", "f8e5m2 and f16"),
        ("out = where(«x», 1, 2)", "needs-bool", "!= 0"),
        ("out = flag and «n»", "needs-bool", "i32"),
        ("out = not «1»", "needs-bool", "i32"),
        ("out = all(«n», d)", "needs-bool", "i32"),
        ("out = x «&» 1", "needs-integer", "f32"),
        ("out = n «<<» 1.0", "needs-integer", "f64"),
        ("out = n + «3000000000»", "out-of-range", "cast(…, i64)"),
        ("out = x * «1e39»", "out-of-range", "cast(…, f64)"),
        ("out = x + «1e-50»", "out-of-range", "f32"),
    ],
)
def test_faults_of_statements(statements, code, words):
    refused(body(statements), code, words)


@pytest.mark.parametrize(
    ("marked", "code", "words"),
    [
        ("op f() -> («y»: f32[]) {}", "unwritten", "`y` is never written"),
        ("op f(mut «x»: f32[]) {}", "unwritten", "`mut`"),
        ("op f() -> («y»: f32[a: 3]) { y[a = 0] = 1 y[a = 2] = 1 }", "unwritten", "`y[a = 1]`"),
        (
            "op f() -> (y: f32[a: 2, b: 2]) { y[a = 0] = 1 «y»[b = 1] = 1 }",
            "written-twice",
            "y[a = 0, b = 1]",
        ),
        (
            "op f() -> (y: f32[a: 2]) { y[a = 0] = 1 y[a = 1] = «y»[a = 0] }",
            "read-before-write",
            "`y[a = 1]`",
        ),
        ("op f() -> (y: f32[]?, z: f32[]) { y = 1 z = «y» }", "bare-optional", "may be absent"),
        (
            "op f<T: f32 | i8>(x: f32[]) -> (y: T[]) { «y = x» }",
            "needs-cast",
            "(when T = i8); round it with `cast(…, T)`",
        ),
        ("op f(x: f32[d]) -> (y: i64[]) { y = size(«...») }", "missing-axis", "no tensor"),
        ("op f(mut x: f32[d], mut r: f32[d]) { r = x + r  x = «r» * 2 }", "read-after-write", "`let`"),
        ("op f(mut x: f32[d]) -> (y: f32[]) { x = 1  y = sum(«x», d) }", "read-after-write", "`x`"),
        ("op f(mut x: f32[h: 2]) { x[h = 0] = 1  let a = «x»  x[h = 1] = 1 }", "read-after-write", "`x`"),
        ("op f(mut x: f32[]?) -> (y: f32[]) { x = 1  y = «x» ?? 0 }", "read-after-write", "`x`"),
        ("op f(mut i: i32[], t: f32[n]) -> (y: f32[]) { i = 1  y = t[n = «i»] }", "read-after-write", "`i`"),
        ("fn g(v) = v op f(mut x: f32[]) -> (y: f32[]) { x = 1  y = g(«x») }", "read-after-write", "`x`"),
        ("fn g(v) = sum(v, «d»)", "unknown-name", "sees only its arguments"),
        ("fn g(v, «v») = v", "duplicate-name", "twice"),
        ("fn g(v) = «nope»(v)", "unknown-function", "`nope`"),
        ("fn g(v) = «exp»(v, v)", "wrong-arguments", "takes 1 argument"),
        ("fn g(v) = «[v]»", "not-a-value", "lists"),
        ("fn g(v) = v fn «g»(v) = v", "duplicate-name", "twice"),
        (
            "fn «g»(v) = h(v) fn h(v) = g(v) op f() -> (y: f32[]) { y = h(1) }",
            "recursion",
            "`g` calls `h` calls `g`",
        ),
        ("fn «exp»(v) = exp(v)", "recursion", "hides the built-in"),
        ("fn g(v) = v op f() -> (y: f32[]) { y = «g»() }", "wrong-arguments", "gets 0"),
        (
            "fn g(v, a) = sum(v, «a»)\nop f(x: f32[d]) -> (y: f32[]) { y = g(1, d) }",
            "missing-axis",
            "call at main.opdsl:2:37",
        ),
    ],
)
def test_faults_of_ops_and_helpers(marked, code, words):
    refused(marked, code, words)


@pytest.mark.parametrize(
    ("statements", "read_elsewhere"),
    [
        ("y = x + sum(x, d)  z = 0", ()),
        ("y = x[d = index(d) + 1]  z = 0", ("x",)),
        ("y = x * 2  z = y[d = 0]", ("x",)),
    ],
)
def test_an_input_that_is_read_elsewhere_cannot_be_a_result_too(statements, read_elsewhere):
    op = accepted(f"op f(x: f32[d]) -> (y: f32[d], z: f32[d]) {{ {statements} }}").ops[0]
    assert op.body.read_elsewhere == read_elsewhere


def test_every_type_error_of_an_op_is_reported_once():
    _, diagnostics = check("""op f<T: f16 | f64 | i8>(x: T[d]) -> (a: i32[d], b: bool[d], c: i8[d]) {
        let bad = x & 1
        a = bad | 2
        b = not x
        c = x
    }""")
    assert [(each.span.line, each.code) for each in diagnostics] == [
        (2, "needs-integer"),
        (4, "needs-bool"),
        (5, "needs-cast"),
    ]
