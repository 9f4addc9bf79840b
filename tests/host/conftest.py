import importlib
import sys
import textwrap
from pathlib import Path

import pytest

TOY = """
from opdsl.api import Emitter, Kind, Option

def emit(context):
    options = context.options
    for op in context.ops:
        context.write(f"{options['folder']}/{op.name}.txt", op.doc + "\\n", scaffold=options["scaffold"])
    context.write(f"{context.backend}.txt", repr(([op.name for op in context.ops], dict(options))))

EMITTER = Emitter(
    api_version=1,
    summary="a file for each op",
    emit=emit,
    options=(
        Option("folder", Kind.TEXT, "where the files go", "ops"),
        Option("scaffold", Kind.FLAG, "whether they are scaffolds", False),
        Option("width", Kind.INTEGER, "a number", 4),
        Option("instances", Kind.LIST, "some words", ()),
        Option("style", Kind.TEXT, "a choice", "plain", ("plain", "fancy")),
    ),
    annotation=(
        Option("label", Kind.TEXT, "a word"),
        Option("rank", Kind.INTEGER, "a number"),
        Option("tags", Kind.LIST, "some words", choices=("a", "b")),
        Option("extra", Kind.CONSTANT, "anything"),
    ),
)
"""


@pytest.fixture
def install(tmp_path_factory, monkeypatch):
    """Lays a plugin out as pip would, for this process and for those that it starts."""
    site = tmp_path_factory.mktemp("site")
    monkeypatch.syspath_prepend(site)
    monkeypatch.setenv("PYTHONPATH", str(site))

    def install_plugin(name, code=TOY, package=None, entries=None):
        """`entries` names, by group, what the module offers under `name` beside its emitter."""
        package = package or f"acme-{name}"
        module = package.replace("-", "_")
        (site / f"{module}.py").write_text(textwrap.dedent(code))
        info = site / f"{module}-1.0.dist-info"
        info.mkdir(exist_ok=True)
        (info / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {package}\nVersion: 1.0\n")
        offers = {"emitters": "EMITTER", **(entries or {})}
        lines = (f"[opdsl.{group}]\n{name} = {module}:{value}\n" for group, value in offers.items())
        (info / "entry_points.txt").write_text("".join(lines))
        importlib.invalidate_caches()

    yield install_plugin
    for path in site.glob("*.py"):
        sys.modules.pop(path.stem, None)


@pytest.fixture
def project(tmp_path, monkeypatch, install):
    """A current folder, with a space in its name, two ops, and the back ends `toy` and `twin`."""
    folder = tmp_path / "my project"
    folder.mkdir()
    monkeypatch.chdir(folder)
    Path("ops.opdsl").write_text("## Adds.\nop add(x: f32[])\n## Subtracts.\nop sub(x: f32[])\n")
    install("toy")
    install("twin")
    return folder
