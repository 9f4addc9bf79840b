"""Compiles a back end's output, and prints what each file's kernels need of an AMD GPU."""

import os
import re
import tempfile
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from opdsl.api.recipes import Build, Request, compile_by_suffix
from opdsl.api.toolchains import BuildError, MissingToolchainError, run_compiler
from opdsl.host import Emission, replace_files
from opdsl.host.entry_points import EntryPoints, Offer, blaming
from opdsl.runtime.progress import shown_progress
from opdsl.verify.table import Result, Table, not_checked

RECIPES = EntryPoints("opdsl.compile_recipes", "compile recipe")

_RESOURCES = {
    "VGPRs": (r" VGPRs: (\d+)", max),
    "AGPRs": (r" AGPRs: (\d+)", max),
    "SGPRs": (r"SGPRs: (\d+)", max),
    "scratch": (r"ScratchSize \[bytes/lane\]: (\d+)", max),
    "occupancy": (r"Occupancy \[waves/SIMD\]: (\d+)", min),
}
"""How the compiler reports each, and which of a file's kernels is the worst."""


def compile_output(emission: Emission, architecture: str | None, includes: Sequence[Path]) -> list[Result]:
    backend = emission.backend
    build = _planned(backend, Request(emission.files, architecture, includes))
    if isinstance(build, MissingToolchainError):
        return [not_checked(backend, str(build))]
    if not build.commands:
        return [not_checked(backend, "it emits no C, C++, HIP, CUDA or TableGen source for these ops")]
    print(f"{backend}, compiled for {build.target} with {next(iter(build.commands.values()))[0][0]}")
    table = Table(["file", *(["kernels", *_RESOURCES] if build.is_for_amd else [])], build.commands)
    results, failures = [], []
    for path, output in _outputs(emission, build):
        if isinstance(output, str):
            results.append(table.row([path, *_resources(output)], Result.PASSED))
        elif isinstance(output, MissingToolchainError):
            results.append(table.row([path], Result.NOT_CHECKED, str(output)))
        else:
            results.append(table.row([path], Result.FAILED))
            failures.append(output)
    if failures:
        print(f"\nIn the folder that `opdsl emit --backend {backend}` writes, {str(failures[0]).rstrip()}")
    if Result.NOT_CHECKED in results:
        print(f"\nAdd include folders with -I{', or point ROCM_PATH at ROCm' * build.is_for_amd}.")
    return results


def _planned(backend: str, request: Request) -> Build | MissingToolchainError:
    offer = RECIPES.offer(backend) if backend in RECIPES.names() else Offer(compile_by_suffix, "opdsl", ())
    with blaming(f"{RECIPES.title(backend, offer.package)} failed"):
        try:
            build = offer.value(request)
        except MissingToolchainError as error:
            return error
        if not isinstance(build, Build):
            raise TypeError(f"it gives a {type(build).__name__}, and no Build")
    return build


def _outputs(emission: Emission, build: Build) -> Iterator[tuple[str, str | BuildError]]:
    """For each file in order, what its commands printed, or how they failed."""
    with tempfile.TemporaryDirectory(prefix="opdsl-verify-") as folder:
        replace_files({Path(folder, path): file for path, file in emission.files.items()})

        def attempt(commands: list[list[str]]) -> str | BuildError:
            try:
                return "".join(run_compiler(command, Path(folder)) for command in commands)
            except BuildError as error:
                return error

        with ThreadPoolExecutor(os.cpu_count()) as pool:
            jobs = {path: pool.submit(attempt, commands) for path, commands in build.commands.items()}

            def describe() -> str:
                return f"compiling: {sum(job.done() for job in jobs.values())} of {len(jobs)} files done"

            try:
                for path, job in jobs.items():
                    with shown_progress(describe):
                        output = job.result()
                    yield path, output
            finally:
                pool.shutdown(cancel_futures=True)


def _resources(remarks: str) -> list[int | str]:
    if not (kernels := remarks.count("Function Name:")):
        return []
    found = ((list(map(int, re.findall(pattern, remarks))), worst) for pattern, worst in _RESOURCES.values())
    return [kernels, *(worst(figures) if figures else "-" for figures, worst in found)]
