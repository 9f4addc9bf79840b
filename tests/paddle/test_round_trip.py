"""YAML to .opdsl to YAML."""

import contextlib

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from opdsl import SourceError
from opdsl.api import spell_constant
from opdsl.cli import main
from opdsl.diagnostics import Source
from opdsl.formatting import format_source
from opdsl.testing import run_emitter
from tests.paddle.entries import entries, imported
from tests.paddle.wheel import FEBRUARY_2023, HERE, JANUARY_2025, needs_data
from tests.support.manual import blocks
from tests.support.toolchains import EXAMPLES

SAMPLE = HERE / "sample_ops.yaml"
# All but what phi mode runs, which is the body if there is one.
INTERFACE = [
    *(
        f"paddle/phi/api/include/{name}.h"
        for name in ("operants_base", "operants_manager", "tensor_operants")
    ),
    *(f"paddle/phi/api/lib/{name}.cc" for name in ("operants_manager", "tensor_api")),
]
seeded = settings(derandomize=True, database=None, deadline=None, max_examples=100)


def back_to_yaml(text, file="sample_ops.yaml"):
    return run_emitter("paddle_yaml", text).files[file]


def test_the_imported_text(snapshot):
    text = imported(SAMPLE)
    assert text == format_source(Source("imported.opdsl", text))
    assert text == snapshot


def test_every_form_comes_back():
    text = back_to_yaml(imported(SAMPLE))
    assert entries(text) == entries(SAMPLE.read_text())
    assert "# Blends two tensors — naïvely.\n- op : blend\n" in text


@needs_data
def test_every_op_of_every_file_of_paddle_comes_back(tmp_path):
    files = [*sorted(FEBRUARY_2023.glob("*.yaml")), *sorted(JANUARY_2025.glob("*.yaml"))]
    files.remove(JANUARY_2025 / "tensor_operants.yaml")
    source, folder = tmp_path / "all.opdsl", tmp_path / "yaml"
    assert main(["import", "paddle-yaml", *map(str, files), "-o", str(source)]) == 0
    assert main(["emit", "--backend", "paddle_yaml", str(source), "-o", str(folder)]) == 0
    count = 0
    for file in files:
        (emitted,) = (
            path for path in (folder / file.name, folder / file.parent.name / file.name) if path.exists()
        )
        original = entries(file.read_text())
        assert entries(emitted.read_text()) == original
        count += len(original)
    assert count == 1754


@pytest.mark.parametrize(
    ("before", "after", "was", "becomes"),
    [
        ("lambda: f32 = 0.5", "lambda: f32 = 0.25", "float lambda = 0.5,", "float lambda = 0.25f,"),
        ("lambda: f32 = 0.5", "lambda: f64 = 0.5", "float lambda = 0.5,", "double lambda = 0.5,"),
        ("start: i64 = 0", "start: i64 = 7", "start = 0L", "start = 7"),
        ("start: i64 = 0", "start: i64", "start = 0L", "start"),
        ("not_: i32", "not_: i64", "int32_t not", "int64_t not"),
        ("rows: any[*]", "rows: list(any[*])", "SelectedRows(rows)", "Tensor[](rows)"),
        ("words: str[*]", "words: any[*]", "words@StringTensor", "words"),
        ("dtype = f32", "dtype = bf16", "FLOAT32", "BFLOAT16"),
        ("= [1, 1]", "= [2]", "{1, 1}", "{2}"),
        ("y: any[*]?", "y: any[*]", "optional : extra, y, mask", "optional : extra, mask"),
        (" inplace(x)", " inplace(y)", "(x -> out)", "(y -> out)"),
        (" intermediate", "", "  intermediate : mask\n", ""),
        ('size("x.size()")', 'size("3")', "Tensor[]{x.size()}", "Tensor[]{3}"),
    ],
)
def test_an_edit_of_the_declaration_changes_the_yaml(before, after, was, becomes):
    text = imported(SAMPLE)
    original = back_to_yaml(text)
    assert text.count(before) == original.count(was) == 1
    assert back_to_yaml(text.replace(before, after)) == original.replace(was, becomes)


def test_canonical_spellings_leave_no_annotation(tmp_path):
    (file := tmp_path / "ops.yaml").write_text(
        "- op : f\n  args : (Tensor x,int[] a={1,2} , float b=1.5f)\n"
        "  output : Tensor (y)\n  inplace : ( x->y )"
    )
    assert (
        imported(file) == "op f(x: any[*], a: list(i32) = [1, 2], b: f32 = 1.5) -> (y: any[*] inplace(x))\n"
    )


def test_the_later_op_of_a_name_gets_a_prefix(tmp_path):
    names = {
        "ops.yaml": ["abs"],
        "sparse_ops.yaml": ["abs", "values"],
        "more/ops.yaml": ["abs", "sparse_abs"],
    }
    (tmp_path / "more").mkdir()
    for file, ops in names.items():
        (tmp_path / file).write_text("".join(f"- {{op: {op}, args: (), output: Tensor(y)}}\n" for op in ops))
    emitted = run_emitter("paddle_yaml", imported(*(tmp_path / file for file in names)))
    assert [(op.name, op.annotation("paddle").get("name")) for op in emitted.model.ops] == [
        ("abs", None),
        ("sparse_abs_2", "abs"),
        ("values", None),
        ("more_abs", "abs"),
        ("sparse_abs", None),
    ]
    assert {file: [e["op"] for e in yaml.safe_load(text)] for file, text in emitted.files.items()} == names


@pytest.mark.parametrize(
    ("source", "paths"),
    [
        (EXAMPLES / "binary.opdsl", INTERFACE),
        (EXAMPLES / "llm.opdsl", INTERFACE),
        (HERE / "forms.opdsl", [*INTERFACE, "paddle/phi/api/lib/tensor_operants.cc"]),
    ],
)
def test_the_yaml_of_any_op_gives_the_same_operants(source, paths, tmp_path):
    def code(source):
        files = run_emitter("paddle", source).files
        # The ops of several files come back in another order, which names another namespace.
        return [sorted(line for line in files[path].splitlines() if "abi_" not in line) for path in paths]

    emitted = run_emitter("paddle_yaml", source)
    assert emitted.diagnostics == ()
    emitted.write_to(tmp_path)
    assert code(imported(*(tmp_path / file for file in emitted.files))) == code(source)


def test_a_mut_tensor_is_an_in_place_result():
    text = back_to_yaml("op zero(mut x: f32[*], mut all: list(f32[*]))", "ops.yaml")
    assert yaml.safe_load(text) == [
        {
            "op": "zero_",
            "args": "(Tensor x, Tensor[] all)",
            "output": "Tensor(x_out), Tensor[](all_out){all.size()}",
            "inplace": "(x -> x_out), (all -> all_out)",
        }
    ]


@seeded
@given(text=st.text() | st.text("\"\\{}(),:#'?$*/] \n"))
def test_text_stays_text(text, tmp_path_factory):
    quoted = spell_constant(text)
    doc = "".join(f"## {line}\n" for line in text.splitlines())
    source = (
        f"{doc}@paddle(invoke = {quoted}, other = {{k = {{{quoted} = [{quoted}]}}}}) op f(a: str = {quoted})"
    )
    written = back_to_yaml(source, "ops.yaml")
    (entry,) = yaml.safe_load(written)
    assert (entry["invoke"], entry["k"]) == (text, {text: [text]})
    (file := tmp_path_factory.getbasetemp() / "ops.yaml").write_text(written)
    assert run_emitter("paddle", imported(file)).model.ops[0].parameters[0].default == text


@seeded
@given(
    edits=st.lists(
        st.tuples(
            st.integers(0, len(SAMPLE.read_text())),
            st.integers(0, 3),
            st.text('(){}[],="\\:->@ \nx1.', max_size=2),
        ),
        min_size=1,
        max_size=3,
    )
)
def test_a_damaged_file_is_refused_or_comes_back(edits, tmp_path_factory):
    text = SAMPLE.read_text()
    for start, length, replacement in edits:
        text = text[:start] + replacement + text[start + length :]
    (file := tmp_path_factory.getbasetemp() / "ops.yaml").write_text(text)
    source = None
    with contextlib.suppress(SourceError):
        source = imported(file)
    assert source is None or entries(back_to_yaml(source, "ops.yaml")) == entries(text)


def test_the_example_in_the_manual(tmp_path):
    before, after = (blocks("paddle.md", kind)[0] for kind in ("yaml", "opdsl"))
    (tmp_path / "ops.yaml").write_text(before)
    assert imported(tmp_path / "ops.yaml") == after


@pytest.mark.parametrize(("backend", "paths"), [("paddle_yaml", ["ops.yaml"]), ("paddle", INTERFACE)])
def test_a_body_leaves_scalars_and_marks_as_they_were_declared(backend, paths):
    def texts(source):
        files = run_emitter(backend, source).files
        return [files[path] for path in paths]

    signature = "op scale(x: f32[...], by: scalar = 1.5, n: scalar(i64) = 2) -> (out: f32[...] inplace(x))"
    assert "Scalar" in "".join(texts(signature))
    assert texts(signature + " { out += x * by + n }") == texts(signature)
