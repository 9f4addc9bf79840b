"""Every op of the examples: against the reference, under `opcheck`, compiled, and on a GPU's streams."""

import pytest
import torch
from torch.fx.experimental import _config as shape_config

from tests.torch_backend.calls import (
    EXAMPLE_OPS,
    arguments_for,
    as_list,
    assert_close,
    outcome,
    reference_outcome,
)

every_op = pytest.mark.parametrize("op", EXAMPLE_OPS, ids=lambda op: op.name)
only_on_a_gpu = pytest.mark.parametrize(
    "device", [pytest.param("cuda", marks=pytest.mark.gpu)], indirect=True
)


@every_op
def test_results(package, ops, device, op):
    tensors = arguments_for(op, device)
    expected = reference_outcome(op, tensors)
    assert_close(outcome(getattr(package, op.name), tensors), expected)
    assert_close(outcome(getattr(ops, op.name), tensors), expected)

    passed = {
        each.name: torch.empty_like(like, device=device)
        for each, like in zip(op.results, expected, strict=False)
    }
    found = outcome(lambda *copies: getattr(package, op.name)(*copies, **passed), tensors)
    assert_close(found, expected)
    assert all(result is given for result, given in zip(found, passed.values(), strict=False))


@every_op
def test_opcheck(ops, device, op):
    tensors = tuple(arguments_for(op, device))
    tests = ["test_autograd_registration", "test_faketensor", "test_aot_dispatch_dynamic"]
    if not any(each.is_floating_point() and each.element_size() == 1 for each in tensors):
        tests.append("test_schema")  # It compares inputs by arithmetic that PyTorch lacks for fp8.
    report = torch.library.opcheck(getattr(ops, op.name).default, tensors, test_utils=tests)
    assert set(report.values()) == {"SUCCESS"}


@every_op
def test_exactly_the_written_tensors_are_marked(ops, op):
    packet = getattr(ops, op.name)
    mutated = [each.name for each in op.inputs if each.mutable]
    wanted = {"default": mutated} | ({"out": [each.name for each in op.written]} if op.results else {})
    schemas = {overload: getattr(packet, overload)._schema for overload in packet.overloads()}
    assert {key: [each.name for each in schemas[key].arguments if each.is_write] for key in schemas} == wanted


@shape_config.patch(use_duck_shape=False)
@torch._dynamo.config.patch(specialize_float=True)
def test_one_graph_of_all_ops_serves_every_size(package, device):
    functions = [getattr(package, op.name) for op in EXAMPLE_OPS]

    def call_all(argument_lists):
        pairs = zip(functions, argument_lists, strict=True)
        return [as_list(function(*tensors)) for function, tensors in pairs]

    backend = "inductor" if device == "cuda" else "aot_eager"
    compiled = torch.compile(call_all, fullgraph=True, dynamic=True, backend=backend)
    for size in (5, 20):
        lists = [arguments_for(op, device, size) for op in EXAMPLE_OPS]
        expected = [reference_outcome(op, tensors) for op, tensors in zip(EXAMPLE_OPS, lists, strict=True)]
        with torch.compiler.set_stance("default" if size == 5 else "fail_on_recompile"):
            found = compiled(lists)
        for results, tensors, wanted in zip(found, lists, expected, strict=True):
            assert_close(results + tensors, wanted)


@only_on_a_gpu
@every_op
def test_a_captured_graph_recomputes(package, device, op):
    tensors = arguments_for(op, device)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        results = as_list(getattr(package, op.name)(*tensors))
    for tensor, values in zip(tensors, arguments_for(op, device, seed=1), strict=True):
        tensor.copy_(values)
    expected = reference_outcome(op, tensors)
    graph.replay()
    assert_close(results + tensors, expected)


@only_on_a_gpu
@every_op
def test_a_side_stream_orders_the_call(package, device, op):
    values = arguments_for(op, device)
    outcome(getattr(package, op.name), values)  # Loading a kernel would wait for every stream.
    tensors = [torch.zeros_like(tensor) for tensor in values]
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(50_000_000)  # A kernel on any other stream would run now, and read zeros.
        torch._foreach_copy_(tensors, values)
        results = as_list(getattr(package, op.name)(*tensors))
    torch.cuda.synchronize()
    assert_close(results + tensors, reference_outcome(op, values))


@only_on_a_gpu
def test_a_call_with_a_workspace_in_a_captured_graph(package, device):
    x = torch.zeros(4, 128256, device=device)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        out, total = package.softmax(x), package.sum_all(x)
    for _ in range(2):
        x.uniform_(0, 8)
        graph.replay()
        assert_close([out * 1e5, total], [x.softmax(-1) * 1e5, x.sum()])
