"""`op name = grad(…)`, `opdsl grad`, `@torch(backward = …)` and `opdsl verify --grad`."""

from pathlib import Path

import numpy as np
import pytest

import opdsl
from opdsl.check.derived import checked_derivative
from opdsl.diagnostics import Reporter, SourceError
from opdsl.formatting.bodies import format_op
from opdsl.grad.signature import floats
from opdsl.model import spell_signature
from opdsl.model.body import value_numbers
from tests.support.cli import opdsl as command
from tests.support.language import accepted, refused
from tests.support.manual import blocks, opdsl_commands
from tests.support.toolchains import EXAMPLES

SQUARE = "op f(x: f32[d], n: i32[d], k: f32 = 2) -> (out: f32[d]) { out = k * x * x + n }\n"
EXAMPLE_OPS = [
    op
    for name in ("training", "llm", "serving")
    for op in opdsl.load(EXAMPLES / f"{name}.opdsl").ops
    if floats(op, op.inputs) and floats(op, op.written)
]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("examples").symlink_to(EXAMPLES)


def test_the_signature():
    model = accepted("""
        op b = grad(f)
        op f<T: f16 | f32, N: i32 | f32>(mut x: T[..., d], grad_y: T[d]?, n: N[], eps: f32 = 0.5)
            -> (y: T[...]?, best: i64[..., k: 2]) {
            y = sum(x * (grad_y ?? eps), d)
            best = argtopk(x, d, k)
            x = x * n
        }
    """)
    assert [op.name for op in model.ops] == ["b", "f"]
    assert spell_signature(model.op("b")) == (
        "op b<T: f16 | f32, N: i32 | f32>(grad_y_: T[...]?, grad_x_out: T[..., d], x: T[..., d], "
        "grad_y: T[d]?, n: N[], eps: f32 = 0.5) -> (grad_x: like(x), grad_grad_y: like(grad_y))"
    )


def test_a_derivative_of_a_derivative():
    ops = opdsl.build(accepted("op ddf = grad(df, x)  op df = grad(f)" + SQUARE))
    one = np.ones(1, np.float32)
    assert ops.ddf(one, one, 3 * one, np.ones(1, np.int32), k=5) == 10


def test_an_extent_that_only_an_integer_result_has():
    source = """op f(x: f64[d]) -> (best: i64[k: 2], out: f64[n: size(k) + 1]) {
        best = argtopk(x, d, k)
        out = sum(x[d = best], k)
    }  op df = grad(f)"""
    printed = opdsl.build(accepted(format_op(accepted(source).op("df"))))
    assert printed.df(np.ones(3), np.array([5.0, 1.0, 7.0])).tolist() == [3, 0, 3]


@pytest.mark.parametrize(
    ("source", "code", "words"),
    [
        ("op «b» = grad(g)  op g(x: f32[d]) -> (out: f32[d])", "no-derivative", "it has no body"),
        (
            "op «b» = grad(g)  op g(x: f32[d]) -> (n: i64[]) { n = argmax(x, d) }",
            "no-derivative",
            "nothing that it writes",
        ),
        (
            "op «b» = grad(g)  op g<T: i32 | f32>(x: T[]) -> (y: f32[]) { y = x }",
            "no-derivative",
            "none of its inputs",
        ),
        (
            "op «b» = grad(g)  op g(x: f32[]) -> (y: f32[], n: i32[k]) { y = x * size(k)  n = 0 }",
            "no-derivative",
            "`k`",
        ),
        (SQUARE + "op b = grad(f, «n»)", "no-derivative", "`n` does not hold floats"),
        (SQUARE + "op b = grad(f, «k»)", "no-derivative", "is an attribute"),
        (SQUARE + "op b = grad(f, «y»)", "unknown-name", "x"),
        (SQUARE + "op b = grad(f, x, «x»)", "duplicate-name", "twice"),
        (SQUARE + "op b = grad(«ff»)", "unknown-op", "did you mean `f`"),
        (SQUARE + "op b = «vjp»(f)", "unknown-function", "grad(op)"),
        (SQUARE + "op «f» = grad(f)", "duplicate-name", "twice"),
        ("op a = grad(b)  op «b» = grad(a)", "recursion", "its own derivative"),
        ("op b = grad(g)  op g(x: f32[]) -> (y: f32[]) { y = «z» }", "unknown-name", "`z`"),
    ],
)
def test_refusals(source, code, words):
    refused(source, code, words)


def test_formatting_and_diff():
    Path("old.opdsl").write_text(SQUARE + "## Its slope.\n@torch op  b=grad( f,x )")
    assert command("fmt", "old.opdsl").status == 0
    assert Path("old.opdsl").read_text().endswith("}\n\n## Its slope.\n@torch\nop b = grad(f, x)\n")
    assert opdsl.load("old.opdsl").op("b").doc == "Its slope."
    Path("new.opdsl").write_text(SQUARE.replace("f32[d], n", "f32[d], y: f32[d], n") + "op b = grad(f, x)")
    assert "`b`" in command("diff", "old.opdsl", "new.opdsl").err


@pytest.mark.parametrize("op", EXAMPLE_OPS, ids=lambda op: op.name)
def test_what_is_printed_reads_back_as_the_same_op(op):
    derived = checked_derivative(op, "backward", op.span, {}, Reporter())
    (again,) = accepted(format_op(derived)).ops
    assert spell_signature(again) == spell_signature(derived)
    assert len(set(value_numbers(again.body))) == len(set(value_numbers(derived.body)))


def test_the_manual():
    Path("shown.opdsl").write_text("\n".join(blocks("derivatives.md", "opdsl")))
    assert command("fmt", "--check", "shown.opdsl") == (0, "", "")
    assert command("check", "shown.opdsl")[::2] == (0, "")
    printed = [command(*each).out for each in opdsl_commands("derivatives.md") if each[0] == "grad"]
    assert printed == blocks("derivatives.md", "text")[: len(printed)] != []
    exec(blocks("derivatives.md", "python")[0], {})


def test_the_command_prints_an_op_that_grad_defines():
    Path("ops.opdsl").write_text(SQUARE + "op b = grad(f)")
    by_name, derived = (command("grad", "ops.opdsl", "--op", name).out for name in ("b", "f"))
    assert by_name == derived.replace("f_backward", "b")
    assert [op.name for op in accepted(by_name).ops] == ["b"]


@pytest.mark.parametrize(
    ("backward", "words"),
    [
        ("op other(x: f32[d])", "no op named `b`"),
        ("op b(g: f32[d], x: f32[d], n: i32[d], k: f32) -> (dx: like(x))", "no body"),
        ("op b(g: f32[d], x: f32[d]) -> (dx: like(x)) { dx = g }", "has 2 parameters, and needs 4"),
        (
            "op b(g: f64[d], x: f32[d], n: i32[d], k: f32) -> (dx: like(x)) { dx = g }",
            "`g` stands in the place",
        ),
        (
            "op b(x: f32[d], g: f32[d], n: i32[d], k: f32) -> (dx: like(x)) { dx = g }",
            "`g` stands in the place of `x",
        ),
        (
            "op b(g: f32[d], x: f32[d], n: i32[d], k: f32) -> (dg: like(g)) { dg = g }",
            "`dg` is not the gradient",
        ),
    ],
)
def test_a_backward_op_is_checked_against_the_signature(backward, words):
    Path("ops.opdsl").write_text('@torch(backward = "b")\n' + SQUARE + backward)
    with pytest.raises(SourceError) as raised:
        opdsl.load("ops.opdsl")
    (found,) = raised.value.diagnostics
    assert words in found.message
    assert found.span.text == 'backward = "b"'


def test_verify_passes_derivatives_and_passes_over_ops_that_have_none():
    Path("ops.opdsl").write_text("""
        op f(x: bf16[d]) -> (out: bf16[d]) { out = cast(x, f16) * detach(sin(x)) }
        op best(x: f32[d]) -> (at: i64[]) { at = argmax(x, d) }
    """)
    outcome = command("verify", "--grad", "--target=reference", "ops.opdsl")
    assert (outcome.status, outcome.out.splitlines()[-1]) == (0, "2 passed")
    assert "f_backward" in outcome.out
    assert command("verify", "--grad", "--target=reference", "ops.opdsl", "--op=best").status == 1


def test_verify_finds_a_wrong_backward_op():
    wrong = "op b(g: f32[d], x: f32[d], n: i32[d], k: f32) -> (dx: like(x)) { dx = 2.001 * k * x * g }"
    Path("ops.opdsl").write_text('@torch(backward = "b")\n' + SQUARE + wrong)
    outcome = command("verify", "--grad", "--target=reference", "ops.opdsl", "--op=f")
    assert outcome.status == 1
    assert "FAILED: the gradient of `x` gives the slope" in outcome.out
