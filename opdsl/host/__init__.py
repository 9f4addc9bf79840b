"""Loads sources and plugins, runs back ends in memory, and writes what they made."""

from opdsl.host.atomic import replace_files
from opdsl.host.loading import check_sources, find_sources, load, select_ops
from opdsl.host.plugins import Plugin, backend_names, load_plugin
from opdsl.host.running import Emission, run_backend
from opdsl.host.writer import Output, write_outputs

__all__ = [
    "Emission",
    "Output",
    "Plugin",
    "backend_names",
    "check_sources",
    "find_sources",
    "load",
    "load_plugin",
    "replace_files",
    "run_backend",
    "select_ops",
    "write_outputs",
]
