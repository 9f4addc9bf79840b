"""How `opdsl verify --backend hip` compiles the output."""

import shutil

from opdsl.api.recipes import REPORT_RESOURCES, USUAL_AMD_GPU, USUAL_NVIDIA_GPU, Build, Request
from opdsl.api.toolchains import cuda_toolchain, rocm_home, rocm_toolchain


def architecture_for(request: Request) -> str:
    has_rocm = rocm_home().is_dir()
    usual = USUAL_AMD_GPU if has_rocm or not shutil.which("nvcc") else USUAL_NVIDIA_GPU
    return request.architecture or usual


def recipe(request: Request, *flags: str) -> Build:
    is_amd = (target := architecture_for(request)).startswith("gfx")
    tools = (rocm_toolchain if is_amd else cuda_toolchain)(target)
    start = (*tools.compiler, *flags, "-c")
    kernels = request.each(".hip", *start, *tools.kernel_flags, *[REPORT_RESOURCES] * is_amd)
    return Build(target, kernels | request.each(".cpp", *start, *tools.host_flags))
