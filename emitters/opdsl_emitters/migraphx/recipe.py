"""How `opdsl verify --backend migraphx` compiles the output."""

from opdsl.api.recipes import Build, Request, compile_hip


def recipe(request: Request) -> Build:
    return compile_hip(request, "--offload-device-only")
