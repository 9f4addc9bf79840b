"""Checks kernels in a process of its own, since Triton decides on import whether it interprets.

Usage: driver.py cpu|cuda|sm_90|gfx942 SOURCE CHECK…, where the package `emitted` can be imported.
A CHECK names one of the conformance suite, or an op and its dtypes. It prints a count for each.
"""

import importlib
import keyword
import sys
import warnings

import torch
import triton
from triton.backends.compiler import GPUTarget
from triton.runtime import interpreter

import opdsl
from opdsl.api import full_shape
from opdsl.testing import check_kernel, conformance_checks, strided_tensor

GPUS = {"sm_90": GPUTarget("cuda", 90, 32), "gfx942": GPUTarget("hip", "gfx942", 64)}


def function_of(op):
    def spelled(name):
        return name + "_" * keyword.iskeyword(name)

    function = getattr(importlib.import_module("emitted"), spelled(op.name))
    return lambda **named: function(**{spelled(name): value for name, value in named.items()})


def speed_up_the_interpreter():
    """It patches the language again at each call of a helper, which takes most of its time."""

    def call(function, *given, **named):
        if function.fn.__module__.startswith("emitted"):
            return function.rewrite()(*given, **named)
        return patch_and_call(function, *given, **named)

    patch_and_call = interpreter.InterpretedFunction.__call__
    interpreter.InterpretedFunction.__call__ = call


class AbsentGpu:
    """A driver under which a launch only compiles."""

    def __init__(self, target):
        self.target = target
        self.compiled = []
        triton.runtime.driver.set_active(self)
        triton.JITFunction.__getitem__ = lambda kernel, grid: self.launcher(kernel, grid)

    def launcher(self, kernel, grid):
        return lambda *given, **named: self.compiled.append(kernel.warmup(*given, grid=grid, **named))

    def get_current_target(self):
        return self.target

    def get_current_device(self):
        return 0

    def get_current_stream(self, device):
        return 0

    def compile(self, op, dtypes):
        """Twice, since Triton makes a constant of any extent or stride of 1."""
        instance = next(each for each in op.instances() if dtypes.items() <= dict(each).items())
        self.compiled.clear()
        for size in (1, 48):
            extents = {axis.name: op.constant_extent(axis.name) or size for axis in op.axes}
            arguments = {each.name: True for each in op.attributes if each.default is None}
            arguments |= {axis.extent: size for axis in op.axes if isinstance(axis.extent, str)}
            for tensor in op.tensors:
                shape = full_shape(tensor, (size,), extents)
                strides = torch.empty(shape).stride()
                arguments[tensor.name] = strided_tensor(
                    instance.resolve(tensor.element), shape, strides, device="cpu"
                )
            function_of(op)(**arguments)
        return sum(kernel.kernel.startswith(b"\x7fELF") for kernel in self.compiled)


def main(mode, source, *checks):
    model = opdsl.load(source)
    suite = {check.name: check for check in conformance_checks("triton", without=["functions_f64_power"])}
    gpu = AbsentGpu(GPUS[mode]) if mode in GPUS else None
    if mode == "cpu":
        warnings.simplefilter("ignore", RuntimeWarning)  # The interpreter's NumPy warns of each NaN.
        speed_up_the_interpreter()
    settings = {"device": mode, "elements": 1100 if mode == "cpu" else None}
    for name, *chosen in map(str.split, checks):
        op = model.op(name)
        dtypes = dict(zip((variable.name for variable in op.type_parameters), chosen, strict=True))
        if gpu:
            print(gpu.compile(op, dtypes))
        elif name in suite:
            print(suite[name].run(function_of(op), **settings))
        else:
            print(check_kernel(op, function_of(op), dtypes=dtypes, sample=True, **settings))


if __name__ == "__main__":
    main(*sys.argv[1:])
