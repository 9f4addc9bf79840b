"""A call of any op of the examples, made from its signature, and what the reference makes of that call."""

import math

import numpy as np
import torch

import opdsl
from opdsl.model import DType
from opdsl.runtime.arrays import NUMPY_DTYPES
from opdsl_emitters.torch.runtime.framework import DTYPES
from tests.torch_backend.packages import EXAMPLE_FILES, FORMS

INSTANCES = (
    "f32,f32_f32,f32_f8e4m3fn,add:bf16_f32,quantize_per_token:f32_*,scale:*,llama_*:bf16,convert:*,weigh:*"
)
# A cached graph would hide a fault of ours. The rest saves half a minute of probing the CPU's compiler.
INDUCTOR = {
    "fx_graph_cache": False,
    "cpp.vec_isa_ok": False,
    "cpp_cache_precompile_headers": False,
    "compile_threads": 1,
}
MODEL = opdsl.load(*EXAMPLE_FILES, FORMS)
EXAMPLE_OPS = [op for op in opdsl.load(*EXAMPLE_FILES).ops if op.body is not None]
REFERENCE = opdsl.build(MODEL, "reference")


def arguments_for(op, device, size=3):
    """The tensors, in f32 where there is a choice. Every extent that is free grows with `size`."""
    instance = next(each for each in op.instances() if all(d is DType.F32 or d.is_fp8 for d in each.values()))
    extents = {
        axis.name: op.parameter(axis.extent).default
        if isinstance(axis.extent, str)
        else axis.extent or size + at
        for at, axis in enumerate(op.axes)
    }
    generator = torch.Generator().manual_seed(size)
    tensors = []
    for tensor in op.inputs:
        named = [math.prod(extents[axis] for axis in axes) for axes in tensor.shape.dimensions]
        shape, dtype = [size + 9, 2] * tensor.shape.leading + named, instance.resolve(tensor.element)
        values = torch.randn(shape, generator=generator)
        tensors.append((values if dtype.is_float else values.abs().clamp(max=2)).to(device, DTYPES[dtype]))
    return tensors


def as_list(results):
    return list(results) if isinstance(results, tuple) else [] if results is None else [results]


def outcome(function, tensors):
    """The results of a call on copies of the tensors, and those copies afterwards."""
    copies = [tensor.clone() for tensor in tensors]
    return [*as_list(function(*copies)), *copies]


def reference_outcome(op, tensors):
    arrays = [tensor.cpu().numpy().copy() for tensor in tensors]
    results = as_list(REFERENCE[op.name](*arrays))
    dtypes = {NUMPY_DTYPES[DType(name)]: dtype for name, dtype in DTYPES.items()}
    return [torch.tensor(each.astype(np.float64)).to(dtypes[each.dtype]) for each in results + arrays]


def assert_close(found, expected, tolerance=1e-5):
    assert [(each.dtype, each.shape) for each in found] == [(each.dtype, each.shape) for each in expected]
    for ours, theirs in zip(found, expected, strict=True):
        torch.testing.assert_close(ours.cpu().double(), theirs.cpu().double(), rtol=tolerance, atol=tolerance)
