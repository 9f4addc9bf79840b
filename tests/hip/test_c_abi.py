"""The emitted files, built as a user would build them, and called from C with sim in place of a GPU."""

import re
from pathlib import Path

import pytest

import opdsl_emitters.hip.targets
from opdsl.api.toolchains import sim_toolchain
from tests.support.cli import opdsl as command
from tests.support.toolchains import WARNINGS_ARE_ERRORS, run

SOURCE = """
op axpy(x: f32[..., d], y: f32[d]?, a: f32) -> (out: f32[..., d]) { out = a * x + (y ?? 0) }
op fill<T: f32 | i32>(value: T) -> (out: T[n]) { out = value }
op center(x: f32[m, n]) -> (out: f32[m, n]) { out = x - amax(x, m) - amin(x, n) }
"""
UNTOUCHED = [-1] * 6


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("c abi")
    (folder / "ops.opdsl").write_text(SOURCE)
    assert command("emit", "--backend", "hip", "--option", "prefix=acme", folder, "-o", folder).status == 0
    tools = sim_toolchain(("-O0", f"-I{Path(opdsl_emitters.hip.targets.__file__).with_name('cpp')}"))
    sources = [path.name for pattern in ("*.hip", "*.cpp") for path in folder.glob(pattern)]
    for source in sources:
        tools.compile(source, f"{source}.o", folder, WARNINGS_ARE_ERRORS)
    tools.link([f"{source}.o" for source in sources], "libacme.so", folder)
    return folder


@pytest.fixture(scope="module")
def calls(folder):
    caller = Path(__file__).with_name("caller.c")
    flags = ("-std=c99", "-pedantic", *WARNINGS_ARE_ERRORS)
    run("gcc", *flags, "-I.", caller, "-L.", "-lacme", "-Wl,-rpath,$ORIGIN", "-o", "caller", cwd=folder)
    rows = ([cell.strip() for cell in line.split("|")] for line in run(folder / "caller").splitlines())
    return {
        name: (int(status), text, list(map(float, values.split()))) for name, status, text, values in rows
    }


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("row-major", [12, 24, 36, 18, 30, 42]),
        ("absent", [2, 4, 6, 8, 10, 12]),
        ("strides and offset", [12, 24, 36, 13, 25, 37]),
        ("float scalar", [7.5] * 3),
        ("integer scalar", [7]),
        ("query", UNTOUCHED),
        ("workspace", [-4, -4, -7, -4, -4, -4]),
        ("no message", UNTOUCHED),
    ],
)
def test_call_gives(calls, name, values):
    assert calls[name] == (0, "", values)


@pytest.mark.parametrize(
    ("name", "status", "message"),
    [
        ("missing input", 1, "axpy: `x` is missing"),
        ("missing result", 1, "axpy: `out` is missing"),
        ("dtype", 1, "axpy: `x` is f64, where this build takes f32"),
        ("lanes", 1, "axpy: `x` has an unknown dtype"),
        ("extent", 2, "axpy: `y` has shape [4], which does not fit [d]: 4 must be 3"),
        ("result shape", 2, "axpy: `out` has shape [3]"),
        ("overlap", 2, "axpy: `out` is written, but overlaps `y`"),
        (
            "negative extent",
            2,
            "axpy: `x` has shape [-2, 3], which does not fit [..., d]: an extent is negative",
        ),
        ("rank", 2, "axpy: `x` has 9 dimensions; the limit is 8"),
        ("no data", 2, "axpy: `x` has no data"),
        ("alignment", 2, "axpy: `x` is not aligned"),
        ("device", 2, "axpy: `x` is not on the current device"),
        ("overflow", 2, "axpy: the extents or strides of `x` overflow"),
        ("no workspace", 2, "center: this call needs a `workspace` of"),
        ("small workspace", 2, "center: this call needs a `workspace` of"),
        ("odd workspace", 2, "center: `workspace` must be aligned"),
    ],
)
def test_bad_call_is_refused_and_writes_nothing(calls, name, status, message):
    found, text, values = calls[name]
    assert (found, text[: len(message)], values) == (status, message, UNTOUCHED)


def test_attribute_that_does_not_fit_is_refused(calls):
    assert calls["scalar too large"][:2] == (2, "fill: `value` is 1099511627776, which does not fit in i32")


def test_explain_fills_a_buffer_or_says_how_large_it_must_be(calls):
    assert (calls["explain"][0], calls["explain"][1][:10]) == (0, "launch 1: ")
    assert re.fullmatch(r"center: `text` needs room for \d+ bytes", calls["short text"][1])


def test_library_exports_only_names_with_its_prefix(folder):
    exported = re.findall(r" T (\w+)", run("nm", "-D", "--defined-only", folder / "libacme.so"))
    suffixes = ("", "_workspace_size", "_explain")
    expected = {f"acme_{op}{suffix}" for op in ("axpy", "fill", "center") for suffix in suffixes}
    assert set(exported) - {"OpdslSimulate"} == expected
