"""`opdsl bench`. No test holds a measured time against a bound."""

import json
from pathlib import Path

import pytest
import torch

import opdsl as package
from opdsl.bench import timing
from opdsl.bench.traffic import bytes_moved
from opdsl.cli.calls import parse_call
from opdsl.runtime.binding import bind
from opdsl.runtime.target import LayoutTarget
from tests.support.cli import opdsl
from tests.support.toolchains import EXAMPLES

LLM = EXAMPLES / "llm.opdsl"
FUNCTIONS = Path(__file__).with_name("functions.py")
EMBED = "op embed(table: f32[v, d], ids: i64[...]) -> (out: f32[..., d]) { out = table[v = ids] }"


@pytest.fixture(autouse=True)
def few_sets(monkeypatch):
    monkeypatch.setattr(timing, "ROTATED_BYTES", 1)


@pytest.mark.parametrize(
    ("op", "words", "expected"),
    [
        ("rms_norm", "x=bf16[8,64] weight=bf16[64]", 2 * (512 + 64 + 512)),
        ("rms_norm", "x=bf16[8,64]:[0,1]", 2 * (64 + 512)),
        ("add_rms_norm", "x=f32[8,64] residual=f32[8,64] weight=f32[64]", 4 * (4 * 512 + 64)),
        ("silu_and_mul", "x=f16[8,64]", 2 * (512 + 256)),
        ("embed", "table=f32[1000,64] ids=i64[8]", 4 * 512 + 64 + 4 * 512),
    ],
)
def test_the_bytes_that_a_call_moves(tmp_path, op, words, expected):
    (tmp_path / "embed.opdsl").write_text(EMBED)
    op = package.load(LLM, tmp_path).op(op)
    assert bytes_moved(bind(op, LayoutTarget(), (), parse_call(op, words.split()))) == expected


def test_the_cpu_time_is_the_median_per_call(monkeypatch):
    now, costs = [0.0], iter([50, 50, 1, 3, 2, 4, 40, 40])
    monkeypatch.setattr(timing.time, "perf_counter", lambda: now[0])

    def call():
        now[0] += next(costs) * 1e-6

    assert timing.cpu_microseconds([call, call], replays=3) == pytest.approx(3)


@pytest.mark.parametrize("target", ["cpu", pytest.param("gpu", marks=pytest.mark.gpu)])
def test_json_has_the_op_the_floor_and_the_function(target):
    if target == "gpu" and not torch.cuda.is_available():
        pytest.skip("needs a GPU")
    words = ["x=f32[8,64]:[1,8]", "weight=f32[64]", "eps=1e-5", "--against", f"{FUNCTIONS}:rms_norm"]
    status, out, err = opdsl("bench", LLM, "rms_norm", *words, "--target", target, "--format", "json")
    assert (status, err) == (0, "")
    report = json.loads(out)
    assert (report["bytes"], report["target"]) == (4 * (512 + 64 + 512), target)
    for row in (report, report["floor"], report["against"]):
        assert row["gigabytes_per_second"] * row["microseconds"] * 1000 == pytest.approx(report["bytes"])
        assert row["over_floor"] * report["floor"]["microseconds"] == pytest.approx(row["microseconds"])


def test_the_table_gives_reasons_and_positions_are_in_range(tmp_path):
    (tmp_path / "embed.opdsl").write_text(EMBED)
    words = ["table=f32[3,64]:[1,3]", "ids=i64[100]", "--against", f"{FUNCTIONS}:embed"]
    status, out, err = opdsl("bench", tmp_path / "embed.opdsl", "embed", *words, "--target", "reference")
    assert (status, err) == (0, "")
    for words in ("times the op's time", "`table` has a stride of 3", "computed positions", "fixed cost"):
        assert words in out


def test_a_target_that_counts_its_traffic_gives_the_reasons(tmp_path):
    (tmp_path / "embed.opdsl").write_text(EMBED)
    words = ["table=f32[3000,64]:[128,2]", "ids=i64[100]", "--target", "sim"]
    status, out, err = opdsl("bench", tmp_path / "embed.opdsl", "embed", *words)
    assert (status, err) == (0, "")
    assert "Waves use 50% of the sectors in which `table` is read" in out
    assert "has a stride of" not in out


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["x=f32[8,64]", "weight=f32[3]"], "`weight`"),
        (["x=f32[8,64]", "out=f32[8,64]:[0,1]"], "share their memory"),
        (["x=f32[2,8,64]", "--against", f"{FUNCTIONS}:rms_norm_of_matrices"], "refuses these arguments"),
        (["x=f32[8,64]", "eps=1", "--against", f"{FUNCTIONS}:rms_norm_other_eps"], "no parameter for `eps`"),
    ],
)
def test_a_wrong_call(words, message):
    status, _, err = opdsl("bench", LLM, "rms_norm", *words, "--target", "reference")
    assert (status, message in err) == (2, True), err


@pytest.mark.gpu
def test_the_hosts_time_is_not_taken_for_a_slow_kernels(monkeypatch):
    if not torch.cuda.is_available():
        pytest.skip("needs a GPU")

    def clock(work):
        work()
        return 12.0 if isinstance(getattr(work, "__self__", None), torch.cuda.CUDAGraph) else 5000.0

    monkeypatch.setattr(timing, "_on_gpu", clock)
    assert timing.gpu_microseconds([torch.ones(8, device="cuda").neg]) == 1.0
