"""The examples of docs/python.md run, and give what their comments say."""

import ast
import re

import numpy as np
import pytest

import opdsl
from tests.support.manual import blocks
from tests.support.toolchains import ROOT

BLOCKS = blocks("python.md", "python")
GPU_BLOCKS = [block for block in BLOCKS if '"cuda"' in block]


def run(examples):
    """A comment is a line's value, or its exception with … for the rest. Gives how many were compared."""
    names, compared = {}, 0
    for line in "".join(examples).splitlines():
        code, _, claim = line.partition("  # ")
        compared += bool(claim)
        if not claim:
            exec(code, names)
        elif re.match(r"\w+Error: ", claim):
            kind, _, message = claim.partition(": ")
            with pytest.raises(eval(kind, {"SourceError": opdsl.SourceError})) as caught:
                eval(code, names)
            assert re.fullmatch(re.escape(message).replace("…", ".*"), str(caught.value))
        elif hasattr(value := eval(code, names), "shape"):
            expected = np.array(ast.literal_eval(claim), float)
            np.testing.assert_allclose(np.array(value.tolist()), expected, rtol=1e-6, strict=True)
        else:
            assert value == ast.literal_eval(claim), line
    return compared


def test_the_examples(monkeypatch):
    monkeypatch.chdir(ROOT)
    assert run(block for block in BLOCKS if block not in GPU_BLOCKS) > 7


@pytest.mark.gpu
def test_the_gpu_example(monkeypatch):
    monkeypatch.chdir(ROOT)
    assert run(["import opdsl\n", *GPU_BLOCKS]) > 0
