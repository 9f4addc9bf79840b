"""Finds the compilers for ROCm, CUDA and the host, with their flags. It needs only the standard library."""

import functools
import os
import platform
import re
import shlex
import shutil
import subprocess
import sys
import sysconfig
from collections.abc import Sequence
from dataclasses import dataclass
from importlib.machinery import PathFinder
from pathlib import Path

__all__ = [
    "BuildError",
    "MissingToolchainError",
    "Toolchain",
    "c_compiler",
    "cpp_compiler",
    "cuda_toolchain",
    "rocm_toolchain",
    "run_compiler",
]


class BuildError(RuntimeError):
    """A compiler is missing, or has failed."""


class MissingToolchainError(BuildError):
    """A compiler, or a header or library that it needs, is not installed. The source is not at fault."""


CPU_ARITHMETIC = ("-ffp-contract=off", "-fno-math-errno", "-fno-trapping-math")
"""They let a compiler vectorise, and change no result."""

_MISSING = re.compile(
    r"(?:error|fatal) *: (.*(?:file not found|No such file or directory)|cannot find (?:ROCm|HIP)[^;\n]*"
    r"|[Cc]ould not find include file.*|[Uu]nsupported (?:HIP )?gpu architecture.*)"
)


@dataclass(frozen=True)
class Toolchain:
    """A compiler, with the flags that build a shared library."""

    compiler: tuple[str, ...]
    """The start of every command."""
    kernel_flags: tuple[str, ...]
    host_flags: tuple[str, ...]
    link_flags: tuple[str, ...]

    @property
    def identity(self) -> str:
        """All that the built files depend on, besides their sources."""
        return f"{self!r}\n{_version(self.compiler)}"

    def compile(self, source: str, output: str, folder: Path, flags: Sequence[str] = ()) -> None:
        """`source` lies in `folder`, which is also where its includes start."""
        own = self.kernel_flags if source.endswith(".hip") else self.host_flags
        run_compiler([*self.compiler, *own, *flags, "-I.", "-c", f"./{source}", "-o", output], folder)

    def link(self, objects: Sequence[str], output: str, folder: Path) -> None:
        run_compiler([*self.compiler, "-shared", *objects, *self.link_flags, "-o", output], folder)


def run_compiler(command: list[str], folder: Path | None = None) -> str:
    done = subprocess.run(
        command, cwd=folder, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, errors="replace"
    )
    if done.returncode and (missing := _MISSING.search(done.stdout)):
        raise MissingToolchainError(f"{missing[1]}\nin this command: {shlex.join(command)}\n{done.stdout}")
    if done.returncode:
        raise BuildError(f"this command failed: {shlex.join(command)}\n{done.stdout}")
    return done.stdout


@functools.cache
def _version(compiler: tuple[str, ...]) -> str:
    """With a native target, a cache that several machines share must also tell their processors apart."""
    is_native = any(flag.endswith("=native") for flag in compiler)
    macros = run_compiler([*compiler, "-dM", "-E", "-x", "c++", os.devnull]) if is_native else ""
    return "\n".join([run_compiler([*compiler, "--version"]), *sorted(macros.splitlines())])


def find_tool(variable: str, candidates: list[str], needed: str) -> tuple[str, ...]:
    """The command in the environment variable, or else the first of the candidates that is installed."""
    named = shlex.split(os.environ.get(variable, ""))
    for candidate in named[:1] or candidates:
        if found := shutil.which(candidate):
            return (str(Path(found).absolute()), *named[1:])
    raise MissingToolchainError(f"found no {(named or candidates)[0]}: install {needed}, or set {variable}")


@functools.cache
def _contraction_flags(compiler: tuple[str, ...]) -> tuple[str, ...]:
    """With these, a CPU's compiler fuses every product and sum that it may, as a GPU's does."""
    native = ["-march=native"] if platform.machine() == "x86_64" else []
    macros = run_compiler([*compiler, *native, "-dM", "-E", "-x", "c++", os.devnull]).split()
    return (
        "-ffp-contract=fast",
        *(["-mfma"] if "__FMA__" in macros else []),
        *([] if "__clang__" in macros else ["-fexpensive-optimizations"]),  # Below -O2, gcc needs it to fuse.
    )


def sim_toolchain(extra_flags: tuple[str, ...] = ()) -> Toolchain:
    compiler = cpp_compiler()
    flags = ("-std=c++17", "-O1", "-fPIC", "-fvisibility=hidden", *_contraction_flags(compiler), *extra_flags)
    return Toolchain(
        (*compiler, *flags),
        ("-x", "c++", '-DOPDSL_PLATFORM="sim_platform.hpp"'),
        ('-DOPDSL_DRIVER="sim_driver.hpp"',),
        (),
    )


def cpu_toolchain() -> Toolchain:
    """For the cpu back end's output, on this machine's processor. Flags in CXXFLAGS come last, and so win."""
    native = "-march=native" if platform.machine() == "x86_64" else "-mcpu=native"
    flags = ("-std=c++17", "-O3", native, "-fopenmp", "-fPIC", "-fvisibility=hidden", *CPU_ARITHMETIC)
    return Toolchain((*cpp_compiler(), *flags, *shlex.split(os.environ.get("CXXFLAGS", ""))), (), (), ())


def c_compiler() -> tuple[str, ...]:
    return find_tool("CC", ["cc", "gcc", "clang"], "a C compiler, such as gcc")


def cpp_compiler() -> tuple[str, ...]:
    return find_tool("CXX", ["c++", "g++", "clang++"], "a C++17 compiler, such as g++")


def cuda_toolchain(*architectures: str) -> Toolchain:
    home = os.environ.get("CUDA_HOME", "/usr/local/cuda")
    compiler = find_tool("CUDACXX", ["nvcc", f"{home}/bin/nvcc"], "the CUDA toolkit")
    codes = (f"-gencode=arch={name.replace('sm_', 'compute_')},code={name}" for name in architectures)
    flags = ("-std=c++17", "-O3", *codes, "-Xcompiler=-fPIC,-fvisibility=hidden")
    return Toolchain((*compiler, *flags), ("-x", "cu"), (), ())


def installed_package(name: str) -> Path | None:
    """Its folder, without importing it. pip's isolated builds drop the environment from `sys.path`."""
    spec = PathFinder.find_spec(name, [*sys.path, sysconfig.get_path("platlib")])
    return Path(spec.origin).parent if spec and spec.origin else None


def rocm_home() -> Path:
    """A ROCm that came by pip goes before the system's, since it is the one that PyTorch loads."""
    return Path(os.environ.get("ROCM_PATH") or installed_package("_rocm_sdk_core") or "/opt/rocm").absolute()


def _require_same_major(home: Path, pytorch_hip: str) -> None:
    """Two HIP runtimes in one process would share neither streams nor memory."""
    header = home / "include/hip/hip_version.h"
    if not header.is_file():
        return  # The compiler has its own, or says that it has none.
    wanted = pytorch_hip.partition(".")[0]
    for found in re.findall(r"#define HIP_VERSION_MAJOR +(\d+)", header.read_text("utf-8")):
        if found != wanted:
            raise BuildError(
                f"PyTorch was built for ROCm {wanted}, and {home} holds ROCm {found}: "
                f"point ROCM_PATH at ROCm {wanted}, or install the PyTorch for ROCm {found}"
            )


def rocm_toolchain(*architectures: str, pytorch_hip: str | None = None) -> Toolchain:
    """Finds ROCm's clang.

    `pytorch_hip` is the `torch.version.hip` of the process that is to load the result.
    """
    home = rocm_home()
    if pytorch_hip:
        _require_same_major(home, pytorch_hip)
    own = [f"{home}/llvm/bin/clang++", f"{home}/lib/llvm/bin/amdclang++"]
    compiler = find_tool("HIPCXX", [*own, "amdclang++", "clang++-22"], "ROCm")
    bitcode = [path for at in (".", "lib", "lib/llvm") if (path := home / at / "amdgcn/bitcode").is_dir()]
    # A wheel holds no links, so it has the library only under its versioned name.
    runtime = min((path.name for path in home.glob("lib/libamdhip64.so*")), default="libamdhip64.so")
    return Toolchain(
        (*compiler, "-std=c++17", "-O3", "-fPIC", "-fvisibility=hidden"),
        (
            *("-x", "hip", "-nogpuinc", f"--rocm-path={home}"),
            *(f"--offload-arch={name}" for name in architectures),
            *(f"--rocm-device-lib-path={path}" for path in bitcode[:1]),
        ),
        (f"-I{home}/include",),
        (f"-L{home}/lib", f"-Wl,-rpath,{home}/lib", f"-l:{runtime}"),
    )
