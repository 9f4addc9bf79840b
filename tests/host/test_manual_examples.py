"""The commands and files that the manual shows work as shown."""

import re
import shlex
import shutil
import sys
from pathlib import Path

import pytest

from tests.support.cli import names, opdsl
from tests.support.manual import blocks
from tests.support.toolchains import EXAMPLES, ROCM, run

PAGES = [
    "cli",
    "cpu",
    "editors",
    "errors",
    "migraphx",
    "migraphx_op",
    "paddle",
    "paddle_op",
    "reference",
    "tablegen",
    "verify",
]


@pytest.fixture(autouse=True)
def checkout(tmp_path, monkeypatch):
    """The examples, and a small file for each name that the pages use."""
    shutil.copytree(EXAMPLES, tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("ROCM_PATH", str(ROCM))
    files = {
        "ops.yaml": blocks("paddle.md", "yaml")[0],
        "dygraph_ops.yaml": "- op : add\n  args : (Tensor x, Tensor y)\n  output : Tensor",
        "backward.yaml": "- backward_op : abs_grad\n  args : (Tensor x)\n  output : Tensor",
        "tensor_operants.yaml": "- add\n- scale",
        "kernels.json": blocks("tablegen.md", "json")[0],
        "old.opdsl": "op rms_norm(x: f32[d], eps: f32 = 1e-6)",
        "new.opdsl": "op rms_norm(x: f32[d], eps: f32 = 1e-6, weight: f32[d]?)",
    }
    for name, text in files.items():
        Path(name).write_text(text)


@pytest.mark.parametrize("page", PAGES)
def test_the_commands_succeed(page):
    calls = re.findall(r"(?m)^opdsl (.*)", "".join(blocks(f"{page}.md", "sh")).replace("\\\n", ""))
    assert calls
    for call in calls:
        assert opdsl(*shlex.split(call, comments=True))[::2] == (0, ""), call


@pytest.mark.parametrize("page", ["migraphx", "paddle", "tablegen"])
def test_the_sources_are_formatted_and_their_back_end_takes_them(page):
    assert blocks(f"{page}.md", "opdsl")
    for source in blocks(f"{page}.md", "opdsl"):
        Path("shown.opdsl").write_text(source)
        assert opdsl("fmt", "--check", "shown.opdsl") == (0, "", "")
        assert opdsl("emit", "--backend", page, "shown.opdsl")[::2] == (0, "")


def test_the_project_file():
    Path("opdsl.yaml").write_text(blocks("cli.md", "yaml")[0])
    Path("ops").mkdir()
    shutil.copy(EXAMPLES / "llm.opdsl", "ops")
    shutil.copy(EXAMPLES / "binary.opdsl", "extra.opdsl")
    assert opdsl("emit")[::2] == (0, "")
    assert (names("src"), names("generated")) == (["kernels"], ["json", "tablegen"])
    assert "phi_gpu_kernels.td" not in names("generated/tablegen")


def test_the_ninja_rule():
    Path("build.ninja").write_text(
        blocks("cli.md", "ninja")[0].replace("= opdsl", f"= {sys.executable} -m opdsl")
    )
    shutil.copy(EXAMPLES / "binary.opdsl", "ops.opdsl")
    assert "2 written" in run("ninja")
    assert "no work to do" in run("ninja")


def test_the_breaking_change():
    Path("new.opdsl").write_text(Path("old.opdsl").read_text().replace("1e-6", "1e-5"))
    assert opdsl("diff", "old.opdsl", "new.opdsl", "--format", "concise").err in blocks("editors.md", "text")


def test_the_table_of_verify():
    command, _, shown = blocks("verify.md", "console")[0].partition("\n")
    printed = opdsl(*command.split()[2:]).out
    # The counts change with every new case.
    assert re.findall("[a-z_]+", printed) == re.findall("[a-z_]+", shown)


def test_examples_that_share_a_name_say_what_to_do():
    status, _, err = opdsl("check", "examples/llm.opdsl", "examples/training.opdsl")
    assert status == 1
    assert "pass one at a time" in err
