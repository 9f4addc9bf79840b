"""The form of the emitted files."""

import json

import pytest

from opdsl.testing import run_emitter
from tests.migraphx.calls import CALLS
from tests.migraphx.running import emit
from tests.support.toolchains import EXAMPLES


def main_of(name, folder):
    case = CALLS[name][1]
    emit(case, folder)
    return (folder / case.op.name / "0/main.cpp").read_text(encoding="utf-8")


def plan_of(op, **options):
    files = run_emitter("migraphx", EXAMPLES / "llm.opdsl", options=options, only=[op]).files
    return json.loads(files[f"{op}/plan.json"])


def test_snapshot(snapshot):
    source = """
        ## Scales each row to length 1.
        @migraphx(shapes = {x = [8, 1000]}, dtypes = {T = bf16})
        op normalise<T: f16 | bf16>(x: T[..., d], eps: f32 = 1e-6) -> (out: T[..., d]) {
            out = x * rsqrt(sum(x * x, d) + eps)
        }
    """
    files = run_emitter("migraphx", source).files
    assert {path: text for path, text in files.items() if "/" in path} == snapshot


@pytest.mark.parametrize(
    ("call", "name"),
    [
        ("broadcast left", "sub_kernel"),
        ("tile load", "noop_kernel"),
        ("unaligned second half", "sigmoid_mul_mul_kernel"),
        ("whole wave", "reduce_max_sub_exp_reduce_sum_div_kernel"),
    ],
)
def test_a_kernel_is_named_after_its_ops(call, name, tmp_path):
    assert [kernel["name"] for kernel in emit(CALLS[call][1], tmp_path)["kernels"]] == [name]


def test_a_long_body_does_not_make_a_long_name():
    source = f"op f(x: f32[n: 4]) -> (y: f32[n]) {{ y = {' + '.join(['x'] * 100)} }}"
    plan = json.loads(run_emitter("migraphx", source, options={"shapes": "x:4"}).files["f/plan.json"])
    assert plan["kernels"][0]["name"] == "add_" * 16 + "kernel"


def test_independent_reductions_share_a_pass_and_dependent_ones_do_not(tmp_path):
    assert main_of("seven at once", tmp_path).count("r.reduce(") == 1
    assert main_of("chained passes", tmp_path).count("r.reduce(") == 2


def test_an_inner_value_is_lazy_unless_it_is_used_again_or_holds_a_row_value(tmp_path):
    main = main_of("in place", tmp_path)
    for declaration in (
        "total = r.inner(",
        "terms = r.lazy_inner(",
        "residual_row = r.lazy_inner(",
        "x_row = r.inner(",
    ):
        assert f"const auto {declaration}" in main


def test_a_tensor_that_two_loops_read_is_loaded_once(tmp_path):
    assert "x_kept = r.inner(op::id{})(x);" in main_of("whole wave", tmp_path)


def test_text_stays_text(tmp_path):
    """`test_results.py` compiles the same op."""
    main = main_of("awkward names", tmp_path)
    assert '// Text stays text: */ }] "quoted" ${x} größe, a trigraph ??/' in main
    assert "// and a final backslash \\" in main


def test_an_empty_call_launches_nothing():
    plan = plan_of("silu_and_mul", shapes="x:0x256", dtypes="T:f16")
    assert (plan["arguments"][1]["lens"], plan["kernels"]) == ([0, 128], [])


def test_scratch_follows_the_tensors(tmp_path):
    plan = emit(CALLS["scratch"][1], tmp_path)
    assert [each["role"] for each in plan["arguments"]] == ["input", "result", "scratch"]
    assert len(plan["kernels"]) == 2


def test_a_span_past_31_bits_is_served():
    (kernel,) = plan_of("sum_rows", shapes="x:262145x8192", dtypes="T:f16")["kernels"]
    assert (kernel["global"], kernel["local"]) == (262145 * 256, 256)
