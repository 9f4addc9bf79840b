"""Runs ops on the CPU through an emitted opt tool: to linalg, by upstream passes to LLVM, and compiled."""

import ctypes
import hashlib
import subprocess

import numpy as np

from opdsl.api import Reporter, ScalarType, ShapeError, solve_shapes
from opdsl.runtime.ops import function_for
from opdsl.targets.arrays import NumpyTarget, check_memory, dtype_of
from opdsl_emitters.tablegen.dialect.attributes import spell_attribute
from opdsl_emitters.tablegen.dialect.definitions import definition_of, is_variadic
from opdsl_emitters.tablegen.dialect.elements import BUILTIN_TYPES
from tests.support.mlir import MLIR

_LIBRARIES = MLIR[22] / "lib"
_FREE = ctypes.CDLL(None).free
_FREE.argtypes = [ctypes.c_void_p]


def piped(text, *command):
    done = subprocess.run(list(map(str, command)), input=text, capture_output=True, text=True)
    assert done.returncode == 0, f"{' '.join(map(str, command))}\n{done.stderr[:6000]}\n{text[:3000]}"
    return done.stdout


def compile_library(module, path):
    """From the LLVM dialect. MLIR's library copies memrefs and rounds to bf16."""
    piped(
        piped(module, MLIR[22] / "bin/mlir-translate", "--mlir-to-llvmir"),
        *("clang-22", "-x", "ir", "-", "-O0", "-shared", "-fPIC", "-fuse-ld=lld", "-w", "-o", path, "-lm"),
        *(f"-L{_LIBRARIES}", f"-Wl,-rpath,{_LIBRARIES}", "-lmlir_c_runner_utils"),
    )


class MlirTarget(NumpyTarget):
    """It compiles for the ranks, dtypes and attributes of a call, and if `static` for its sizes too."""

    def __init__(self, tool, folder, *, static=False, passes=()):
        self.tool, self.folder, self.static, self.passes = tool, folder, static, passes
        self.dialect = tool.name.removesuffix("-opt")

    def function(self, op):
        return function_for(op, self)

    def run(self, call):
        check_memory(call)
        present = call.tensors
        # A function may write to its arguments, once they are buffers.
        inputs = [present[each.name].copy(order="C") for each in call.op.inputs if each.name in present]
        outputs = [present[each.name] for each in call.op.written if each.name in present]
        if not outputs:
            return
        descriptors = [_descriptor_of(array) for array in inputs]
        returned = np.zeros(sum(3 + 2 * array.ndim for array in outputs), np.int64)
        self.compiled(self.module(call))(*(ctypes.c_void_p(d.ctypes.data) for d in [returned, *descriptors]))
        allocations = set()
        for array in outputs:
            allocated, aligned, offset, *rest = returned[: 3 + 2 * array.ndim].tolist()
            returned = returned[3 + 2 * array.ndim :]
            assert tuple(rest[: array.ndim]) == array.shape
            data = ctypes.string_at(aligned + offset * array.itemsize, array.nbytes) if array.size else b""
            array[...] = np.frombuffer(data, array.dtype).reshape(array.shape)
            allocations.add(allocated)
        for allocated in allocations:
            _FREE(allocated)

    def compiled(self, module):
        path = self.folder / f"{hashlib.sha256(repr((module, self.passes)).encode()).hexdigest()[:24]}.so"
        if not path.exists():
            passes = (f"--convert-{self.dialect}-to-linalg", *self.passes, f"--{self.dialect}-lower-to-llvm")
            compile_library(piped(module, self.tool, *passes), path)
        return ctypes.CDLL(str(path))._mlir_ciface_call

    def module(self, call):
        """In the generic syntax."""
        op, definition = call.op, definition_of(call.op, Reporter())

        def tensor_type(name, static):
            array = call.tensors[name]
            sizes = "".join(f"{size if static else '?'}x" for size in array.shape)
            return f"tensor<{sizes}{BUILTIN_TYPES[dtype_of(array)]}>"

        inputs = [tensor_type(each.name, self.static) for each in op.inputs if each.name in call.tensors]
        static = self.static or not _inputs_fix_extents(call)
        results = [tensor_type(each.name, static) for each in op.written if each.name in call.tensors]
        attributes = {
            each.name: spell_attribute(
                call.attributes[each.name], ScalarType(call.instance.resolve(each.element))
            )
            for each in op.attributes
        }
        attributes |= {
            each.name: BUILTIN_TYPES[call.instance[each.name]] for each in definition.type_attributes
        }
        entries = [f"{definition.names[name]} = {value}" for name, value in attributes.items()]
        for kind, tensors in (("operand", op.inputs), ("result", op.written)):
            if sum(map(is_variadic, tensors)) > 1:
                sizes = ", ".join(str(int(each.name in call.tensors)) for each in tensors)
                entries.append(f"{kind}SegmentSizes = array<i32: {sizes}>")
        arguments = [f"%a{number}" for number in range(len(inputs))]
        typed = ", ".join(map(": ".join, zip(arguments, inputs, strict=True)))
        returns = ", ".join(results)
        return f"""
            func.func @call({typed}) -> ({returns}) attributes {{llvm.emit_c_interface}} {{
              %r:{len(results)} = "{self.dialect}.{op.name}"({", ".join(arguments)}) {{{", ".join(entries)}}}
                  : ({", ".join(inputs)}) -> ({returns})
              return {", ".join(f"%r#{number}" for number in range(len(results)))} : {returns}
            }}"""


def _descriptor_of(array):
    strides = [int(np.prod(array.shape[dimension + 1 :])) for dimension in range(array.ndim)]
    return np.array([array.ctypes.data, array.ctypes.data, 0, *array.shape, *strides], np.int64)


def _inputs_fix_extents(call):
    shapes = {
        each.name: call.tensors[each.name].shape for each in call.op.inputs if each.name in call.tensors
    }
    leads = [each for each in call.op.inputs if each.name in shapes and each.shape.leading]
    try:
        solved = solve_shapes(call.op, shapes, call.attributes)
    except ShapeError:
        return False
    has_open_axes = any(0 in solved[1].values() for each in call.op.results if each.optional)
    return solved == (call.leading, call.extents) and not has_open_axes and bool(leads or not call.leading)
