"""Targets, compile recipes, commands and binary files from a package that the core has never heard of."""

import re
from pathlib import Path

import numpy as np
import pytest

import opdsl as package
from tests.host.conftest import TOY
from tests.support.cli import opdsl
from tests.support.toolchains import ROOT

SECTION = (ROOT / "docs/plugins.md").read_text("utf-8").partition("## Targets, recipes and commands")[2]
TARGET, RECIPE, COMMAND = re.findall(r"(?s)```python\n(.*?)```", SECTION)[:3]
FORMULA = """
from opdsl.api import Emitter

def emit(context):
    context.write("ops.py", "def scale(x, by):\\n    return x * by" + "".join(op.doc for op in context.ops))

EMITTER = Emitter(api_version=1, summary="one formula", emit=emit, features=frozenset())
"""
SCALE = "op scale(x: f32[...], by: f32) -> (out: f32[...]) { out = x * by }\n"
ROUGH = """
import numpy as np
from opdsl.api import TargetSpec
from opdsl.targets.arrays import NumpyTarget

class Rough(NumpyTarget):
    errors = ERRORS
    case_elements = 500

    def run(self, call):
        with np.errstate(all="ignore"):
            call.tensors["out"][...] = np.log(call.tensors["x"], dtype=float) * (1 + 20 * 2.0**-23)

TARGET = TargetSpec(api_version=1, summary="a rough log", create=Rough, backend="rough")
"""


def test_a_target_serves_build_and_verify(project, install):
    install("formula", FORMULA + TARGET, entries={"targets": "TARGET"})
    Path("scale.opdsl").write_text(SCALE + "op total(x: f32[d]) -> (out: f32[]) { out = sum(x, d) }")
    ops = package.build("scale.opdsl", "formula")
    assert ops.scale(np.float32([1, 2]), 3).tolist() == [3, 6]
    with pytest.raises(package.SourceError, match="does not support reductions"):
        ops.total(np.float32([1]))
    assert "--target formula" in opdsl("backends", "formula").out
    status, out, _ = opdsl("verify", "--target", "formula", "scale.opdsl")
    assert (status, out.splitlines()[-1]) == (1, "1 passed, 1 not checked"), out


@pytest.mark.parametrize(("errors", "status"), [({}, 1), ({"log": 24}, 0)])
def test_a_target_tells_verify_its_errors(project, install, errors, status):
    install("rough", TOY + ROUGH.replace("ERRORS", repr(errors)), entries={"targets": "TARGET"})
    Path("log.opdsl").write_text("op f(x: f32[d]) -> (out: f32[d]) { out = log(x) }")
    assert opdsl("verify", "--target", "rough", "log.opdsl").status == status


@pytest.mark.parametrize(("ending", "status"), [("", 0), ("## )\n", 1)])
def test_a_recipe_compiles_the_output(project, install, ending, status):
    install("formula", FORMULA + RECIPE, entries={"compile_recipes": "recipe"})
    Path("scale.opdsl").write_text(ending + SCALE)
    outcome = opdsl("verify", "--backend", "formula", "scale.opdsl")
    assert (outcome.status, "compiled for Python" in outcome.out) == (status, True)


@pytest.mark.parametrize(
    ("group", "words"), [("commands", []), ("importers", ["import"]), ("compat", ["compat"])]
)
def test_a_command(project, install, group, words):
    code = f"{TOY}{COMMAND}\nfrom opdsl.api import Command\nLIST = Command(__name__, 'lists 100% of the ops')"
    install("names", code, entries={group: "LIST"})
    assert opdsl(*words, "names", "ops.opdsl") == (0, "add sub\n", "")
    assert "lists 100% of the ops" in opdsl(*words, "--help").out


def test_a_broken_offer_harms_nothing_else(project, install):
    install("check", entries={"commands": "EMITTER"})
    install("odd", entries={"commands": "ABSENT", "targets": "EMITTER", "compile_recipes": "emit"})
    assert opdsl("check").status == opdsl("--help").status == opdsl("backends").status == 0
    for words in (["odd"], ["verify", "--target", "odd"], ["verify", "--backend", "odd"]):
        status, _, err = opdsl(*words)
        assert (status, "error[plugin-failed]: the odd" in err, "acme-odd" in err) == (1, True, True), err


def test_bytes_are_written_as_they_are(project, install):
    code = TOY.replace(
        "    options = context.options\n", '    return context.write("a.bin", eval(context.ops[0].doc))\n'
    )
    install("binary", code)
    for data in (b"\xff\0\n", b"\xff\0\r\n", b"\xff\0\n"):
        Path("ops.opdsl").write_text(f"## {data!r}\nop f()")
        assert opdsl("emit", "--backend", "binary", "--check").status == 1
        assert opdsl("emit", "--backend", "binary").status == 0
        assert Path("generated/binary/a.bin").read_bytes() == data
        assert opdsl("emit", "--backend", "binary", "--check").status == 0
