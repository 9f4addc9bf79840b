"""Which files are written, and what is said about the ops and dtypes that get none."""

import itertools
import re
import subprocess
import sys
from pathlib import Path

import pytest

from opdsl import SourceError
from opdsl.testing import run_emitter
from tests.aiter.compiling import WHEEL
from tests.support.cli import contents, names, opdsl, stamps
from tests.support.manual import opdsl_commands
from tests.support.toolchains import EXAMPLES, ROOT

SEVEN = ("float32", "float64", "float16", "bfloat16", "int32", "int64", "bool")
COMMON = {"binary_op_api.cpp", "binary_op_api_common.hpp"}
SUM = "(x: f32[n], y: f32[n]) -> (out: f32[n]) { out = x + y }"


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(
    "flags",
    [
        (),
        ("--optype", "all", "--dtypes", "all"),
        ("-o", "sub, div,", "-t", "bool_int64, float64_float16,bool_int64"),
        ("-o", "div", "-t", ",".join(map("_".join, itertools.product(SEVEN, repeat=2)))),
    ],
    ids=["defaults", "all", "lists", "seven dtypes"],
)
def test_compat_writes_the_names_that_the_generator_does(flags):
    subprocess.run([sys.executable, WHEEL / "kernels/generate_binaryop.py", *flags], check=True)
    Path("generated").rename("theirs")
    assert opdsl("compat", "aiter-binary", *flags) == (0, "", "")
    assert names("generated") == names("theirs")


def test_compat_replaces_its_own_paths_and_touches_nothing_else():
    Path("a b").mkdir()
    for name in ("binary_op_api.cpp", "mine.cpp"):
        Path("a b", name).write_text("old")
    command = ("compat", "aiter-binary", "--working_path", "a b", "--all-ops")
    assert opdsl(*command) == (0, "", "")
    assert [path for path, text in contents("a b").items() if text == b"old"] == ["mine.cpp"]
    assert len(names("a b")) == 2 + 4 + 1
    before = stamps("a b")
    assert opdsl(*command) == (0, "", "") and stamps("a b") == before


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (("-o", "add,mull"), "did you mean `mul`"),
        (("-o", ","), "the list is empty"),
        (("-t", "float32_float32,float32_flaot16"), "did you mean `float32_float16`"),
        (("-t", "float32"), "no op takes the pair of dtypes `float32`"),
        (("-t", "uint8_uint8"), "no op takes the pair of dtypes `uint8_uint8`"),
        (("-t", "float64_float32", "--entry", "aiter_tensor"), "no code for a dtype of `float64_float32`"),
        (("--entry", "numpy"), "--entry"),
    ],
)
def test_compat_refuses_an_unknown_op_or_dtype(flags, message):
    outcome = opdsl("compat", "aiter-binary", *flags)
    assert outcome.status == 2 and message in outcome.err
    assert names() == []


@pytest.mark.parametrize(
    ("entry", "declaration"),
    [
        ("torch", "void binary_op_dispatch(const std::string& op_type, at::Tensor& input,"),
        ("aiter_tensor", "bool binary_op_dispatch(const std::string& op_type, aiter_tensor_t& input,"),
    ],
)
def test_compat_is_the_back_end_on_a_file_of_four_ops(entry, declaration):
    assert opdsl("compat", "aiter-binary", "-o", "all", "-t", "int32_float16", "--entry", entry).status == 0
    source = ROOT / "emitters/opdsl_emitters/aiter/compat.opdsl"
    files = run_emitter("aiter", source, options={"dtypes": ["int32_float16"], "entry": entry}).files
    unsealed = {path: text.rpartition(b"\n// opdsl wrote")[0] for path, text in contents("generated").items()}
    assert unsealed == {path: text.encode() for path, text in files.items()}
    assert declaration in re.sub(r"\(\s+", "(", " ".join(files["binary_op_api_common.hpp"].split()))


def test_an_instance_file(snapshot):
    files = run_emitter(
        "aiter", EXAMPLES / "binary.opdsl", options={"dtypes": ["int32_*32"]}, only=["div"]
    ).files
    assert set(files) == COMMON | {"binary_op_div_int32_float32.cpp", "binary_op_div_int32_int32.cpp"}
    assert files["binary_op_div_int32_int32.cpp"] == snapshot


@pytest.mark.parametrize(
    ("source", "options", "reason"),
    [
        ("op f(x: f32[n]) -> (out: f32[n]) { out = x }", {}, "the op has 1 and 1"),
        ("op f(mut x: f32[n], y: f32[n]) { x = y }", {}, "the op has 2 and 0"),
        ("op f(x: f32[n], y: f32[n]) -> (out: f32[n])", {}, "it has no body"),
        (f"op f{SUM.replace('y: f32[n]', 'y: f32[n], k: i32')}", {}, "`k`, which has no default"),
        (f"op f<R: f16 | bf16>{SUM.replace('x + y', 'cast(x + y, R)')}", {}, "no tensor gives the dtype `R`"),
        (f"op f{SUM.replace('f32', 'f16')}", {"dtypes": ["float32_*"]}, "matches none of its pairs"),
        (f"op f{SUM.replace('f32', 'f64')}", {"entry": "aiter_tensor"}, "aiter_tensor_t has no code"),
    ],
    ids=["inputs", "results", "declaration", "attribute", "type parameter", "dtypes", "entry"],
)
def test_an_op_that_is_not_served_is_named(source, options, reason):
    emitted = run_emitter("aiter", f"op good{SUM}\n{source}", options=options)
    assert set(emitted.files) == COMMON | {"binary_op_good_float32_float32.cpp"}
    (warning,) = emitted.diagnostics
    assert (warning.span.line, warning.span.text) == (2, "f") and reason in warning.message


def test_dtypes_that_the_entry_point_lacks_are_noted():
    source = f"op f<T: f32 | f64 | bool>{SUM.replace('f32', 'T')}"
    emitted = run_emitter("aiter", source, options={"entry": "aiter_tensor"})
    assert set(emitted.files) == COMMON | {"binary_op_f_float32_float32.cpp"}
    assert "`f` lacks 2 of its dtype combinations" in emitted.diagnostics[0].message


def test_a_type_parameter_that_no_tensor_has_keeps_its_default():
    files = run_emitter("aiter", f"op f<R: f16 | bf16 = bf16>{SUM.replace('x + y', 'cast(x + y, R)')}").files
    assert re.findall(r"cast<opdsl::(\w+)>", files["binary_op_f_float32_float32.cpp"]) == ["bf16"]


@pytest.mark.parametrize(
    "source",
    [f"op Foo{SUM}\nop foo{SUM}", f"op f<T: f32>{SUM.replace('f32', 'T')}\nop f_f32{SUM}"],
    ids=["files", "symbols"],
)
def test_names_that_collide(source):
    with pytest.raises(SourceError) as raised:
        run_emitter("aiter", source)
    assert [(each.code, each.span.line) for each in raised.value.diagnostics] == [("name-collision", 2)]


def test_the_manual():
    assert [opdsl(*command).status for command in opdsl_commands("aiter.md")] == [0]
    assert len(names("blob")) == 2 + 4
