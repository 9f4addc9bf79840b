from pathlib import Path

import pytest

from opdsl.testing import conformance_checks
from opdsl.testing.emitting import model_of
from tests.support.cli import opdsl
from tests.support.manual import blocks
from tests.support.mlir import MLIR
from tests.support.shared_builds import first_to_make, shared_folder
from tests.support.toolchains import EXAMPLES, IS_FULL, WARNINGS_ARE_ERRORS, run

HERE = Path(__file__).parent


@pytest.fixture(scope="session")
def forms():
    return model_of(HERE / "forms.opdsl")


@pytest.fixture(scope="session")
def build(tmp_path_factory):
    """The build folder of a project that holds a dialect, with the ops of the tests and the manual."""
    folder = shared_folder(tmp_path_factory, "toy")
    with first_to_make(done := folder / "done") as is_missing:
        if is_missing:
            checks = conformance_checks("tablegen", full=IS_FULL)
            suite = folder / "suite.opdsl"
            suite.write_text("".join([*blocks("mlir.md", "opdsl"), *(check.source for check in checks)]))
            sources = (HERE / "forms.opdsl", suite, *[EXAMPLES / "serving.opdsl"] * IS_FULL)
            options = ("--option", "style=dialect", "--option", "name=toy", "-o", folder / "toy")
            assert opdsl("emit", "--backend", "tablegen", *options, *sources).status == 0
            run(
                *("cmake", "-GNinja", "-S", HERE / "user", "-B", folder / "build", f"-DTOY={folder}/toy"),
                f"-DMLIR_DIR={MLIR[22]}/lib/cmake/mlir",
                *("-DCMAKE_C_COMPILER=clang-22", "-DCMAKE_CXX_COMPILER=clang++-22"),
                f"-DCMAKE_CXX_FLAGS={' '.join(WARNINGS_ARE_ERRORS)}",
                "-DCMAKE_EXE_LINKER_FLAGS=-fuse-ld=lld",
                f"-DCMAKE_UNITY_BUILD={'OFF' if IS_FULL else 'ON'}",
            )
            run("ninja", "-j1", "-C", folder / "build")
            done.touch()
    return folder / "build"


@pytest.fixture(scope="session")
def tool(build):
    return build / "toy/bin/toy-opt"
