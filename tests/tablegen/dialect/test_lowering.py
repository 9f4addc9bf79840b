"""The lowering, run on the CPU against the reference. OPDSL_TEST_MATRIX=full runs every case."""

import collections
import re
import subprocess
import sys

import numpy as np
import pytest

from opdsl.testing import check_kernel, conformance_checks
from opdsl.testing.emitting import model_of
from opdsl.verify.allowed import Allowed
from opdsl.verify.case import effects_or_error
from opdsl.verify.memory import memory_for
from opdsl.verify.trial import Trial, assess
from tests.support.mlir_target import MlirTarget, compile_library, piped
from tests.support.toolchains import EXAMPLES, IS_FULL

ELEMENTS = 1 << 12
RMS_NORM = """func.func @f(%x: tensor<?x?xf16>, %w: tensor<?xf16>) -> tensor<?x?xf16> {
    %y = toy.rms_norm %x weight(%w) : (tensor<?x?xf16>, tensor<?xf16>) -> tensor<?x?xf16>
    return %y : tensor<?x?xf16>
}"""


def check_sample(target, op, cases, builds):
    """Judges the cases of those few functions that serve the most, since each has to be compiled."""
    served = collections.defaultdict(list)
    for case in cases:
        served[target.module(case.bound())].append(case)
    chosen = [case for group in sorted(served.values(), key=len)[-builds:] for case in group]
    for case in chosen:
        effects = effects_or_error(case, target.function(op), memory_for(None))
        assert not (fault := assess(case, Allowed(case.bound(), {}), effects).fault), f"{case}: {fault}"
    return len(chosen)


def cases_of(op):
    trial = Trial(op, takes_negative_strides=False, sample=True)
    return (case for _, case in trial.cases(op.instances(), ELEMENTS))


@pytest.mark.parametrize("check", conformance_checks("tablegen", full=IS_FULL), ids=str)
def test_conformance_with_dynamic_shapes(tool, tmp_path, check):
    target = MlirTarget(tool, tmp_path)
    if IS_FULL:
        assert check.run(target.function(check.op), elements=ELEMENTS)
    else:
        assert check_sample(target, check.op, check.cases(ELEMENTS), builds=1)


@pytest.mark.parametrize("op", model_of(EXAMPLES / "serving.opdsl").ops * IS_FULL, ids=lambda op: op.name)
def test_serving_kernels(tool, tmp_path, op):
    assert check_kernel(op, MlirTarget(tool, tmp_path).function(op), elements=ELEMENTS, sample=True)


@pytest.mark.parametrize("static", [False, True], ids=["dynamic", "static"])
@pytest.mark.parametrize(
    "name",
    [
        "ratio",
        "quantize",
        "rotate",
        "moments",
        "regroup",
        "pool",
        "count",
        "product_backward",
        "log_softmax_backward",
    ],
)
def test_each_form_of_signature(tool, tmp_path, forms, name, static):
    op = forms.op(name)
    assert check_sample(
        MlirTarget(tool, tmp_path, static=static),
        op,
        cases_of(op),
        builds=99 if IS_FULL else 1 if static else 2,
    )


@pytest.mark.parametrize("static", [False, True], ids=["dynamic", "static"])
def test_operands_stretch_and_their_gradients_are_summed(tool, tmp_path, forms, static):
    backward = MlirTarget(tool, tmp_path, static=static).function(forms.op("product_backward"))
    shapes = [((2, 3, 4), (2, 1, 4), (3, 4)), ((1, 3, 4), (2, 3, 4), (1, 4)), ((0, 3, 4), (1, 1, 4), (3, 4))]
    for each in shapes[: 1 if static else None]:
        g, x, y = (np.arange(np.prod(shape), dtype=np.float16).reshape(shape) % 7 for shape in each)
        whole = np.ones(np.broadcast_shapes(*each), np.float16)
        for found, operand, terms in zip(
            backward(g, x, y), (x, y), (g * y * whole, g * x * whole), strict=True
        ):
            padded = (1,) * (terms.ndim - operand.ndim) + operand.shape
            expected = terms.sum(tuple(place for place, size in enumerate(padded) if size == 1))
            np.testing.assert_array_equal(found, expected.reshape(operand.shape))


def test_maps_and_reductions_have_true_indexing_maps(tool):
    lowered = piped(RMS_NORM, tool, "--convert-toy-to-linalg", "--mlir-print-local-scope")
    assert set(re.findall(r"\b([a-z]+)\.[a-z_]+ ", lowered)) == {"func", "arith", "linalg", "math", "tensor"}
    assert "tensor.extract" not in lowered
    generics = re.findall(r"indexing_maps = \[(.*?)\], iterator_types = \[(.*?)\]", lowered)
    assert [(re.findall(r"-> \((.*?)\)", maps), kinds) for maps, kinds in generics] == [
        (["d0, d1", "d0"], '"parallel", "reduction"'),
        (["d0, d1", "d0", "d1", "d0, d1"], '"parallel", "parallel"'),
    ]


def test_upstream_fuses_across_ops(tool):
    text = """!t = tensor<?xf32>
    func.func @f(%x: !t, %y: tensor<?xui8>) -> !t {
        %a = toy.ratio %x, %y : (!t, tensor<?xui8>) -> !t
        %b = toy.ratio %a, %y : (!t, tensor<?xui8>) -> !t
        return %b : !t
    }"""
    fused = piped(
        text, tool, "--convert-toy-to-linalg=dynamic-broadcast=false", "--linalg-fuse-elementwise-ops"
    )
    assert (fused.count("linalg.generic"), fused.count("arith.divf")) == (1, 2)


def test_upstream_tiles_them_and_the_results_stay_right(tool, tmp_path, forms):
    script = tmp_path / "tile.mlir"
    script.write_text("""module attributes {transform.with_named_sequence} {
        transform.named_sequence @__transform_main(%root: !transform.any_op) {
            %all = transform.structured.match ops{["linalg.generic"]} in %root
                : (!transform.any_op) -> !transform.any_op
            %tiled, %loop = transform.structured.tile_using_for %all tile_sizes [3]
                : (!transform.any_op) -> (!transform.any_op, !transform.any_op)
            transform.yield
        }
    }""")
    passes = (f"--transform-preload-library=transform-library-paths={script}", "--transform-interpreter")
    assert piped(RMS_NORM, tool, "--convert-toy-to-linalg", *passes).count("scf.for") == 2
    op = forms.op("rms_norm")
    assert check_sample(MlirTarget(tool, tmp_path, passes=passes), op, cases_of(op), builds=1)


def test_dynamic_sizes_can_be_checked_at_run_time(tool, tmp_path):
    caller = """func.func @call(%d: index, %e: index) {
        %x = tensor.empty(%d, %d) : tensor<?x?xf16>
        %w = tensor.empty(%e) : tensor<?xf16>
        %y = call @f(%x, %w) : (tensor<?x?xf16>, tensor<?xf16>) -> tensor<?x?xf16>
        return
    }"""
    checked = piped(RMS_NORM + caller, tool, "--generate-runtime-verification", "--toy-lower-to-llvm")
    compile_library(checked, library := tmp_path / "checked.so")
    program = f"""if True:
        import ctypes
        call, libc = ctypes.CDLL({str(library)!r}).call, ctypes.CDLL(None)
        libc.setbuf(ctypes.c_void_p.in_dll(libc, "stdout"), None)
        for size in (4, 5):
            call(ctypes.c_int64(4), ctypes.c_int64(size))
            print("ran with", size, flush=True)"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert done.returncode and re.findall(r"ran with (\d)", done.stdout) == ["4"]
    assert "operand `weight` has shape [?], which does not fit [d]" in done.stdout


def test_an_op_that_cannot_be_lowered_is_an_error(tool):
    text = RMS_NORM.replace("tensor<?xf16>", 'tensor<?xf16, "packed">')
    with pytest.raises(
        AssertionError, match=r"'toy\.rms_norm' op cannot be lowered, since a tensor has an enc"
    ):
        piped(text, tool, "--convert-toy-to-linalg")
