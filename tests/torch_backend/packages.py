"""Emits, builds and imports packages: by pip for a GPU, and by their own build for the simulator."""

import importlib
import shutil
import sys
from pathlib import Path

import pytest
import torch

from opdsl.runtime.cache import cached
from opdsl_emitters.hip.targets.building import SIM_HEADERS, own_sources
from tests.support.cli import contents, opdsl
from tests.support.toolchains import EXAMPLES, WARNINGS_ARE_ERRORS, run

PIP = (sys.executable, "-m", "pip", "--isolated", "--disable-pip-version-check", "--no-cache-dir")
OFFLINE = ("--no-index", "--no-deps", "--no-build-isolation")
DEVICES = ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)]
FORMS = Path(__file__).with_name("forms.opdsl")
EXAMPLE_FILES = [
    EXAMPLES / f"{name}.opdsl"
    for name in ("binary", "cmake/ops", "declarations", "llama/llama", "llm", "serving", "variants")
]

_QUICKEST_COMPILER = "clang++-22"
_BUILD_FOR_SIMULATOR = """
import pathlib, sys
sys.path.insert(0, "building")
from extension import build
from toolchains import sim_toolchain

(package,) = pathlib.Path("src").absolute().iterdir()
build(package / "_native.abi3.so", sim_toolchain(tuple(sys.argv[1:])), ["sim"])
"""


def emit(folder, *arguments):
    outcome = opdsl("emit", "--backend", "torch", "-o", folder, *arguments)
    assert outcome.status == 0, outcome.err
    return folder


def install(folder, device):
    """Builds an emitted folder, and gives the folder to import it from. Test processes share the build."""
    (package,) = (folder / "src").iterdir()
    files = {path: text.decode() for path, text in contents(folder).items() if not path.startswith(".")}
    if device == "cuda":
        return _install_by_pip(folder, files)

    def make(copy):
        (copy / "src" / package.name).mkdir(parents=True)
        build = (sys.executable, "-c", _BUILD_FOR_SIMULATOR, "-O0", *WARNINGS_ARE_ERRORS)
        run("env", f"CXX={_QUICKEST_COMPILER}", *build, cwd=copy)
        (copy / "src" / package.name / "_native.abi3.so").replace(copy / "native.so")

    sources = {path: text for path, text in files.items() if path.startswith(("csrc/", "building/"))}
    sources |= {f"csrc/{name}": text for name, text in own_sources(*SIM_HEADERS).items()}
    version = run(_QUICKEST_COMPILER, "--version")
    shutil.copy(cached("native.so", sources, version, make), package / "_native.abi3.so")
    return folder / "src"


def _install_by_pip(folder, files):
    def make(copy):
        # The flag is for the package's CPU kernels, which these tests do not call.
        run("env", "CXXFLAGS=-O0", *PIP, "install", *OFFLINE, "--target", copy / "site", copy)
        shutil.make_archive(copy / "site", "zip", copy / "site")

    platform = f"{torch.__version__} {torch.cuda.get_device_name()}"
    shutil.unpack_archive(cached("site.zip", files, platform, make), folder / "site")
    return folder / "site"


def load(site, name):
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(site)
        return importlib.import_module(name)
