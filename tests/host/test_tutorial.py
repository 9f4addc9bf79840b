"""The README and docs/tutorial.md run as written, and no link in the manual is dead."""

import re
from pathlib import Path

import pytest

from tests.support.cli import names, opdsl
from tests.support.manual import blocks, opdsl_commands
from tests.support.toolchains import EXAMPLES, ROOT

PAGES = sorted(page for pattern in ("*.md", "docs/*.md", "[ep]*/*/README.md") for page in ROOT.glob(pattern))


def test_the_readme(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("examples").symlink_to(EXAMPLES)
    Path("shown.opdsl").write_text(*blocks("../README.md", "opdsl"))
    assert opdsl("check", "shown.opdsl").status == 0
    command, check = opdsl_commands("../README.md")
    assert (opdsl(*command).status, opdsl(*check).status) == (0, 0)
    assert names("generated") == ["ck_tile", "hip", "paddle", "tablegen"]
    assert " ".join(command) in (ROOT / "scripts/demo.sh").read_text()


def test_the_tutorial(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (source,), (diagnostic,), (program,) = (
        blocks("tutorial.md", kind) for kind in ("opdsl", "text", "python")
    )
    Path("gate.opdsl").write_text(source.replace("out = value", "out = valeu"))
    assert diagnostic in opdsl("check").err
    Path("gate.opdsl").write_text(source)
    exec(program, {})

    _, aligned, odd, _ = outcomes = [opdsl(*command) for command in opdsl_commands("tutorial.md")]
    assert [outcome.status for outcome in outcomes] == [0] * 4
    assert "load x[half = 0]: vectors of 8 (16 bytes)\n" in aligned.out
    assert "1.00 passes" in aligned.out
    assert ("why not aligned" in aligned.out, "why not aligned" in odd.out) == (False, True)
    assert names("generated") == ["hip", "torch"]


def anchors(page):
    headings = re.findall("^#+ (.*)", page.read_text("utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_somewhere(page):
    prose = re.sub("(?s)```.*?```", "", page.read_text("utf-8"))
    for path, anchor in re.findall(r"\]\((?!http)([^)#\s]*)#?([^)\s]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists()
        assert not anchor or anchor in anchors(target / "README.md" if target.is_dir() else target)


def test_the_readme_lists_every_page():
    readme = (ROOT / "README.md").read_text("utf-8")
    assert [page.name for page in ROOT.glob("docs/*.md") if f"(docs/{page.name})" not in readme] == []
