"""docs/mlir.md works as shown. The shared tool holds its op."""

from pathlib import Path

import pytest

from tests.support.cli import opdsl
from tests.support.manual import blocks, opdsl_commands
from tests.support.mlir_target import piped


def test_the_op_is_emitted(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("ops.opdsl").write_text(*blocks("mlir.md", "opdsl"))
    assert opdsl("fmt", "--check", "ops.opdsl").status == 0
    (command,) = opdsl_commands("mlir.md")
    assert opdsl(*command).status == 0
    assert Path("toy/toy-opt/toy-opt.cpp").is_file()


def test_the_tool_prints_what_is_shown(tool):
    (use,), (error,) = blocks("mlir.md", "mlir"), blocks("mlir.md", "text")
    lowered = piped(use, tool, "--convert-toy-to-linalg")
    assert lowered.count("linalg.generic") == 3
    assert 'iterator_types = ["parallel", "reduction"]' in lowered
    with pytest.raises(AssertionError) as raised:
        piped(use.replace("64xi1", "32xi1"), tool)
    assert error in str(raised.value)
