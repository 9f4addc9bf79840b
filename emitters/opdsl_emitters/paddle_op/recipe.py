"""How `opdsl verify --backend paddle_op` compiles the output: its CPU side, against Paddle's headers."""

from opdsl.api.recipes import Build, Request, package_folders
from opdsl.api.toolchains import cpu_toolchain


def recipe(request: Request) -> Build:
    includes = (f"-isystem{folder}/include" for folder in package_folders("paddle"))
    commands = request.each(".cpp", *cpu_toolchain().compiler, *includes, "-c")
    return Build("this CPU", {path: each for path, each in commands.items() if path.startswith("csrc/cpu/")})
