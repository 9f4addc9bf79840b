"""A covering sample of working ops: some instances of the examples, bodies of its own, and random ones."""

import itertools
from pathlib import Path

import pytest
from attrs import evolve

import opdsl
from opdsl.lower import lower
from opdsl.model import DType, Model
from opdsl.testing import conformance_checks
from opdsl_emitters.ck_tile.operands import obstacle
from tests.support.random_ops import model_of, random_op
from tests.support.toolchains import EXAMPLES, IS_FULL

_SOURCES = (EXAMPLES / "binary.opdsl", EXAMPLES / "llm.opdsl", Path(__file__).with_name("bodies.opdsl"))
_DTYPES = {
    "add": {"A": "bf16 i32", "B": "bf16"},
    "sub": {"A": "f32", "B": "f32"},
    "mul": {"A": "f16 i32", "B": "f32 i32"},
    "div": {"A": "i32", "B": "i32"},
    "silu_and_mul": {"T": "f16"},
    "swiglu_interleaved": {"T": "f32"},
    "bias_gelu": {"T": "bf16"},
    "rms_norm": {"T": "f16"},
    "add_rms_norm": {"T": "bf16"},
    "layer_norm": {"T": "f32"},
    "softmax": {"T": "f32"},
    "sum_rows": {"T": "f16"},
    "quantize_per_token": {"T": "f32", "Q": "f8e4m3fn f8e4m3fnuz"},
    "quantize_per_group": {"T": "f32"},
    "template": {"T": "i16 f64"},
    "rotate": {},
    "ramp": {},
}
WITH_EXAMPLE = ("quantize_per_group", "template")
# An op takes seconds to compile, and the scalar code is that of the hip back end.
_SAMPLED = ("exact_f32", "reductions_i8", "optional_f16")
CHECKS = [
    check
    for check in conformance_checks("ck_tile", full=IS_FULL)
    if (IS_FULL or check.name in _SAMPLED) and not obstacle(lower(check.op, *check.op.instances()))
]
AT_WAVE_32 = ["sub", "rms_norm", "softmax", *(check.name for check in CHECKS), *list(_DTYPES) * IS_FULL]
on_both_gpus = pytest.mark.parametrize("architecture", ["gfx942", "gfx1100"])


def sample_model():
    model = opdsl.load(*_SOURCES)
    chosen = [_with_dtypes(model.op(name), dtypes) for name, dtypes in _DTYPES.items()]
    count = 3 if IS_FULL else 1
    drawn = [*random_ops(count, reduces=False), *random_ops(count, reduces=True)]
    return Model((*chosen, *(check.op for check in CHECKS), *drawn))


def random_ops(count, reduces):
    """The first that are served. Those that reduce have odd seeds."""
    for seed in itertools.count(int(reduces), 2):
        (op,) = model_of(random_op(seed, reductions=reduces, gathers=False)).ops
        kernel = lower(op, next(op.instances()))
        if not obstacle(kernel) and bool(kernel.stages[0].inner) == reduces:
            yield op
            if not (count := count - 1):
                return


def _with_dtypes(op, dtypes):
    variables = (evolve(v, dtypes=tuple(map(DType, dtypes[v.name].split()))) for v in op.type_parameters)
    return evolve(op, type_parameters=tuple(variables))
