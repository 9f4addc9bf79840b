"""`opdsl explain`."""

import re

import pytest

from opdsl.verify.memory import lay_out
from tests.hip.machines import case_of, machine_named
from tests.support.cli import opdsl
from tests.support.toolchains import EXAMPLES


def explain(*arguments, **keywords):
    return opdsl("explain", EXAMPLES / "llm.opdsl", "rms_norm", *arguments, **keywords)


def plan(*arguments):
    return explain(*arguments, "--plan-only").out


def test_a_large_call_is_estimated_and_says_so():
    status, out, err = explain("x=f16[163840,4096]", "weight=f16[4096]")
    assert (status, err) == (0, "")
    assert out.startswith(plan("x=f16[163840,4096]", "weight=f16[4096]") + "\ntraffic")
    assert re.search(r"in launch 1, estimated from \d+ of its [\d,]+ workgroups:\n", out)
    least = (2 * 163840 + 1) * 4096 * 2 // 32
    assert out.endswith(f"in all: about {least:,} sectors, 1.00 times the {least:,} that the op needs\n")


def test_a_small_call_is_exact_and_so_is_a_larger_one_on_request():
    assert "in launch 1:\n" in explain("x=f16[64,4096]").out
    assert "estimated" in explain("x=f16[1536,4096]").out
    assert f"in all: {1536 * 512:,} sectors" in explain("x=f16[1536,4096]", "--exact").out


def test_it_says_what_to_change():
    advice = " ".join(explain("x=f16[64,4096]:[8192,2]").out.partition("what to change:")[2].split())
    assert "Waves use 50% of the sectors in which `x` is read" in advice
    assert "4 bytes apart. Make it contiguous." in advice


def test_an_empty_call_has_no_traffic():
    assert explain("x=f16[0,64]").out == "no launch, as there is nothing to write\nworkspace: 0 bytes\n"


def test_it_is_the_plan_that_runs():
    x = lay_out((40, 1031), padding={1: 9}, shift=2)
    ran = machine_named("sim32").check(case_of("rms_norm", "f16", x=x))
    gpu = ("--compute-units", 8, "--wave-size", 32, "--shared-kib", 96)
    assert plan("x=f16[40,1031]:[1040,1]+2", "out=f16[40,1031]", *gpu) == ran


@pytest.mark.parametrize(
    ("argument", "reason"),
    [
        ("x=f16[64,4096]+1", "`x` does not start on a vector boundary"),
        ("x=f16[64,4096]:[4100,1]", "`x` has rows that are not a whole number of vectors apart"),
        ("x=f16[64,4096]:[8192,2]", "`x` is not contiguous along the fastest dimension"),
        ("x=f16[4099]", "the fastest dimension is not a whole number of vectors"),
    ],
)
def test_it_says_why_no_faster_path_was_taken(argument, reason):
    assert f"why not aligned: {reason}\n" in plan(argument)


def test_plan_follows_the_size_of_the_gpu():
    assert "in each of" in plan("x=f16[16,1282560]")
    assert "in each of" not in plan("x=f16[16,1282560]", "--compute-units", 1)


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
