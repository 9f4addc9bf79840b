"""The commands that compile a back end's output, with the toolchain that is found."""

import functools
import importlib.util
import shutil
import sysconfig
from collections.abc import Callable, Collection, Sequence
from pathlib import Path
from typing import TypeAlias

from attrs import evolve, frozen

from opdsl_emitters.hip.toolchains import (
    MissingToolchainError,
    cuda_toolchain,
    find_tool,
    rocm_home,
    rocm_toolchain,
    sim_toolchain,
)

Command: TypeAlias = list[str]

_USUAL_AMD_GPU = "gfx942"
_USUAL_NVIDIA_GPU = "sm_90"
_CPP_SUFFIXES = (".cc", ".cpp", ".cxx")
_REPORT_RESOURCES = "-Rpass-analysis=kernel-resource-usage"


@frozen
class Request:
    files: Collection[str]
    """The back end's output, by path inside the folder in which the commands run."""
    architecture: str | None
    includes: Sequence[Path]

    @property
    def include_flags(self) -> list[str]:
        """Ours come first, since a framework may have generated files of the same names."""
        return ["-I.", *(f"-I{folder.absolute()}" for folder in self.includes)]

    def each(self, suffix: str | tuple[str, ...], *start: str) -> dict[str, list[Command]]:
        """A command for every file with this suffix."""
        paths = (path for path in self.files if path.endswith(suffix))
        return {path: [[*start, *self.include_flags, f"./{path}", "-o", f"./{path}.o"]] for path in paths}


@frozen
class Build:
    target: str
    commands: dict[str, list[Command]]
    """By the file that they check."""

    @property
    def is_for_amd(self) -> bool:
        return self.target.startswith("gfx")


def plan_build(backend: str, request: Request) -> Build:
    """Raises `MissingToolchainError` if there is no toolchain for it."""
    return _PLANNERS.get(backend, _by_suffix)(request)


def _hip_target(request: Request) -> str:
    has_rocm = rocm_home().is_dir()
    usual = _USUAL_AMD_GPU if has_rocm or not shutil.which("nvcc") else _USUAL_NVIDIA_GPU
    return request.architecture or usual


def _hip(request: Request, *flags: str) -> Build:
    is_amd = (target := _hip_target(request)).startswith("gfx")
    tools = (rocm_toolchain if is_amd else cuda_toolchain)(target)
    start = (*tools.compiler, *flags, "-c")
    kernels = request.each(".hip", *start, *tools.kernel_flags, *[_REPORT_RESOURCES] * is_amd)
    return Build(target, kernels | request.each(".cpp", *start, *tools.host_flags))


def _torch(request: Request) -> Build:
    python, architectures = sysconfig.get_path("include"), f'-DOPDSL_ARCHITECTURES="{_hip_target(request)}"'
    return _hip(request, "-Icsrc", f"-I{python}", architectures)


def _with_hip_headers(request: Request, *flags: str, suffix: str = ".cpp") -> Build:
    target = request.architecture or _USUAL_AMD_GPU
    if not target.startswith("gfx"):
        raise MissingToolchainError(f"its output is for AMD GPUs, and {target} is none")
    tools = rocm_toolchain(target)
    # Clang 22 no longer defines this macro, which the headers of ROCm 6 need.
    wave_size = f"-D__AMDGCN_WAVEFRONT_SIZE={64 if target.startswith(('gfx8', 'gfx9')) else 32}"
    start = [*tools.compiler, *(flag for flag in tools.kernel_flags if flag != "-nogpuinc")]
    start += [wave_size, "-Wno-macro-redefined", _REPORT_RESOURCES]
    return Build(target, request.each(suffix, *start, *flags, "-c"))


def _aiter(request: Request) -> Build:
    headers = [f"-isystem{folder}/include" for folder in _package_folders("torch")]
    headers += [f"-isystem{folder}/csrc/include" for folder in _package_folders("aiter_meta")]
    return _with_hip_headers(request, "-std=c++20", "-DUSE_ROCM", "-D__HIP_PLATFORM_AMD__", *headers)


def _migraphx(request: Request) -> Build:
    return _with_hip_headers(request, "--offload-device-only")


def _cuda(request: Request) -> Build:
    if (target := request.architecture or _USUAL_NVIDIA_GPU).startswith("gfx"):
        raise MissingToolchainError(f"its output is for NVIDIA GPUs, and {target} is none")
    return Build(target, request.each(".cu", *cuda_toolchain(target).compiler, "-c"))


def _host(request: Request, *flags: str) -> Build:
    return Build("the host", request.each(_CPP_SUFFIXES, *sim_toolchain().compiler, *flags, "-O0", "-c"))


def _c(request: Request) -> Build:
    compiler = find_tool("CC", ["cc", "gcc", "clang"], "a C compiler, such as gcc")
    return Build("the host", request.each(".c", *compiler, "-Werror=implicit-function-declaration", "-c"))


def _paddle(request: Request) -> Build:
    return _host(request, *(f"-isystem{folder}/include" for folder in _package_folders("paddle")))


def _tablegen(request: Request) -> Build:
    names = ["mlir-tblgen", *(f"mlir-tblgen-{version}" for version in range(30, 14, -1))]
    tblgen = find_tool("MLIR_TBLGEN", names, "MLIR's tools")
    prefix = Path(tblgen[0]).resolve().parents[1]
    commands = request.each(".td", *tblgen, f"-I{prefix}/include", "-gen-op-defs")
    if "CMakeLists.txt" in request.files:
        if not (package := prefix / "lib/cmake/mlir").is_dir():
            raise MissingToolchainError(f"found no {package}: install MLIR's development files")
        cmake = find_tool("CMAKE_COMMAND", ["cmake"], "CMake")
        configure = [*cmake, "-S.", "-Bbuild", f"-DMLIR_DIR={package}"]
        commands["CMakeLists.txt"] = [configure, [*cmake, "--build", "build"]]
    return Build("MLIR", commands)


def _by_suffix(request: Request) -> Build:
    """For a plugin, of whose output nothing more is known."""
    planners: dict[tuple[str, ...], Callable[[Request], Build]] = {
        (".hip",): functools.partial(_with_hip_headers, suffix=".hip"),
        (".cu",): _cuda,
        _CPP_SUFFIXES: _host,
        (".c",): _c,
        (".td",): _tablegen,
    }
    builds = [
        plan(evolve(request, files=files))
        for suffixes, plan in planners.items()
        if (files := [path for path in request.files if path.endswith(suffixes)])
    ]
    commands = {path: each for build in builds for path, each in build.commands.items()}
    return Build(" and ".join(dict.fromkeys(build.target for build in builds)), commands)


def _package_folders(name: str) -> Sequence[str]:
    """Where a wheel is installed, if it is. Importing it would take seconds."""
    spec = importlib.util.find_spec(name)
    return (spec and spec.submodule_search_locations) or ()


_PLANNERS: dict[str, Callable[[Request], Build]] = {
    "aiter": _aiter,
    "ck_tile": _with_hip_headers,
    "hip": _hip,
    "migraphx": _migraphx,
    "paddle": _paddle,
    "tablegen": _tablegen,
    "torch": _torch,
}
