"""opdsl as a user installs it: outside the checkout, beside nothing but its dependencies."""

import json
import shutil
import subprocess
import sys
import sysconfig
import zipfile
from importlib import metadata
from pathlib import Path

import pytest

from opdsl.host import backend_names, load, load_plugin
from tests.support.cli import contents, names, opdsl
from tests.support.toolchains import EXAMPLES, ROOT, run
from tests.torch_backend.packages import EXAMPLE_FILES

DEPENDENCIES = ["attrs", "jinja2", "lark", "packaging", "platformdirs", "pyyaml", "rich"]
DEPENDENCIES += ["markupsafe", "markdown-it-py", "mdurl", "pygments"]  # Theirs.
BACKENDS = ["ck_tile", "hip", "paddle", "tablegen"]
MAIN_JOB = ["emit", *(word for name in BACKENDS for word in ("--backend", name)), "binary.opdsl"]
PIP = (sys.executable, "-m", "pip", "--isolated", "--disable-pip-version-check", "--no-cache-dir")


def build_wheel(source, folder):
    """As `pip install SOURCE` does first, but with this environment's hatchling, so with no network."""
    run(*PIP, "wheel", "--no-index", "--no-deps", "--no-build-isolation", "-w", folder, source)
    (wheel,) = folder.glob("*.whl")
    return wheel


def install(wheel, environment):
    run(*PIP, "--python", environment / "bin/python", "install", "--no-index", "--no-compile", wheel)


def members(wheel):
    with zipfile.ZipFile(wheel) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    return build_wheel(ROOT, tmp_path_factory.mktemp("wheel"))


@pytest.fixture(scope="module")
def environment(wheel, tmp_path_factory):
    folder = tmp_path_factory.mktemp("install") / "clean env"
    run(sys.executable, "-m", "venv", "--without-pip", folder)
    site = Path(sysconfig.get_path("purelib", vars={"base": folder}))
    for distribution in map(metadata.distribution, DEPENDENCIES):
        for name in {file.parts[0] for file in distribution.files} - {".."}:
            (site / name).symlink_to(distribution.locate_file(name))
    install(wheel, folder)
    return folder


@pytest.fixture
def outside(tmp_path, monkeypatch):
    shutil.copy(EXAMPLES / "binary.opdsl", tmp_path)
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("PYTHONPATH", raising=False)


def test_the_main_job_runs_from_the_wheel(environment, outside):
    run(environment / "bin/opdsl", *MAIN_JOB)
    assert names("generated") == BACKENDS
    assert opdsl(*MAIN_JOB, "-o", "expected").status == 0
    assert contents("generated") == contents("expected")


@pytest.mark.parametrize(
    "source",
    EXAMPLE_FILES,
    ids=lambda path: str(path.relative_to(EXAMPLES)),
)
def test_every_example_is_emitted_from_the_wheel(environment, outside, source):
    built_in = [name for name in backend_names() if load_plugin(name).package == "opdsl"]
    run(environment / "bin/opdsl", "emit", *(f"--backend={name}" for name in built_in), source)
    assert names("generated") == built_in
    described = json.loads(Path("generated/json/model.json").read_text("utf-8"))["ops"]
    assert [op["name"] for op in described] == [op.name for op in load(source).ops]


def test_the_wheel_holds_every_file_of_the_packages(wheel):
    packages = [ROOT / "opdsl", ROOT / "emitters/opdsl_emitters", ROOT / "grammar/opdsl_grammar"]
    wanted = {
        f"{each.name}/{name}" for each in packages for name in contents(each) if "__pycache__" not in name
    }
    assert {name for name in members(wheel) if not name.startswith("opdsl-")} == wanted


def test_an_sdist_and_a_git_url_give_the_same_wheel(wheel, tmp_path):
    run(sys.executable, "-m", "build", "--no-isolation", "--sdist", "-o", tmp_path, ROOT)
    (sdist,) = tmp_path.glob("*.tar.gz")
    assert members(build_wheel(sdist, tmp_path / "from sdist")) == members(wheel)

    shutil.unpack_archive(sdist, tmp_path / "unpacked")
    (repository,) = (tmp_path / "unpacked").iterdir()
    for words in ("init", "add .", "-c user.name=test -c user.email=test@example.invalid commit -m test"):
        run("git", *words.split(), cwd=repository)
    assert members(build_wheel(f"git+{repository.as_uri()}", tmp_path / "from git")) == members(wheel)


@pytest.mark.parametrize(
    ("words", "extra"),
    [
        (["-m", "opdsl", "lsp"], "lsp"),
        (["-m", "opdsl", "verify", "binary.opdsl"], "run"),
        (["-c", "import opdsl; opdsl.build('binary.opdsl', target='reference')"], "run"),
    ],
)
def test_a_missing_extra_says_what_to_install(environment, outside, words, extra):
    command = [environment / "bin/python", *words]
    done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    assert done.returncode == 1
    assert f"[{extra}]" in done.stderr.splitlines()[-1]
    assert words[0] == "-c" or "Traceback" not in done.stderr


def test_a_new_plugin_passes_its_tests_installs_and_emits(environment, outside, tmp_path):
    command = environment / "bin/opdsl"
    run(command, "new-plugin", "my_target", "-o", "my plugin")
    assert "4 passed" in run(sys.executable, "-m", "pytest", cwd="my plugin")
    install(build_wheel(tmp_path / "my plugin", tmp_path / "wheels"), environment)
    assert "\nmy_target: " in run(command, "backends")
    run(command, "emit", "--backend", "my_target", "--option", "prefix=MY_", "binary.opdsl")
    Path("use.c").write_text('#include "generated/my_target/ops.h"\n_Static_assert(MY_DIV == 4, "");\n')
    run("gcc", "-Wall", "-Wextra", "-Werror", "-fsyntax-only", "use.c")
