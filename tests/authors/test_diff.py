import json

import pytest

from tests.support.cli import opdsl
from tests.support.language import EXAMPLES


@pytest.fixture
def diff(tmp_path):
    def run(old, new):
        (tmp_path / "old.opdsl").write_text(old)
        (tmp_path / "new.opdsl").write_text(new)
        status, out, _ = opdsl("diff", tmp_path / "old.opdsl", tmp_path / "new.opdsl", "--format", "json")
        return status, json.loads(out)

    return run


@pytest.mark.parametrize("path", EXAMPLES, ids=lambda path: path.name)
def test_a_file_does_not_break_itself(path):
    assert opdsl("diff", path, path) == (0, "", "")


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("op f()", "op g() ## Doc.\nop f() {}"),
        ("op f<T: f16>(x: T[d]) -> (y: T[d])", "op f<U: f32 | f16>(x: U[n]) -> (y: U[n])"),
        ("op f(x: f32[d], a: f32) -> (y: f32[d])", "op f<T: f16 | f32>(x: T[d], a: T) -> (y: T[d])"),
        (
            "op f<T: i8 | f32>(x: T[], y: T[]) -> (z: T[])",
            "op f<A: i8 | f32, B: i8 | f32>(x: A[], y: B[]) -> (z: promote(A, B)[])",
        ),
        ("op f(x: f32[]) -> (q: i8[])", "op f<Q: i8 | u8 = i8>(x: f32[]) -> (q: Q[])"),
        ("op f<Q: i8>() -> (q: Q[])", "op f<Q: i8 | u8 = i8>() -> (q: Q[])"),
        ("op f(w: f32[]?)", "op f<W: f16 | f32>(w: W[]?)"),
        ("op f(x: f32[d])", "op f(x: f32[d], w: f32[d]?, eps: f32 = 1)"),
        ("op f(x: f32[d], a: f32)", "op f(x: f32[d]?, a: f32 = 0)"),
        ("op f(a: f32 = 1, b: f32 = nan)", "op f(a: f32 = 1.0, b: f32 = nan)"),
        ("op f(x: f32[d]) -> (y: f32[d])", "op f(x: f32[..., d]) -> (y: f32[..., d])"),
        ("op f(x: f32[d])", "op f(x: f32[*])"),
        (
            "op f(y: f32[e: (size(a) + 1) * n // 2], x: f32[a], n: i32)",
            "op f(y: f32[k: (n + n * size(b)) // 2], x: f32[b], n: i32)",
        ),
        (
            '@paddle(name = "g") op f(x: f32[]) -> (y: f32[]) { y = x }',
            '@paddle(name = "g") op f(x: f32[]) -> (y: f32[]) { let same = x\n y = same }',
        ),
    ],
)
def test_compatible(diff, old, new):
    assert diff(old, new) == (0, [])


@pytest.mark.parametrize(
    ("old", "new", "messages"),
    [
        ("op f() op g()", "op g()", ["`f` is removed"]),
        ("op f<T: f16 | f32>(x: T[], y: T[])", "op f<T: f32>(x: T[], y: T[])", ["`x` no longer takes f16"]),
        (
            "op f(x: f32[a, b]) -> (y: f32[e: size(a) // 2])",
            "op f(x: f32[b, a]) -> (y: f32[e: size(a) // 2])",
            ["shape of `y`"],
        ),
        ("op f(x: f32[...]) -> (y: f32[...])", "op f(x: f32[...]) -> (y: like(x))", ["now like `x`"]),
        (
            "op f(x: f32[d]) -> (y: f32[d]) { y = x }",
            "op f(x: f32[d]) -> (y: f32[d]) { y += x }",
            ["`x` can no longer be passed as `y`"],
        ),
        ("op f(a: i32)", "op f(a: i64)", ["`a` no longer takes i32"]),
        (
            "op f<A: i8 | u8, B: i8 | u8>(x: A[], y: B[])",
            "op f<T: i8 | u8>(x: T[], y: T[])",
            ["(x: i8, y: u8) together"],
        ),
        (
            "op f<T: f32 | i8>(x: T[]) -> (y: T[])",
            "op f<T: f32 | i8>(x: T[]) -> (y: floating(T)[])",
            ["`y` changes from i8 to f32 for (x: i8)"],
        ),
        ("op f<Q: i8 | u8>() -> (q: Q[])", "op f<Q: i8>() -> (q: Q[])", ["`Q` no longer takes u8"]),
        (
            "op f<Q: i8 | u8 = i8>() -> (q: Q[])",
            "op f<Q: i8 | u8 = u8>() -> (q: Q[])",
            ["changes from i8 to u8"],
        ),
        (
            "op f<Q: i8>() -> (q: Q[])",
            "op f<R: i8>() -> (q: R[])",
            ["`Q` can no longer be passed"],
        ),
        ("op f(a: f32 = 0)", "op f(a: f32 = -0.0)", ["changes from 0 to -0.0"]),
        ("op f<Q: i8>() -> (q: Q[])", "op f<Q: i8 | u8>() -> (q: Q[])", ["changes from i8 to none"]),
        ("op f<Q: i8>() -> (q: Q[])", "op f<Q: i8 | u8 = u8>() -> (q: Q[])", ["changes from i8 to u8"]),
        ("op f() -> (q: i8[])", "op f<Q: i8 | u8>() -> (q: Q[])", ["`Q` must now be passed"]),
        (
            "op f<W: f16 | f32 = f32>(w: W[]?) -> (y: W[])",
            "op f<W: f16 | f32 = f16>(w: W[]?) -> (y: W[])",
            ["changes from f32 to f16"],
        ),
        (
            "op f<W: f16 | f32 = f32>(w: W[]?)",
            "op f<W: f16 | f32 = f16>(w: W[]?)",
            ["changes from f32 to f16"],
        ),
        ("op f(w: f32[]?) -> (y: f32[])", "op f<W: f16 | f32>(w: W[]?) -> (y: W[])", ["must now be passed"]),
        (
            "op f(w: f32[]?) -> (y: f32[])",
            "op f<W: f16 | f32 = f16>(w: W[]?) -> (y: W[])",
            ["`y` changes from f32 to f16"],
        ),
        ("op f() -> (q: i8[])", "op f<Q: i8 | u8 = u8>() -> (q: Q[])", ["`q` changes from i8 to u8"]),
        ("op f(a: f32, b: f32)", "op f(a: f32, c: f32 = 0, b: f32)", ["`c` is inserted before `b`"]),
        ("op f(a: f32)", "op f(a: f32, b: f32)", ["`b` is added without a default"]),
        ("op f(a: f32, b: f32)", "op f(c: f32, b: f32)", ["`a` is renamed to `c`"]),
        ("op f(a: f32, b: f32)", "op f(b: f32)", ["`a` is removed"]),
        ("op f(a: f32, b: f32)", "op f(b: f32, a: f32)", ["`b` has moved", "`a` has moved"]),
        ("op f(a: f32 = 1e-6)", "op f(a: f32 = 1e-5)", ["from 1e-06 to 1e-05"]),
        ("op f(a: f32 = 0)", "op f(a: f32)", ["no longer has a default"]),
        ("op f(a: f32)", "op f(a: f32[])", ["from `f32` to `f32[]`"]),
        ("op f(a: scalar)", "op f(a: int_array)", ["from `scalar` to `int_array`"]),
        ("op f(x: f32[])", "op f(mut x: f32[])", ["is now `mut`"]),
        ("op f(mut x: f32[])", "op f(x: f32[])", ["is no longer `mut`"]),
        ("op f(x: f32[]?)", "op f(x: f32[])", ["no longer optional"]),
        ("op f() -> (y: f32[])", "op f() -> (y: f32[]?)", ["only when it is passed"]),
        ("op f() -> (y: f32[])", "op f() -> (y: f32[], z: f32[])", ["the result `z` is added"]),
        ("op f() -> (y: f32[])", "op f() -> (out: f32[])", ["the result `y` is renamed to `out`"]),
        ("op f(x: f32[*]) -> (y: f32[*])", "op f(x: f32[*]) -> (y: f32[*] inplace(x))", ["`inplace` mark"]),
        (
            "op f(x: f32[m, n]) -> (y: f32[m])",
            "op f(x: f32[m, n]) -> (y: f32[n])",
            ["`y` changes from [m] to [n]"],
        ),
        ("op f(x: f32[..., d])", "op f(x: f32[d])", ["from [..., d] to [d]"]),
        ("op f(x: f32[n: 2])", "op f(x: f32[n: 3])", ["from [n] (n: 2) to [n] (n: 3)"]),
        ("op f(x: f32[(h: 2, d)])", "op f(x: f32[(d, h: 2)])", ["the shape of `x`"]),
        ("op f(x: f32[*])", "op f(x: f32[d])", ["from [*] to [d]"]),
        ("op f() {}", "op f()", ["its body is removed"]),
        (
            "op f(x: f32[d]) -> (y: f32[d]) { y = x }",
            "op f(x: f32[d]) -> (y: f32[d]) { y = x[d = 0] }",
            ["`x` can no longer be passed as `y`"],
        ),
    ],
)
def test_breaking(diff, old, new, messages):
    status, found = diff(old, new)
    assert (status, {each["code"] for each in found}) == (1, {"breaking-change"})
    for each, message in zip(found, messages, strict=True):
        assert message in each["message"]


def test_a_change_is_located_in_the_file_that_shows_it(diff):
    _, found = diff("op gone()\nop f(a: f32 = 1)", "\n\nop f(a: f32 = 2)")
    assert [(each["file"][-9:], each["line"], each["column"]) for each in found] == [
        ("old.opdsl", 1, 4),
        ("new.opdsl", 3, 6),
    ]


def test_a_changed_annotation_is_a_warning(diff):
    status, (found,) = diff('@paddle(name = "a") op f()', '@paddle(name = "b") op f()')
    assert (status, found["severity"], found["code"]) == (0, "warning", "changed-annotation")


def test_a_faulty_file_is_reported_and_not_compared(diff):
    status, (found,) = diff("op f() op g()", "op f(")
    assert (status, found["code"]) == (1, "syntax")
