"""Kernels as clang optimises them for AMD's GPUs, run on the CPU, and the count of their instructions."""

from dataclasses import replace

import pytest

from benchmarks.checking import check
from benchmarks.machine_code import instructions_run
from benchmarks.suites import Selection
from opdsl.runtime.binding import bind
from opdsl.runtime.ops import function_for
from opdsl.verify.memory import TorchMemory
from opdsl.verify.samples import Data
from tests.hip.machines import Machine, case_of
from tests.support.amd_target import EmulatedAmd
from tests.support.random_ops import op_of


@pytest.mark.parametrize(
    ("architecture", "name"),
    [("gfx942", "quantize_per_token"), ("gfx1201", "greedy")],
)
def test_kernels_agree_with_pytorch(architecture, name):
    (case,) = Selection(["llm", "serving"], f"^{name}$").cases().values()
    target = EmulatedAmd(architecture, compute_units=4, shared_bytes=64 << 10)
    assert check(replace(case, rows=5), function_for(case.op, target), "cpu").get("wrong") is None
    assert target.take_block_runs(case.op, case.instance())


def test_a_staged_kernel_agrees_with_pytorch():
    (case,) = Selection(["layouts"], "^cast_transpose$").cases().values()
    case, target = replace(case, rows=256), EmulatedAmd("gfx942", compute_units=4, shared_bytes=64 << 10)
    arguments = target.arguments(bind(case.op, target, case.inputs("cpu"), {}))
    assert "kernel: staged" in target.prepare(case.op, case.instance()).explain(arguments)
    assert check(case, function_for(case.op, target), "cpu").get("wrong") is None


def test_a_long_body_is_launched_within_its_bound():
    waves = " + ".join(f"sigmoid(x + {number})" for number in range(10))
    op = op_of(f"op f(x: f32[m, n]) -> (out: f32[m]) {{ out = sum({waves}, n) }}")
    machine = Machine(EmulatedAmd("gfx942", 1, 64 << 10), TorchMemory("cpu"), 1, 64)
    for shape in [(1, 4096), (1, 8001), (3, 30000)]:
        machine.check(case_of(op, "", x=shape))


def test_far_angles_and_high_powers_come_from_the_library():
    op = op_of("op f(x: f32[n]) -> (s: f32[n], p: f32[n]) { s = sin(x * 1e7)  p = abs(x) ** (5 + x) }")
    machine = Machine(EmulatedAmd("gfx942", 1, 64 << 10), TorchMemory("cpu"), 1, 64)
    machine.check(case_of(op, "", Data.NORMAL, x=(1000,)))


def test_a_block_that_the_back_end_adds_runs_as_often_as_its_neighbours_let_it():
    assembly = """
; %bb.0:   ; %entry
\ts_cbranch_execz .LBB0_2
.LBB0_1:   ; %loop
\tv_add_f32 v0, v0, v1
\ts_cbranch_scc1 .LBB0_1
.LBB0_2:   ; %Flow
\tv_mov_b32 v1, v0
\ts_cbranch_vccz .LBB0_4
; %bb.3:
\tv_not_b32 v1, v0
\ts_branch .LBB0_5
.LBB0_4:   ; %end
\ts_endpgm
.LBB0_5:   ; %never
\tv_exp_f32 v0, v0
\ts_endpgm
"""
    counts = instructions_run(assembly, {"entry": 2, "loop": 50, "end": 2, "never": 0})
    assert {name: count for name, count in counts.items() if name.startswith("v_")} == {
        "v_add_f32": 50,
        "v_mov_b32": 2,
    }
