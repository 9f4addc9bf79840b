"""`opdsl lsp` in a process of its own, driven by pygls's client. ‸ marks the cursor."""

import asyncio
import itertools
import json
import subprocess
import sys

import pytest
from lsprotocol import types as lsp
from pygls.lsp.client import LanguageClient

from opdsl.check.modules import Files
from opdsl.diagnostics import Source
from opdsl.host import load_plugin
from opdsl.lsp.completion import complete
from opdsl.lsp.hover import hover
from opdsl.lsp.recovery import load_with_recovery
from opdsl.lsp.symbols import symbol_at
from tests.support.language import MAIN

TEXT = """\
import "common.opdsl"

## Normalises.
@paddle(name = "größe 😀") op norm<T: Float>(
    x: T[..., d],
    ## The scale.
    weight: T[d]?,
    ids: i8[..., (half: 2, n)],
) -> (out: T[..., d]) {
    let one = 1
    let total = sum(x * x, d)
    let count = sum(ids[half = 0], n)
    out = twice(x) / total * (weight ?? one)
}

op last()
"""
COMMON = "type Float = f16 | f64\n\n## Doubles.\nfn twice(v) = v + v\n"
BROKEN = {
    "whole": TEXT,
    "unfinished line": TEXT.replace("    let one", "    let bad = x +\n    let one"),
    "unclosed call": TEXT.replace("    let one", "    let bad = exp(x\n    let one"),
    "unclosed body": TEXT.replace("}\n", ""),
    "unknown name and bad type": TEXT.replace("    let one", "    let a = nope let b = x & 1\n    let one"),
    "another item": TEXT.replace("op last()", "op last(x: $"),
}


def position(text, offset, encoding="utf-16"):
    unit = {"utf-8": 1, "utf-16": 2, "utf-32": 4}[encoding]
    line = text[:offset].rpartition("\n")[2]
    return lsp.Position(text.count("\n", 0, offset), len(line.encode(encoding + "-le" * (unit > 1))) // unit)


def range_of(text, word, encoding="utf-16"):
    start = text.index(word)
    return lsp.Range(position(text, start, encoding), position(text, start + len(word), encoding))


class Editor:
    def __init__(self, folder, encoding="utf-16"):
        self.folder, self.loop, self.versions = folder, asyncio.new_event_loop(), itertools.count()
        self.texts, self.published = {}, asyncio.Queue()
        self.client = LanguageClient("test", "1")
        self.client.feature(lsp.TEXT_DOCUMENT_PUBLISH_DIAGNOSTICS)(
            lambda params: self.published.put_nowait(params)
        )
        self.wait(self.client.start_io(sys.executable, "-m", "opdsl", "lsp"))
        general = lsp.GeneralClientCapabilities(position_encodings=[encoding])
        self.ask("initialize", lsp.InitializeParams(lsp.ClientCapabilities(general=general)))
        self.client.initialized(lsp.InitializedParams())

    def wait(self, awaitable):
        return self.loop.run_until_complete(asyncio.wait_for(awaitable, 60))

    def ask(self, method, params):
        return self.wait(getattr(self.client, f"{method}_async")(params))

    def stop(self):
        self.ask("shutdown", None)
        self.client.exit(None)
        self.wait(self.client.stop())
        self.loop.close()

    def document(self, name="my ops.opdsl"):
        return lsp.TextDocumentIdentifier((self.folder / name).as_uri())

    def type(self, text, name="my ops.opdsl"):
        uri, self.version = self.document(name).uri, next(self.versions)
        if name in self.texts:
            changes = [lsp.TextDocumentContentChangeWholeDocument(text)]
            document = lsp.VersionedTextDocumentIdentifier(self.version, uri)
            self.client.text_document_did_change(lsp.DidChangeTextDocumentParams(document, changes))
        else:
            item = lsp.TextDocumentItem(uri, "opdsl", self.version, text)
            self.client.text_document_did_open(lsp.DidOpenTextDocumentParams(item))
        self.texts[name] = text

    def close(self, name):
        del self.texts[name]
        self.client.text_document_did_close(lsp.DidCloseTextDocumentParams(self.document(name)))

    def diagnostics(self, text):
        self.type(text)
        while (params := self.wait(self.published.get())).version != self.version:
            pass
        return list(params.diagnostics)

    def at(self, method, params, marked, text=None):
        """Asks about the place that `marked` shows, in `text` or else in itself."""
        plain = marked.replace("‸", "")
        self.type(text := text or plain)
        place = position(text, text.index(plain) + marked.index("‸"))
        return self.ask(f"text_document_{method}", params(text_document=self.document(), position=place))

    def completions(self, marked, text=None):
        return [item.label for item in self.at("completion", lsp.CompletionParams, marked, text)]


@pytest.fixture(scope="module")
def editor(tmp_path_factory):
    folder = tmp_path_factory.mktemp("lsp")
    (folder / "common.opdsl").write_text(COMMON)
    yield (editor := Editor(folder))
    editor.stop()


def test_diagnostics_follow_the_typing(editor):
    assert editor.diagnostics(TEXT) == []
    (found,) = editor.diagnostics(text := TEXT.replace("T: Float", "T: Flaot"))
    assert (found.code, found.severity, found.range) == ("unknown-type", 1, range_of(text, "Flaot"))
    assert "did you mean `Float`?" in found.message
    assert editor.diagnostics("") == []


@pytest.mark.parametrize("encoding", ["utf-8", "utf-32"])
def test_columns_are_in_the_encoding_that_the_client_asks_for(tmp_path, encoding):
    editor = Editor(tmp_path, encoding)
    try:
        (found,) = editor.diagnostics(text := '# \u2028 \f\r\nop f(s: str = "é😀", x: nope)\r\n')
    finally:
        editor.stop()
    assert found.range == range_of(text, "nope", encoding)


def test_an_unsaved_import_counts_and_its_faults_show_at_the_import(editor):
    editor.type(COMMON.replace("v + v", "v + w"), "common.opdsl")
    (found,) = editor.diagnostics(TEXT)
    editor.close("common.opdsl")
    assert found.range == range_of(TEXT, 'import "common.opdsl"')
    assert found.related_information[0].location.uri == editor.document("common.opdsl").uri
    assert editor.diagnostics(TEXT) == []


def test_an_import_that_changes_on_disk_is_noticed(editor):
    (found,) = editor.diagnostics('import "late.opdsl" op f<T: Late>(x: T[])')
    assert found.code == "unreadable-file"
    for text, codes in (("type Other = f16", ["unknown-type"]), ("type Late = f16", [])):
        (editor.folder / "draft").write_text(text)
        (editor.folder / "draft").replace(editor.folder / "late.opdsl")
        assert [each.code for each in editor.wait(editor.published.get()).diagnostics] == codes


def test_only_what_depends_on_an_edit_is_checked_again(tmp_path):
    editor = Editor(tmp_path)
    try:
        editor.type(COMMON, "common.opdsl")
        editor.type("op apart()", "apart.opdsl")
        editor.diagnostics(TEXT)
        editor.type(COMMON + "\n", "common.opdsl")
        checked = [editor.wait(editor.published.get()).uri for _ in range(2)]
    finally:
        editor.stop()
    assert checked == [editor.document("common.opdsl").uri, editor.document().uri]


@pytest.mark.parametrize("name", ["common.opdsl", "absent.opdsl"])
def test_a_file_that_is_not_open_can_be_asked_about(editor, name):
    document, place = editor.document(name), position(COMMON, COMMON.index("twice"))
    options = lsp.FormattingOptions(tab_size=2, insert_spaces=False)
    assert not editor.ask("text_document_formatting", lsp.DocumentFormattingParams(document, options))
    assert editor.ask("text_document_completion", lsp.CompletionParams(document, lsp.Position(0, 0)))
    answers = [
        editor.ask("text_document_hover", lsp.HoverParams(document, place)),
        editor.ask("text_document_definition", lsp.DefinitionParams(document, place)),
        editor.ask("text_document_document_symbol", lsp.DocumentSymbolParams(document)),
    ]
    assert list(map(bool, answers)) == [name == "common.opdsl"] * 3


@pytest.mark.parametrize(("last", "status"), [(["shutdown", "exit"], 0), (["exit"], 1), ([], 0)])
def test_the_exit_status_is_the_protocol_s(last, status):
    messages = [{"id": 0, "method": "initialize", "params": {"capabilities": {}}}]
    messages += [{"method": method} | ({"id": 1} if method == "shutdown" else {}) for method in last]
    bodies = [json.dumps({"jsonrpc": "2.0", **message}) for message in messages]
    sent = "".join(f"Content-Length: {len(body)}\r\n\r\n{body}" for body in bodies)
    done = subprocess.run([sys.executable, "-m", "opdsl", "lsp"], input=sent.encode(), capture_output=True)
    assert (done.returncode, done.stderr) == (status, b"")


@pytest.mark.parametrize(
    ("marked", "shown"),
    [
        ("/ to‸tal", "total: (f32 | f64)[...]"),
        ("let ‸count", "count: i64[...]"),
        ("x ‸* x", "(f32 | f64)[..., d]"),
        ("‸ids[half = 0]", "ids: i8[..., half, n]\n```\n\nRead as i32."),
        ("ids[half = 0‸], n", "i8[..., n]"),
        ("(‸weight ??", "weight: T[d]?\n```\n\nRead as (f32 | f64).\n\nThe scale."),
        ("?? ‸one", "A literal"),
        ("‸twice(x)", "fn twice(v) = v + v\n```\n\nDoubles."),
        ("[‸half = 0", "axis half: 2"),
        ("T: Float‸>", "type Float = f16 | f64"),
        ("x: ‸T", "T: f16 | f64"),
        ("op ‸norm", "op norm<T: f16 | f64>(x: T[..., d]"),
        (
            "(‸name =",
            next(key.help for key in load_plugin("paddle").emitter.annotation if key.name == "name"),
        ),
    ],
)
def test_hover(editor, marked, shown):
    assert shown in editor.at("hover", lsp.HoverParams, marked, TEXT).contents.value


@pytest.mark.parametrize(
    ("marked", "shown"),
    [("‸argtopk", "i64[t, k]"), ("y = ‸z", "z: f16[d]"), ("d, ‸k", "let k = axis(2)"), ("‸cumsum", "f32[d]")],
)
def test_hover_knows_local_axes_and_targets(editor, marked, shown):
    text = """op f(x: f32[t, d]) -> (y: f32[d]) {
        let k = axis(2)
        let z = zeros(f16, d)
        z[d = argtopk(x, d, k)] += 1
        y = z + cumsum(z, d)
    }"""
    assert shown in editor.at("hover", lsp.HoverParams, marked, text).contents.value


def test_a_derivative_knows_its_signature_and_its_op(editor):
    text = "op square(x: f32[d]) -> (y: f32[d]) { y = x * x }\nop slope = grad(square, x)\n"
    assert "(grad_x: like(x))" in editor.at("hover", lsp.HoverParams, "sl‸ope", text).contents.value
    assert "op square(x" in editor.at("hover", lsp.HoverParams, "(sq‸uare", text).contents.value
    assert "x: f32[d]" in editor.at("hover", lsp.HoverParams, "square, ‸x", text).contents.value
    assert editor.completions("grad(sq‸uare", text) == ["square"]


def test_a_comment_has_no_hover_and_no_completions(editor):
    assert editor.at("hover", lsp.HoverParams, "## The sc‸ale", TEXT) is None
    assert editor.completions("## The sc‸ale", TEXT) == []


@pytest.mark.parametrize(
    ("marked", "name", "text", "word"),
    [
        ("/ ‸total", "my ops.opdsl", TEXT, "total"),
        ("weight‸ ??", "my ops.opdsl", TEXT, "weight"),
        ("out: ‸T", "my ops.opdsl", TEXT, "T"),
        ("[‸half = 0", "my ops.opdsl", TEXT, "half"),
        ("tw‸ice(x)", "common.opdsl", COMMON, "twice"),
        ("T: ‸Float", "common.opdsl", COMMON, "Float"),
        ('"com‸mon', "common.opdsl", COMMON, ""),
    ],
    ids=itertools.count(),
)
def test_definition(editor, marked, name, text, word):
    found = editor.at("definition", lsp.DefinitionParams, marked, TEXT)
    assert found == lsp.Location(editor.document(name).uri, range_of(text, word))


@pytest.mark.parametrize(
    ("marked", "offered", "withheld"),
    [
        ("op f()\n‸", {"op", "fn", "type", "import"}, {"f32", "sum"}),
        ("@‸", {"paddle"}, {"op"}),
        ("@paddle(\n    ‸\nop f()", {"name"}, {"f32"}),
        ('@paddle(name = "a", ‸) op f()', set(), {"name", "f32"}),
        ('import "common.opdsl" op f<T: Float>(x: T[d], y: ‸', {"T", "Float", "f32", "promote"}, {"sum"}),
        ('import "common.opdsl" fn g(value) = 1 + ‸', {"value", "twice", "rsqrt"}, {"let"}),
        ("op f(x: f32[d]) {\nlet a = 1\nlet b = exp(‸\nlet c = 1\n}", {"x", "d", "a", "sum"}, {"c", "c64"}),
        ("op f(x: f32[d]) -> (y: f32[d]) { let a = 1 y = ‸", {"x", "a", "let"}, {"op"}),
    ],
)
def test_completion(editor, marked, offered, withheld):
    found = set(editor.completions(marked))
    assert offered <= found
    assert not withheld & found


@pytest.mark.parametrize("fault", BROKEN)
def test_it_stays_useful_on_a_file_with_errors(editor, fault):
    text = BROKEN[fault]
    assert "total: (f32 | f64)[...]" in editor.at("hover", lsp.HoverParams, "/ ‸total", text).contents.value
    assert editor.at("definition", lsp.DefinitionParams, "/ ‸total", text).range == range_of(text, "total")
    assert "total" in editor.completions("/ ‸total", text)
    outline = editor.ask("text_document_document_symbol", lsp.DocumentSymbolParams(editor.document()))
    assert [symbol.name for symbol in outline] == ["norm", "last"]
    assert outline[0].selection_range == range_of(text, "norm")
    assert [child.name for child in outline[0].children[:4]] == ["T", "x", "d", "weight"]


def test_formatting(editor):
    def edits(text):
        editor.type(text)
        options = lsp.FormattingOptions(tab_size=2, insert_spaces=False)
        return editor.ask(
            "text_document_formatting", lsp.DocumentFormattingParams(editor.document(), options)
        )

    (edit,) = edits(text := "op  f()\r\n# 😀")
    assert (edit.range, edit.new_text) == (range_of(text, text), "op f()\n# 😀\n")
    assert not edits(edit.new_text)
    assert edits("op  f(") is None


def test_every_prefix_of_a_file_can_be_asked_about():
    answers = 0
    for end in range(1, len(TEXT), 3):
        text = TEXT[:end]
        module = load_with_recovery(MAIN, Files({MAIN: text, MAIN.with_stem("common"): COMMON}))
        complete(Source("", text), module, end)
        answers += bool(symbol_at(module, end - 1)) + bool(hover(module, end // 2))
    assert answers > 20
