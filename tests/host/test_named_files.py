"""What `fmt`, `import` and `compat` may do to a file that no manifest covers."""

import os
import stat
import subprocess
import sys
from pathlib import Path

import pytest

from opdsl.host import atomic
from tests.support.cli import contents, names, opdsl, stamps
from tests.support.manual import blocks

MESSY, TIDY = "op   f( x: f32[] )", "op f(x: f32[])\n"
SOURCE = Path("a.opdsl")
ENTRY = "- op : {}\n  args : (Tensor x, Tensor y)\n  output : Tensor\n"
IMPORTS = ["import paddle-yaml ops.yaml -o a.opdsl", "import phi-kernels k.json -o a.opdsl"]
COMPATS = [
    "compat aiter-binary -w out",
    "compat pten-tablegen k.json --all-ops -o out",
    "compat paddle-operants --api_yaml_path ops.yaml --all-ops --operants_base_path out/base.h",
]


@pytest.fixture(autouse=True)
def inputs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("ops.yaml").write_text(ENTRY.format("abs"))
    Path("k.json").write_text(blocks("tablegen.md", "json")[0])


def rename_the_op():
    for path in (Path("ops.yaml"), Path("k.json")):
        path.write_text(path.read_text().replace("abs", "renamed"))


@pytest.mark.parametrize("call", IMPORTS)
def test_import_replaces_only_its_own_unedited_file(call):
    def refusal():
        before = stamps(".")
        status, _, err = opdsl(*call.split())
        assert (status, stamps(".")) == (1, before)
        return err

    SOURCE.write_text(TIDY)
    assert "error[file-in-the-way]" in refusal()
    assert opdsl(*call.split(), "--force").status == 0
    assert opdsl("fmt", "--check", SOURCE) == (0, "", "")
    SOURCE.write_bytes(SOURCE.read_bytes().replace(b"\n", b"\r\n"))
    rename_the_op()
    assert opdsl(*call.split()).status == 0
    imported = SOURCE.read_text()
    assert "op renamed" in imported
    for edited in (TIDY + imported, imported + TIDY):
        SOURCE.write_text(edited)
        assert "error[output-edited]" in refusal()


def test_import_takes_over_a_file_that_lacks_only_the_seal():
    opdsl(*IMPORTS[0].split())
    sealed = SOURCE.read_text()
    SOURCE.write_text(sealed.rpartition("\n#")[0])
    assert opdsl(*IMPORTS[0].split()).status == 0
    assert SOURCE.read_text() == sealed


@pytest.mark.parametrize("call", COMPATS)
def test_compat_replaces_the_other_generators_file_and_keeps_an_edit(call):
    assert opdsl(*call.split()).status == 0
    clean, path = contents("out"), Path("out", names("out")[0])
    path.write_text("// The other generator's.")
    assert opdsl(*call.split()).status == 0
    assert contents("out") == clean
    path.write_text("// Mine.\n" + path.read_text())
    before = stamps(".")
    assert f"error[output-edited]: {path}" in opdsl(*call.split()).err
    assert stamps(".") == before
    assert opdsl(*call.split(), "--force").status == 0
    assert contents("out") == clean


@pytest.mark.parametrize(
    ("call", "path"), [("fmt a.opdsl", "a.opdsl"), ("emit --backend json -o . a.opdsl", "model.json")]
)
def test_a_save_during_the_run_is_kept(monkeypatch, call, path):
    SOURCE.write_text("op old()")
    opdsl("emit", "--backend", "json", "-o", ".", SOURCE)
    SOURCE.write_text(MESSY)
    before, draft = names(), atomic._draft

    def draft_and_save(target, content):
        draft(target, content)
        if target.name == path:
            target.write_text("saved")

    monkeypatch.setattr(atomic, "_draft", draft_and_save)
    status, _, err = opdsl(*call.split())
    assert (status, Path(path).read_text(), names()) == (1, "saved", before)
    assert "changed while opdsl ran" in err


def test_the_draft_of_a_private_file_is_never_readable(monkeypatch):
    SOURCE.write_text(MESSY)
    SOURCE.chmod(0o600)
    modes, fdopen = [], os.fdopen

    def note_mode(descriptor, *arguments):
        modes.append(stat.S_IMODE(os.fstat(descriptor).st_mode))
        return fdopen(descriptor, *arguments)

    monkeypatch.setattr(os, "fdopen", note_mode)
    assert opdsl("fmt", SOURCE).status == 0
    assert (modes, stat.S_IMODE(SOURCE.stat().st_mode), SOURCE.read_text()) == ([0o600], 0o600, TIDY)


@pytest.mark.parametrize("link", [Path.symlink_to, Path.hardlink_to])
def test_fmt_keeps_a_link(link):
    SOURCE.write_text(MESSY)
    link(Path("link.opdsl"), SOURCE)
    before = names()
    assert opdsl("fmt", "link.opdsl").status == 0
    assert (SOURCE.read_text(), SOURCE.samefile("link.opdsl"), names()) == (TIDY, True, before)


@pytest.mark.parametrize("may_give_away", [True, False])
def test_fmt_keeps_the_owner(may_give_away):
    # Anyone but root can give a file only to another of their own groups.
    is_root = os.geteuid() == 0
    owner = (1234, 5678) if is_root else (os.geteuid(), [os.getegid(), *os.getgroups()][-1])
    SOURCE.write_text(MESSY)
    os.chown(SOURCE, *owner)
    limit = ["setpriv", "--bounding-set=-chown"] if is_root and not may_give_away else []
    subprocess.run([*limit, sys.executable, "-m", "opdsl", "fmt", SOURCE], check=True)
    assert (SOURCE.read_text(), SOURCE.stat().st_uid, SOURCE.stat().st_gid) == (TIDY, *owner)
