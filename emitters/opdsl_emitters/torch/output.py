"""Writes the package: the hip and cpu back ends' output, their binding, the Python side, and the build."""

from collections.abc import Iterable, Mapping
from pathlib import Path

from attrs import evolve

from opdsl.api import (
    Context,
    Instance,
    Op,
    PublicNames,
    check_module,
    expand_definitions,
)
from opdsl.api.training import runtime_files
from opdsl_emitters import hip
from opdsl_emitters.cpu.output import KERNELS
from opdsl_emitters.hip.naming import BANNER
from opdsl_emitters.hip.output import choose_instances, emit_instances
from opdsl_emitters.torch.definitions import definitions_text
from opdsl_emitters.torch.derivatives import Derivatives
from opdsl_emitters.torch.functions import functions_text
from opdsl_emitters.torch.interface import interface_of
from opdsl_emitters.torch.names import TAKEN_PACKAGES, function_name, parameter_name
from opdsl_emitters.torch.packaging import building_files, check_package, pyproject_text

MAX_ARGUMENTS = 64
"""What PyTorch's dispatcher takes, and the binding has room for."""

_HERE = Path(__file__).parent
_SETUP = """\
# {banner}
import sys
from pathlib import Path

from setuptools import setup

sys.path.insert(0, str(Path(__file__).with_name("building")))
from extension import BuildKernels, extensions  # noqa: E402

setup(
    package_dir={{"": "src"}},
    packages=["{package}", "{package}._runtime"],
    package_data={{"{package}": ["py.typed"]}},
    ext_modules=extensions("{package}"),
    cmdclass={{"build_ext": BuildKernels}},
    options={{"bdist_wheel": {{"py_limited_api": "cp310"}}}},
)
"""


def emit(context: Context) -> None:
    package, version = context.options["package"], context.options["version"]
    check_package("torch", package, version, "PyTorch", TAKEN_PACKAGES.split())
    chosen = _within_limits(context, choose_instances(context, context.options["instances"]))
    derivatives = Derivatives(context, chosen)
    kernels = {
        expand_definitions(op, keep=hip.EMITTER.functions): instances
        for op, instances in _within_limits(context, derivatives.chosen).items()
    }
    native = evolve(context, files={})
    served = {op.name for op in emit_instances(native, "opdsl", kernels)}
    interfaces = {op: interface_of(op) for op in derivatives.chosen if op.name in served}
    public = {op: interface for op, interface in interfaces.items() if op.name in derivatives.ops}
    if not public:
        return
    _claim_names(context, public)

    # The CPU's limits are the wider, so both dispatchers number the ops alike.
    on_cpu = evolve(context, files={})
    emit_instances(on_cpu, "opdsl", {op: each for op, each in kernels.items() if op.name in served}, KERNELS)
    sources = {path: file.text for path, file in native.files.items()} | binding_files()
    folders = {
        "csrc/": sources,
        "csrc/cpu/": {path: file.text for path, file in on_cpu.files.items()},
        f"src/{package}/": {
            "__init__.py": functions_text(package, public),
            "_definitions.py": definitions_text(package, interfaces, derivatives),
            "py.typed": "",
        },
        f"src/{package}/_runtime/": _read("runtime", "*.py")
        | {"checks.py": check_module()}
        | runtime_files(),
        "": building_files()
        | {
            "building/extension.py": (_HERE / "building/extension.py.in").read_text(encoding="utf-8"),
            "pyproject.toml": pyproject_text(package, version, "Ops for PyTorch", ["torch>=2.11"]),
            "setup.py": _SETUP.format(banner=BANNER, package=package),
        },
    }
    for folder, files in folders.items():
        for path, text in files.items():
            context.write(folder + path, text)


def _within_limits(context: Context, chosen: Mapping[Op, list[Instance]]) -> dict[Op, list[Instance]]:
    for op in chosen:
        if argument_count(op) > MAX_ARGUMENTS:
            context.skip(op, f"it has {argument_count(op)} arguments, and PyTorch takes {MAX_ARGUMENTS}")
    return {op: instances for op, instances in chosen.items() if argument_count(op) <= MAX_ARGUMENTS}


def argument_count(op: Op) -> int:
    return len(op.parameters + op.results) + len(op.type_parameters)


def binding_files() -> dict[str, str]:
    return {f"binding/{name}": text for name, text in _read("binding", "*.?pp").items()}


def _read(folder: str, pattern: str) -> dict[str, str]:
    return {path.name: path.read_text(encoding="utf-8") for path in sorted((_HERE / folder).glob(pattern))}


def _claim_names(context: Context, ops: Iterable[Op]) -> None:
    functions = PublicNames(context.report, "Python function")
    for op in ops:
        functions.claim(function_name(op.name), op.span)
        arguments = PublicNames(context.report, "Python argument")
        for variable in op.type_parameters:
            arguments.claim(parameter_name(variable.name), variable.span)
        for each in op.parameters + op.results:
            arguments.claim(parameter_name(each.name), each.span)
