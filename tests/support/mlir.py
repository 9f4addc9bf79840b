"""The two releases of MLIR that the tablegen back end is tested against."""

import re
from pathlib import Path

from tests.support.toolchains import TOOLCHAINS, WARNINGS_ARE_ERRORS, run

MLIR = {15: TOOLCHAINS / "mlir-15/usr/lib/llvm-15", 22: Path("/usr/lib/llvm-22")}


def tblgen(version, file, *flags):
    prefix = MLIR[version]
    return run(prefix / "bin/mlir-tblgen", f"-I{prefix}/include", f"-I{file.parent}", *flags, file)


def generated_ops(version, file):
    """The C++ classes and the op names that mlir-tblgen makes of a file."""
    header = tblgen(version, file, "-gen-op-decls")
    classes = re.findall(r"^class (\w+) : public ::mlir::Op<", header, re.MULTILINE)
    return classes, re.findall(r'return ::llvm::StringLiteral\("(.*)"\)', header)


def build_dialects(version, folder, *targets):
    """Builds what `dialect=true` wrote, as its CMakeLists.txt says to, and gives the build folder.

    termios.h stands for the user's macros: it defines `B0`.
    """
    build = folder / "build"
    run(
        *("cmake", "-GNinja", "-S", folder, "-B", build),
        f"-DMLIR_DIR={MLIR[version]}/lib/cmake/mlir",
        "-DCMAKE_CXX_COMPILER=clang++-22",
        f"-DCMAKE_CXX_FLAGS=-include termios.h {' '.join(WARNINGS_ARE_ERRORS)}",
    )
    run("ninja", "-j1", "-C", build, *targets)
    return build


def defs(text):
    """The tokens of each kernel's def, by its name."""
    found = re.findall(r"^(def (\w+) : PDT.*?^\})", text, re.MULTILINE | re.DOTALL)
    return {name: re.findall(r'"(?:[^"\\]|\\.)*"|\$?\w+|\S', whole) for whole, name in found}
