"""Calls emitted ck_tile ops on NumPy arrays: their real host API, and their device code on the CPU."""

import ctypes
import re

from opdsl.runtime.arrays import NUMPY_DTYPES, NumpyTarget
from opdsl_emitters.ck_tile.names import OpNames, local_name

_PRELUDE = """
#include <cstdio>

struct Array { void* data; long rank, lengths[9], strides[9]; };

template <typename Void>
void assign(opdsl::tile::Tensor<Void>& tensor, const Array& array) {
    using Longs = std::vector<long>;
    tensor = {array.data, Longs(array.lengths, array.lengths + array.rank),
              Longs(array.strides, array.strides + array.rank)};
}
"""
_EXAMPLE = """
extern "C" int example_{name}();
#define main example_{name}
#include "{name}/{name}_example.cpp"
#undef main
"""
_ENTRY = """
extern "C" float call_{name}(const char** dtypes, const Array* arrays, const double** numbers, void* stream,
                             char* message) {{
    static_cast<void>(dtypes), static_cast<void>(numbers);
    {stem}_traits t;
    {stem}_kargs a;
    {assignments}
    std::string refusal;
    const float status = ::{function}(t, a, {{static_cast<hipStream_t>(stream)}}, &refusal);
    std::snprintf(message, 256, "%s", refusal.c_str());
    return status;
}}
"""


def driver_source(ops, examples=()):
    """One translation unit with a C entry for each op, and for the `main` of some of their examples."""
    includes = [f'#include "{op.name}/{op.name}_api.cpp"' for op in ops]
    includes += [_EXAMPLE.format(name=name) for name in examples]
    return "\n".join([*includes, _PRELUDE, *map(_entry, ops)])


def _entry(op):
    names = OpNames.of(op)
    assignments = [
        *(
            f"if (dtypes[{i}]) t.{local_name(v.name)} = dtypes[{i}];"
            for i, v in enumerate(op.type_parameters)
        ),
        *(f"assign(a.{local_name(tensor.name)}, arrays[{i}]);" for i, tensor in enumerate(op.tensors)),
        *(f"if (numbers[{i}]) a.{local_name(a.name)} = *numbers[{i}];" for i, a in enumerate(op.attributes)),
    ]
    return _ENTRY.format(
        name=op.name, stem=names.stem, function=names.function, assignments="\n    ".join(assignments)
    )


class _Array(ctypes.Structure):
    _fields_ = (
        ("data", ctypes.c_void_p),
        ("rank", ctypes.c_long),
        ("lengths", ctypes.c_long * 9),
        ("strides", ctypes.c_long * 9),
    )

    @classmethod
    def of(cls, array):
        if array is None:
            return cls()
        return cls(
            array.ctypes.data, array.ndim, array.shape, tuple(s // array.itemsize for s in array.strides)
        )


class _Simulation(ctypes.Structure):
    _fields_ = (
        ("launches", ctypes.c_long),
        ("misaligned_accesses", ctypes.c_long),
        ("last_kernel", ctypes.c_char_p),
        ("last_stream", ctypes.c_void_p),
        ("only_last_groups", ctypes.c_long),
    )


class RefusedError(Exception):
    pass


class Device(NumpyTarget):
    """Also a target, for `function_for`."""

    def __init__(self, library, model):
        self.library = ctypes.CDLL(str(library))
        self.model = model
        self.simulation = _Simulation.in_dll(self.library, "simulation")

    def run(self, call):
        self.call(call.op.name, **call.tensors, **call.attributes, **call.instance)

    def call(self, name, /, stream=None, **arguments):
        """Takes everything by name, results too. A type parameter left out follows from its tensor."""
        op = self.model.op(name)
        dtypes = {
            str(tensor.element): next(d for d, n in NUMPY_DTYPES.items() if n == arguments[tensor.name].dtype)
            for tensor in reversed(op.tensors)
            if arguments.get(tensor.name) is not None
        } | arguments
        traits = [dtypes.get(variable.name, "").encode() or None for variable in op.type_parameters]
        arrays = [_Array.of(arguments.get(tensor.name)) for tensor in op.tensors]
        numbers = [
            ctypes.pointer(ctypes.c_double(arguments[each.name])) if each.name in arguments else None
            for each in op.attributes
        ]
        entry = self.library[f"call_{name}"]
        entry.restype = ctypes.c_float
        status = entry(
            (ctypes.c_char_p * len(traits))(*traits),
            (_Array * len(arrays))(*arrays),
            (ctypes.POINTER(ctypes.c_double) * len(numbers))(*numbers),
            ctypes.c_void_p(stream),
            message := ctypes.create_string_buffer(256),
        )
        assert self.simulation.misaligned_accesses == 0
        if status != 0:
            assert status == -1
            raise RefusedError(message.value.decode())

    @property
    def last_shape(self):
        """The threads for each row and the vector size, in the last launch."""
        found = re.search(rb"BlockShapeILi(\d+)ELi(\d+)E", self.simulation.last_kernel)
        return int(found[1]), int(found[2])
