"""How `opdsl verify --backend aiter` compiles the output."""

from opdsl.api.recipes import Build, Request, compile_hip, package_folders


def recipe(request: Request) -> Build:
    headers = [f"-isystem{folder}/include" for folder in package_folders("torch")]
    headers += [f"-isystem{folder}/csrc/include" for folder in package_folders("aiter_meta")]
    return compile_hip(request, "-std=c++20", "-DUSE_ROCM", "-D__HIP_PLATFORM_AMD__", *headers)
