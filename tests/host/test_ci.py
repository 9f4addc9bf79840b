"""What a project's CI relies on: stable output, leftovers, `--strict`, a required version and the hooks."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from opdsl import __version__
from opdsl.host import backend_names
from tests.support.cli import contents, names, opdsl
from tests.support.toolchains import EXAMPLES, ROOT, run


def test_only_paddles_output_depends_on_where_a_source_lies(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for folder in ("a", "m", "z"):
        Path(folder).mkdir()
    shutil.copy(EXAMPLES / "binary.opdsl", "m")
    Path("a/more.opdsl").write_text("op negate(x: f32[d]) -> (out: f32[d]) { out = -x }")
    backends = [word for name in backend_names() for word in ("--backend", name)]
    assert opdsl("emit", *backends, "-o", ".before").status == 0
    shutil.move("a/more.opdsl", "z")
    assert opdsl("emit", *backends, "-o", ".after").status == 0
    before, after = contents(".before"), contents(".after")
    changed = {
        path.partition("/")[0] for path in before if before[path] != after[path] and "manifest" not in path
    }
    assert changed == {"paddle", "paddle_yaml"}


@pytest.mark.parametrize("folder", ["generated/twin", "src/deep/twin", "generated/toy"])
def test_check_notices_a_back_end_that_has_left_the_config(project, folder):
    Path("opdsl.yaml").write_text(
        f"backends:\n  toy:\n  twin:\n    output: {folder}\n    options: {{folder: b}}\n"
    )
    assert (
        opdsl("emit").status
        == opdsl("emit", "--backend", "json").status
        == opdsl("emit", "--check").status
        == 0
    )
    Path("opdsl.yaml").write_text("backends:\n  toy:\n")
    assert opdsl("emit").status == 0
    status, _, err = opdsl("emit", "--check")
    assert (status, err.count("error["), f"{folder} holds twin output" in err) == (1, 1, True), err
    Path(folder, "twin.txt").write_text("mine")
    assert "output-edited" in opdsl("emit", "--prune").err
    Path(folder, "twin.txt").unlink()
    assert opdsl("emit", "--prune").status == opdsl("emit", "--check").status == 0
    assert not Path(folder, "b").exists()
    assert "model.json" in names("generated/json")


def test_strict_makes_a_warning_an_error_and_writes_nothing(project):
    status, _, err = opdsl("emit", "--backend", "hip", "--backend", "toy", "--strict")
    assert (status, "error[unsupported]" in err, names()) == (1, True, ["ops.opdsl"])
    assert opdsl("emit", "--backend", "toy", "--strict").status == 0
    Path("ops.opdsl").write_text("@elsewhere(a = 1) op f()")
    assert (opdsl("check").status, opdsl("check", "--strict").status) == (0, 1)


@pytest.mark.parametrize(
    ("text", "code"),
    [
        (__version__, None),
        (f'">={__version__}, <99"', None),
        ('">=99"\nnew_key: 1', "wrong-version"),
        ("0.0.1", "wrong-version"),
        ("newest", "bad-config"),
        ("[1]", "bad-config"),
    ],
)
def test_a_required_version(project, text, code):
    Path("opdsl.yaml").write_text(f"requires: {text}\n")
    status, _, err = opdsl("check", "--format", "concise")
    assert (status, err.count("\n")) == ((1, 1) if code else (0, 0))
    assert not code or err.startswith(f"opdsl.yaml:1:11: error[{code}]")


def commit(folder):
    for words in (["init", "-q"], ["add", "-A"], ["commit", "-qm", "all"]):
        run("git", "-C", folder, "-c", "user.name=A", "-c", "user.email=a@example.org", *words)


def test_the_hooks_under_pre_commit(tmp_path, monkeypatch):
    hooks, project = tmp_path / "hooks", tmp_path / "project"
    for name in ("opdsl", "emitters", "grammar/opdsl_grammar", "cmake"):
        shutil.copytree(ROOT / name, hooks / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", ".pre-commit-hooks.yaml"):
        shutil.copy(ROOT / name, hooks)
    commit(hooks)
    run("git", "-C", hooks, "tag", "v1")
    project.mkdir()
    monkeypatch.chdir(project)
    ids = "[{id: opdsl-fmt}, {id: opdsl-check}, {id: opdsl-emit-check}]"
    Path(".pre-commit-config.yaml").write_text(f"repos: [{{repo: '{hooks}', rev: v1, hooks: {ids}}}]")
    Path("opdsl.yaml").write_text("backends: {json: }")
    Path("ops.opdsl").write_text("op   f(x: f32[d])")
    commit(project)
    # pip builds opdsl with this environment's packages, so with no network. It reads the last flag inverted.
    environment = os.environ | {"PIP_NO_INDEX": "1", "PIP_NO_DEPS": "1", "PIP_NO_BUILD_ISOLATION": "0"}
    environment |= {
        "PRE_COMMIT_HOME": str(tmp_path / "home"),
        "PYTHONPATH": str(Path(pytest.__file__).parents[1]),
    }

    def outcomes():
        command = [sys.executable, "-m", "pre_commit", "run", "--all-files", "--color", "never"]
        done = subprocess.run(command, env=environment, capture_output=True, text=True)
        return [line.rpartition(".")[2] for line in done.stdout.splitlines() if "....." in line] or done

    assert outcomes() == ["Failed", "Passed", "Failed"]
    assert Path("ops.opdsl").read_text() == "op f(x: f32[d])\n"
    assert opdsl("emit").status == 0
    assert outcomes() == ["Passed"] * 3
    Path("ops.opdsl").write_text("op f(x: f33[d])\n")
    assert outcomes() == ["Passed", "Failed", "Failed"]
