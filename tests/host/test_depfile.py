"""`--depfile`, as Make and Ninja read it."""

import os
import string
from pathlib import Path

import pytest

from tests.support.cli import names, opdsl, stamps
from tests.support.toolchains import run

pytestmark = pytest.mark.usefixtures("project")

EMIT = ("emit", "--backend", "toy")
READ_RIGHT = " !#$()+,-.:@]_{}~é"


def would_run(tool):
    return "emitting" in run(tool, "-n")


@pytest.mark.parametrize("tool", ["ninja", "make"])
def test_every_character_that_is_accepted_is_read_right(tool):
    sources = [Path(f"a{mark}b{mark}{mark} c.opdsl") for mark in READ_RIGHT]
    for source in sources:
        source.write_text(f"op f{sources.index(source)}()")
    folder = f"o{READ_RIGHT}"
    assert opdsl(*EMIT, "-o", folder, "--depfile", "ops.d", *sources).status == 0
    in_ninja = folder.replace("$", "$$").replace(" ", "$ ").replace(":", "$:")
    written = sorted(path.relative_to(folder) for path in Path(folder).rglob("*.txt"))
    outputs = " ".join(f"{in_ninja}/{path}" for path in written)
    Path("build.ninja").write_text(
        f"rule r\n  command = echo emitting\n  depfile = ops.d\nbuild {outputs}: r\n", "utf-8"
    )
    Path("Makefile").write_text("include ops.d\n%.txt:\n\techo emitting\n")
    run(tool)
    assert not would_run(tool)
    for source in sources:
        was = source.stat().st_mtime
        os.utime(source, (was + 1000, was + 1000))
        assert would_run(tool), source
        os.utime(source, (was, was))
    assert not would_run(tool)
    sources[0].rename("renamed.opdsl")
    assert would_run(tool)


@pytest.mark.parametrize(
    "name",
    [
        *(f"a{mark}b" for mark in string.punctuation if mark not in READ_RIGHT + "/"),
        "a\tb",
        "~a",
        "a(b)",
        "a:",
    ],
)
def test_any_other_is_refused_with_nothing_written(name):
    Path(name).write_text("op f()")
    status, _, err = opdsl(*EMIT, "--depfile", "ops.d", name)
    assert (status, set(names())) == (1, {name, "ops.opdsl"})
    assert "Make or Ninja would misread" in err


@pytest.mark.parametrize("mine", ["all: a.o\n\tcc a.o\n", "all: a.o b.o\n", "notes"])
def test_a_persons_file_is_replaced_only_by_force(mine):
    Path("Makefile").write_text(mine)
    before = stamps(".")
    assert "error[file-in-the-way]: Makefile" in opdsl(*EMIT, "--depfile", "Makefile").err
    assert stamps(".") == before
    assert opdsl(*EMIT, "--depfile", "Makefile", "--force").status == 0
    assert Path("Makefile").read_text().endswith(": \\\n  ops.opdsl\nops.opdsl:\n")
    assert opdsl(*EMIT, "--depfile", "Makefile", "-o", "else #$: where").status == 0
    assert opdsl(*EMIT, "--depfile", "Makefile").status == 0


@pytest.mark.parametrize("name", ["source", "out/toy.txt", "out/.opdsl-manifest.json"])
def test_it_is_never_an_input_or_an_output(name):
    Path("source").write_text("op f()")
    assert opdsl(*EMIT, "source", "-o", "out", "--depfile", name, "--force").status == 2
    assert names() == ["ops.opdsl", "source"]
