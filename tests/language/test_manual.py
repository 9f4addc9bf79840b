"""docs/language.md says what the compiler does."""

import re
from pathlib import Path

import numpy as np
import pytest

import opdsl
from opdsl import limits
from opdsl.check.builtins import ARITY
from opdsl.diagnostics import Source
from opdsl.formatting import format_source
from opdsl.model import DType
from tests.support.language import accepted
from tests.support.manual import blocks

MANUAL = (Path(__file__).parents[2] / "docs" / "language.md").read_text(encoding="utf-8")


def rows(heading):
    """The cells of the first table after a heading."""
    table = re.search(r"(?m)(^\|.*\n)+", MANUAL.partition(f"# {heading}\n")[2])[0]
    return [[cell.strip(" `") for cell in line.split("|")[1:-1]] for line in table.splitlines()[2:]]


@pytest.mark.parametrize("example", blocks("language.md", "opdsl"))
def test_the_examples_check_and_are_formatted(example):
    assert accepted(example).ops
    assert format_source(Source("", example)) == example


@pytest.mark.parametrize(("expression", "value"), [row[1:] for row in rows("Numerics")])
def test_the_numerics(tmp_path, expression, value):
    (path := tmp_path / "a.opdsl").write_text(f"op f() -> (out: f64[]) {{ out = {expression} }}")
    np.testing.assert_equal(opdsl.build(path, target="reference").f(), float(value))


def test_every_function_and_dtype_is_listed():
    assert sorted(name for names, _ in rows("Functions") for name in names.split()) == sorted(ARITY)
    everywhere, packed, declared = (set(names.split()) for _, names in rows("Dtypes"))
    assert (everywhere, everywhere | packed | declared) == (
        {each for each in DType if each.is_computable},
        set(DType),
    )


def test_every_limit_is_stated():
    stated = [
        int(bound.removesuffix(" MiB").replace(",", "")) << 20 * ("MiB" in bound)
        for _, bound in rows("Limits")
    ]
    assert stated == [value for name, value in vars(limits).items() if name.isupper()]
