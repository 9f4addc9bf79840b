"""Builds one instance of an op into a shared library."""

from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from opdsl.api import Instance, Op
from opdsl.api.toolchains import Toolchain
from opdsl.targets import cached, emitted_files, shown_progress

_OWN_SOURCES = Path(__file__).with_name("cpp")
SIM_HEADERS = ("sim_driver.hpp", "sim_fibre.hpp", "sim_platform.hpp")


def own_sources(*names: str) -> dict[str, str]:
    return {name: (_OWN_SOURCES / name).read_text(encoding="utf-8") for name in names}


def emitted_sources(op: Op, instance: Instance) -> dict[str, str]:
    options = {"instances": (f"{op.name}:{'_'.join(instance.values())}",)}
    return emitted_files("hip", op, options)


def build_library(emitted: Mapping[str, str], toolchain: Toolchain) -> Path:
    """`emitted` is the hip or the cpu back end's output for one op. Its files are compiled side by side."""
    sources = own_sources("entry.cpp", "sim_trace.hpp", *SIM_HEADERS) | dict(emitted)
    kernels = [path for path in sources if path.endswith((".hip", "_cpu.cpp"))]
    own = [*kernels, "opdsl_ops.cpp"]
    shared = {path: text for path, text in sources.items() if path not in (*own, "opdsl_ops.h")}
    objects: list[str] = []

    def compile_own(folder: Path, source: str) -> None:
        toolchain.compile(source, f"{source}.o", folder)
        objects.append(f"./{source}.o")

    def compile_runtime() -> None:
        # It takes longer to compile than a kernel, and is the same for every op.
        def make(folder: Path) -> None:
            toolchain.compile("entry.cpp", "entry.o", folder)

        objects.append(str(cached("entry.o", shared, toolchain.identity, make)))

    def make_library(folder: Path) -> None:
        with ThreadPoolExecutor() as pool:
            jobs = [pool.submit(compile_runtime), *(pool.submit(compile_own, folder, path) for path in own)]
        for job in jobs:
            job.result()
        toolchain.link(sorted(objects), "op.so", folder)

    with shown_progress(
        lambda: f"compiling {', '.join(kernels)}: {len(objects)} of {len(own) + 1} files done"
    ):
        return cached("op.so", sources, toolchain.identity, make_library)
