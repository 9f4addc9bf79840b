"""What only a GPU can show: huge tensors, streams, graphs, and NVIDIA's checks of memory and races."""

import itertools
import os
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.hip import paths
from tests.hip.machines import machine_named
from tests.support.toolchains import ROOT, run

pytestmark = pytest.mark.gpu


@pytest.fixture
def torch():
    import torch

    yield torch
    torch.cuda.empty_cache()


def op(name):
    return machine_named("gpu").function(name)


def test_more_than_two_to_the_31_elements(torch):
    x = torch.empty(262145, 8192, dtype=torch.bfloat16, device="cuda").random_(0, 2)
    row = torch.arange(8192, device="cuda").to(x.dtype)
    assert torch.equal(op("add")(x, row), x + row)
    assert torch.equal(op("add")(x.view(-1)[1:], row[5]), x.view(-1)[1:] + 5)
    assert torch.equal(op("add")(x.T, row[:, None]), x.T + row[:, None])
    assert torch.equal(op("sum_columns")(x), x.sum(0, dtype=torch.float32).to(x.dtype))

    x = x.to(torch.float16)
    assert torch.equal(op("sum_rows")(x), x.sum(-1, dtype=torch.float32).to(x.dtype))
    torch.testing.assert_close(op("rms_norm")(x, None)[-3:], torch.rms_norm(x[-3:], [8192], eps=1e-6))
    x.zero_()[[0, 131072, -1], -1] = 1
    assert op("sum_rows")(x.view(-1)).item() == op("sum_rows")(x.view(-1)[1:]).item() == 3


def test_call_runs_on_the_current_stream(torch):
    x = torch.zeros(1 << 20, device="cuda")
    op("sub")(x, x)
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(200_000_000)
        found = op("sub")(x.fill_(5), x[:1].clone() - 3).cpu()
    assert (found == 3).all()


def test_graph_replay_recomputes(torch):
    x = torch.zeros(2, 100000, device="cuda")
    op("softmax")(x)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        out = op("softmax")(x)
    for _ in range(2):
        x.normal_()
        graph.replay()
        torch.testing.assert_close(out, x.softmax(-1), rtol=1e-5, atol=0)


def test_kernel_that_starts_early_sees_all_that_the_one_before_wrote(torch):
    first, second = torch.zeros(2, 1 << 22, device="cuda")
    minus_one = torch.tensor(-1.0, device="cuda")
    graph = torch.cuda.CUDAGraph()
    op("sub")(first, minus_one, out=second)
    with torch.cuda.graph(graph):
        for _ in range(100):
            op("sub")(first.view(2048, 2048).T, minus_one, out=second.view(2048, 2048))
            op("sub")(second, minus_one, out=first)
    graph.replay()
    assert (first == 200).all()


@pytest.mark.parametrize(("name", "shape"), [("sum_all", (1 << 24,)), ("softmax", (3, 200001))])
def test_results_are_the_same_on_every_run(torch, name, shape):
    x = torch.randn(shape, device="cuda")
    first = op(name)(x)
    assert all(torch.equal(op(name)(x), first) for _ in range(20))


def test_every_path_under_compute_sanitizer(torch, monkeypatch):
    """On another GPU, the same calls run without it."""
    from tests.hip.small_gpu import small_gpu

    # Otherwise tensors lie within a few large allocations, and a stray access would too.
    monkeypatch.setenv("PYTORCH_NO_CUDA_MEMORY_CACHING", "1")
    sanitizer = shutil.which("compute-sanitizer") or "/usr/local/cuda/bin/compute-sanitizer"
    tools = [(sanitizer, "--tool", tool, "--error-exitcode", "1") for tool in ("memcheck", "racecheck")]
    cores, names, target = os.cpu_count(), list(paths.CALLS), small_gpu().target
    shards = max(1, cores // len(tools))

    def check(tool, shard):
        chosen = names[shard::shards]
        printed = run(*tool, sys.executable, "-m", "tests.hip.paths", *chosen, cwd=ROOT)
        assert printed.count(" passed") == len(chosen), printed
        assert not tool or "SUMMARY: 0 " in printed, printed

    with ThreadPoolExecutor(max(cores, len(names))) as pool:
        list(pool.map(lambda name: target.prepare(paths.ALL_OPS[name], paths.instance(name)), names))
        jobs = itertools.product([()] if torch.version.hip else tools, range(min(shards, len(names))))
        failures = [job.exception() for job in [pool.submit(check, *each) for each in jobs]]
    assert not any(failures), "\n".join(map(str, filter(None, failures)))
