"""What the back end writes for an op, and what it refuses."""

import pytest

from opdsl import SourceError
from opdsl.api import DType
from opdsl.testing import run_emitter
from opdsl_emitters.tablegen.names import PRECISIONS
from tests.support.manual import blocks
from tests.support.mlir import MLIR, defs, generated_ops, tblgen
from tests.support.toolchains import EXAMPLES

KNOWN = "@tablegen(side_effects = false)"
UNARY = "<T: f32 | f64>(x: T[*]) -> (out: T[*])"


def cpu_file(source, **options):
    return run_emitter("tablegen", source, options=options).files["phi_cpu_kernels.td"]


def only_error(source, **options):
    with pytest.raises(SourceError) as raised:
        run_emitter("tablegen", source, options=options)
    (error,) = raised.value.diagnostics
    return error


@pytest.mark.parametrize("version", MLIR)
@pytest.mark.parametrize("example", ["binary", "declarations", "llm"])
def test_every_dtype_combination_has_its_own_class_and_mnemonic(example, version, tmp_path):
    emitted = run_emitter("tablegen", EXAMPLES / f"{example}.opdsl")
    assert list(emitted.files) == ["phi_base.td", "phi_cpu_kernels.td", "phi_gpu_kernels.td"]
    assert not emitted.diagnostics
    emitted.write_to(tmp_path)
    both = tmp_path / "both.td"
    both.write_text('include "phi_cpu_kernels.td"\ninclude "phi_gpu_kernels.td"\n' * 2)
    classes, names = generated_ops(version, both)
    count = 2 * sum(len(list(op.instances())) for op in emitted.model.ops)
    assert len(set(classes)) == len(set(names)) == count


def test_snapshot(snapshot):
    source = EXAMPLES / "declarations.opdsl"
    assert run_emitter("tablegen", source, only=["trace"]).files["phi_cpu_kernels.td"] == snapshot


def test_the_manual_shows_real_output():
    (shown,) = blocks("tablegen.md", "tablegen")
    assert shown in cpu_file("".join(blocks("tablegen.md", "opdsl")))


def test_a_result_has_the_promoted_dtype():
    found = defs(cpu_file(EXAMPLES / "binary.opdsl"))
    for name, dtypes in {
        "addCPUANYFLOAT16BFLOAT16": ["FLOAT16", "BFLOAT16", "FLOAT32"],
        "mulCPUANYINT32FLOAT16": ["INT32", "FLOAT16", "FLOAT16"],
        "divCPUANYINT32INT32": ["INT32", "INT32", "FLOAT32"],
    }.items():
        assert [
            token.strip('"') for token in found[name] if token.strip('"') in PRECISIONS.values()
        ] == dtypes


def test_every_dtype_has_its_own_precision():
    dtypes = [dtype for dtype in DType if not dtype.is_packed]
    assert len(defs(cpu_file(f"op f<T: {' | '.join(dtypes)}>(x: T[*])"))) == len(dtypes)


def test_doc_comments_reach_tablegen_as_text(tmp_path):
    doc = ['Scales by e.g. Half, or "}]"', "of ${x}. Then */ rounds.", "", "#endif", "a\\b é"]
    source = "".join(f"## {line}\n" for line in doc) + 'op f(\n## The "}]" input.\nx: f32[*])'
    run_emitter("tablegen", source).write_to(tmp_path)
    manual = tblgen(22, tmp_path / "phi_cpu_kernels.td", "-gen-op-doc")
    assert '\n_Scales by e.g. Half, or "}]" of ${x}._\n' in manual
    assert "\n".join(doc) in manual
    assert 'summary = "The "}]" input.";' in tblgen(22, tmp_path / "phi_cpu_kernels.td", "-print-records")


def test_a_blank_doc_comment_is_none():
    assert cpu_file("##\n##\n##\nop f()") == cpu_file("op f()")


@pytest.mark.parametrize(
    ("source", "traits"),
    [
        ("op f(x: f32[]) -> (y: f32[]) { y = x }", "[PHI_Pure]"),
        ("@tablegen(side_effects = true) op f(x: f32[]) -> (y: f32[]) { y = x }", "[]"),
        ("op f(x: f32[*]) -> (y: f32[*])", "[]"),
        (f"{KNOWN} op f(x: f32[*]) -> (y: f32[*] inplace(x))", "[PHI_Pure]"),
        (f"{KNOWN} op f(x: f32[*]?) -> (y: list(f32[*]))", "[PHI_Pure]"),
        (f"{KNOWN} op f(x: f32[*]) -> (y: f32[*] view(x))", "[]"),
        (f"{KNOWN} op f_(x: f32[*]) -> (y: f32[*] inplace(x))", "[]"),
        ('@tablegen(name = "g", side_effects = false) op f_(x: f32[*]) -> (y: f32[*] inplace(x))', "[]"),
        (f"{KNOWN} op f(mut x: f32[*]) -> (y: f32[*])", "[]"),
        (f"{KNOWN} op f(x: f32[*])", "[]"),
        ("op f(x: f32[*]?, y: f32[*]?)", "[AttrSizedOperandSegments]"),
        (f"{KNOWN} op f() -> (x: f32[*]?, y: list(f32[*]))", "[PHI_Pure, AttrSizedResultSegments]"),
    ],
)
def test_traits_follow_from_the_declaration(source, traits):
    assert f", {traits}> {{" in cpu_file(source)
    assert f", {traits.replace('PHI_Pure', 'NoSideEffect')}> {{" in cpu_file(source, style="infrt")


def test_only_an_op_whose_effects_are_known_claims_to_list_them_all():
    assert "MemWrite" in cpu_file(f"{KNOWN} op f(mut x: f32[*])")
    assert "MemWrite" not in cpu_file("op f(mut x: f32[*])")


def test_infrt_takes_tensors_for_values_only_if_no_op_can_change_them():
    assert "NoSideEffect" not in cpu_file(f"{KNOWN} op f{UNARY} op g(mut x: f32[*])", style="infrt")


def test_each_target_has_its_own_file():
    source = f'op a{UNARY} @tablegen(targets = ["CPU", "MY_NPU", "CPU"]) op b{UNARY}'
    files = run_emitter("tablegen", source, options={"targets": "XPU"}).files
    assert {path: list(defs(text)) for path, text in files.items()} == {
        "phi_base.td": [],
        "phi_cpu_kernels.td": ["bCPUANYFLOAT32", "bCPUANYFLOAT64"],
        "phi_my_npu_kernels.td": ["PDT_bMY_NPUANYFLOAT32", "PDT_bMY_NPUANYFLOAT64"],
        "phi_xpu_kernels.td": ["aXPUANYFLOAT32", "aXPUANYFLOAT64"],
    }


def test_only_reserved_names_change():
    tokens = defs(cpu_file("op f(from: f32[*], export: f32[*], value: i32, context: i32)"))["fCPUANYFLOAT32"]
    assert [token for token in tokens if token[0] == "$"] == [
        "$dev_ctx",
        "$from",
        "$export_",
        "$value",
        "$context_",
    ]


@pytest.mark.parametrize(
    ("source", "code", "at", "says"),
    [
        (f"op add{UNARY} op Add{UNARY}", "name-collision", "Add", "`phi_cpu.add.any.float32`"),
        (f'op a{UNARY} @tablegen(name = "a") op b{UNARY}', "name-collision", "b", "`phi_cpu.a.any.float32`"),
        (
            '@tablegen(targets = ["XCPU"]) op a() op aX()',
            "name-collision",
            "aX",
            "C++ class `aXCPUANYANY`",
        ),
        ('@tablegen(targets = ["C_PU"]) op f()', "name-collision", "f", "`PHICPUKernelDialect`"),
        ("op f(x: f32[*], X: f32[*])", "name-collision", "X", "`getX`"),
        ("op f(a_b: i32) -> (aB: f32[*])", "name-collision", "aB", "`getAB`"),
        ("op f(axis: i32, axis_attr: i32)", "name-collision", "axis_attr", "`getAxisAttr`"),
        ("op f(x: f32[*], x_mutable: bool)", "name-collision", "x_mutable", "`getXMutable`"),
        ("op f(class: i32, class_: i32)", "name-collision", "class_", "`getClass_`"),
        ('@tablegen(name = "a.b") op f()', "bad-annotation", 'name = "a.b"', "C identifier"),
        ('@tablegen(layout = "N\\"") op f()', "bad-annotation", 'layout = "N\\""', "in capitals"),
        ('@tablegen(targets = ["../x"]) op f()', "bad-annotation", 'targets = ["../x"]', "in capitals"),
        ("@tablegen(targets = []) op f()", "bad-annotation", "targets = []", "empty"),
        ("@tablegen(tensor_layouts = 1) op f()", "bad-annotation", "tensor_layouts = 1", "is written {x ="),
        (
            "@tablegen(tensor_targets = {x = 1}) op f(x: f32[*])",
            "bad-annotation",
            "tensor_targets",
            "found 1",
        ),
        (
            '@tablegen(tensor_targets = {n = "CPU"}) op f(n: i32)',
            "bad-annotation",
            "tensor_",
            "no tensor `n`",
        ),
    ],
)
def test_one_located_error(source, code, at, says):
    error = only_error(source)
    assert (error.code, error.span.text[: len(at)]) == (code, at)
    assert says in error.message


@pytest.mark.parametrize(
    "options", [{"targets": "cpu"}, {"targets": ""}, {"style": "infrt", "dialect": True}]
)
def test_bad_options(options):
    assert only_error("op f()", **options).code == "bad-option"


@pytest.mark.parametrize(
    ("source", "style", "says"),
    [
        ("op f(x: list(list(f32[*])))", "standalone", "list of lists of tensors"),
        ('@tablegen(targets = ["XPU"]) op f()', "infrt", "no dialect for the target XPU"),
    ],
)
def test_an_op_that_is_left_out_is_named(source, style, says):
    emitted = run_emitter("tablegen", f"{source}\nop g()", options={"style": style})
    (warning,) = emitted.diagnostics
    assert (warning.code, warning.span.line) == ("unsupported", 1)
    assert "`f`" in warning.message
    assert says in warning.message
    assert list(defs("".join(emitted.files.values()))) == ["gCPUANYANY", "gGPUANYANY"]
