"""How `opdsl verify --backend tablegen` compiles the output."""

from opdsl.api.recipes import Build, Request, compile_tablegen, mlir_home
from opdsl.api.toolchains import MissingToolchainError, find_tool


def recipe(request: Request) -> Build:
    # Only its CMake files know what to make of each .td file of a `style=dialect` project.
    is_project = "lib/opdsl/CMakeLists.txt" in request.files
    build = Build("MLIR", {}) if is_project else compile_tablegen(request)
    if "CMakeLists.txt" in request.files:
        if not (package := mlir_home() / "lib/cmake/mlir").is_dir():
            raise MissingToolchainError(f"found no {package}: install MLIR's development files")
        cmake = find_tool("CMAKE_COMMAND", ["cmake"], "CMake")
        configure = [*cmake, "-S.", "-Bbuild", f"-DMLIR_DIR={package}"]
        build.commands["CMakeLists.txt"] = [configure, [*cmake, "--build", "build"]]
    return build
