"""The GPU benchmarks' cases and harness, at tiny sizes on the CPU."""

import json
import sys
from contextlib import closing

import pytest
import torch

from benchmarks.checking import check
from benchmarks.measuring import Bench
from benchmarks.suites import Selection
from benchmarks.worker import Worker, WorkerError
from tests.support.toolchains import ROOT, run


@pytest.mark.parametrize(
    "suite", ["llm", "odd", "layouts", "serving", "fusions", "short_axes", "selections", "scatters", "survey"]
)
def test_every_peer_means_what_its_op_does(suite):
    bench = Bench(Selection([suite], count=132, is_tiny=True), "reference")
    keys, _ = bench.describe()
    assert keys
    assert {key: verdict["wrong"] for key in keys if "wrong" in (verdict := bench.check(key))} == {}


@pytest.mark.parametrize(
    ("name", "function"),
    [
        ("greedy", lambda x: x.argmin(-1)),
        ("greedy", lambda x: x.argmax(-1).int()),
        ("partial_rope", lambda *inputs: None),
        ("join_keys", lambda own, common: torch.full((2, 128, 192), torch.nan).bfloat16()),
    ],
)
def test_a_wrong_result_is_noticed(name, function):
    (case,) = Selection(["serving"], f"^{name}$", is_tiny=True).cases().values()
    assert "wrong" in check(case, function, "cpu")


def test_a_seed_fixes_the_survey_and_bounds_its_builds():
    first, again, other = (Selection(["survey"], seed=seed).cases() for seed in (1, 1, 2))
    assert list(first) == list(again)
    assert len(first) >= 300
    assert len(set(first) & set(other)) < 5
    assert len({(case.op_name, case.instance()) for case in first.values()}) <= 50


def test_a_dry_run_writes_times_and_plans(tmp_path):
    options = (
        "--only",
        "^sum rows$",
        "--dry-run",
        "sim",
        "--peers",
        "eager",
        "--json",
        tmp_path / "times.json",
    )
    run(sys.executable, "-m", "benchmarks.gpu", "llm", *options, cwd=ROOT)
    row = json.loads((tmp_path / "times.json").read_text())["suites"]["llm"]["sum rows"]
    assert list(row["microseconds"]) == ["floor", "opdsl", "eager"]
    assert (row["bytes"], row["arguments"]) == (2 * 4097 * 2, "x=bf16[2,4096]:[4096,1]+0")
    assert row["explain"]


def test_a_worker_goes_on_after_a_fault(tmp_path, monkeypatch):
    (tmp_path / "faulty.py").write_text(
        "import os, time\n"
        "class Faulty:\n"
        "    pid, exit, sleep, parse = os.getpid, os._exit, time.sleep, int\n"
        "    def is_sound(self): return True"
    )
    monkeypatch.syspath_prepend(tmp_path)
    with closing(Worker(__import__("faulty").Faulty)) as worker:
        processes = [worker.call("pid")]
        for call, message in (
            (("parse", "x"), "ValueError"),
            (("exit", 1), "died"),
            (("sleep", 99), "no answer"),
        ):
            with pytest.raises(WorkerError, match=message):
                worker.call(*call, patience=0.1 if call[0] == "sleep" else None)
            processes.append(worker.call("pid"))
    assert [processes.index(each) for each in processes] == [0, 0, 2, 3]
