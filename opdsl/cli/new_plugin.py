"""`opdsl new-plugin`."""

import argparse
import importlib.util
import os
import re
import shlex
from pathlib import Path

from opdsl.api import API_VERSION, OutputFile, Templates
from opdsl.cli.commands import UsageError
from opdsl.diagnostics import Reporter
from opdsl.host import backend_names, replace_files
from opdsl.syntax import RESERVED

_TEMPLATES = Templates(Path(__file__).with_name("plugin_template"))


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "name", metavar="NAME", help="the back end's name, as in --backend NAME and @NAME(...)"
    )
    parser.add_argument("-o", "--output", type=Path, metavar="DIR", help="the folder (default: opdsl-NAME)")


def run(arguments: argparse.Namespace, reporter: Reporter) -> int:
    name = arguments.name
    _check_name(name)
    package = f"opdsl-{name.replace('_', '-')}"
    folder = arguments.output or Path(package)
    templates = {
        "pyproject.toml": "pyproject.toml.jinja",
        "README.md": "README.md.jinja",
        f"opdsl_{name}/__init__.py": "emitter.py.jinja",
        f"tests/test_{name}.py": "tests.py.jinja",
    }
    files = {
        folder / path: OutputFile(
            _TEMPLATES.render(template, name=name, package=package, api_version=API_VERSION)
        )
        for path, template in templates.items()
    }
    for target in filter(os.path.lexists, files):
        reporter.error(None, "file-in-the-way", f"{target} exists already", "choose another folder with -o")
    reporter.raise_errors()
    replace_files(files)
    where = shlex.quote(str(folder) if folder.is_absolute() else f"./{folder}")
    print(f"Wrote {len(files)} files. Next:\n  pip install -e {where} pytest\n  pytest {where}")
    return 0


def _check_name(name: str) -> None:
    if not re.fullmatch("[a-z][a-z0-9]*(_[a-z0-9]+)*", name):
        raise UsageError(f"`{name}` is not lower-case words joined by underscores, as `my_backend` is")
    if name in backend_names() or importlib.util.find_spec(f"opdsl_{name}"):
        raise UsageError(f"the name `{name}` is taken")
    if name in RESERVED:
        raise UsageError(f"`{name}` is a reserved word, so it cannot name an annotation")
