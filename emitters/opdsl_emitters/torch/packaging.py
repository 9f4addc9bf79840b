"""What the packages for PyTorch and for Paddle share: their names, metadata and build."""

import json
import re
import sys
from collections.abc import Collection, Sequence
from pathlib import Path

from opdsl.api import PYTHON_RESERVED, fault, toolchains
from opdsl_emitters.hip.naming import BANNER

_PYPROJECT = """\
# {banner}

[build-system]
requires = ["setuptools>=70.1"]
build-backend = "setuptools.build_meta"

[project]
name = "{package}"
version = "{version}"
description = "{description}"
requires-python = ">=3.10"
dependencies = {dependencies}
"""


def pyproject_text(package: str, version: str, description: str, dependencies: Sequence[str]) -> str:
    return _PYPROJECT.format(
        banner=BANNER,
        package=package,
        version=version,
        description=description,
        dependencies=json.dumps(dependencies),
    )


def building_files() -> dict[str, str]:
    return {
        "building/toolchains.py": Path(toolchains.__file__).read_text(encoding="utf-8"),
        "building/compiling.py": (Path(__file__).with_name("building") / "compiling.py.in").read_text(
            "utf-8"
        ),
        "MANIFEST.in": "graft csrc\ninclude building/*.py\n",
    }


def check_package(backend: str, name: str, version: str, framework: str, taken: Collection[str]) -> None:
    def refuse(option: str, value: str, rule: str) -> None:
        raise fault(None, "bad-option", f"the {backend} option `{option}` must be {rule}, and is {value!r}")

    if not re.fullmatch("[a-z]([a-z0-9_]*[a-z0-9])?", name):
        refuse("package", name, "a name in lower case, such as my_ops")
    if name in PYTHON_RESERVED or name in sys.stdlib_module_names or name in taken:
        refuse("package", name, f"a name that neither Python nor {framework} uses")
    release = r"[0-9]+(\.[0-9]+)*((a|b|rc)[0-9]+)?(\.post[0-9]+)?(\.dev[0-9]+)?"
    if not re.fullmatch(rf"{release}(\+[a-z0-9]+(\.[a-z0-9]+)*)?", version):
        refuse("version", version, "a version such as 1.2.0 or 1.2.0+rocm6.4")
