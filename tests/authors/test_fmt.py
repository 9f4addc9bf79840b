import pytest

from opdsl.diagnostics import Source
from opdsl.formatting import format_source
from tests.support.cli import contents, opdsl, stamps
from tests.support.front_end_properties import assert_formats_faithfully
from tests.support.language import EXAMPLES

UNTIDY, TIDY = "op f( x:f32[d] )", "op f(x: f32[d])\n"
LONG = "a" * 40


def formatted(text):
    assert_formats_faithfully(text)
    return format_source(Source("main.opdsl", text))


@pytest.mark.parametrize("path", EXAMPLES, ids=lambda path: path.name)
def test_the_examples_are_in_the_style(path):
    assert formatted(path.read_text(encoding="utf-8")) == path.read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("fn f(a,b)=- -a**-b+(not(a))", "fn f(a, b) = --a ** -b + (not (a))"),
        ("fn f(a)=sum(a,(a,))*0x1F*1_0.e-3", "fn f(a) = sum(a, (a,)) * 0x1F * 1_0.e-3"),
        (
            'import"a";type A=f16|f32;\n\n\n\nfn f()=1;op g(){}',
            'import "a"\ntype A = f16 | f32\n\nfn f() = 1\n\nop g() {}',
        ),
        (
            "op f(){\n\nlet a=1;let b=2\n\n\nc=a\n\n}",
            "op f() {\n    let a = 1\n    let b = 2\n\n    c = a\n}",
        ),
        ("op f(a:f32,)", "op f(\n    a: f32,\n)"),
        ("op f(\na:f32,\nb:f32\n)", "op f(a: f32, b: f32)"),
        ("op f(a:f32 ## Plain.\n,b:f32)", "op f(\n    a: f32,  ## Plain.\n    b: f32,\n)"),
        (
            "op f()->(y:f32[e:(n-1)//2]){y[e=p]+=1}",
            "op f() -> (y: f32[e: (n - 1) // 2]) {\n    y[e = p] += 1\n}",
        ),
        ("# Alone.", "# Alone."),
    ],
)
def test_style(text, expected):
    assert formatted(text) == expected + "\n"


def test_a_line_breaks_only_past_110_columns():
    name = "n" * (110 - len("op (x: f32[d]) -> (y: f32[d]) {"))
    assert formatted(f"op {name}(x: f32[d]) -> (y: f32[d]) {{ y = x }}").count("\n") == 3
    assert formatted(f"op {name}n(x: f32[d]) -> (y: f32[d]) {{ y = x }}").count("\n") == 5


def test_long_lines_and_comments(snapshot):
    assert snapshot == formatted(f"""# Top.

## Doc.
@paddle(name="x",k={{a=[1,2],"b c"=verbatim("{LONG}{LONG}")}})
op f<T:{"|".join(["f8e4m3fnuz"] * 10)}>(x:T[...], # Remark.
## Doc of y.
y:T[(a:2,b)]?
# Last.
)->(o:T[*] inplace(x)){{ # First.
let a=-x # Why.
+3;o={LONG}*({LONG}+{LONG})-where({LONG},{LONG},{LONG})

# Last.
}};op g(){{}} # Remark.
# End.""")


def test_it_rewrites_only_the_files_that_change(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "my ops").mkdir()
    (tmp_path / "my ops" / "untidy.opdsl").write_text(UNTIDY)
    (tmp_path / "my ops" / "untidy.opdsl").chmod(0o640)
    (tmp_path / "windows.opdsl").write_bytes(windows := b"\xef\xbb\xbfop g()\r\n")
    assert opdsl("fmt") == (0, "", "")
    assert contents(tmp_path) == {"my ops/untidy.opdsl": TIDY.encode(), "windows.opdsl": windows}
    assert (tmp_path / "my ops" / "untidy.opdsl").stat().st_mode & 0o777 == 0o640
    before = stamps(tmp_path)
    assert (opdsl("fmt").status, opdsl("fmt", "--check").status, stamps(tmp_path)) == (0, 0, before)


def test_check_changes_nothing_and_points_at_the_first_difference(tmp_path):
    (path := tmp_path / "a.opdsl").write_text(UNTIDY)
    status, _, err = opdsl("fmt", "--check", path)
    assert (status, path.read_text()) == (1, UNTIDY)
    assert err.startswith(f"{path}:1:6: error[not-formatted]")


@pytest.mark.parametrize(
    ("content", "code"),
    [(b"op  g() op h(", "syntax"), (b"# \xe9\nop  g()", "not-utf8"), (b"\n", "empty-file")],
)
def test_a_faulty_file_stays_as_it_is_and_the_others_are_formatted(tmp_path, content, code):
    (tmp_path / "a.opdsl").write_bytes(content)
    (tmp_path / "b.opdsl").write_text(UNTIDY)
    status, _, err = opdsl("fmt", tmp_path)
    assert (status, err.count("error["), f"error[{code}]" in err) == (1, 1, True)
    assert contents(tmp_path) == {"a.opdsl": content, "b.opdsl": TIDY.encode()}
