"""One side of a comparison."""

import os
from pathlib import Path

from attrs import frozen

from opdsl.check import load_modules
from opdsl.check.modules import Files, Loader, Module
from opdsl.diagnostics import Reporter
from opdsl.host import check_sources, find_sources
from opdsl.host.config import CONFIG, Config
from opdsl.host.config_file import read_config
from opdsl.model import Model


@frozen
class Project:
    """A file, or a folder with its `opdsl.yaml` if it has one."""

    folder: Path | None
    """None for a lone file."""
    model: Model
    config: Config
    modules: dict[str, Module]
    """Imports included, by their paths from the project's folder. A lone file's path is empty."""
    imported: frozenset[str]


def read_project(path: Path, files: Files | None, *, is_current: bool) -> Project:
    """Raises `SourceError` with every fault found. Only the current side may require a version of opdsl."""
    named = path if path.suffix in (".yaml", ".yml") else path / CONFIG
    config = read_config(named, checks_version=is_current) if os.path.lexists(named) else Config()
    sources = find_sources(config.inputs or [config.folder if config.file else path])
    reporter = Reporter()
    model = check_sources(sources, reporter, files)
    reporter.raise_errors()

    loader = Loader(Reporter(), files or Files())
    load_modules(sources, loader)
    folder = config.folder if config.file else path if path.is_dir() else path.parent
    own = {
        "" if key == os.path.realpath(path) else os.path.relpath(key, os.path.realpath(folder)): module
        for key, module in loader.modules.items()
        if not module.is_shipped
    }
    owners = {
        owner
        for module in own.values()
        for _, owner in (*module.types.values(), *module.functions.values())
        if owner is not module
    }
    return Project(
        None if "" in own else folder,
        model,
        config,
        own,
        frozenset(name for name, module in own.items() if module in owners),
    )
