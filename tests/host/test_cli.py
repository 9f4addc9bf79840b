import ast
import os
import subprocess
import sys
from pathlib import Path

import pytest

import opdsl as package
from tests.support.cli import contents, every_command, names, opdsl, opdsl_process
from tests.support.toolchains import EXAMPLES, run


def received(path="generated/toy/toy.txt"):
    """The ops and the options that the toy back end was given."""
    return ast.literal_eval(Path(path).read_text())


def test_version():
    assert opdsl_process("--version") == (0, f"opdsl {package.__version__}\n", "")


@pytest.mark.parametrize("words", list(every_command()), ids=" ".join)
def test_every_command_has_help(words):
    status, out, _ = opdsl(*words, "--help")
    assert status == 0
    assert f"opdsl {' '.join(words)}" in out


def test_the_examples_check():
    assert opdsl("check", *(EXAMPLES / f"{name}.opdsl" for name in ("binary", "llm"))) == (0, "", "")


@pytest.mark.parametrize(
    ("call", "message"),
    [
        ("", "required"),
        ("emti", "invalid choice"),
        ("--", "error"),
        ("compat", "required"),
        ("emit", "choose a back end"),
        ("emit --backend tyo", "did you mean `toy`?"),
        ("emit --backend toy --frob", "unrecognized"),
        ("emit --backend toy --check --list-outputs", "not allowed"),
        ("emit --backend toy --list-outputs --format json", "standard output"),
        ("emit --backend toy --depfile ops.opdsl", "named like an input"),
        ("emit --backend toy --option width", "KEY=VALUE"),
        ("emit --backend toy --option widht=1", "did you mean `width`?"),
        ("emit --backend toy --option width=wide", "must be an integer"),
        ("emit --backend toy --option scaffold=maybe", "must be true or false"),
        ("emit --backend toy --option style=odd", "choose from plain, fancy"),
        ("emit --backend toy --option width=1 --option width=2", "is both `1` and `2`"),
        ("emit --backend migraphx --option shapes=x:8x4096,x:1x4096", "gives `x` twice"),
        ("emit --backend migraphx --option attributes=a:1 --option attributes=a:2", "gives `a` twice"),
        ("emit --backend toy --option twin.width=1", "does not use"),
        ("emit --backend toy --backend json --option json.width=1", "no option of json"),
    ],
)
def test_a_wrong_call_exits_with_2_and_writes_nothing(project, call, message):
    status, _, err = opdsl(*call.split())
    assert status == 2
    assert message in err
    assert names() == ["ops.opdsl"]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        ("missing.opdsl", "cannot read missing.opdsl"),
        ("--op ad", "no op named `ad`"),
        ("empty", "no .opdsl file under"),
        ("ops.opdsl --config missing.yaml", "cannot read missing.yaml"),
        ("-o ops.opdsl", "ops.opdsl"),
        ("-o ops.opdsl/inside", "in the way of a folder"),
        ("-o " + "x" * 300, "cannot write"),
    ],
)
def test_a_fault_in_the_input_exits_with_1_and_one_message(project, call, message):
    Path("empty").mkdir()
    status, _, err = opdsl("emit", "--backend", "toy", "--format", "concise", *call.split())
    assert status == 1
    assert message in err
    assert err.count("\n") == 1
    assert list(contents(".")) == ["ops.opdsl"]


@pytest.mark.parametrize(
    ("call", "files"),
    [
        ("--backend toy", ["generated/toy/toy.txt"]),
        ("--backend toy --backend toy -o out", ["out/toy.txt"]),
        ("--backend toy --backend twin -o out", ["out/toy/toy.txt", "out/twin/twin.txt"]),
    ],
)
def test_output_folders(project, call, files):
    assert opdsl("emit", *call.split()).status == 0
    assert [name for name in contents(".") if name.endswith(("toy.txt", "twin.txt"))] == files


def test_an_input_without_ops_gets_a_warning(project):
    Path("only_imports.opdsl").write_text('import "ops.opdsl"')
    status, _, err = opdsl("emit", "--backend", "toy", "only_imports.opdsl")
    assert (status, err.splitlines()[0]) == (0, "opdsl: warning[no-input]: the input has no ops")


def test_a_folder_stands_for_the_sources_under_it(project):
    for name in (
        "more ops/b.opdsl",
        "more ops/a/c.opdsl",
        "more ops/.hidden/d.opdsl",
        "more ops/env/e.opdsl",
    ):
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(f"op {Path(name).stem}(x: f32[])")
    Path("more ops/env/pyvenv.cfg").touch()
    Path("more ops/loop").symlink_to(".")
    assert opdsl("emit", "ops.opdsl", "--backend", "toy", "more ops", "./ops.opdsl").status == 0
    assert received()[0] == ["add", "sub", "b", "c"]


@pytest.mark.parametrize("choice", ["--op sub --op mul", "--op mul,sub", "--op sub mul"])
def test_choosing_ops(project, choice):
    Path("ops.opdsl").write_text("op add(x: f32[]) op sub(x: f32[]) op mul(x: f32[])")
    assert opdsl("emit", "--backend", "toy", *choice.split(), "ops.opdsl").status == 0
    assert received()[0] == ["sub", "mul"]


def test_options_are_typed_and_go_to_the_back_ends_that_declare_them(project):
    backends = ["--backend", "toy", "--backend", "twin", "--backend", "json"]
    options = ["--option", "twin.width=0x10", "--option", "width=8", "scaffold=true", "instances=a=b, c//d"]
    assert opdsl("emit", *backends, *options).status == 0
    expected = {"folder": "ops", "scaffold": True, "width": 8, "instances": ("a=b", "c//d"), "style": "plain"}
    assert received()[1] == expected
    assert received("generated/twin/twin.txt")[1] == expected | {"width": 16}


def test_a_repeated_list_option_is_joined(project):
    options = ["instances=a:1,b", "width=2", "instances=a:2", "width=2"]
    assert opdsl("emit", "--backend", "toy", *(f"--option={each}" for each in options)).status == 0
    assert received()[1]["instances"] == ("a:1", "b", "a:2")


def test_backends_lists_options_and_annotations(project):
    status, out, _ = opdsl("backends", "toy")
    assert status == 0
    assert out.startswith("toy: a file for each op (from acme-toy)\n")
    assert "--option style=plain|fancy\n      a choice (default: plain)\n" in out
    assert "@toy(rank = INTEGER)" in out
    assert out in opdsl("backends").out


def test_a_run_imports_only_what_it_needs(project):
    code = "import sys, opdsl.cli; opdsl.cli.main(['emit', '--backend', 'toy']); print(*sys.modules)"
    modules = set(run(sys.executable, "-c", code).split())
    assert "acme_toy" in modules
    assert not modules & {"numpy", "yaml", "acme_twin", "opdsl_emitters", "opdsl.runtime"}


def test_a_closed_pipe_is_no_traceback(project):
    reader, writer = os.pipe()
    os.close(reader)
    command = [sys.executable, "-m", "opdsl", "backends", "toy"]
    done = subprocess.run(command, stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (done.returncode, done.stderr) == (141, b"")


def test_a_full_standard_output_is_no_traceback(project):
    with Path("/dev/full").open("w") as full:
        command = [sys.executable, "-m", "opdsl", "backends", "toy"]
        done = subprocess.run(command, stdout=full, stderr=subprocess.PIPE, text=True)
    assert (done.returncode, done.stderr) == (1, "opdsl: error[system]: [Errno 28] No space left on device\n")


def test_output_depends_on_neither_the_hash_seed_nor_the_working_folder(tmp_path):
    listed = [line.partition(":")[0] for line in opdsl("backends").out.splitlines() if line[:1].strip()]
    backends = [word for name in listed for word in ("--backend", name)]
    sources = ["binary.opdsl", "llm.opdsl"]
    first = opdsl_process(
        "emit", *backends, *sources, "-o", tmp_path / "a", cwd=EXAMPLES, env={"PYTHONHASHSEED": "1"}
    )
    absolute = [EXAMPLES / name for name in sources]
    second = opdsl_process(
        "emit", *backends, *absolute, "-o", "b c", cwd=tmp_path, env={"PYTHONHASHSEED": "2"}
    )
    assert (first.status, second.status) == (0, 0), first.err
    assert {"hip", "json"} <= set(names(tmp_path / "a"))
    assert contents(tmp_path / "a") == contents(tmp_path / "b c")


def test_the_parser_is_the_same_from_its_kept_tables_even_if_they_are_damaged(project, tmp_path):
    Path("ops.opdsl").write_text("op f(x: f32[d]) -> (out: f32[d]) { out = x + }\nop g(y: f32[n)")
    environment = {"PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": str(tmp_path / "bytecode")}
    built = opdsl_process("check", env=environment)
    (kept,) = tmp_path.rglob("*.tables")
    written = kept.stat().st_mtime_ns
    assert (built.err.count("error[syntax]"), opdsl_process("check", env=environment)) == (2, built)
    assert kept.stat().st_mtime_ns == written
    kept.write_bytes(kept.read_bytes()[:1000])
    assert opdsl_process("check", env=environment) == built
    kept.unlink()
    kept.mkdir()
    assert opdsl_process("check", env=environment) == built
