"""A run target for the hip output as clang optimises it for an AMD GPU, on the emulator of `amd_on_cpu`."""

import ctypes
import re
from dataclasses import dataclass
from pathlib import Path

import torch

from opdsl.api import DType
from opdsl.api.toolchains import Toolchain
from opdsl.runtime.cache import cached
from opdsl.targets.tensors import TorchTarget
from opdsl_emitters.hip.targets.library import View
from opdsl_emitters.hip.targets.target import NativeTarget
from opdsl_emitters.torch.runtime.framework import DTYPE_NAMES
from tests.support import amd_on_cpu
from tests.support.toolchains import hip_compiler, run

_ROCM_DEVICE = (10, 0)
_EMULATOR = {
    path.name: path.read_text()
    for path in (amd_on_cpu.RUNTIME, amd_on_cpu.RUNTIME.with_name("amd_conversions.hpp"))
}
_KERNEL = re.compile(r"^define [^\n]*amdgpu_kernel void @([\w.]+)\(.*?^}", re.MULTILINE | re.DOTALL)
_BLOCK_START = re.compile(r"^([\w.$-]+):.*\n(?: +%\S+ = phi .*\n)*", re.MULTILINE)


def blocks_of(ir):
    """The kernel and the label of every basic block, in the order of the emulator's `block_runs`."""
    return [
        (kernel[1], label) for kernel in _KERNEL.finditer(ir) for label in _BLOCK_START.findall(kernel[0])
    ]


def _counting_blocks(ir):
    numbers = iter(range(1 << 16))

    def counted(kernel):
        return _BLOCK_START.sub(
            lambda start: f"{start[0]}  call void @count_block(i32 {next(numbers)})\n", kernel[0]
        )

    return _KERNEL.sub(counted, ir) + "declare void @count_block(i32)\n"


def device_ir(sources, architecture):
    """The file of the optimised IR of the one instance among the sources."""
    (source,) = (path for path in sources if path.endswith(".hip"))
    flags = ("-nogpuinc", "--offload-device-only", "-S", "-emit-llvm", "-fno-discard-value-names")
    command = (*hip_compiler(architecture), *flags, "-I.", source, "-o", "device.ll")
    return cached("device.ll", sources, repr(command), lambda folder: run(*command, cwd=folder))


@dataclass(frozen=True)
class _EmulatingToolchain(Toolchain):
    architecture: str
    ir: str = ""

    @property
    def identity(self):
        recipes = [Path(each).read_text() for each in (__file__, amd_on_cpu.__file__)]
        return repr((self.compiler, self.architecture, _EMULATOR, recipes))

    def compile(self, source, output, folder, flags=()):
        if not source.endswith(".hip"):
            return super().compile(source, output, folder, flags)
        (folder / "cpu.ll").write_text(amd_on_cpu.retarget(_counting_blocks(self.ir)))
        run(*self.compiler, "-c", "cpu.ll", cwd=folder)
        host = (
            "-nogpuinc",
            "--offload-host-only",
            "-fuse-cuid=none",
            "-O0",
            "-fPIC",
            "-I.",
            "-c",
            "-o",
            "host.o",
        )
        run(*hip_compiler(self.architecture), *host, source, cwd=folder)
        run("ld", "-r", "cpu.o", "host.o", "-o", output, cwd=folder)

    def link(self, objects, output, folder):
        command = (*self.compiler, "-O2", "-c", "amd_on_cpu.cpp")
        emulator = cached("amd_on_cpu.o", _EMULATOR, repr(command), lambda here: run(*command, cwd=here))
        super().link([*objects, str(emulator)], output, folder)


class EmulatedAmd(TorchTarget, NativeTarget):
    """It takes PyTorch tensors on the CPU."""

    device = "cpu"

    def __init__(self, architecture, compute_units, shared_bytes):
        super().__init__()
        self.architecture, self._card = architecture, (compute_units, shared_bytes)
        self._built = {}

    def view(self, name, tensor):
        dtype = DType(DTYPE_NAMES[tensor.dtype])
        return View(tensor.data_ptr(), dtype, tuple(tensor.shape), tensor.stride(), _ROCM_DEVICE)

    def ir_file(self, op, instance):
        return device_ir(self.sources(op, instance), self.architecture)

    def prepare(self, op, instance):
        if (op, instance) not in self._built:
            compiler = (*amd_on_cpu.cpu_compiler(self.architecture), "-std=c++17")
            ir = self.ir_file(op, instance).read_text()
            toolchain = _EmulatingToolchain(compiler, (), (), amd_on_cpu.LINK_FLAGS, self.architecture, ir)
            self._built[op, instance] = self.library(op, instance, toolchain)
        library = self._built[op, instance]
        (ctypes.c_int * 2).in_dll(library.functions, "card")[:] = self._card
        return library

    def run(self, call):
        library, arguments = self.prepare(call.op, call.instance), self.arguments(call)
        workspace = torch.full((library.workspace_size(arguments),), 0x7B, dtype=torch.uint8)
        library.run(arguments, workspace.data_ptr(), len(workspace))

    def take_block_runs(self, op, instance):
        """How often waves have run each block since the last time, by kernel and label."""
        blocks = blocks_of(self.ir_file(op, instance).read_text())
        counters = (ctypes.c_long * len(blocks)).in_dll(self.prepare(op, instance).functions, "block_runs")
        runs = {}
        for (kernel, label), count in zip(blocks, counters, strict=True):
            runs.setdefault(kernel, {})[label] = count
        counters[:] = [0] * len(blocks)
        return {kernel: counts for kernel, counts in runs.items() if any(counts.values())}
