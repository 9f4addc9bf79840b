"""How `opdsl verify --backend cpu` compiles the output."""

from opdsl.api.recipes import Build, Request
from opdsl.api.toolchains import cpu_toolchain


def recipe(request: Request) -> Build:
    return Build("this CPU", request.each(".cpp", *cpu_toolchain().compiler, "-c"))
