"""What `emit` may and may not touch."""

import json
import os
import stat
from pathlib import Path

import pytest

from opdsl import SourceError
from opdsl.api import OutputFile
from opdsl.host import replace_files
from tests.support.cli import contents, names, opdsl, stamps

pytestmark = pytest.mark.usefixtures("project")

ADD, SUB, MANIFEST = Path("out/ops/add.txt"), Path("out/ops/sub.txt"), Path("out/.opdsl-manifest.json")
SCAFFOLD = ("--option", "scaffold=true")


def emit(*arguments, backend="toy", status=0):
    outcome = opdsl("emit", "--backend", backend, "-o", "out", *arguments)
    assert outcome.status == status, outcome.err
    return outcome


def define(**docs):
    Path("ops.opdsl").write_text("".join(f"## {doc}\nop {name}(x: f32[])\n" for name, doc in docs.items()))


def test_a_second_run_touches_nothing():
    assert emit().out == "out: 3 written\n"
    before = stamps(".")
    assert emit().out == "out: up to date\n"
    assert stamps(".") == before


def test_only_changed_files_are_replaced_and_a_reader_keeps_the_old_one():
    emit()
    ADD.chmod(0o640)
    before = stamps(".")
    define(add="New.", sub="Subtracts.")
    with ADD.open() as reader:
        emit()
        assert reader.read() == "Adds.\n"
    assert ADD.read_text() == "New.\n"
    assert stat.S_IMODE(ADD.stat().st_mode) == 0o640
    assert stamps(".")[SUB] == before[SUB]


def test_stale_files_and_their_empty_folders_go_and_others_stay():
    emit("--option", "folder=a/b")
    Path("out/a/mine.txt").write_text("mine")
    define(add="Adds.")
    assert emit().out == "out: 2 written, 2 removed\n"
    assert set(contents("out")) == {MANIFEST.name, "a/mine.txt", "ops/add.txt", "toy.txt"}
    assert not Path("out/a/b").exists()


@pytest.mark.parametrize(("path", "verb", "left"), [(ADD, "replace", b"New.\n"), (SUB, "remove", None)])
def test_an_edit_to_a_generated_file_stops_the_run_unless_it_is_forced(path, verb, left):
    emit()
    path.write_text("mine")
    define(add="New.")
    before = stamps(".")
    for flags in ((), ("--prune",)):
        assert (
            f"error[output-edited]: {path} was edited, and this run would {verb}"
            in emit(*flags, status=1).err
        )
    assert stamps(".") == before
    assert emit("--force").err == ""
    assert contents(path.parent).get(path.name) == left


def test_force_replaces_a_plain_file_and_never_an_edited_scaffold():
    Path("out").mkdir()
    Path("out/toy.txt").write_text("mine")
    emit(*SCAFFOLD, "--force")
    assert Path("out/toy.txt").read_text() != "mine"
    SUB.write_text("mine")
    emit(*SCAFFOLD, "--force")
    emit("--force", status=1)
    define(add="Adds.")
    assert "stale, but is kept" in emit("--force").err
    assert SUB.read_text() == "mine"


@pytest.mark.parametrize("make", [lambda path: path.write_text("mine"), Path.mkdir, os.mkfifo])
def test_a_file_in_the_way_stops_every_back_end(make):
    Path("out/twin").mkdir(parents=True)
    make(Path("out/twin/twin.txt"))
    before = stamps(".")
    assert "error[file-in-the-way]: out/twin/twin.txt" in emit("--backend", "twin", status=1).err
    assert stamps(".") == before


def test_a_file_where_a_folder_belongs_stops_the_run():
    Path("out").mkdir()
    Path("out/ops").write_text("mine")
    assert "error[file-in-the-way]: out/ops " in emit(status=1).err
    assert contents("out") == {"ops": b"mine"}


def test_a_fault_in_the_source_leaves_the_output_alone():
    emit()
    before = stamps("out")
    Path("ops.opdsl").write_text("op add(x: f32[]) op sub(x: f33[])")
    emit(status=1)
    assert stamps("out") == before


def test_a_scaffold_follows_the_source_until_it_is_edited():
    emit(*SCAFFOLD)
    SUB.write_text("mine")
    assert emit(*SCAFFOLD, "--check").err == emit(*SCAFFOLD).err == ""
    define(add="New.", sub="New.")
    assert "note[scaffold-kept]: out/ops/sub.txt" in emit(*SCAFFOLD).err
    assert (ADD.read_text(), SUB.read_text()) == ("New.\n", "mine")
    define(mul="New.")
    emit(*SCAFFOLD)
    assert names("out/ops") == ["mul.txt", "sub.txt"]
    define(sub="Back.")
    emit(*SCAFFOLD)
    assert SUB.read_text() == "mine"


@pytest.mark.parametrize("edit_was_seen", [False, True])
def test_an_edited_scaffold_survives_becoming_a_generated_file(edit_was_seen):
    emit(*SCAFFOLD)
    SUB.write_text("mine")
    if edit_was_seen:
        emit(*SCAFFOLD)
    assert "error[file-in-the-way]: out/ops/sub.txt" in emit(status=1).err
    assert SUB.read_text() == "mine"


def test_converted_line_ends_are_no_edit():
    emit(*SCAFFOLD)
    ADD.write_bytes(b"Adds.\r\n")
    define(add="New.")
    assert emit(*SCAFFOLD).err == ""
    assert ADD.read_text() == "New.\n"


def test_back_ends_share_a_folder_and_equal_files():
    emit()
    emit(backend="twin")
    emit("--option", "folder=moved")
    assert all(map(Path.exists, [ADD, Path("out/toy.txt"), Path("out/twin.txt")]))
    emit("--option", "folder=moved", backend="twin")
    assert not ADD.exists()


def test_a_shared_file_follows_the_source():
    emit()
    emit(backend="twin")
    define(add="New.")
    assert "emit twin again" in emit().err
    assert emit(backend="twin").err == ""
    assert ADD.read_text() == "New.\n"


def test_one_back_end_does_not_overwrite_anothers_file():
    emit()
    define(add="New.")
    assert "the toy and twin back ends both write out/ops/add.txt" in emit(backend="twin", status=1).err
    assert ADD.read_text() == "Adds.\n"


@pytest.mark.parametrize(("link", "target"), [("out/ops", "../elsewhere"), ("out/toy.txt", "../elsewhere/a")])
def test_a_link_does_not_lead_out_of_the_folder(link, target):
    Path("out").mkdir()
    Path("elsewhere").mkdir()
    Path(link).symlink_to(target)
    assert "file-in-the-way" in emit(status=1).err
    assert names("elsewhere") == []


def test_nothing_is_removed_through_a_link():
    emit()
    Path("out/ops").rename("elsewhere")
    Path("out/ops").symlink_to("../elsewhere")
    emit("--option", "folder=moved")
    assert list(contents("elsewhere")) == ["add.txt", "sub.txt"]


def test_the_folder_itself_may_be_a_link():
    Path("elsewhere").mkdir()
    Path("out").symlink_to("elsewhere")
    emit()
    assert Path("elsewhere/toy.txt").exists()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda text: text.replace("ops/sub.txt", "../sub.txt"), "damaged"),
        (lambda text: text[:40], "damaged"),
        (lambda text: "[]", "damaged"),
        (lambda text: text.replace('"lists": {}', '"lists": {"a": 1}'), "damaged"),
        (lambda text: json.dumps({"version": 2}), "later version"),
    ],
)
def test_a_bad_manifest_stops_the_run_and_deleting_it_loses_nothing(change, message):
    emit()
    good = contents("out")
    Path("sub.txt").write_bytes(SUB.read_bytes())
    MANIFEST.write_text(change(MANIFEST.read_text()))
    assert message in emit(status=1).err
    assert Path("sub.txt").exists()
    MANIFEST.unlink()
    emit()
    assert contents("out") == good


def test_without_a_manifest_files_are_overwritten_and_edited_scaffolds_kept():
    generated, scaffold = Path("out/a.h"), Path("out/deep/b.h")
    replace_files({generated: OutputFile("1"), scaffold: OutputFile("1", scaffold=True)})
    scaffold.write_text("mine")
    files = {generated: OutputFile("2"), scaffold: OutputFile("1", scaffold=True)}
    assert [note.code for note in replace_files(files)] == ["scaffold-kept"]
    assert contents("out") == {"a.h": b"2", "deep/b.h": b"mine"}
    before = stamps(".")
    replace_files(files)
    assert stamps(".") == before


def test_a_named_file_is_written_through_its_link():
    Path("link.opdsl").symlink_to("ops.opdsl")
    replace_files({Path("link.opdsl"): OutputFile("new")})
    assert Path("link.opdsl").is_symlink()
    assert Path("ops.opdsl").read_text() == "new"
    with pytest.raises(SourceError, match="not a regular file"):
        replace_files({Path(): OutputFile("new")})
