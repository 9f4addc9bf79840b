"""`opdsl compat paddle-operants`, and with it the February 2023 interface."""

import shutil
from pathlib import Path

import pytest

from opdsl.cli import main
from tests.paddle.wheel import (
    FEBRUARY_2023,
    HEADERS,
    HERE,
    SOURCES,
    compile_objects,
    cpp_tokens,
    drive,
    generated_sources,
    link,
    needs_data,
    virtual_methods,
)

NAMES = ("add", "divide", "multiply", "subtract")
OPS = "".join(
    f"- op : {name}\n  args : (Tensor x, Tensor y)\n  output : Tensor\n  inplace : (x -> out)\n"
    for name in NAMES
)
OPS += "- op : scale\n  args : (Tensor x, Scalar scale=2.0)\n  output : Tensor\n"
METHODS = [cpp_tokens(f"Tensor {name}(const Tensor& x, const Tensor& y)") for name in NAMES]
DEFAULT_PATHS = {
    *(f"{HEADERS}/{name}.h" for name in ("operants_base", "tensor_operants", "operants_manager")),
    *(f"{SOURCES}/{name}.cc" for name in ("tensor_operants", "operants_manager")),
}
# No wheel has this interface, so these give 3.3's headers the names that they had then.
OLD_HEADERS = {
    "paddle/phi/core/macros.h": '#include "paddle/common/macros.h"',
    "paddle/phi/core/errors.h": "namespace phi { namespace errors = common::errors; }",
    "gflags/gflags.h": '#include "paddle/common/flags.h"\n#define DECLARE_string COMMON_DECLARE_string',
    f"{HEADERS}/tensor.h": f'#pragma GCC system_header\n#include_next "{HEADERS}/tensor.h"\n'
    "namespace paddle::experimental { using Tensor = paddle::Tensor; }",
}
DRIVER = """
#include "report.h"
extern "C" void drive() {
  auto& m = in_phi_mode();
  const Tensor x = of({6}), y = of({3});
  REPORT(m.add(x, y)); REPORT(m.subtract(x, y)); REPORT(m.multiply(x, y)); REPORT(m.divide(x, y));
  REPORT(m.scale(x));
}
"""


def put(path, text):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(text + "\n")


def files():
    return {path.as_posix() for path in Path().rglob("*") if path.is_file() and path.suffix != ".yaml"}


def compat(*words):
    return main(["compat", "paddle-operants", *map(str, words)])


@pytest.fixture(autouse=True)
def in_a_source_tree(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    put("paddle/phi/api/yaml/ops.yaml", OPS)


def test_the_default_paths_and_ops():
    put(f"{HEADERS}/operants_base.h", "// from the old generator")
    assert compat() == 0
    assert files() == DEFAULT_PATHS
    header = Path(HEADERS, "operants_base.h").read_text()
    assert virtual_methods(header) == METHODS
    assert "using Tensor = paddle::experimental::Tensor;" in header
    assert not any(
        word in Path(path).read_text() for path in files() for word in ("PADDLE_API", "paddle/common")
    )


def test_each_flag_names_its_file():
    contents = {
        "operants_base_path": "class TensorOperantsBase",
        "phi_tensor_operants_header_path": "class PhiTensorOperants",
        "phi_tensor_operants_source_path": "PhiTensorOperants::add",
        "operants_manager_header_path": "class OperantsManager",
        "operants_manager_source_path": "OperantsManager::add",
    }
    assert compat(*(f"--{flag}={flag}.tmp" for flag in contents)) == 0
    assert files() == {f"{flag}.tmp" for flag in contents}
    assert all(content in Path(f"{flag}.tmp").read_text() for flag, content in contents.items())


def test_all_ops_build_and_run(tmp_path):
    assert compat("--all-ops") == 0
    for path, text in OLD_HEADERS.items():
        put(path, text)
    shutil.copy(HERE / "drivers" / "report.h", tmp_path)
    put("all.cc", "".join(f'#include "{source}"\n' for source in generated_sources(tmp_path)) + DRIVER)
    (report,) = drive(link(tmp_path / "old.so", compile_objects(tmp_path, "all.cc").values()))
    assert list(report.values()) == ["9", "3", "18", "2", "12"]


def test_a_fault_writes_nothing_and_points_into_the_yaml(capsys):
    put("bad.yaml", OPS.replace("Scalar", "Skalar"))
    assert compat("--api_yaml_path", "bad.yaml") == 1
    assert capsys.readouterr().err.startswith("bad.yaml:18:21: error[unknown-type]")
    assert files() == set()


def test_two_outputs_cannot_share_a_file():
    with pytest.raises(SystemExit, match="2"):
        compat("--operants_base_path", "a.h", "--operants_manager_header_path", "./a.h")


def test_missing_ops_get_a_warning(capsys):
    put("few.yaml", OPS.replace("op : divide", "op : quotient"))
    assert compat("--api_yaml_path", "few.yaml") == 0
    assert "the op files lack divide" in capsys.readouterr().err


def test_files_without_any_of_the_ops_write_nothing(capsys):
    put("other.yaml", "- {op: abs, args: (Tensor x), output: Tensor}")
    assert compat("--api_yaml_path", "other.yaml") == 1
    assert "error[unknown-op]" in capsys.readouterr().err
    assert not Path(HEADERS).exists()


@needs_data
def test_paddles_own_files():
    paths = [FEBRUARY_2023 / f"{kind}ops.yaml" for kind in ("sparse_", "", "legacy_")]
    assert compat("--api_yaml_path", *paths) == 0
    assert virtual_methods(Path(HEADERS, "operants_base.h").read_text()) == METHODS
