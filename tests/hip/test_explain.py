"""`opdsl explain`."""

import pytest

from opdsl.verify.memory import lay_out
from tests.hip.machines import case_of, machine_named
from tests.support.cli import opdsl
from tests.support.toolchains import EXAMPLES


def explain(*arguments, **keywords):
    return opdsl("explain", EXAMPLES / "llm.opdsl", "rms_norm", *arguments, **keywords)


def test_plan_of_a_large_call(snapshot):
    outcome = explain("x=f16[16384,4096]", "weight=f16[4096]")
    assert f"bytes moved: {2 * (2 * 16384 * 4096 + 4096)}\n" in outcome.out
    assert outcome == snapshot


def test_it_is_the_plan_that_runs():
    x = lay_out((40, 1031), padding={1: 9}, shift=2)
    ran = machine_named("sim32").check(case_of("rms_norm", "f16", x=x))
    gpu = ("--compute-units", 8, "--wave-size", 32, "--shared-kib", 96)
    assert explain("x=f16[40,1031]:[1040,1]+2", "out=f16[40,1031]", *gpu).out == ran


@pytest.mark.parametrize(
    ("arguments", "reason"),
    [
        (["x=f16[64,4096]+1"], "`x` does not start on a vector boundary"),
        (["x=f16[64,4096]:[4100,1]"], "`x` has rows that are not a whole number of vectors apart"),
        (["x=f16[64,4096]:[8192,2]"], "`x` is not contiguous along the fastest dimension"),
        (["x=f16[4099]"], "the fastest dimension is not a whole number of vectors"),
        (["x=f16[512,128256]"], "the row is too long to keep in registers"),
    ],
)
def test_it_says_why_no_faster_path_was_taken(arguments, reason):
    assert f"why no faster: {reason}\n" in explain(*arguments).out


def test_plan_follows_the_size_of_the_gpu():
    assert "per row: split" in explain("x=f16[16,128256]").out
    assert "per row: block" in explain("x=f16[16,128256]", "--compute-units", 8).out


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ([], "`x`"),
        (["x"], "NAME=VALUE"),
        (["x=f16[4,8"], "`x` must be DTYPE[SHAPE]"),
        (["x=fp16[4,8]"], "did you mean `f16`"),
        (["x=i32[4,8]"], "i32"),
        (["x=f16[4,8]:[1]"], "2 dimensions, and 1 strides"),
        (["x=f16[4,8]", "weight=f16[7]"], "`weight`"),
        (["x=f16[4,8]", "eps=small"], "`eps` must be a number"),
        (["x=f16[4,8]", "epsilon=1"], "`epsilon`"),
        (["x=f16[4,8]", "out=f16[4,8]:[0,1]"], "its elements share their memory"),
        ([f"x=f16[{2**40},{2**40}]"], "larger than any GPU's memory"),
    ],
)
def test_wrong_call_is_named(arguments, words):
    outcome = explain(*arguments)
    assert outcome.status == 2
    assert words in outcome.err


def test_missing_compiler_says_what_to_install(monkeypatch):
    monkeypatch.setenv("CXX", "no-such-compiler")
    outcome = explain("x=f16[4,8]")
    assert outcome.status == 1
    assert "install a C++17 compiler" in outcome.err
