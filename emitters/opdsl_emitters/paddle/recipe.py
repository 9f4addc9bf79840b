"""How `opdsl verify --backend paddle` compiles the output."""

from opdsl.api.recipes import Build, Request, compile_cpp, package_folders


def recipe(request: Request) -> Build:
    return compile_cpp(request, *(f"-isystem{folder}/include" for folder in package_folders("paddle")))
