"""Builds many emitted kernels into one library, against the serial model in `serial.hpp`."""

import ctypes
from pathlib import Path

from tests.migraphx.running import emit
from tests.support.toolchains import WARNINGS_ARE_ERRORS, run

INCLUDED = ("index", "pointwise", "reduce", "vectorize")


def build(calls, folder):
    """For each name of `calls`, which gives a case and options: the plan, and a function that launches."""
    (folder / "migraphx/kernels").mkdir(parents=True)
    for name in INCLUDED:
        (folder / f"migraphx/kernels/{name}.hpp").touch()
    plans, lines = {}, [f'#include "{Path(__file__).with_name("serial.hpp")}"', '#include "fused.hpp"']
    for number, (name, (case, options)) in enumerate(calls.items()):
        plans[name] = plan = emit(case, folder, options)
        (folder / case.op.name).rename(folder / f"call-{number}")
        for position, kernel in enumerate(plan["kernels"]):
            kernel["symbol"] = symbol = f"kernel_{number}_{position}"
            renamed = {"migraphx": f"migraphx::{symbol}_scope", kernel["name"]: symbol}
            lines += [f"#define {old} {new}" for old, new in renamed.items()]
            lines += ["namespace migraphx { OPEN_KERNEL }", f'#include "call-{number}/{kernel["source"]}"']
            lines += [f"#undef {macro}" for macro in (*renamed, *kernel["defines"])]
    (folder / "all.cpp").write_text("\n".join(lines) + "\n")
    flags = ("-std=c++17", "-shared", "-fPIC", "-fvisibility-inlines-hidden", *WARNINGS_ARE_ERRORS)
    run(
        "clang++-22",
        *flags,
        "-O1",
        "-ffp-contract=fast",
        "-mfma",
        "-I.",
        "all.cpp",
        "-o",
        "all.so",
        cwd=folder,
    )
    library = ctypes.CDLL(str(folder / "all.so"))

    def launcher(plan):
        def launch(position, arrays):
            library[plan["kernels"][position]["symbol"]](*(ctypes.c_void_p(a.ctypes.data) for a in arrays))

        return launch

    return {name: (plan, launcher(plan)) for name, plan in plans.items()}
