"""`opdsl diff` on a project with `opdsl.yaml`, against a git revision."""

import json
import shutil
from pathlib import Path

import pytest

from tests.support.cli import contents, opdsl
from tests.support.toolchains import run

FILES = {
    "lib/common.opdsl": "type Float = f16 | f32\nfn twice(v) = v * 2\n",
    "ops/a.opdsl": """import "../lib/common.opdsl"
import "opdsl:nn"
op double<T: Float>(x: T[d]) -> (out: T[d]) { out = twice(x) }
op act<T: Float>(x: T[d]) -> (out: T[d]) { out = silu(x) }
""",
    "more/b.opdsl": "op other(x: f32[d]) -> (out: f32[d]) { out = -x }\n",
    "opdsl.yaml": """inputs: [ops, more]
backends:
  hip:
    instances: [f16, f32]
    options: {prefix: acme}
  paddle:
    ops: [double, act, other]
""",
}


def git(*words):
    run("git", "-c", "user.name=A", "-c", "user.email=a@example.org", *words)


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    folder = tmp_path / "the repo/kernels"
    for path, text in FILES.items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_text(text)
    monkeypatch.chdir(folder)
    git("init", "-q", "..")
    git("add", "-A")
    git("commit", "-qm", "first")


def edit(old, new):
    paths = [path for path in map(Path, FILES) if old in path.read_text()]
    assert paths
    for path in paths:
        path.write_text(path.read_text().replace(old, new))


def diff(*words):
    status, out, _ = opdsl("diff", *(words or ("HEAD", ".")), "--format", "json")
    return status, [f"{each['file']}: {each['severity']}: {each['message']}" for each in json.loads(out)]


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        (
            "[double, act, other]",
            "[double, act]",
            "opdsl.yaml: error: the paddle back end no longer emits `other`",
        ),
        (
            "[f16, f32]",
            "[f32]",
            "`instances` of the hip back end changes, and its output loses `acme_act_f16.hip`",
        ),
        ("prefix: acme", "prefix: apex", "`prefix` of the hip back end changes, and its output loses `acme_"),
        ("    options: {prefix: acme}\n", "", "`prefix` of the hip back end changes"),
        (
            "[ops, more]",
            "[more, ops]",
            "the order of the ops changes, which is part of the paddle back end's",
        ),
        (
            "  paddle:\n    ops: [double, act, other]",
            "",
            "HEAD:kernels/opdsl.yaml: error: the paddle back end is no",
        ),
        (
            "twice",
            "doubled",
            "HEAD:kernels/lib/common.opdsl: error: the helper `twice` is removed or renamed",
        ),
        ("Float", "Real", "error: the set `Float` is removed or renamed"),
        (
            "other(x: f32[d]",
            "other(x: f32[d], by: f32 = 1",
            "error: `other`: the new parameter `by` lands in the",
        ),
    ],
)
def test_a_breaking_change(old, new, expected):
    edit(old, new)
    status, (found,) = diff()
    assert (status, expected in found) == (1, True), found


def test_a_dropped_input_drops_its_ops():
    edit("[ops, more]", "[ops]")
    edit(", other]", "]")
    assert diff() == (1, ["HEAD:kernels/more/b.opdsl: error: `other` is removed"])


def test_an_edit_to_a_helper_lists_the_ops_that_use_it():
    edit("v * 2", "v * 3")
    status, (found,) = diff()
    assert (status, found.startswith("ops/a.opdsl: note: `double` may give other values")) == (0, True)


def test_what_breaks_nothing_is_silent_and_the_repository_is_left_alone():
    edit("[f16, f32]", "['*']")
    shutil.move("more/b.opdsl", "more/c.opdsl")
    before = contents("../.git")
    assert diff() == (0, [])
    assert contents("../.git") == before


def test_the_ways_to_name_a_revision():
    edit("op act", "op activation")
    edit("act, ", "")
    git("commit", "-qam", "second")
    removed = (1, ["HEAD~:kernels/ops/a.opdsl: error: `act` is removed"])
    assert diff("HEAD~") == diff("HEAD~", "HEAD") == diff("HEAD~", "ops/a.opdsl") == removed
    assert diff("HEAD~:kernels/ops", "ops") == diff("HEAD~:./ops", "ops") == removed
    status, (found,) = diff("HAED", ".")
    assert (status, "no file, folder or git revision `HAED`" in found) == (1, True)


def test_an_import_from_outside_the_repository(tmp_path):
    (tmp_path / "far.opdsl").write_text("fn far(v) = v")
    edit('import "opdsl:nn"', 'import "opdsl:nn"\nimport "../../../far.opdsl"')
    git("commit", "-qam", "second")
    assert diff() == (0, [])


def test_without_a_config_an_appended_parameter_is_a_warning():
    edit("other(x: f32[d]", "other(x: f32[d], by: f32 = 1")
    status, (found,) = diff("HEAD", "more")
    assert (status, "warning: `other`: the new parameter" in found) == (0, True)
    assert diff("HEAD", "more", "--strict")[0] == 1
