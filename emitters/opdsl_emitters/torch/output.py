"""Writes the package: the hip back end's output, its binding, the Python side, and the build."""

import json
from collections.abc import Iterable
from pathlib import Path

from attrs import evolve

from opdsl.api import CodeWriter, Context, Op, PublicNames, check_module, toolchains
from opdsl_emitters.hip.naming import BANNER
from opdsl_emitters.hip.output import choose_instances, emit_instances
from opdsl_emitters.torch.definitions import definitions_text
from opdsl_emitters.torch.functions import functions_text
from opdsl_emitters.torch.interface import interface_of
from opdsl_emitters.torch.names import check_package, function_name, parameter_name

MAX_ARGUMENTS = 64
"""What PyTorch's dispatcher takes, and the binding has room for."""

_HERE = Path(__file__).parent
_PYPROJECT = """\
# {banner}

[build-system]
requires = ["setuptools>=70.1"]
build-backend = "setuptools.build_meta"

[project]
name = "{package}"
version = "{version}"
description = "GPU ops for PyTorch"
requires-python = ">=3.10"
dependencies = ["torch>=2.11"]
"""


def emit(context: Context) -> None:
    package, version = context.options["package"], context.options["version"]
    check_package(package, version)
    chosen = choose_instances(context, context.options["instances"])
    for op in [op for op in chosen if argument_count(op) > MAX_ARGUMENTS]:
        context.skip(op, f"it has {argument_count(op)} arguments, and PyTorch takes {MAX_ARGUMENTS}")
        del chosen[op]
    native = evolve(context, files={})
    interfaces = {op: interface_of(op) for op in emit_instances(native, "opdsl", chosen)}
    if not interfaces:
        return
    _claim_names(context, interfaces)

    sources = {path: file.text for path, file in native.files.items()} | binding_files()
    folders = {
        "csrc/": sources,
        f"src/{package}/": {
            "__init__.py": functions_text(package, interfaces),
            "_definitions.py": definitions_text(package, interfaces, chosen),
            "py.typed": "",
        },
        f"src/{package}/_runtime/": _read("runtime", "*.py") | {"checks.py": check_module()},
        "building/": {
            "toolchains.py": Path(toolchains.__file__).read_text(encoding="utf-8"),
            "extension.py": (_HERE / "building/extension.py.in").read_text(encoding="utf-8"),
        },
        "": {
            "pyproject.toml": _PYPROJECT.format(banner=BANNER, package=package, version=version),
            "setup.py": _setup_text(package, (path for path in sources if path.endswith((".hip", ".cpp")))),
            "MANIFEST.in": "graft csrc\ninclude building/*.py\n",
        },
    }
    for folder, files in folders.items():
        for path, text in files.items():
            context.write(folder + path, text)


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


def _setup_text(package: str, sources: Iterable[str]) -> str:
    code = CodeWriter()
    code.line(
        f"# {BANNER}",
        "import sys",
        "from pathlib import Path",
        "",
        "from setuptools import Extension, setup",
        "",
        'sys.path.insert(0, str(Path(__file__).with_name("building")))',
        "from extension import BuildKernels  # noqa: E402",
        "",
    )
    code.call("SOURCES = [", (json.dumps(f"csrc/{path}") for path in sources), "]")
    code.blank()
    with code.block("setup(", ")"):
        code.line(
            'package_dir={"": "src"},',
            f'packages=["{package}", "{package}._runtime"],',
            f'package_data={{"{package}": ["py.typed"]}},',
            f'ext_modules=[Extension("{package}._native", SOURCES, py_limited_api=True)],',
            'cmdclass={"build_ext": BuildKernels},',
            'options={"bdist_wheel": {"py_limited_api": "cp310"}},',
        )
    return code.text()
