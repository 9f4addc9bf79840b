from pathlib import Path

import pytest

from opdsl import limits
from opdsl.check import check_files
from opdsl.diagnostics import Reporter
from opdsl.host.rendering import render
from tests.support.language import EXAMPLES, accepted, check, refused

USES_COMMON = "op f<T: Float>(x: T[d]) -> (out: T[d]) { out = twice(x) }"
COMMON = "type Float = f16 | f32\nfn twice(v) = v + v\nop hidden()"


def check_disk(*paths):
    reporter = Reporter()
    return check_files(paths, reporter), reporter.diagnostics


def test_an_import_brings_types_and_helpers_but_no_ops():
    model = accepted(f'{USES_COMMON} import "common.opdsl"', common=COMMON)
    assert [op.name for op in model.ops] == ["f"]
    assert sorted(model.files) == ["common.opdsl", "main.opdsl"]


def test_a_file_may_be_imported_along_two_routes():
    middle = 'import "common.opdsl"'
    accepted(f'import "a.opdsl" import "b.opdsl" {USES_COMMON}', a=middle, b=middle, common=COMMON)


ONE, OTHER = "type S = f16 fn g(v) = exp(v) fn h(v) = g(v)", "type S = f32 fn g(v) = sin(v)"


def test_a_files_own_items_hide_imported_ones():
    text = 'import "a.opdsl" import "b.opdsl" type S = f64 fn g(v) = cos(v)'
    (op,) = accepted(text + " op f(x: S[]) -> (y: S[]) { y = g(h(x)) }", a=ONE, b=OTHER).ops
    assert [getattr(value.node, "function", None) for value in op.body.values] == [None, "exp", "cos"]
    assert op.results[0].element == "f64"


def test_an_importer_sees_what_hides_and_not_what_is_hidden():
    (op,) = accepted('import "b.opdsl" op f(x: S[])', a=ONE, b=f'import "a.opdsl" {OTHER}').ops
    assert op.inputs[0].element == "f32"


@pytest.mark.parametrize("imports", ['import "a.opdsl" import "b.opdsl"', 'import "both.opdsl"'])
@pytest.mark.parametrize("use", ["op f(x: «S»[])", "fn k(v) = «g»(v)", "op f() -> (y: f32[]) { y = «g»(1) }"])
def test_a_name_of_two_imports_is_an_error_only_where_it_is_used(imports, use):
    files = {"a": ONE, "b": OTHER, "both": 'import "a.opdsl" import "b.opdsl"'}
    accepted(f"{imports} op f() -> (y: f32[]) {{ y = h(1) }}", **files)
    refused(f"{imports} {use}", "ambiguous-name", "a.opdsl:1:", "b.opdsl:1:", **files)


def test_a_helper_sees_its_own_file_only():
    text = 'import "common.opdsl" fn exp(v) = v > 0 op f(x: f32[]) -> (y: f32[]) { y = grow(x) }'
    op = accepted(text, common="fn grow(v) = exp(v)").ops[0]
    assert op.body.values[-1].node.function == "exp"


def test_an_import_is_relative_to_its_file_and_ops_keep_their_order(tmp_path):
    (tmp_path / "my ops").mkdir()
    (tmp_path / "common.opdsl").write_text(COMMON)
    (first := tmp_path / "my ops" / "z.opdsl").write_text(f'import "../common.opdsl" op z() {USES_COMMON}')
    model, diagnostics = check_disk(first, tmp_path / "common.opdsl", first)
    assert ([op.name for op in model.ops], diagnostics) == (["z", "f", "hidden"], ())


@pytest.mark.parametrize(
    ("marked", "code", "words"),
    [
        (f'import «"absent.opdsl"» {USES_COMMON}', "unreadable-file", "No such file"),
        ('import «"."»', "unreadable-file", "directory"),
        (r'import «"a\u0000"»', "unreadable-file", "NUL"),
        ('import «"main.opdsl"»', "import-cycle", "main.opdsl imports main.opdsl"),
        ('import «"opdsl:mm"»', "unreadable-file", "`opdsl:nn`"),
        ('import «"opdsl:../library/nn"»', "unreadable-file", "ships no library"),
        ("fn f(v) = «gelu»(v)", "unknown-function", 'import "opdsl:nn"'),
        ("«» \n\t\n", "empty-file", "is empty"),
    ],
)
def test_faults(marked, code, words):
    refused(marked, code, words, common=COMMON)


def test_a_cycle_is_one_message_that_names_its_files():
    _, (found,) = check('import "a.opdsl"', a='import "b.opdsl"', b='import "a.opdsl"')
    assert (
        str(found)
        == "b.opdsl:1:8: error[import-cycle]: import cycle: a.opdsl imports b.opdsl imports a.opdsl"
    )


def test_an_op_in_two_files_names_both(tmp_path):
    for name in "ab":
        (tmp_path / f"{name}.opdsl").write_text("op f()")
    _, (found,) = check_disk(tmp_path / "a.opdsl", tmp_path / "b.opdsl")
    assert (found.code, Path(found.span.source.path).name) == ("duplicate-name", "b.opdsl")
    assert "a.opdsl:1:4" in found.hint


@pytest.mark.parametrize(
    ("name", "content", "code"),
    [
        ("a.opdsl", b"", "empty-file"),
        ("a.opdsl", b"\xef\xbb\xbf", "empty-file"),
        ("a.opdsl", "# é\nop f()".encode("latin-1"), "not-utf8"),
        ("a.opdsl", "op f()".encode("utf-16"), "not-utf8"),
        ("a.opdsl", b'{"add": [{"op": 1}]}', "syntax"),
        ("ops.yaml", b"- op : abs\n  args : (Tensor x)\n- op : add\n", "wrong-kind"),
        ("ops.py", b"import os\n@cache\ndef f(): pass\n@a(1)\ndef g(): pass", "wrong-kind"),
    ],
)
def test_an_unfit_file_gets_one_message(tmp_path, name, content, code):
    (tmp_path / name).write_bytes(content)
    assert [each.code for each in check_disk(tmp_path / name)[1]] == [code]


@pytest.mark.parametrize("start", [b"", b"\xef\xbb\xbf"])
def test_a_byte_that_is_not_utf8_is_located(tmp_path, start):
    (path := tmp_path / "a.opdsl").write_bytes(start + "op f()\r\n\r# é caf".encode() + b"\xe9 au lait")
    _, (found,) = check_disk(path)
    assert str(found).startswith(f"{path}:3:8: error[not-utf8]")


def test_reading_stops_in_text_that_is_no_item_and_says_nothing_of_the_names_past_it():
    junk = "? " * (limits.ITEM_TOKENS + 1)
    refused(f"{USES_COMMON}\n«?» {junk} op unread(x) {COMMON}", "syntax")


def test_a_hint_finds_the_nearest_of_many_names():
    helpers = "".join(f"fn helper_{n}(v) = v\n" for n in range(1000))
    refused(helpers + "fn f(v) = «hepler_731»(v)", "unknown-function", "did you mean `helper_731`?")


SAVED = {
    "bom": lambda text: "\ufeff" + text,
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "cr": lambda text: text.replace("\n", "\r"),
    "tabs": lambda text: text.replace("    ", "\t"),
    "no final newline": str.rstrip,
    "trailing spaces": lambda text: text.replace("\n", " \t\n"),
    "comments": lambda text: text.replace("{\n", "{  # größe 向量 😀 \u2028 x\n"),
}


@pytest.mark.parametrize("how", SAVED)
def test_how_a_file_is_saved_changes_nothing(tmp_path, how):
    for example in EXAMPLES:
        (tmp_path / example.name).write_bytes(SAVED[how](example.read_text(encoding="utf-8")).encode())
        assert check_disk(tmp_path / example.name) == (check_disk(example)[0], ())


@pytest.mark.parametrize("item", ["op f{}(x: nope)", "op f{}(x)", "fn f{0}() = f{0}()"])
def test_a_run_says_when_it_stops_looking(item):
    _, (*errors, last) = check("\n".join(map(item.format, range(3 * limits.ERRORS))))
    assert (len(errors), last.code) == (limits.ERRORS, "too-many-errors")


def test_a_whole_report_is_in_reading_order(snapshot):
    _, diagnostics = check("""\
op norm<T: Float>(x: T[..., d], weight: T[d]?) -> (out: T[..., d], scale: i32[...], rest: T[]) {
    let centred = x - mean(x)
    scale = amax(x, d)
    out = x * weight
}

type Float = f16 | f32
fn silu(v) = v * sigmod(v)
op copy(x: f32[d] y: f32[d])
op größe()
""")
    assert render(diagnostics, "full") == snapshot
