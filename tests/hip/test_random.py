"""Seeded random layouts and bodies against the reference. OPDSL_TEST_SCALE multiplies how many there are."""

import contextlib
import itertools
import os

import pytest

from opdsl.verify.memory import TorchMemory
from opdsl_emitters.hip.targets.sim import SimTarget
from tests.hip.machines import OPS, Machine, case_of, instance_of, simulated
from tests.hip.plans import launch_count
from tests.support.amd_target import EmulatedAmd
from tests.support.random_cases import random_cases
from tests.support.random_constructs import random_composed_op
from tests.support.random_ops import model_of, random_op
from tests.support.toolchains import IS_FULL

SCALE = int(os.environ.get("OPDSL_TEST_SCALE", "1"))

# Each dtype is on each side, and each op has an integer and a float instance.
BINARY = [
    ("add", "bf16 bf16"),
    ("add", "i32 f16"),
    ("sub", "f32 f32"),
    ("sub", "f16 bf16"),
    ("mul", "bf16 f32"),
    ("mul", "i32 i32"),
    ("div", "i32 i32"),
    ("div", "f16 f16"),
]
LLM = [
    ("silu_and_mul", "f16"),
    ("swiglu_interleaved", "bf16"),
    ("bias_gelu", "f32"),
    ("rms_norm", "f16"),
    ("add_rms_norm", "bf16"),
    ("layer_norm", "f32"),
    ("softmax", "f32"),
    ("quantize_per_token", "bf16 f8e4m3fn"),
    ("quantize_per_group", "f16"),
    ("rope", "bf16"),
    ("moe_sum", "f32"),
    ("sum_rows", "f16"),
    ("sum_columns", "bf16"),
    ("sum_all", "f32"),
    ("gelu_and_mul", "bf16"),
    ("gemma_rms_norm", "f32"),
    ("add_rms_norm_quantize", "f16 f8e4m3fnuz"),
    ("quantize_per_tensor", "f32 f8e4m3fnuz"),
    ("rope_qk", "f16"),
    ("log_softmax", "bf16"),
    ("cross_entropy", "f16"),
]


def check_cases(machine, op, count, elements, **options):
    seed = f"{machine.wave_size} {elements}"
    options |= {"elements": elements, "negative_strides": machine.memory.takes_negative_strides}
    for number, case in enumerate(random_cases(op, seed, count * SCALE, **options)):
        # On sim, every other case gets any of the schedules that it allows.
        is_drawn = number % 2 and isinstance(machine.target, SimTarget)
        with machine.drawing_schedules(number) if is_drawn else contextlib.nullcontext():
            machine.check(case)


def test_every_example_is_listed():
    assert {name for name, _ in BINARY + LLM} == set(OPS)


@pytest.mark.parametrize(("name", "dtypes"), BINARY + LLM)
def test_example_on_random_layouts(machine, name, dtypes):
    instance = instance_of(OPS[name], dtypes)
    check_cases(machine, OPS[name], 16, 2000, instance=instance)
    check_cases(machine, OPS[name], 2, 40000, instance=instance)


@pytest.mark.parametrize(
    ("name", "dtypes"), BINARY + LLM if IS_FULL else [("add", "i32 f16"), ("layer_norm", "bf16")]
)
def test_example_as_clang_optimises_it_for_amd(name, dtypes):
    target = EmulatedAmd("gfx942", compute_units=8, shared_bytes=64 << 10)
    machine, instance = Machine(target, TorchMemory("cpu"), 8, 64), instance_of(OPS[name], dtypes)
    check_cases(machine, OPS[name], 32, 2000, instance=instance)
    check_cases(machine, OPS[name], 4, 40000, instance=instance)


@pytest.mark.parametrize("seed", range(2 * SCALE))
def test_random_pointwise_body(machine, seed):
    (op,) = model_of(random_op(seed, reductions=False)).ops
    check_cases(machine, op, 15, 3000)


@pytest.mark.parametrize("seed", range(1000, 1000 + 3 * SCALE))
def test_random_body(machine, seed):
    (op,) = model_of(random_op(seed)).ops
    check_cases(machine, op, 15, 3000)


# The first four have every construct between them, in few stages.
@pytest.mark.parametrize("seed", [0, 8, 11, 23, *range(24, 20 + 4 * SCALE)])
def test_random_body_of_composed_constructs(machine, seed):
    (op,) = model_of(random_composed_op(seed)).ops
    check_cases(machine, op, 12, 1500)


@pytest.mark.parametrize(
    ("name", "dtypes"), [("sub", "f32 f32"), ("softmax", "f32"), ("sum_columns", "bf16")]
)
def test_more_work_than_the_largest_grid_takes_at_once(name, dtypes):
    machine = simulated(64, max_blocks=3)
    cases = random_cases(OPS[name], 0, 12, instance=instance_of(OPS[name], dtypes), elements=20000)
    plans = "".join(machine.check(case) for case in cases)
    assert "launch 1: 3 workgroups" in plans


@pytest.mark.parametrize(
    "source",
    [
        "op f(x: f32[m, n], a: f32[n]) -> (y: f32[m, n]) { y = x * sin(a) }",
        "op f(x: f32[m, n], a: f32[m]) -> (y: f32[m, n]) { y = x * sin(a) }",
        "op f(x: f32[m, n], a: i32[n]) -> (y: f32[m, n]) { y[n = (index(n) + 3) % size(n)] = x + a }",
    ],
)
def test_maps_that_share_a_launch_keep_their_points_in_any_schedule(source):
    """The extents are round, or no map would go by blocks."""
    (op,), machine = model_of(source).ops, simulated(32, compute_units=132)
    (along,) = op.parameter("a").shape.axes
    plans = []
    for seed, (m, n) in itertools.product(range(12), [(256, 64), (16, 1024)]):
        with machine.drawing_schedules(seed):
            plans.append(machine.check(case_of(op, "", x=(m, n), a=({"m": m, "n": n}[along],))))
    assert 1 in map(launch_count, plans)
