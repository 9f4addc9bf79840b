"""A project as the first release left it keeps opening whole. Never renew the files under stored/."""

import json
import shutil
from pathlib import Path

import pytest

from tests.support.cli import contents, names, opdsl, stamps

STORED = Path(__file__).with_name("stored") / "version_1"
SCAFFOLD = Path("generated/ck_tile/declared/declared_api.cpp")
DEFS = Path("td/phi_cpu_kernels.td")


@pytest.fixture(autouse=True)
def stored(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(STORED, tmp_path / "project"))


def test_it_is_brought_to_what_a_fresh_run_gives():
    Path("ops/scale.opdsl").write_text("op twice(x: f16[n]) -> (out: f16[n])")
    Path("extra.opdsl").write_text("op declared(y: f32[n])")
    assert opdsl("emit", "--depfile", "ops.d")[::2] == (0, "")
    upgraded = contents(".")
    assert names("td") == [".opdsl-manifest.json", "phi_base.td", DEFS.name]
    assert names("generated/ck_tile") == [".opdsl-manifest.json", "declared"]
    assert all(b"twice" in upgraded[name] for name in (str(DEFS), "generated/paddle_yaml/ops.yaml"))
    shutil.rmtree("td")
    shutil.rmtree("generated")
    assert opdsl("emit")[::2] == (0, "")
    assert contents(".") == upgraded
    assert json.loads(upgraded["td/.opdsl-manifest.json"])["version"] == 1


def test_its_stale_files_are_removed_and_its_edited_scaffold_is_kept():
    SCAFFOLD.write_text("mine")
    Path("opdsl.yaml").write_text(Path("opdsl.yaml").read_text().replace("[declared]", "[twice]"))
    assert opdsl("emit").status == 0
    assert contents(SCAFFOLD.parent) == {SCAFFOLD.name: b"mine"}


def test_an_edit_to_its_output_is_known():
    DEFS.write_text("mine")
    assert f"error[output-edited]: {DEFS}" in opdsl("emit").err
    assert DEFS.read_text() == "mine"


@pytest.mark.parametrize("backend", ["tablegen", "paddle_yaml"])
@pytest.mark.parametrize("call", ["--op twice", "--config opdsl.yaml extra.opdsl"])
def test_a_narrower_run_is_refused(backend, call):
    before = stamps(".")
    assert "error[partial-run]" in opdsl("emit", "--backend", backend, *call.split()).err
    assert stamps(".") == before


def test_the_narrow_run_that_filled_a_folder_is_accepted():
    Path("extra.opdsl").write_text("op declared(y: f32[n])\nop other(y: f32[n])")
    call = ("emit", "--backend", "tablegen", "--op", "twice,halve,declared")
    assert opdsl(*call)[::2] == (0, "")
