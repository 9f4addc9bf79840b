import pytest

from opdsl.testing import conformance_checks
from opdsl.testing.emitting import model_of
from tests.support.cli import opdsl
from tests.support.manual import blocks
from tests.support.mlir import MLIR
from tests.support.shared_builds import first_to_make, shared_folder
from tests.support.toolchains import EXAMPLES, IS_FULL, ROOT, WARNINGS_ARE_ERRORS, run

FORMS = ROOT / "tests/tablegen/dialect/forms.opdsl"


@pytest.fixture(scope="session")
def forms():
    return model_of(FORMS)


@pytest.fixture(scope="session")
def tool(tmp_path_factory):
    """toy-opt, with the ops of forms.opdsl, the manual and the conformance suite."""
    folder = shared_folder(tmp_path_factory, "toy")
    path = folder / "project/build/bin/toy-opt"
    path.parent.mkdir(parents=True, exist_ok=True)
    with first_to_make(path) as is_missing:
        if is_missing:
            suite = folder / "suite.opdsl"
            checks = conformance_checks("tablegen", full=IS_FULL)
            suite.write_text("".join([*blocks("mlir.md", "opdsl"), *(check.source for check in checks)]))
            sources = (FORMS, suite, *[EXAMPLES / "serving.opdsl"] * IS_FULL)
            options = ("--option", "style=dialect", "--option", "name=toy", "-o", folder / "project")
            assert opdsl("emit", "--backend", "tablegen", *options, *sources).status == 0
            run(
                *("cmake", "-GNinja", "-S", folder / "project", "-B", path.parents[1]),
                f"-DMLIR_DIR={MLIR[22]}/lib/cmake/mlir",
                *("-DCMAKE_C_COMPILER=clang-22", "-DCMAKE_CXX_COMPILER=clang++-22"),
                f"-DCMAKE_CXX_FLAGS={' '.join(WARNINGS_ARE_ERRORS)}",
                f"-DCMAKE_UNITY_BUILD={'OFF' if IS_FULL else 'ON'}",
            )
            run("ninja", "-j1", "-C", path.parents[1], "toy-opt")
    return path
