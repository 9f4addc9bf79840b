"""The verifiers and interfaces, through the opt tool."""

import random
import re
import subprocess

import pytest

from opdsl.api import ShapeError, full_shape, solve_shapes
from tests.support.mlir_target import piped
from tests.support.toolchains import run

SEGMENTS = "operandSegmentSizes = array<i32: 1, {}, {}>, resultSegmentSizes = array<i32: {}, 1, {}, {}>"


def function(op, operands, results, attributes=""):
    """A function that returns the results of one op. Types are written without `tensor<…>`."""
    ins, outs = ([f"tensor<{each}>" for each in types.split()] for types in (operands, results))
    arguments = ", ".join(f"%a{number}: {each}" for number, each in enumerate(ins))
    values = ", ".join(f"%a{number}" for number in range(len(ins)))
    returned = ", ".join(f"%r#{number}" for number in range(len(outs)))
    return f"""func.func @f({arguments}) -> ({", ".join(outs)}) {{
        %r:{len(outs)} = "toy.{op}"({values}) {{{attributes}}} : ({", ".join(ins)}) -> ({", ".join(outs)})
        return {returned} : {", ".join(outs)}
    }}"""


def errors(tool, functions):
    """The message for each function, or None. One run of the tool takes them all."""
    text = "\n// -----\n".join(functions)
    done = subprocess.run([tool, "--split-input-file"], input=text, capture_output=True, text=True)
    assert done.returncode in (0, 1), done.stderr
    found = re.findall(r"<stdin>:(\d+):\d+: error: (?:'toy\.\w+' op )?(.*)", done.stderr)
    # Each function takes five lines, with the marker after it.
    messages = {int(line) // 5: message for line, message in found}
    return [messages.get(number) for number in range(len(functions))]


REJECTED = {
    ("rms_norm", "f32", "f32"):
        "operand `x` has shape [], which does not fit [..., d]: its rank must be at least 1",
    ("rms_norm", "8x64xf32 1x64xf32", "8x64xf32"):
        "`weight` has shape [1, 64], which does not fit [d]: its rank must be 1",
    ("rms_norm", "8x64xf32 32xf32", "8x64xf32"):
        "[d]: 32 must be 64, since d = 64 (from `x`)",
    ("rms_norm", "8x?xf32 32xf32", "8x64xf32"):
        "`out` has shape [8, 64], which does not fit [..., d]: 64 must be 32, since d = 32 (from `weight`)",
    ("rms_norm", "8x64xf32", "4x64xf32"):
        "it is written, so `...` must be all of [8]",
    ("rms_norm", "?x64xf32", "?x?x64xf32"):
        "it is written, so `...` must be all of [?]",
    ("rms_norm", "8xf32 8xf16", "8xf32"):
        "operand `weight` is of f16, and must be of f32, since `x` is of f32",
    ("rms_norm", "8xf64", "8xf64"):
        "operand #0 must be ranked tensor of 16-bit float or",
    ("rms_norm", "*xf32", "8xf32"):
        "operand #0 must be ranked tensor",
    ("rms_norm", "8xf32", "8xf32", "eps = 1"):
        "attribute 'eps' failed to satisfy constraint: 32-bit float",
    ("ratio", "2x3xf32 ?x2xui8", "2x3xf32"):
        "`y` has shape [?, 2], which does not fit [...]: `...` does not broadcast with [2, 3]",
    ("ratio", "2xi32 2xbf16", "2xf32"):
        "result `out` is of f32, and must be of bf16, since `x` is of i32 and `y` is of bf16",
    ("ratio", "2xf16 2xui8", "2xf16", "offset = 1.0 : f32"):
        "attribute `offset` is of f32, and must be of f16",
    ("quantize", "2x6xf32", "2x6xi8 2x?x1xf32"):
        "6 must be a multiple of 4, since i = 4 (from `group`)",
    ("quantize", "2x?xf32", "2x8xi8 2x3x1xf32"):
        "3 must be 2, since g = 2 (from `q`)",
    ("quantize", "2x8xf32", "2x8xi8 2x2x2xf32"):
        "does not fit [t, g, 1]: 2 must be 1",
    ("quantize", "2x8xf32", "2x8xi8 2x2x1xf32", "group = 0 : i32"):
        "the extent of `i` as 0, which must be at least 1",
    ("quantize", "2x8xf32", "2x8xi8 2x2x1xf32", "Q_type = f8E4M3FN"):
        "`q` is of i8, and must be of f8E4M3FN, since `Q` is f8E4M3FN",
    ("quantize", "2x8xf32", "2x8xi8 2x2x1xf32", "Q_type = f32"):
        "attribute `Q_type` cannot be f32",
    ("rotate", "1x8xf32 3x4xf32 1x4xf32", "1x8xf32"):
        "operand `q` has shape [1, 8], which does not fit [..., (half, r)]: it is written",
    ("rotate", "?xf32 4xf32 1x4xf32", "6xf32"):
        "result `q_out` has shape [6], which does not fit [..., (half, r)]: `q` has shape [8]",
    ("moments", "2x3xf32", "2x3xf32", SEGMENTS.format(0, 0, 0, 0, 0)):
        "nothing fixes `W`; give it as an attribute, as in {W_type = f16}",
    ("moments", "2x3xf32 2xi64", "2x3xf32", SEGMENTS.format(1, 0, 0, 0, 0)):
        "result `seen_out` must be present exactly when `seen` is",
    ("pool", "9xf32", "4xf32"):
        "4 must be 3, since y = 3",
    ("pool", "2xf32", "?xf32"):
        "the extent of `y` as -1, which must be at least 0",
    ("count", "?xi32", "?xi32"):
        "no operand fixes the extent of `bin` in result `counts`, so its size must be static",
    ("product_backward", "2x3xf16 1x3xf16", "2x3xf16"):
        "`x` has shape [1, 3]",
    ("product_backward", "3xf16 3xf16 3xf16", "3xf16"):
        "result `dy` must be present exactly when `y` is",
    ("noise", "3xf32 8xf32", "3x2xf32"):
        "8 must be 6, since n = 3 (from `x`) and k = 2",
    ("split", "3xf32 3xi64 3xf32", "3xf32", "operandSegmentSizes = array<i32: 2, 0, 1>"):
        "operand `parts` is of i64, and must be of f32",
}  # fmt: skip


def test_each_fault_has_its_message(tool):
    for (use, expected), found in zip(
        REJECTED.items(), errors(tool, [function(*use) for use in REJECTED]), strict=True
    ):
        assert expected in (found or "accepted"), use


@pytest.mark.parametrize("name", ["rms_norm", "quantize", "rotate", "pool", "product_backward"])
def test_the_verifier_agrees_with_the_solver(tool, forms, name):
    """On static shapes exactly. Hiding sizes of a valid use behind `?` never makes it invalid."""
    op, draw = forms.op(name), random.Random(name)
    instance = next(op.instances())
    uses, verdicts = [], []
    for _ in range(120):
        extents = {axis.name: draw.choice([0, 1, 2, 3]) for axis in op.axes} | {
            "half": 2,
            "i": 4,
            "h": 7,
            "y": 2,
        }
        shapes = {}
        for tensor in op.tensors:
            shape = list(
                shapes.get(tensor.like)
                or full_shape(tensor, draw.choice([(2, 3)] * 5 + [(3,), (2, 1), ()]), extents)
            )
            if shape and draw.random() < 0.15:
                shape[draw.randrange(len(shape))] = draw.randrange(9)
            shapes[tensor.name] = tuple(shape)
        try:
            is_valid = bool(solve_shapes(op, shapes, {"group": 4}))
        except ShapeError:
            is_valid = False
        for hidden in (0, 0.5)[: 1 + is_valid]:
            types = {
                each.name: "".join(
                    f"{'?' if draw.random() < hidden else size}x" for size in shapes[each.name]
                )
                + instance.resolve(each.element)
                for each in op.tensors
            }
            uses.append(
                function(
                    name, *(" ".join(types[each.name] for each in side) for side in (op.inputs, op.written))
                )
            )
            verdicts.append(is_valid)
    assert 10 < sum(verdicts) < len(verdicts) - 10
    for use, is_valid, error in zip(uses, verdicts, errors(tool, uses), strict=True):
        assert is_valid == (error is None), f"{use}\n{error}"


@pytest.mark.parametrize(
    ("use", "inferred"),
    [
        (("rms_norm", "8x?xf32 64xf32", "?x?xf32"), "tensor<8x64xf32>"),
        (("ratio", "4x1x?xi32 5x?xui8", "?x?x?xf32"), "tensor<4x5x?xf32>"),
        (
            ("quantize", "?x32xf32", "?x?xi8 ?x?x?xf32", "group = 8 : i32"),
            "(tensor<?x32xi8>, tensor<?x4x1xf32>)",
        ),
        (("pool", "10xf32", "?xf32"), "tensor<3xf32>"),
        (("product_backward", "2x3xf16 1x?xf16 ?xf16", "?x?xf16 ?xf16"), "(tensor<1x3xf16>, tensor<3xf16>)"),
        (("noise", "?xf32 6xf32", "?x?xf32"), "tensor<3x2xf32>"),
    ],
)
def test_result_types_are_inferred(tool, use, inferred):
    refined = piped(function(*use), tool, "--toy-refine-types")
    assert re.search(r"= toy\..* -> (.*)", refined)[1] == inferred


def test_builders_need_no_result_types(build):
    assert run(build / "builders").splitlines() == [
        "tensor<?x8xf32>",
        "tensor<?x8xi8>, tensor<?x2x1xf32>",
        "tensor<?x8xf8E4M3FN>, tensor<?x4x1xf32>",
        "tensor<5xi64>, tensor<5x8xf32>",
    ]


def test_dynamic_result_shapes_are_reified(tool):
    text = """func.func @f(%x: tensor<?xf32>) -> index {
        %zero = arith.constant 0 : index
        %out = toy.pool %x : (tensor<?xf32>) -> tensor<?xf32>
        %size = tensor.dim %out, %zero : tensor<?xf32>
        return %size : index
    }
    func.func @g(%x: tensor<10xf32>) -> index {
        %hidden = tensor.cast %x : tensor<10xf32> to tensor<?xf32>
        %size = call @f(%hidden) : (tensor<?xf32>) -> index
        return %size : index
    }"""
    resolved = piped(text, tool, "--resolve-ranked-shaped-type-result-dims", "--inline", "--canonicalize")
    assert "toy.pool" not in resolved
    assert re.search(r"@g.*\n.*arith.constant 3 : index\n.*return", resolved)


def test_cse_merges_pure_ops_and_no_others(tool):
    uses = {
        "toy.rms_norm %x : (!t) -> !t": 1,
        "toy.rotate %x, %c, %s : (!t, tensor<4xf32>, tensor<1x4xf32>) -> !t": 1,
        "toy.split %x parts(%x) {operandSegmentSizes = array<i32: 1, 0, 1>} : (!t, !t) -> !t": 1,
        "toy.noise %c, %x : (tensor<4xf32>, !t) -> tensor<4x2xf32>": 2,
    }
    lines = [
        f'%{n}{m} = {use}\n"use"(%{n}{m}) : ({use.split("-> ")[1]}) -> ()'
        for n, use in enumerate(uses)
        for m in (0, 1)
    ]
    text = "!t = tensor<8xf32>\nfunc.func @f(%x: !t, %c: tensor<4xf32>, %s: tensor<1x4xf32>) {\n" + "\n".join(
        lines
    )
    merged = piped(text + "\nreturn }", tool, "--cse", "--allow-unregistered-dialect")
    assert {use: merged.count(use.split()[0]) for use in uses} == uses


@pytest.mark.parametrize(("size", "is_hoisted"), [("8", True), ("?", False)])
def test_only_ops_whose_sizes_are_known_to_fit_leave_a_loop(tool, size, is_hoisted):
    text = f"""func.func @f(%x: tensor<8xf32>, %w: tensor<{size}xf32>, %n: index) {{
        scf.for %i = %n to %n step %n {{
            %y = toy.rms_norm %x weight(%w) : (tensor<8xf32>, tensor<{size}xf32>) -> tensor<8xf32>
            "use"(%y) : (tensor<8xf32>) -> ()
        }}
        return
    }}"""
    moved = piped(text, tool, "--loop-invariant-code-motion", "--allow-unregistered-dialect")
    assert (moved.index("toy.rms_norm") < moved.index("scf.for")) == is_hoisted


def test_defaults_are_filled_in_and_left_out_of_the_text(tool):
    text = "toy.settings {required = [1 : ui8]} : () -> ()"
    assert text in piped(text, tool)
    generic = piped(text, tool, "--mlir-print-op-generic")
    defaults = r"""axis = 0 : i64, byte = 255 : ui8, device = "CPU", fill = 0xFFF0000000000000 : f64,
        flags = array<i1: true>, half = 5.000000e-01 : bf16, kind = bf16, least = -9223372036854775808 : i64,
        pairs = [array<i32: 1, 2>, array<i32>], required = [1 : ui8],
        root = array<f64: 1.500000e+00, 0.000000e+00>,
        scales = array<f32: 9.99999974E-6, 0x7F800000>, sections = array<i64: 1, -2>, small = -128 : i8,
        text = "*/ }] \22q\22 $_self {0} \C3\A9", words = ["a, b"]"""
    assert re.search("<{(.*)}>", generic)[1] == " ".join(defaults.split())


def test_the_emitted_lit_tests_pass(build):
    assert "Passed: 2" in run("ninja", "-C", build, "check-toy")
    invalid = (build.parent / "toy/test/invalid.mlir").read_text()
    assert invalid.count("expected-error") > 2 * len(set(re.findall(r"@(\w+)\(", invalid))) > 20


def test_the_pages_describe_the_ops(build):
    run("ninja", "-C", build, "toy-doc")
    page = (build / "toy/include/Toy/ToyOps.md").read_text()
    for text in ("### `toy.rms_norm`", "_Scales each row to a root mean square of 1._", "`eps`: Keeps a row"):
        assert text in page
