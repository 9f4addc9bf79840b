"""The tutorial in docs/plugins.md runs, and the reference pages agree with the code."""

import re
import sys
import tomllib
from pathlib import Path

import pytest

from opdsl import api
from opdsl.host import backend_names, load_plugin
from scripts.reference import renewed
from tests.support.cli import opdsl
from tests.support.manual import blocks
from tests.support.toolchains import ROOT, run

PLUGINS = (ROOT / "docs/plugins.md").read_text("utf-8")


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
    assert "1 passed" in run(sys.executable, "-m", "pytest", "test_formula.py")


@pytest.mark.parametrize("page", ["api", "backends", "errors", "reference"])
def test_the_generated_lists_are_current(page):
    text = (ROOT / f"docs/{page}.md").read_text("utf-8")
    assert "<!-- generated: " in text
    assert text == renewed(text), "run: python -m scripts.reference"


def what_it_takes(emitter):
    if not emitter.reads_bodies:
        return "Signatures"
    assert emitter.features >= set(api.Feature) - {api.Feature.DECLARATIONS}
    beyond = {*api.Construct, "argmax", "argmin", "cutoff", "uniform"}
    claimed = beyond & (emitter.constructs | emitter.functions)
    assert claimed in (set(), beyond)
    bodies = "Any body" if claimed else "Basic bodies"
    return bodies + ", declarations" * (api.Feature.DECLARATIONS in emitter.features)


def test_the_table_of_back_ends_says_what_each_declares():
    rows = re.findall(r"(?m)^\| \[(\w+)\]\S* \| (.*?) \|", (ROOT / "docs/backends.md").read_text("utf-8"))
    assert dict(rows) == {name: what_it_takes(load_plugin(name).emitter) for name in backend_names()}


def test_the_version_of_the_api():
    exec(*blocks("api.md", "python"), {})
