"""Runs that are killed, run out of room, lack permission, or meet one another."""

import itertools
import json
import os
import re
import resource
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.cli import Outcome, contents, opdsl, opdsl_process

EMIT = ("emit", "--backend", "toy", "--option", "scaffold=true", "-o", "out", "--prune")
ANY_MANIFEST = {".opdsl-manifest.json": b""}
VERSIONS = {
    "old": "## Old.\nop add(x: f32[])\n## Old.\nop sub(x: f32[])",
    "new": "## New.\nop add(x: f32[])\n## New.\nop mul(x: f32[])",
    "next": "## Next.\nop add(x: f32[])\n## Next.\nop div(x: f32[])",
}

# Forks a run that kills itself just before its Nth change to the disk, for N read from standard input.
KILLER = """
import os, signal, sys
from opdsl.cli import main

main(["check", "ops.opdsl"])
for line in sys.stdin:
    left = [int(line)]
    def count(event, arguments):
        is_write = event == "open" and arguments[2] & os.O_WRONLY
        if is_write or event in ("os.rename", "os.remove", "os.rmdir", "os.mkdir", "os.chmod"):
            left[0] -= 1
            if left[0] < 0:
                os.kill(os.getpid(), signal.SIGKILL)
    if os.fork() == 0:
        sys.stdout = sys.stderr
        sys.addaudithook(count)
        os._exit(main(sys.argv[1:]))
    print(os.waitstatus_to_exitcode(os.wait()[1]), flush=True)
"""


@pytest.fixture
def clean(project):
    """What each version of the source gives in an empty folder."""
    outputs = {}
    for name, text in VERSIONS.items():
        Path(name).write_text(text)
        assert opdsl(*EMIT, name).status == 0
        outputs[name] = contents("out")
        shutil.rmtree("out")
    return outputs


def killed_runs(words, reset):
    """Stops after each run, which is killed one change to the disk later than the one before."""
    command = [sys.executable, "-B", "-c", KILLER, *words]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as killer:
        for step in itertools.count():
            shutil.rmtree("out", ignore_errors=True)
            reset()
            print(step, file=killer.stdin, flush=True)
            if (status := int(killer.stdout.readline())) == 0:
                return
            assert status == -signal.SIGKILL
            yield step


def run_with_little_room(*words):
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096))

    return opdsl_process(*words, preexec_fn=limit, env={"PYTHONDONTWRITEBYTECODE": "1"})


def run_with_read_only(folder, *words):
    # Root ignores permissions, unless it gives up the right to.
    obey = ["setpriv", "--bounding-set=-dac_override"] if os.geteuid() == 0 else []
    Path(folder).chmod(0o555)
    done = subprocess.run([*obey, sys.executable, "-m", "opdsl", *words], capture_output=True, text=True)
    Path(folder).chmod(0o755)
    return Outcome(done.returncode, done.stdout, done.stderr)


def assert_unwritable(outcome, reason):
    assert outcome.status == 1
    assert re.fullmatch(
        rf"(opdsl: error\[unwritable-file\]: cannot write .*out/.*: {reason}\n)+", outcome.err
    )


@pytest.mark.parametrize("following", VERSIONS)
def test_after_a_kill_at_any_step_files_are_whole_and_the_next_run_repairs_the_rest(clean, following):
    for step in killed_runs([*EMIT, "new"], lambda: opdsl(*EMIT, "old")):
        for name, content in contents("out").items():
            assert ".opdsl-" in name or content in (clean["old"].get(name), clean["new"].get(name))
        assert opdsl(*EMIT, following)[::2] == (0, "")
        assert contents("out") == clean[following], step
    assert step > 10


def test_a_full_disk_changes_no_file(clean):
    opdsl(*EMIT, "old")
    Path("big").write_text(VERSIONS["new"].replace("New.\nop mul", "x" * 5000 + "\nop mul"))
    assert_unwritable(run_with_little_room(*EMIT, "big"), "File too large")
    assert contents("out") | ANY_MANIFEST == clean["old"] | ANY_MANIFEST
    assert opdsl(*EMIT, "next").status == 0
    assert contents("out") == clean["next"]


@pytest.mark.parametrize("folder", ["out", "out/ops"])
def test_a_read_only_folder_changes_no_file(clean, folder):
    opdsl(*EMIT, "old")
    assert run_with_read_only(folder, *EMIT, "old").status == 0
    assert_unwritable(run_with_read_only(folder, *EMIT, "new"), "Permission denied")
    assert contents("out") | ANY_MANIFEST == clean["old"] | ANY_MANIFEST
    assert opdsl(*EMIT, "new").status == 0
    assert contents("out") == clean["new"]


@pytest.mark.parametrize(
    "call",
    [
        "fmt out",
        "import paddle-yaml ops.yaml -o out/a.opdsl --force",
        "import phi-kernels k.json -o out/a.opdsl --force",
    ],
)
def test_fmt_and_import_leave_files_whole_too(project, call):
    long_name = "x" * 5000
    kernel = {"(CPU, NCHW, float32)": {"input": [], "output": [], "attribute": []}}
    Path("k.json").write_text(json.dumps({long_name: [kernel]}))
    Path("ops.yaml").write_text(f"- op : {long_name}\n  args : ()\n  output : Tensor")
    old = {f"{name}.opdsl": f"op   {name}{long_name}( )".encode() for name in "ab"}

    def reset():
        Path("out").mkdir()
        for name, content in old.items():
            Path("out", name).write_bytes(content)

    reset()
    assert_unwritable(run_with_little_room(*call.split()), "File too large")
    assert_unwritable(run_with_read_only("out", *call.split()), "Permission denied")
    assert contents("out") == old
    assert opdsl(*call.split())[::2] == (0, "")
    assert (new := contents("out")) != old

    for step in killed_runs(call.split(), reset):
        assert all(contents("out")[name] in (old[name], new[name]) for name in old)
        assert opdsl(*call.split())[::2] == (0, "")
        assert contents("out") == new, step
    assert step > 2


def test_runs_into_one_folder_end_as_one_of_them_would_alone(clean):
    # Each starts its loop when its standard input closes, so that the loops overlap.
    code = (
        "import sys; from opdsl.cli import main; main(['check', 'old']); print(flush=True)\n"
        "sys.stdin.read(); sys.exit(max(main(sys.argv[1:]) for _ in range(25)))"
    )
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    runs = [subprocess.Popen([sys.executable, "-c", code, *EMIT, name], **pipes) for name in VERSIONS]
    for run in runs:
        run.stdout.readline()
    for run in runs:
        run.stdin.close()
    for run in runs:
        with run:
            assert (run.stderr.read(), run.wait()) == (b"", 0)
    assert contents("out") in clean.values()
