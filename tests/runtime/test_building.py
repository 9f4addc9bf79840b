"""How `opdsl.build` compiles: side by side, once for all processes, and with word of what is going on."""

import os
import pty
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import opdsl
from opdsl.api.toolchains import BuildError, Toolchain, rocm_toolchain
from opdsl.runtime import progress
from opdsl.runtime.cache import cached
from opdsl_emitters.hip.targets.building import build_library
from tests.support.toolchains import EXAMPLES

BINARY = EXAMPLES / "binary.opdsl"
ADD = f"""
import numpy, opdsl
x = numpy.arange(3, dtype="f4")
print(opdsl.build({str(BINARY)!r}, "sim").add(x, x))
"""
STUCK_BUILD = """
import time
from opdsl.runtime.cache import cached

def make(folder):
    (folder / "file").write_text("half")
    print(flush=True)
    time.sleep(600)

cached("file", {}, "recipe", make)
"""


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("OPDSL_CACHE_DIR", str(tmp_path / "a cache"))
    return tmp_path / "a cache"


def kinds_of_files(cache):
    return sorted(path.name.partition("-")[2] for path in cache.iterdir())


def add_on_sim():
    return opdsl.build(BINARY, "sim").add(np.ones(1, "f4"), np.ones(1, "f4"))


def test_processes_on_one_cold_cache_compile_each_file_once(cache, tmp_path, monkeypatch):
    compiler, log = tmp_path / "compiler", tmp_path / "log"
    compiler.write_text(f'#!/bin/sh\necho "$@" >>"{log}"\nexec c++ "$@" -O0\n')
    compiler.chmod(0o755)
    monkeypatch.setenv("CXX", str(compiler))
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    processes = [subprocess.Popen([sys.executable, "-c", ADD], **pipes) for _ in range(4)]
    assert [each.communicate() for each in processes] == [("[0. 2. 4.]\n", "")] * 4
    outputs = sorted(line.split()[-1] for line in log.read_text().splitlines() if " -o " in line)
    assert outputs == ["add_f32_f32.hip.o", "entry.o", "op.so", "opdsl_ops.cpp.o"]
    assert kinds_of_files(cache) == ["entry.o", "op.so"]


def test_a_killed_build_leaves_nothing_behind(cache):
    with subprocess.Popen([sys.executable, "-c", STUCK_BUILD], stdout=subprocess.PIPE) as builder:
        builder.stdout.readline()
        with ThreadPoolExecutor() as pool:
            waiting = pool.submit(
                cached, "file", {}, "recipe", lambda folder: (folder / "file").write_text("whole")
            )
            builder.send_signal(signal.SIGKILL)
    assert waiting.result().read_text() == "whole"
    assert kinds_of_files(cache) == ["file"]


def test_a_failed_build_is_not_kept():
    def fail(folder):
        (folder / "file").write_text("half")
        raise BuildError

    with pytest.raises(BuildError):
        cached("file", {}, "recipe", fail)
    assert (
        cached("file", {}, "recipe", lambda folder: (folder / "file").write_text("whole")).read_text()
        == "whole"
    )


class Meeting(Toolchain):
    """Compiles only once all three files of an instance are being compiled."""

    identity = "meeting"
    barrier = threading.Barrier(3, timeout=60)

    def compile(self, source, output, folder, flags=()):
        self.barrier.wait()
        (folder / output).touch()

    def link(self, objects, output, folder):
        (folder / output).write_text(str(len(objects)))


def test_the_files_of_an_instance_compile_side_by_side():
    assert build_library({"op.hip": "", "opdsl_ops.cpp": ""}, Meeting((), (), (), ())).read_text() == "3"


@pytest.fixture
def on_terminal(monkeypatch):
    """Runs a function with a terminal as standard error, which it can read. Gives what it did not."""

    def run(work):
        reader, writer = pty.openpty()
        with os.fdopen(writer, "w") as terminal, monkeypatch.context() as patch:
            patch.setattr(sys, "stderr", terminal)
            work(lambda: os.read(reader, 4096).decode())
            print("end", file=terminal, flush=True)
            text = ""
            while "end" not in text:
                text += os.read(reader, 4096).decode()
        os.close(reader)
        return text.rpartition("end")[0]

    return run


def test_a_slow_build_shows_its_progress_and_then_erases_it(on_terminal, monkeypatch):
    monkeypatch.setattr(progress, "PATIENCE", 0)
    monkeypatch.setenv("COLUMNS", "80")
    monkeypatch.setenv("TERM", "xterm")
    seen = []

    def work(read):
        class Watched(Meeting):
            def link(self, *arguments):
                while "3 of 3" not in "".join(seen):
                    seen.append(read())
                super().link(*arguments)

        build_library({"op.hip": "", "opdsl_ops.cpp": ""}, Watched((), (), (), ()))

    assert on_terminal(work).endswith("\033[2K")
    assert "opdsl: compiling op.hip: 3 of 3 files done" in "".join(seen)


def test_a_quick_build_shows_nothing(on_terminal, monkeypatch):
    monkeypatch.setattr(progress, "PATIENCE", 600)

    def work(read):
        with progress.shown_progress(str):
            time.sleep(0.05)

    assert on_terminal(work) == ""


def test_a_missing_compiler_says_what_to_install(monkeypatch):
    monkeypatch.setenv("PATH", "")
    monkeypatch.delenv("CXX", raising=False)
    with pytest.raises(BuildError, match=r"install a C\+\+17 compiler, such as g\+\+, or set CXX"):
        add_on_sim()


def test_a_missing_pytorch_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    monkeypatch.delitem(sys.modules, "opdsl_emitters.hip.targets.gpu", raising=False)
    with pytest.raises(ModuleNotFoundError, match="the gpu target needs torch: install"):
        opdsl.build(BINARY, "gpu")


def test_a_cache_that_cannot_be_made_says_what_to_set(cache):
    cache.write_text("a file")
    with pytest.raises(OSError, match="set OPDSL_CACHE_DIR"):
        add_on_sim()


def write_whole(folder):
    (folder / "file").write_text("whole")


def test_a_tilde_in_the_name_of_the_cache_is_the_home_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("OPDSL_CACHE_DIR", "~/builds")
    assert cached("file", {}, "recipe", write_whole).parent == tmp_path / "builds"


@pytest.mark.parametrize("damage", ["", "who", "WHOLE"])
def test_a_damaged_build_is_made_again(damage):
    cached("file", {}, "recipe", write_whole).write_text(damage)
    assert cached("file", {}, "recipe", write_whole).read_text() == "whole"


@pytest.mark.parametrize("mode", [0o770, 0o707, 0o1777], ids=oct)
def test_a_cache_that_others_can_write_is_refused(cache, mode):
    cached("file", {}, "recipe", write_whole)
    cache.chmod(mode)
    with pytest.raises(PermissionError, match="other users can write there"):
        cached("file", {}, "recipe", write_whole)


def test_a_build_that_others_can_write_is_not_loaded():
    cached("file", {}, "recipe", write_whole).chmod(0o666)
    assert not cached("file", {}, "recipe", write_whole).stat().st_mode & 0o022


@pytest.fixture
def rocm_from_pip(tmp_path, monkeypatch):
    home = tmp_path / "site" / "_rocm_sdk_core"
    texts = {
        "__init__.py": "",
        "include/hip/hip_version.h": "#define HIP_VERSION_MAJOR 7\n",
        "lib/libamdhip64.so.7": "",
        "lib/llvm/bin/amdclang++": "#!/bin/sh\n",
    }
    for name, text in texts.items():
        (home / name).parent.mkdir(parents=True, exist_ok=True)
        (home / name).write_text(text)
        (home / name).chmod(0o755)
    monkeypatch.syspath_prepend(home.parent)
    for variable in ("ROCM_PATH", "HIPCXX"):
        monkeypatch.delenv(variable, raising=False)
    return home


def test_a_rocm_that_came_by_pip_is_found(rocm_from_pip):
    tools = rocm_toolchain("gfx942", pytorch_hip="7.1.25424")
    assert tools.compiler[0] == str(rocm_from_pip / "lib/llvm/bin/amdclang++")
    assert "-l:libamdhip64.so.7" in tools.link_flags


def test_a_rocm_of_another_major_version_than_pytorch_s_is_refused(rocm_from_pip):
    with pytest.raises(BuildError, match=r"PyTorch was built for ROCm 6, and .* holds ROCm 7"):
        rocm_toolchain("gfx942", pytorch_hip="6.4.43482")
