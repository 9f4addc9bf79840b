"""Calls that reach every path of the planner, and the faults that kernel libraries have had."""

import functools
from pathlib import Path

import numpy as np

import opdsl
from opdsl.api import DType, Instance
from opdsl.runtime.arrays import NUMPY_DTYPES
from opdsl.verify.case import Case
from opdsl.verify.memory import Placed, lay_out
from opdsl.verify.samples import Data, sample
from tests.support.toolchains import EXAMPLES

NAN = float("nan")


@functools.cache
def model():
    return opdsl.load(
        EXAMPLES / "llm.opdsl", EXAMPLES / "binary.opdsl", Path(__file__).with_name("ops.opdsl")
    )


def laid(*shape, **layout):
    return lay_out(shape, **layout)


def transposed(*shape):
    return laid(*shape, order=range(len(shape))[::-1])


def call(op, dtypes="", data=Data.NORMAL, /, **arguments):
    """A tensor is a shape, a layout, an array, or the name of the input whose memory it shares."""
    op = model().op(op)
    names = [variable.name for variable in op.type_parameters]
    instance = Instance(tuple(zip(names, map(DType, dtypes.split()), strict=True)))
    attributes = {each.name: arguments.pop(each.name) for each in op.attributes if each.name in arguments}
    rng, tensors = np.random.default_rng(0), {}
    for name, given in arguments.items():
        tensor = op.parameter(name)
        dtype = instance.resolve(tensor.element)
        if isinstance(given, str):
            tensors[name] = tensors[given]
        elif isinstance(given, np.ndarray):
            values = given.astype(NUMPY_DTYPES[dtype])
            tensors[name] = Placed.holding(values, laid(*given.shape), written=tensor.mutable)
        else:
            layout = laid(*given) if isinstance(given, tuple) else given
            values = sample(rng, data, dtype, layout.shape)
            is_input = tensor in op.inputs
            held = Placed.holding(values, layout, written=tensor.mutable)
            tensors[name] = held if is_input else Placed.blank(values.dtype, layout)
    return Case(op.name, op, instance, attributes, tensors)


SMALL_GPU = {"compute_units": 1, "work_items_per_unit": 64}
WAVE_32 = {"wave_size": 32}

# By name: the path that the kernels must take, the call, and any options.
CALLS = {
    "half2": ("vectorize<2, 0>", call("add", "f16 f16", x=(3, 100), y=(3, 100))),
    "mixed vectors": ("vectorize<4, 1>", call("div", "i32 bf16", x=(5, 24), y=(24,))),
    "odd width": (
        "vectorize<1, 1>",
        call("sub", "f32 f16", x=(7, 33), y=(33,), out=laid(7, 33, padding={1: 3})),
    ),
    "wide vectors": ("vectorize<8, 1>", call("mul", "bf16 bf16", x=(40, 64), y=(64,)), SMALL_GPU),
    "capped grid": ("vectorize<1, 0>", call("add", "f32 f32", x=(263001,), y=(263001,)), SMALL_GPU),
    "broadcast right": ("vectorize<4, 2>", call("sub", "f32 f32", x=(8, 32, 128), y=(8, 1, 128))),
    "broadcast left": ("vectorize<4, 2>", call("sub", "f32 f32", x=(8, 1, 128), y=(8, 32, 128))),
    "preload": ("auto_preload<false, true, false>", call("sub", "f16 f32", x=(3, 12, 20), y=(12, 1))),
    "two preloads": ("auto_preload<true, false, true, false>", call("choose", c=(6, 1), a=(6, 8), b=(6, 1))),
    "fp8 preload": ("auto_preload<true", call("copy", "f8e4m3fn f8e5m2", x=laid(8, 6, steps={1: 0}))),
    "tile load": ("tile::load", call("transpose", "f16", x=(96, 130)), WAVE_32),
    "tile store": ("tile::store", call("sub", "f32 f32", x=(70, 44), y=(70, 44), out=transposed(70, 44))),
    "tile among three axes": (
        "tile::load",
        call("sub", "f32 f32", x=(6, 1, 1), y=laid(6, 10, 8, order=(0, 2, 1)), out=(6, 10, 8)),
    ),
    "fp8 tile": ("tile::load", call("copy", "f8e4m3fnuz f32", Data.BITS, x=transposed(16, 12))),
    "no tile for primes": ("vectorize<1, 1>", call("transpose", "f32", x=(13, 17))),
    "unaligned second half": ("vectorize<4, 1>", call("silu_and_mul", "f16", x=(3, 6840)), SMALL_GPU),
    "offset of a slice": ("vectorize<2, 0>", call("second_row", x=laid(2, 8, padding={1: 2}))),
    "interleaved": ("vectorize<1, 0>", call("swiglu_interleaved", "bf16", x=(4, 24), limit=1.5)),
    "0-d": ("vectorize<1, 0>", call("sub", "f32 f32", x=(), y=())),
    "no input": ("vectorize<4, 0>", call("fill", out=(12,), value=0.1)),
    "gather": ("vectorize<1, 2>", call("rope", "f16", q=(9, 3, 8), positions=(9,), table=(6, 8))),
    "positions": ("tile::load", call("triangle", x=transposed(12, 20))),
    "bf16 rounding": ("", call("add", "bf16 bf16", x=np.array([1.0] * 4), y=np.array([0.005859375] * 4))),
    "NaN kept": ("", call("extremes", a=np.array([NAN, 0]), b=np.array([0, NAN]))),
    "integer division": ("", call("divide_whole", a=np.array([-7, 7, 1, 5]), b=np.array([2, -2, 0, 3]))),
    "fp8 limit": ("block", call("quantize_per_token", "f16 f8e4m3fn", x=(3, 200))),
    "fnuz limit": ("subwave<32>", call("quantize_per_token", "f32 f8e4m3fnuz", x=(3, 20)), WAVE_32),
    "groups": ("subwave<8>", call("quantize_per_group", "bf16", x=(3, 48), group_size=16)),
    "column-major rows": ("subwave<16>", call("rms_norm", "f32", x=transposed(4, 8))),
    "tail of a row": ("block", call("rms_norm", "f32", x=np.array([[1] * 100, [1000] * 100]), weight=(100,))),
    "squares past f16": ("block", call("rms_norm", "f16", x=np.full((1, 256), 300), out="x")),
    "long mean": ("block", call("mean_rows", "f16", x=np.ones((1, 65536)))),
    "far softmax": ("subwave<2>", call("softmax", "f32", x=np.full((1, 4), -10000))),
    "whole wave": ("subwave<64>", call("softmax", "f32", x=(5, 63))),
    "softmax at wave 32": ("block", call("softmax", "f16", x=(2, 1000)), WAVE_32),
    "long softmax at wave 32": ("block", call("softmax", "f32", x=(2, 32768)), WAVE_32),
    "chained passes": ("block", call("layer_norm", "bf16", x=(3, 1028), weight=(1028,), bias=(1028,))),
    "broadcast weight by eights": (
        "vectorize<8, 1>",
        call("rms_norm", "f16", x=(9, 1024), weight=(1024,)),
        SMALL_GPU,
    ),
    "in place": ("block", call("add_rms_norm", "f16", x=(3, 514), residual=(3, 514), weight=(514,))),
    "in place, lazily": (
        "block_large",
        call("add_rms_norm", "f32", x=(2, 65281), residual=(2, 65281), weight=(65281,)),
    ),
    "in place, by lanes": ("lane", call("swap_centred", a=transposed(9, 5), b=transposed(9, 5))),
    "columns": ("lane", call("sum_columns", "f16", Data.WHOLE, x=(2, 37, 70))),
    "everything": ("block", call("sum_all", "f32", Data.WHOLE, x=laid(6, 5, 20, padding={2: 4}))),
    "repeated terms": ("subwave<8>", call("sum_rows", "f32", Data.WHOLE, x=laid(3, 16, steps={1: 0}))),
    "one term": ("lane", call("sum_rows", "f32", x=(5, 1))),
    "seven at once": ("subwave<4>", call("statistics", "f32", Data.SPECIAL, x=(37, 12))),
    "seven on integers": ("block", call("statistics", "i8", Data.BITS, x=(3, 132)), WAVE_32),
    "seven by lanes": ("lane", call("statistics", "f64", Data.FAR, x=transposed(70, 5))),
    "identities": ("", call("statistics", "f32", x=(4, 0))),
    "loops that read nothing": ("subwave<4>", call("count", x=(3, 8))),
    "gather in a row": ("block", call("pick", x=(3, 70), order=(70,), scale=(4,), which=(3,))),
    "scratch": ("lane", call("double_centre", x=(10, 12))),
    "awkward names": ("subwave<4>", call("index", half=(2, 8), r=(8,), export=(2,), make_tuple=2.0)),
}
