"""Both forms of `binary_op_dispatch` on the simulated GPU, behind one interface over PyTorch's tensors."""

import ctypes
import importlib.util
from pathlib import Path

import torch

from opdsl.testing import run_emitter
from tests.aiter.compiling import HEADERS, TORCH_LIBRARIES
from tests.support.toolchains import ROOT, WARNINGS_ARE_ERRORS, run

HERE = Path(__file__).parent
AITER_OPS = ROOT / "emitters/opdsl_emitters/aiter/compat.opdsl"
_SIMULATOR = ROOT / "emitters/opdsl_emitters/hip/targets/cpp"

PAIRS = {
    "torch": (
        *("float32_float32", "bfloat16_bfloat16", "float16_bfloat16", "float64_int32"),
        *("int32_int32", "int32_int64", "int64_float16", "bool_bool", "bool_int32"),
    ),
    "aiter_tensor": ("float32_float32", "float16_bfloat16", "int32_int64"),
}
"""A covering sample, by entry point."""


def build_for_sim(library, entry, pairs, *inputs):
    """aiter's ops and those of `ops.opdsl`. `inputs` are the dispatcher and its callers."""
    source = AITER_OPS.read_text() + (HERE / "ops.opdsl").read_text()
    emitted = run_emitter("aiter", source, options={"entry": entry, "dtypes": pairs})
    folder = emitted.write_to(library.parent)
    instances = [path for path in emitted.files if not path.startswith("binary_op_api")]
    # Only an optimiser fuses a product with a sum, and only this op has both.
    fusing = [path for path in instances if path.startswith("binary_op_template_")]
    assert fusing
    for name, paths in (("fusing", fusing), ("others", [path for path in instances if path not in fusing])):
        (folder / f"{name}.cpp").write_text("".join(f'#include "{path}"\n' for path in paths))
    compiler = (
        *("clang++-22", "-std=c++20", "-fPIC", "-fvisibility=hidden", "-ffp-contract=fast", "-mfma"),
        *('-DOPDSL_PLATFORM="sim_platform.hpp"', '-DOPDSL_DRIVER="watched_driver.hpp"'),
        *(*WARNINGS_ARE_ERRORS, "-I.", f"-I{HERE}", f"-I{_SIMULATOR}", *HEADERS),
    )
    run(*compiler, "-O1", "-c", "fusing.cpp", cwd=folder)
    libraries = TORCH_LIBRARIES * (entry == "torch")
    run(*compiler, "-O0", "-shared", "fusing.o", "others.cpp", *inputs, *libraries, "-o", library, cwd=folder)


class RefusedError(Exception):
    pass


class _Watched(ctypes.Structure):
    _fields_ = (
        ("last_stream", ctypes.c_void_p),
        ("current_gpu", ctypes.c_int),
        ("launches", ctypes.c_int),
        ("is_broken", ctypes.c_bool),
    )


class _Dispatcher:
    def __init__(self, library):
        self.library = ctypes.CDLL(str(library))
        self.watched = _Watched.in_dll(self.library, "watched")
        self.current_stream = ctypes.c_void_p.in_dll(self.library, "current_stream")


class TorchDispatcher(_Dispatcher):
    """`call` goes through the functions of aiter's wheel, which `module` holds."""

    def __init__(self, library):
        super().__init__(library)
        self.module = _load("module_aiter_operator", library)
        self.dispatch = _load("dispatcher", library).dispatch

    def call(self, name, x, y):
        return getattr(self.module, name)(x, y)


def _load(name, library):
    spec = importlib.util.spec_from_file_location(name, library)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


_AITER_DTYPES = {
    torch.float8_e4m3fnuz: 0,
    torch.float16: 2,
    torch.bfloat16: 3,
    torch.float32: 4,
    torch.int32: 8,
    torch.int64: 12,
}


class _AiterTensor(ctypes.Structure):
    _fields_ = (
        ("ptr", ctypes.c_void_p),
        ("numel", ctypes.c_size_t),
        ("ndim", ctypes.c_int),
        ("shape", ctypes.c_int64 * 8),
        ("strides", ctypes.c_int64 * 8),
        ("dtype", ctypes.c_int),
        ("device_id", ctypes.c_int),
    )


class AiterTensorDispatcher(_Dispatcher):
    """Raises `RefusedError` where aiter would fall back."""

    def dispatch(self, name, *tensors, gpus=(0, 0, 0)):
        described = (
            _AiterTensor(t.data_ptr(), t.numel(), t.ndim, t.shape, t.stride(), _AITER_DTYPES[t.dtype], gpu)
            for t, gpu in zip(tensors, gpus, strict=True)
        )
        outcome = self.library.dispatch(name.encode(), (_AiterTensor * 3)(*described))
        if outcome != 1:
            raise RefusedError if outcome == 0 else RuntimeError

    def call(self, name, x, y):
        shape, dtype = torch.broadcast_shapes(x.shape, y.shape), torch.promote_types(x.dtype, y.dtype)
        output = x if name.endswith("_") else torch.empty(shape, dtype=dtype)
        self.dispatch(name.removesuffix("_"), x, y, output)
        return output
