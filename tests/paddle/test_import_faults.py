"""`opdsl import paddle-yaml` on files as people save them, and on bad ones."""

import pytest

from opdsl.cli import main
from tests.paddle.entries import imported
from tests.paddle.wheel import HERE

SAMPLE = HERE / "sample_ops.yaml"
GOOD = "- op : good\n  args : (Tensor x)\n  output : Tensor(out)\n"


@pytest.fixture
def refusal(tmp_path, monkeypatch, capsys):
    """Imports this content, which must fail and leave the output as it was. Gives the messages."""

    def attempt(content):
        if content is not None:
            (tmp_path / "ops.yaml").write_bytes(content if isinstance(content, bytes) else content.encode())
        assert main(["import", "paddle-yaml", "ops.yaml", "-o", "out.opdsl", "--format", "concise"]) == 1
        assert (tmp_path / "out.opdsl").read_text() == "# kept\n"
        return capsys.readouterr().err.splitlines()

    monkeypatch.chdir(tmp_path)
    (tmp_path / "out.opdsl").write_text("# kept\n")
    return attempt


@pytest.mark.parametrize(
    "save",
    [
        lambda text: "\ufeff" + text,
        lambda text: text.replace("\n", "\r\n"),
        lambda text: text.rstrip("\n"),
        lambda text: text.replace("\n", " \t\n"),
        lambda text: text.replace("args : (Tensor x", "args\t:\t(Tensor\tx"),
        lambda text: f"---\n{text}...\n",
    ],
    ids=["bom", "crlf", "no final newline", "trailing blanks", "tabs", "document marks"],
)
def test_how_a_file_was_saved_changes_nothing(save, tmp_path):
    (folder := tmp_path / "my ops é").mkdir()
    (folder / SAMPLE.name).write_bytes(save(SAMPLE.read_text()).encode())
    assert imported(folder / SAMPLE.name) == imported(SAMPLE)


def test_a_misspelt_key_gets_a_warning_and_a_new_one_none(tmp_path, capsys):
    (file := tmp_path / "ops.yaml").write_text(f"{GOOD}  optinal : x\n  extra_args : int n\n")
    assert main(["import", "paddle-yaml", str(file), "-o", str(tmp_path / "out.opdsl")]) == 0
    headline, *_, hint = capsys.readouterr().err.splitlines()
    assert headline == f"{file}:4:3: warning[unknown-key]: the key `optinal` is kept, but not read"
    assert hint.endswith("did you mean `optional`?")
    assert 'other = {optinal = "x", extra_args = "int n"}' in (tmp_path / "out.opdsl").read_text()


def test_aliases_are_expanded(tmp_path):
    (file := tmp_path / "ops.yaml").write_text(f"{GOOD}  kernel : &k {{func : f}}\n  infer_meta : *k\n")
    assert '@paddle(kernel = {func = "f"}, infer_meta = {func = "f"})' in imported(file)


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        ("args : (Tensor x, flaot y)\n  output : Tensor", "6:21: error[unknown-type]: unknown type `flaot`"),
        (
            "args : (Tensor x,\n    Tensr y)\n  output : Tensor",
            "7:5: error[unknown-type]: unknown type `Tensr`",
        ),
        ("args : ()\n  output : Tensors(y)", "7:12: error[unknown-type]: unknown type `Tensors`"),
        ("args : ()\n  output : int(y)", "7:12: error[bad-type]"),
        ("args : ()\n  output : Tensor(y) z", "7:12: error[bad-entry]: expected `Tensor(name)`"),
        ("args : (Tensor)\n  output : Tensor", "6:11: error[bad-entry]: expected `type name`"),
        ("args : (int a =)\n  output : Tensor", "6:11: error[bad-entry]: expected `type name`"),
        ("args : (Tensor x Tensor y)\n  output : Tensor", "6:11: error[bad-entry]: expected `type name`"),
        ("args : Tensor x\n  output : Tensor", "6:10: error[bad-entry]: `args` must be in parentheses"),
        ("args : (int[] a = {1)\n  output : Tensor", "6:10: error[bad-entry]: the brackets or quotes"),
        ('args : (str a = "b)\n  output : Tensor', "6:10: error[bad-entry]: the brackets or quotes"),
        ("args : (int a,, int b)\n  output : Tensor", "6:10: error[bad-entry]: there is a comma too many"),
        ("args : (int a, bool a)\n  output : Tensor", "6:18: error[duplicate-name]"),
        ("args : (int a, Tensor x)\n  output : Tensor", "6:18: error[bad-entry]: Paddle needs the tensors"),
        ("args : (Tensor x = 1)\n  output : Tensor", "6:11: error[bad-default]"),
        ("args : [x]\n  output : Tensor", "6:10: error[bad-entry]: `args` must be text"),
        ("args : ()", "5:3: error[bad-entry]: this entry has no `output`"),
        ("args : ()\n  output : Tensor\n  optional : y", "8:14: error[unknown-name]"),
        ("args : ()\n  output : Tensor\n  optional :", "8:13: error[bad-entry]"),
        ("args : ()\n  output : Tensor\n  inplace : out", "8:13: error[bad-entry]: an item of `inplace`"),
        ("args : (int a)\n  output : Tensor\n  view : (a -> out)", "8:11: error[unknown-name]"),
        ("args : (Tensor a, Tensor b)\n  output : Tensor\n  view : a->out, b->out", "8:18: error[bad-entry]"),
        ("backward_op : b\n  args : ()\n  output : Tensor", "5:3: error[bad-entry]: an entry has `op` or"),
        ("args : ()\n\toutput : Tensor", "7:1: error[syntax]: this is not YAML"),
        ("args : !!python/name:os.getcwd ''", "6:10: error[syntax]: the YAML tag"),
        ("args : *absent", "6:10: error[unknown-name]"),
        ("args : &self [*self]", "6:17: error[unknown-name]"),
        ("args : \x00", "6:10: error[syntax]"),
    ],
)
def test_a_malformed_entry_is_an_error_at_its_line(keys, expected, refusal):
    (message,) = refusal(f"# Non-ASCII text above, é 漢 😀, moves no column.\n{GOOD}- op : bad\n  {keys}\n")
    assert message.startswith(f"ops.yaml:{expected}")


def test_every_bad_entry_is_reported(refusal):
    messages = refusal(GOOD.replace("Tensor x", "T x") + "- words\n" + GOOD + GOOD)
    assert [message.split(": ")[:2] for message in messages] == [
        ["ops.yaml:2:11", "error[unknown-type]"],
        ["ops.yaml:4:3", "error[bad-entry]"],
        ["ops.yaml:8:8", "error[duplicate-name]"],
    ]


BOMB = "".join(f"  k{n + 1} : &a{n + 1} [{f'*a{n}, ' * 9}]\n" for n in range(30))
CHAIN = "".join(f"  k{n + 1} : &a{n + 1} [*a{n}]\n" for n in range(5000))
WHOLE_FILES = {
    "missing": (None, "unreadable-file"),
    "empty": ("", "empty-file"),
    "only comments": ("# nothing\n", "empty-file"),
    "UTF-16": (GOOD.encode("utf-16"), "not-utf8"),
    "the operants list": ("- add\n- subtract\n", "wrong-kind"),
    "op_compat.yaml": ("- op : abs\n  inputs : {x : X}\n- op : add\n", "wrong-kind"),
    "JSON": ('{"sign": []}', "wrong-kind"),
    "prose": ("Dear reader", "wrong-kind"),
    "two documents": (f"{GOOD}---\n{GOOD}", "syntax"),
    "nested brackets": ("[" * 100_000, "limit"),
    "nested blocks": ("- " * 100_000, "limit"),
    "alias bomb": (f"{GOOD}  k0 : &a0 x\n{BOMB}", "limit"),
    "alias chain": (f"{GOOD}  k0 : &a0 x\n{CHAIN}", "limit"),
    "many arguments": (GOOD.replace("Tensor x", ", ".join(f"int a{n}" for n in range(256))), "limit"),
    "a long sum": (GOOD.replace("Tensor x", "int a = 1" + " + 1" * 100_000), "limit"),
}


@pytest.mark.parametrize(("content", "code"), WHOLE_FILES.values(), ids=WHOLE_FILES)
def test_a_file_that_is_no_op_file_gets_one_message(content, code, refusal):
    (message,) = refusal(content)
    assert message.startswith("ops.yaml:") and f"error[{code}]" in message


def test_an_empty_file_among_others_is_a_warning(tmp_path, capsys):
    (empty := tmp_path / "static_backward.yaml").write_text("# none yet\n")
    assert main(["import", "paddle-yaml", str(SAMPLE), str(empty), "-o", str(tmp_path / "out.opdsl")]) == 0
    assert "warning[empty-file]" in capsys.readouterr().err
    assert (tmp_path / "out.opdsl").read_text().startswith(imported(SAMPLE) + "\n# opdsl wrote")


def test_the_output_cannot_be_an_input(tmp_path):
    (file := tmp_path / "ops.yaml").write_text(GOOD)
    with pytest.raises(SystemExit, match="2"):
        main(["import", "paddle-yaml", str(file), "-o", str(file)])
    assert file.read_text() == GOOD
