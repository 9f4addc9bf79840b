"""A call of any op of the examples, made from its signature, and what the reference makes of that call."""

import numpy as np
import torch

import opdsl
from opdsl.model import DType
from opdsl.model.shapes import full_shape
from opdsl.verify.patterns import Pattern, positions
from opdsl.verify.recipes import all_extents, free_extents
from opdsl.verify.roles import Roles
from opdsl.verify.structure import Structure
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


def arguments_for(op, device, size=3, seed=0):
    """The tensors, in f32 where there is a choice. Every extent that is free grows with `size`.

    Positions are distinct, so that a scatter has one right result.
    """
    instance = next(each for each in op.instances() if all(d is DType.F32 or d.is_fp8 for d in each.values()))
    defaults = {each.name: each.default for each in op.attributes}
    extents = all_extents(
        op, {name: defaults.get(name, size + at) for at, name in enumerate(free_extents(op))}
    )
    rng, roles = np.random.default_rng([size, seed]), Roles(Structure(op, instance))
    tensors = []
    for tensor in op.inputs:
        shape, dtype = full_shape(tensor, (size + 9, 2), extents), instance.resolve(tensor.element)
        if dtype.is_integer and (reach := roles.reach(tensor.name, extents)):
            values = positions(rng, Pattern.DISTINCT, dtype, shape, reach)
        else:
            values = rng.standard_normal(shape)
            values = values if dtype.is_float and tensor.name not in roles.weights else np.abs(values)
        tensors.append(torch.tensor(values).to(device, DTYPES[dtype]))
    return tensors


def as_list(results):
    return list(results) if isinstance(results, tuple) else [] if results is None else [results]


def outcome(function, tensors):
    """The results of a call on copies of the tensors, and those copies afterwards."""
    copies = [tensor.clone() for tensor in tensors]
    return [*as_list(function(*copies)), *copies]


def reference_outcome(op, tensors):
    return outcome(REFERENCE[op.name], [tensor.cpu() for tensor in tensors])


def assert_close(found, expected, tolerance=1e-5):
    assert [(each.dtype, each.shape) for each in found] == [(each.dtype, each.shape) for each in expected]
    for ours, theirs in zip(found, expected, strict=True):
        torch.testing.assert_close(ours.cpu().double(), theirs.cpu().double(), rtol=tolerance, atol=tolerance)
