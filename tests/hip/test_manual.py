"""docs/hip.md and docs/performance.md agree with the code and with the kept figures."""

import re
import shlex
import shutil
import sys
from pathlib import Path

import pytest

from tests.support.cli import opdsl
from tests.support.manual import blocks, opdsl_commands
from tests.support.toolchains import EXAMPLES, ROCM, ROOT, run


@pytest.fixture(autouse=True)
def beside_the_examples(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("examples").symlink_to(EXAMPLES)


def test_build_by_hand_has_the_functions_shown(monkeypatch):
    (command,) = opdsl_commands("hip.md")
    assert opdsl(*command).status == 0
    (script,) = (block for block in blocks("hip.md", "sh") if "libops.so" in block)
    # Debian's clang stands in for ROCm's, which finds its libraries by itself.
    clang = (
        f"{shutil.which('clang++-22')} --rocm-path={ROCM} --rocm-device-lib-path={ROCM}/lib/amdgcn/bitcode"
    )
    monkeypatch.setenv("ROCM_PATH", str(ROCM))
    run("sh", "-ec", script.replace("$ROCM_PATH/llvm/bin/clang++", clang))
    assert " T opdsl_rms_norm\n" in run("nm", "-D", "kernels/libops.so")

    # C refuses a second declaration that differs.
    Path("shown.c").write_text("".join(['#include "kernels/opdsl_ops.h"\n', *blocks("hip.md", "c")]))
    run("gcc", "-fsyntax-only", "shown.c")


def test_the_plan_shown():
    (block,) = blocks("hip.md", "console")
    command, _, shown = block.partition("\n")
    assert opdsl(*shlex.split(command)[2:]).out == shown


def test_tables_and_chart_are_those_of_the_kept_figures(tmp_path):
    figures, chart = ROOT / "benchmarks/results", tmp_path / "chart.svg"
    tables = run(sys.executable, "-m", "benchmarks.gpu_report", figures, chart, cwd=ROOT).split("\n\n")
    page = (ROOT / "docs/performance.md").read_text("utf-8")
    assert [table in page for table in tables] == [True] * 3
    headlines = re.findall(
        r"^\| [^|]+ \| ([\d.]+) \| ([\d.]+ \| [\d.]+) \|$", (ROOT / "README.md").read_text("utf-8"), re.M
    )
    kept = re.findall(r"\| ([\d.]+) \| [\d.]+ \| ([\d.]+ \| [\d.]+) \|$", tables[0], re.M)
    assert len(set(headlines) & set(kept)) == 4
    assert chart.read_text() == (ROOT / "docs/performance.svg").read_text()
