"""opdsl.yaml, and the flags that build systems use."""

import ast
import os
import shlex
import sys
from pathlib import Path

import pytest

from tests.support.cli import contents, names, opdsl, stamps
from tests.support.toolchains import run

pytestmark = pytest.mark.usefixtures("project")

CONFIG = """\
# Größe 漢字
version: 1
inputs: [ops.opdsl]
backends:
  toy:
    output: build/my toy
    ops: [sub]
    instances: ["a,b", c]
    options:
      width: 8
      folder: 1.10
      scaffold: yes
  twin:
"""


def received(path="build/my toy/toy.txt"):
    return ast.literal_eval(Path(path).read_text())


@pytest.mark.parametrize(
    "saved",
    [CONFIG, "\ufeff" + CONFIG.replace("\n", "\r\n").rstrip(), CONFIG.replace(": ", ":\t")],
    ids=["plain", "bom and crlf", "tabs"],
)
def test_the_file_gives_inputs_folders_ops_instances_and_options(saved):
    Path("opdsl.yaml").write_bytes(saved.encode())
    Path("unlisted.opdsl").write_text("not opdsl")
    assert opdsl("check") == (0, "", "")
    assert opdsl("emit").status == 0
    options = {"folder": "1.10", "scaffold": True, "width": 8, "instances": ("a,b", "c"), "style": "plain"}
    assert received() == (["sub"], options)
    assert received("generated/twin/twin.txt")[0] == ["add", "sub"]


def test_the_command_line_wins():
    Path("opdsl.yaml").write_text(CONFIG, "utf-8")
    assert opdsl("emit", "--backend", "toy", "--op", "add", "--option", "width=2", "-o", "out").status == 0
    ops, options = received("out/toy.txt")
    assert (ops, options["width"], options["scaffold"]) == (["add"], 2, True)
    assert names() == ["opdsl.yaml", "ops.opdsl", "out"]


def test_a_keyed_list_is_overridden_key_by_key():
    Path("ops.opdsl").write_text(
        "op f(x: f32[n], a: f32 = 1.0, b: f32 = 1.0, c: f32 = 1.0) -> (out: f32[n]) { out = (x * a + b) * c }"
    )
    Path("opdsl.yaml").write_text("backends: {migraphx: {options: {shapes: [x:8], attributes: [a:2, b:3]}}}")
    assert opdsl("emit", "--option=attributes=b:4", "--option=attributes=c:5", "-o", "merged").status == 0
    whole = ("--option=shapes=x:8", "--option=attributes=a:2,b:4,c:5")
    assert opdsl("emit", "--backend", "migraphx", "ops.opdsl", *whole, "-o", "whole").status == 0
    assert contents("merged") == contents("whole")


def test_paths_and_lists_are_read_as_a_person_means_them(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    (tmp_path / "more.opdsl").write_text("op mul()")
    settings = "    output: ~/x\n    ops: add, mul\n    instances: f16, f32\n"
    Path("opdsl.yaml").write_text(f"inputs: ops.opdsl, ~/more.opdsl\nbackends:\n  toy:\n{settings}")
    assert opdsl("emit").status == opdsl("emit", "--output=~/y").status == 0
    for folder in "xy":
        ops, options = received(tmp_path / folder / "toy.txt")
        assert (ops, options["instances"]) == (["add", "mul"], ("f16", "f32"))
    assert names() == ["opdsl.yaml", "ops.opdsl"]


@pytest.mark.parametrize(
    ("old", "new", "place"),
    [
        ("version: 1", "version:\xa01", "2:9"),
        ("    ops", "\xa0\xa0\xa0\xa0ops", "7:1"),
        ("my toy", "my toy\xa0", "6:25"),
        (", c]", ",\xa0c]", "8:23"),
        ("  twin:\n", "  twin:\n\xa0", "14:1"),
    ],
)
def test_a_no_break_space_is_named_on_its_own_line(old, new, place):
    Path("opdsl.yaml").write_text(CONFIG.replace(old, new), "utf-8")
    err = opdsl("check").err
    assert err.startswith(f"opdsl.yaml:{place}: error[syntax]: YAML does not take U+00A0 NO-BREAK SPACE")


def test_a_no_break_space_may_stand_in_a_value_or_a_comment():
    Path("opdsl.yaml").write_text(CONFIG.replace("my toy", "my\xa0toy #\xa0a:\xa0b"), "utf-8")
    assert opdsl("emit").status == 0
    assert names("build") == ["my\xa0toy"]


def test_paths_on_the_command_line_set_the_file_aside():
    Path("opdsl.yaml").write_text("not: [yaml")
    assert opdsl("emit", "--backend", "toy", "ops.opdsl").status == 0


def test_a_named_file_has_paths_from_its_own_folder(project, monkeypatch):
    Path("opdsl.yaml").write_text(CONFIG, "utf-8")
    monkeypatch.chdir("..")
    assert opdsl("emit", "--config", "my project/opdsl.yaml").status == 0
    assert names(project) == ["build", "generated", "opdsl.yaml", "ops.opdsl"]


def test_an_op_dropped_from_the_file_loses_its_output():
    Path("opdsl.yaml").write_text("backends: {toy: {ops: [add, sub]}}")
    opdsl("emit")
    Path("opdsl.yaml").write_text("backends: {toy: {ops: add}}")
    opdsl("emit")
    assert names("generated/toy/ops") == ["add.txt"]


@pytest.mark.parametrize("command", ["emit", "check"])
@pytest.mark.parametrize(
    ("old", "new", "start"),
    [
        ("inputs", "input", "3:1: error[unknown-key]"),
        ("output", "outptu", "6:5: error[unknown-key]"),
        ("width", "widht", "10:7: error[unknown-option]"),
        ("width: 8", "width: [8]", "10:7: error[bad-option]"),
        ("twin", "twni", "13:3: error[unknown-backend]"),
        ("twin", "toy", "13:3: error[duplicate-name]"),
        ("width: 8", "instances: a", "8:16: error[duplicate-name]"),
        ("[sub]", "[sbu]", "7:11: error[unknown-op]"),
        ("[sub]", "[]", "7:10: error[bad-config]"),
        ("[sub]", "[[sub]]", "7:11: error[bad-config]"),
        ("build/my toy", '"a\\0"', "6:13: error[bad-config]"),
        ("[ops.opdsl]", "[gone.opdsl]", "3:10: error[unreadable-file]"),
        ("version: 1", "version: 2\nnew: key", "2:10: error[bad-config]"),
        ("twin:", "twin: 3", "13:9: error[bad-config]"),
        ("twin:", "twin: a: b", "13:10: error[syntax]"),
        (CONFIG, "", "1:1: error[empty-file]"),
        (CONFIG, "- a", "1:1: error[bad-config]"),
    ],
    ids=lambda text: text[:16],
)
def test_a_fault_in_the_file_is_one_located_error(command, old, new, start):
    Path("opdsl.yaml").write_text(CONFIG.replace(old, new), "utf-8")
    status, _, err = opdsl(command, "--format", "concise")
    assert (status, err.count("\n")) == (1, 1)
    assert err.startswith(f"opdsl.yaml:{start}")
    assert names() == ["opdsl.yaml", "ops.opdsl"]


def test_check_names_each_difference_and_touches_nothing():
    check = ("emit", "--backend", "toy", "-o", "out", "--check")
    assert opdsl(*check).status == 1
    assert names() == ["ops.opdsl"]
    opdsl(*check[:-1])
    assert opdsl(*check) == (0, "", "")
    Path("ops.opdsl").write_text("## Adds.\nop add(x: f32[]) op mul(x: f32[])")
    before = stamps(".")
    status, _, err = opdsl(*check)
    assert status == 1
    assert err.replace("opdsl: error[out-of-date]: ", "").splitlines() == [
        "out/ops/mul.txt is missing",
        "out/toy.txt is out of date",
        "out/ops/sub.txt is no longer generated",
    ]
    assert stamps(".") == before


def test_list_outputs_names_what_a_run_then_writes():
    call = ("emit", "--backend", "toy", "--backend", "json")
    listed = opdsl(*call, "--list-outputs").out.splitlines()
    assert names() == ["ops.opdsl"]
    opdsl(*call)
    assert sorted(listed) == [name for name in contents(".") if ".opdsl" not in name]


@pytest.mark.parametrize("tool", ["ninja", "make"])
def test_a_build_tool_reads_the_depfile(tool):
    imported = Path("a #1 $b:c/types.opdsl")
    imported.parent.mkdir()
    imported.write_text("type T = f32")
    Path("ops.opdsl").write_text(f'import "{imported}"\nop add(x: f32[])')
    Path("opdsl.yaml").write_text("inputs: ops.opdsl\nbackends: {toy: {output: my out}}")
    command = f"{shlex.quote(sys.executable)} -m opdsl emit --depfile ops.d"
    rule = f"rule emit\n  command = {command}\n  depfile = ops.d\n"
    Path("build.ninja").write_text(rule + "build my$ out/ops/add.txt my$ out/toy.txt: emit\n")
    Path("Makefile").write_text(f"my\\ out/toy.txt:\n\t{command}\n-include ops.d\n")

    def would_run():
        return "--depfile" in run(tool, "-n")

    run(tool)
    assert not would_run()
    for source in (imported, Path("ops.opdsl"), Path("opdsl.yaml")):
        was = source.stat().st_mtime
        os.utime(source, (was + 1000, was + 1000))
        assert would_run(), source
        os.utime(source, (was, was))
        assert not would_run()
