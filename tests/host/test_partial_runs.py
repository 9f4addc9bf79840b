"""A run on a part of a project leaves the rest of its output, or is refused."""

import json
import shutil
from pathlib import Path

import pytest

from tests.support.cli import contents, names, opdsl, stamps

BODY = "op {}<T: f16 | f32>(x: T[n]) -> (out: T[n]) {{ out = x * 2 }}\n"
HIP = ("emit", "--backend", "hip")


def define(path, *ops):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text("".join(map(BODY.format, ops)))


def emit(*words):
    outcome = opdsl(*words)
    assert outcome.status == 0, outcome.err


def kernels():
    return sorted(path.stem for path in Path("generated/hip").rglob("*.hip"))


def ops():
    return sorted({name.partition("_")[0] for name in kernels()})


@pytest.fixture(autouse=True)
def sources(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    define("ops/a.opdsl", "one", "two")
    define("ops/more/a.opdsl", "three")
    Path("opdsl.yaml").write_text("inputs: ops\nbackends: {hip: , json: }")


@pytest.mark.parametrize(
    ("call", "lost"),
    [
        ("--op one", "`three`, `two`"),
        ("--op one --backend json", "`three`, `two`"),
        ("--config opdsl.yaml ops/a.opdsl", "`three`"),
        ("--config opdsl.yaml ops/more/a.opdsl", "`one`, `two`"),
        ("--config opdsl.yaml new.opdsl", "`one`, `three`, `two`"),
        ("--backend hip ops/more", "`one`, `two`"),
        ("--option instances=f16", "what was emitted for another value of `instances`"),
    ],
)
@pytest.mark.parametrize("flag", ["--prune", "--force"])
def test_a_narrower_run_is_refused_until_a_flag_says_that_it_is_meant(call, lost, flag):
    emit("emit")
    define("new.opdsl", "four")
    before = stamps(".")
    status, _, err = opdsl("emit", *call.split())
    assert status == 1
    assert f"error[partial-run]: this run would drop {lost} from" in err
    assert stamps(".") == before

    emit("emit", *call.split(), flag)
    emit("emit", *call.split())
    pruned = {name: contents(f"generated/{name}") for name in names("generated")}
    shutil.rmtree("generated")
    emit("emit", *call.split())
    assert all(pruned[name] == contents(f"generated/{name}") for name in names("generated"))


@pytest.mark.parametrize("call", ["", "--backend hip ops", "--backend hip --option instances=f16 ops"])
def test_what_is_removed_from_the_sources_is_cleaned_up(call):
    emit("emit", *call.split())
    define("ops/a.opdsl", "one")
    emit("emit", *call.split())
    assert ops() == ["one", "three"]
    Path("ops/more/a.opdsl").unlink()
    emit("emit", *call.split())
    assert ops() == ["one"]


def test_what_is_removed_from_the_config_is_cleaned_up():
    emit("emit")
    Path("opdsl.yaml").write_text("inputs: ops/a.opdsl\nbackends: {hip: }")
    emit("emit")
    assert ops() == ["one", "two"]
    Path("opdsl.yaml").write_text("inputs: ops/a.opdsl\nbackends: {hip: {ops: one, instances: f16}}")
    emit("emit", "--option", "prefix=my")
    assert kernels() == ["my_one_f16"]


def test_a_wider_run_is_accepted():
    emit(*HIP, "--op", "one", "--option", "instances=f16", "ops/a.opdsl")
    emit(*HIP, "--op", "one,two", "--option", "instances=f16,f32", "ops/a.opdsl")
    emit("emit")
    assert len(kernels()) == 6


def test_ops_that_share_no_file_are_emitted_one_at_a_time():
    ck_tile = ("emit", "--backend", "ck_tile")
    Path("ops/more/a.opdsl").rename("ops/more/b.opdsl")
    emit(*ck_tile, "--op", "one", "ops")
    for _ in range(2):
        emit(*ck_tile, "ops/more/b.opdsl")
        emit(*ck_tile, "--op", "two", "ops/a.opdsl")
    assert opdsl(*ck_tile, "--check", "ops") == (0, "", "")
    Path("ops/a.opdsl").write_text(Path("ops/a.opdsl").read_text().replace("* 2", "* 3", 1))
    emit(*ck_tile, "--op", "one", "ops")
    assert opdsl(*ck_tile, "--check", "ops") == (0, "", "")


def test_the_manifest_does_not_say_where_the_project_lies():
    emit("emit")
    scope = json.loads(Path("generated/json/.opdsl-manifest.json").read_text())["scopes"]["json"]
    assert scope["ops"] == {"one": "a.opdsl", "two": "a.opdsl", "three": "more/a.opdsl"}
