"""The gallery's ops mean what a few lines of PyTorch do, and its index is whole."""

import re

import pytest

import opdsl
from benchmarks.checking import check
from benchmarks.suites import Selection
from opdsl.runtime.finding import target_named
from opdsl.runtime.ops import function_for
from tests.support.manual import blocks
from tests.support.toolchains import EXAMPLES, IS_FULL

GALLERY = EXAMPLES / "gallery"
OPS = opdsl.load(GALLERY).ops
CASES = {case.name: case for case in Selection(["gallery"], is_tiny=True).cases().values()}


def assert_agrees_with_pytorch(name, target):
    function = function_for(CASES[name].op, target_named(target))
    assert check(CASES[name], function, "cpu").get("wrong") is None


@pytest.mark.parametrize("name", [op.name for op in OPS])
def test_reference_agrees_with_pytorch(name):
    assert_agrees_with_pytorch(name, "reference")


# Between them, these have scatters, local targets, a sort, a selection, scans, windows, bits and draws.
SAMPLE = [
    "moe_align_block_size",
    "sampling_from_probs",
    "causal_conv1d_update",
    "scaled_fp4_quant",
]


@pytest.mark.parametrize("name", [op.name for op in OPS] if IS_FULL else SAMPLE)
def test_kernels_agree_with_pytorch(name):
    assert_agrees_with_pytorch(name, "sim")


def test_every_op_is_documented_and_indexed():
    assert len(OPS) >= 60
    assert [op.name for op in OPS if not op.doc] == []
    index = (GALLERY / "README.md").read_text("utf-8").partition("## Index")[2]
    listed = set()
    for file, table in re.findall(r"### \[.*?\]\((.*?)\)\n\n(.*?\|)\n$", index, re.DOTALL | re.MULTILINE):
        listed |= {(link or file, name) for name, link in re.findall(r"`(\w+)`(?:\]\((.*?)\))?", table)}
    files = {file for file, _ in listed}
    existing = {(file, op.name) for file in files for op in opdsl.load(GALLERY / file).ops}
    assert listed <= existing
    assert {name for file, name in listed if "/" not in file} == {op.name for op in OPS}


def test_the_example_of_the_index(monkeypatch):
    monkeypatch.chdir(EXAMPLES.parent)
    exec(*blocks("../examples/gallery/README.md", "python"), shown := {})
    assert shown["chosen"].shape == (16, 8)
