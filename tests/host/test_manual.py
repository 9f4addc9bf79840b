"""The tutorial in docs/plugins.md runs, and the reference pages leave nothing out."""

import re
import sys
import tomllib
from pathlib import Path

import pytest

from opdsl import api
from opdsl.cli.commands import COMMANDS
from tests.support.cli import every_command, opdsl
from tests.support.toolchains import ROOT, run

PLUGINS = (ROOT / "docs/plugins.md").read_text("utf-8")
CLI = (ROOT / "docs/cli.md").read_text("utf-8")


def tutorial_files():
    """Each block starts with a comment that names its file. The blocks of one file follow one another."""
    files = {}
    for name, text in re.findall(r"```\w+\n# (\S+\.\w+)\n(.*?)```", PLUGINS, re.DOTALL):
        files[name] = files.get(name, "") + text
    return files


def test_the_tutorial(project, install):
    files = tutorial_files()
    for name, text in files.items():
        Path(name).write_text(text)
    entry_points = tomllib.loads(files["pyproject.toml"])["project"]["entry-points"]["opdsl.emitters"]
    assert entry_points == {"formula": "opdsl_formula:EMITTER"}
    install("formula", files["opdsl_formula.py"], "opdsl-formula")

    (command,) = re.findall("^opdsl (emit --backend formula.*)", PLUGINS, re.MULTILINE)
    assert opdsl(*command.split())[::2] == (0, "")
    shown = files["formulas.py"]
    assert Path("generated/formula/formulas.py").read_text() == shown
    assert "2 passed" in run(sys.executable, "-m", "pytest", "test_formula.py")


def test_the_api_reference_has_every_name():
    assert [name for name in api.__all__ if not re.search(rf"`{name}\b", PLUGINS)] == []


def test_every_command_is_in_the_manual():
    assert [word for word in COMMANDS.words() if f"`opdsl {word}" not in CLI] == []


@pytest.mark.parametrize("words", list(every_command()), ids=" ".join)
def test_every_flag_is_on_a_page_that_names_its_command(words):
    pages = (path.read_text("utf-8") for path in (ROOT / "docs").glob("*.md"))
    manual = CLI + "".join(page for page in pages if " ".join(["opdsl", *words]) in page)
    flags = set(re.findall(r"--[a-z][\w-]+", opdsl(*words, "--help").out))
    assert [flag for flag in flags if flag not in manual] == []
