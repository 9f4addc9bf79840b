"""Checking `.opdsl` text in memory."""

from pathlib import Path

from opdsl.check import check_files
from opdsl.check.modules import Files
from opdsl.diagnostics import Reporter

EXAMPLES = sorted((Path(__file__).parents[2] / "examples").glob("*.opdsl"))
MAIN = Path("main.opdsl")


def check(text, **imports):
    """The model and the diagnostics. Each keyword is the stem of another file."""
    reporter = Reporter()
    texts = {MAIN: text} | {Path(f"{stem}.opdsl"): other for stem, other in imports.items()}
    return check_files([MAIN], reporter, Files(texts)), reporter.diagnostics


def accepted(text, **imports):
    model, diagnostics = check(text, **imports)
    assert list(map(str, diagnostics)) == []
    return model


def refused(marked, code, *words, **imports):
    """Asserts one diagnostic: with this code, at the text between « and », and saying all the words."""
    start, end = marked.index("«"), marked.index("»") - 1
    _, diagnostics = check(marked.replace("«", "").replace("»", ""), **imports)
    assert [each.code for each in diagnostics] == [code], diagnostics
    (found,) = diagnostics
    assert (found.span.source.path, found.span.start, found.span.end) == (str(MAIN), start, end), found
    for word in words:
        assert word in f"{found.message}; {found.hint}"
