"""Compile recipes: functions from a `Request` to the `Build` that checks a back end's output.

A recipe raises `MissingToolchainError` if it finds no toolchain.
"""

import functools
import importlib.util
from collections.abc import Callable, Collection, Sequence
from pathlib import Path

from attrs import evolve, frozen

from opdsl.api.toolchains import (
    MissingToolchainError,
    c_compiler,
    cpp_compiler,
    cuda_toolchain,
    find_tool,
    rocm_toolchain,
)

__all__ = ["Build", "Request", "compile_c", "compile_cpp", "compile_cuda", "compile_hip", "compile_tablegen"]

USUAL_AMD_GPU = "gfx942"
USUAL_NVIDIA_GPU = "sm_90"
_CPP_SUFFIXES = (".cc", ".cpp", ".cxx")
REPORT_RESOURCES = "-Rpass-analysis=kernel-resource-usage"


@frozen
class Request:
    """What `opdsl verify --backend` asks of a compile recipe."""

    files: Collection[str]
    """The back end's output, by path inside the folder in which the commands run."""
    architecture: str | None
    includes: Sequence[Path]

    @property
    def include_flags(self) -> list[str]:
        """Ours come first, since a framework may have generated files of the same names."""
        return ["-I.", *(f"-I{folder.absolute()}" for folder in self.includes)]

    def each(self, suffix: str | tuple[str, ...], *start: str) -> dict[str, list[list[str]]]:
        """A command for every file with this suffix."""
        paths = (path for path in self.files if path.endswith(suffix))
        return {path: [[*start, *self.include_flags, f"./{path}", "-o", f"./{path}.o"]] for path in paths}


@frozen
class Build:
    """What a compile recipe answers: the commands to run, and what they compile for."""

    target: str
    commands: dict[str, list[list[str]]]
    """By the file that they check."""

    @property
    def is_for_amd(self) -> bool:
        return self.target.startswith("gfx")


def compile_hip(request: Request, *flags: str, suffix: str = ".cpp") -> Build:
    """The recipe for HIP on an AMD GPU, with the headers of HIP."""
    target = request.architecture or USUAL_AMD_GPU
    if not target.startswith("gfx"):
        raise MissingToolchainError(f"its output is for AMD GPUs, and {target} is none")
    tools = rocm_toolchain(target)
    # Clang 22 no longer defines this macro, which the headers of ROCm 6 need.
    wave_size = f"-D__AMDGCN_WAVEFRONT_SIZE={64 if target.startswith(('gfx8', 'gfx9')) else 32}"
    start = [*tools.compiler, *(flag for flag in tools.kernel_flags if flag != "-nogpuinc")]
    start += [wave_size, "-Wno-macro-redefined", REPORT_RESOURCES]
    return Build(target, request.each(suffix, *start, *flags, "-c"))


def compile_cuda(request: Request) -> Build:
    if (target := request.architecture or USUAL_NVIDIA_GPU).startswith("gfx"):
        raise MissingToolchainError(f"its output is for NVIDIA GPUs, and {target} is none")
    return Build(target, request.each(".cu", *cuda_toolchain(target).compiler, "-c"))


def compile_cpp(request: Request, *flags: str) -> Build:
    return Build("the host", request.each(_CPP_SUFFIXES, *cpp_compiler(), "-std=c++17", *flags, "-O0", "-c"))


def compile_c(request: Request) -> Build:
    return Build("the host", request.each(".c", *c_compiler(), "-Werror=implicit-function-declaration", "-c"))


def mlir_home() -> Path:
    return Path(_tblgen()[0]).resolve().parents[1]


def _tblgen() -> tuple[str, ...]:
    names = ["mlir-tblgen", *(f"mlir-tblgen-{version}" for version in range(30, 14, -1))]
    return find_tool("MLIR_TBLGEN", names, "MLIR's tools")


def compile_tablegen(request: Request) -> Build:
    return Build("MLIR", request.each(".td", *_tblgen(), f"-I{mlir_home()}/include", "-gen-op-defs"))


def compile_by_suffix(request: Request) -> Build:
    """For a back end that has no recipe of its own."""
    planners: dict[tuple[str, ...], Callable[[Request], Build]] = {
        (".hip",): functools.partial(compile_hip, suffix=".hip"),
        (".cu",): compile_cuda,
        _CPP_SUFFIXES: compile_cpp,
        (".c",): compile_c,
        (".td",): compile_tablegen,
    }
    builds = [
        plan(evolve(request, files=files))
        for suffixes, plan in planners.items()
        if (files := [path for path in request.files if path.endswith(suffixes)])
    ]
    commands = {path: each for build in builds for path, each in build.commands.items()}
    return Build(" and ".join(dict.fromkeys(build.target for build in builds)), commands)


def package_folders(name: str) -> Sequence[str]:
    """Where a wheel is installed, if it is. Importing it would take seconds."""
    spec = importlib.util.find_spec(name)
    return (spec and spec.submodule_search_locations) or ()
