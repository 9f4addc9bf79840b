"""Which files the hip back end writes, its options, and names and text that C++ would misread."""

import numpy as np
import pytest

from tests.hip.machines import machine_named
from tests.support.cli import contents, names, opdsl
from tests.support.random_ops import model_of
from tests.support.toolchains import EXAMPLES, WARNINGS_ARE_ERRORS, hip_compiler, run

BINARY = EXAMPLES / "binary.opdsl"


def emit_hip(source, folder, *arguments):
    if isinstance(source, str):
        (folder / "ops.opdsl").write_text(source)
        source = folder / "ops.opdsl"
    return opdsl("emit", "--backend", "hip", source, "-o", folder / "out", *arguments)


def test_snapshots(tmp_path, snapshot):
    chosen = ("--op", "rope", "--op", "softmax", "--option", "instances=bf16")
    assert emit_hip(EXAMPLES / "llm.opdsl", tmp_path, *chosen).status == 0
    for name in ("opdsl_ops.h", "opdsl_ops.cpp", "rope_bf16.hip", "softmax_bf16.hip"):
        assert (tmp_path / "out" / name).read_text() == snapshot(name=name)


def test_one_file_per_instance_and_no_framework_header(tmp_path):
    assert emit_hip(BINARY, tmp_path).status == 0
    assert len(list((tmp_path / "out").glob("*.hip"))) == 64
    for path, text in contents(tmp_path / "out").items():
        assert b"torch" not in text.lower(), path
        assert str(tmp_path).encode() not in text, path


@pytest.mark.parametrize(
    ("patterns", "stems"),
    [
        ("f32_i32", ["add_f32_i32", "div_f32_i32"]),
        ("add:bf16_f*,div:i32_i32", ["add_bf16_f16", "add_bf16_f32", "div_i32_i32"]),
    ],
)
def test_instances_are_chosen_by_pattern(tmp_path, patterns, stems):
    outcome = emit_hip(BINARY, tmp_path, "--op", "add", "--op", "div", "--option", f"instances={patterns}")
    assert outcome.status == 0
    assert [name[:-4] for name in names(tmp_path / "out") if name.endswith(".hip")] == stems


@pytest.mark.parametrize(
    ("option", "words"),
    [("instances=bf16_b16", "did you mean `bf16_"), ("prefix=my ops", "must be a C identifier")],
)
def test_bad_option_writes_nothing(tmp_path, option, words):
    outcome = emit_hip(BINARY, tmp_path, "--option", option)
    assert outcome.status != 0
    assert words in outcome.err
    assert not (tmp_path / "out").exists()


def test_op_without_a_body_is_named_where_it_stands(tmp_path):
    outcome = emit_hip("op copy(x: f32[n]) -> (out: f32[n]) { out = x }\nop bare(x: f32[n])\n", tmp_path)
    assert "ops.opdsl:2:4" in outcome.err
    assert "`bare`" in outcome.err
    assert "copy.hip" in names(tmp_path / "out")


@pytest.mark.parametrize(
    ("first", "second"),
    [("scale<T: f32>", "scale_f32"), ("scale", "Scale"), ("scale", "scale_explain")],
    ids=["instance", "case", "function"],
)
def test_names_that_collide_are_an_error(tmp_path, first, second):
    def op(head):
        dtype = "T" if "<" in head else "f32"
        return f"op {head}(x: {dtype}[n]) -> (out: {dtype}[n]) {{ out = x }}\n"

    outcome = emit_hip(op(first) + op(second), tmp_path)
    assert outcome.status == 1
    assert "ops.opdsl:2:4" in outcome.err
    assert not (tmp_path / "out").exists()


AWKWARD = r"""
## Ends a comment */ #error, "quoted", ${x} ??/
## and a line \
op template(
    ## Größe \
    from: f32[class, register],
    export: f32[register]?,
    mut row: f32[class],
    value: f32 = 2,
    stream: i32 = 1,
    NULL: f32 = 0,
    restrict: f32 = 0,
    errno: f32 = 0,
    unix: f32 = 0,
    opdsl: f32 = 0,
    __global__: f32 = 0,
    size_t: f32 = 0,
    width: f32 = 0,
) -> (error: f32[class, register]) {
    let float = from * value + (export ?? 0) + NULL + restrict + errno + unix + opdsl + __global__
    let Row = sum(float, register) + size_t + width
    row = Row
    error = float - Row * stream
}
"""


def test_reserved_names_and_odd_comments_compile(tmp_path):
    assert emit_hip(AWKWARD, tmp_path).status == 0
    folder, flags = tmp_path / "out", (*WARNINGS_ARE_ERRORS, "-fsyntax-only")
    assert '*/ #error, "quoted", ${x}' in (folder / "opdsl_ops.h").read_text()
    run(*hip_compiler("gfx942"), *flags, "template.hip", cwd=folder)
    run("g++", "-std=gnu++17", *flags, "opdsl_ops.cpp", cwd=folder)
    (folder / "user.c").write_text('#include <errno.h>\n#include "opdsl_ops.h"\n')
    run("gcc", "-std=gnu11", *flags, "user.c", cwd=folder)


def test_reserved_names_keep_their_meaning():
    x, totals = np.float32([[1, 2], [3, 5]]), np.zeros(2, np.float32)
    found = machine_named("sim64").function(model_of(AWKWARD).ops[0])(x, None, totals, width=10)
    assert totals.tolist() == [16, 26]
    assert found.tolist() == [[-14, -12], [-20, -16]]


NAMED_AS_MACROS = """
op B9600(B0: f32[B50, si_pid], sa_handler: f32, defined: f32) -> (st_mtime: f32[B50, si_pid]) {
    let s6_addr = sum(B0 * index(si_pid), si_pid)
    let mine = s6_addr * sa_handler + defined
    st_mtime = B0 - mine
}
"""
SYSTEM_HEADERS = ("termios.h", "signal.h", "sys/stat.h", "netinet/in.h", "complex.h", "math.h", "unistd.h")


def test_names_compile_whatever_macros_there_are(tmp_path):
    assert emit_hip(NAMED_AS_MACROS, tmp_path).status == 0
    folder, flags = tmp_path / "out", (*WARNINGS_ARE_ERRORS, "-fsyntax-only", "-include", "macros.h")
    includes = "".join(f"#include <{name}>\n" for name in SYSTEM_HEADERS)
    (folder / "macros.h").write_text(f"{includes}#define mine 1\n#define workspace 2\n")
    run(*hip_compiler("gfx942"), *flags, "B9600.hip", cwd=folder)
    run("g++", "-std=gnu++17", *flags, "opdsl_ops.cpp", cwd=folder)
    (folder / "user.c").write_text('#include "opdsl_ops.h"\n_Static_assert(B0 + workspace == 2, "");\n')
    run("gcc", "-std=gnu11", *flags, "user.c", cwd=folder)
