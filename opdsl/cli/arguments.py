"""Arguments that several commands share."""

import argparse
import os
from collections.abc import Iterable
from pathlib import Path

from opdsl.cli.commands import UsageError
from opdsl.diagnostics import Reporter
from opdsl.host import find_sources, load
from opdsl.host.atomic import real_path
from opdsl.host.config import CONFIG, Config, user_path
from opdsl.model import Model


def add_strict(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--strict", action="store_true", help="make every warning an error")


def add_format(parser: argparse.ArgumentParser) -> None:
    add_strict(parser)
    parser.add_argument(
        "--format",
        dest="diagnostics_format",
        choices=("full", "concise", "json"),
        default="full",
        help="how to print diagnostics; json goes to standard output (default: full)",
    )


def add_paths(parser: argparse.ArgumentParser, kind: type = Path) -> None:
    parser.add_argument(
        "paths",
        nargs="*",
        type=kind,
        metavar="PATH",
        help=f"a file or a folder (default: the inputs of {CONFIG}, or else the current folder)",
    )


def add_config(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--config", type=user_path, metavar="FILE", help=f"read FILE in place of {CONFIG}")


def add_against(parser: "argparse._ActionsContainer") -> None:
    parser.add_argument(
        "--against",
        metavar="MODULE:FUNCTION",
        help="a PyTorch, NumPy or Triton function; or FILE.py:FUNCTION",
    )
    parser.add_argument(
        "--tensors",
        choices=("numpy", "cpu", "cuda"),
        help="what it gets: arrays, or PyTorch tensors on that device (default: the first that it takes)",
    )


def add_imported_file(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "-o", "--output", required=True, type=user_path, metavar="OUT.opdsl", help="the file to write"
    )
    add_force(parser)


def add_force(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--force", action="store_true", help="write even where that loses a person's work")


def require_apart(output: Path, inputs: Iterable[Path]) -> None:
    if real_path(output) in map(real_path, inputs):
        raise UsageError(f"{output} is both an input and the output")


def find_config(paths: list[Path], named: Path | None = None) -> Config:
    """The file that was named, or else the current folder's if there are no paths, or else the defaults."""
    if named is None and (paths or not os.path.lexists(CONFIG)):
        return Config()
    from opdsl.host.config_file import read_config  # Only such a run pays for importing YAML.

    return read_config(named or CONFIG)


def input_files(paths: list[Path], config: Config | None = None) -> list[Path]:
    """The files that `add_paths` stands for."""
    config = config or find_config(paths)
    return find_sources(paths or config.inputs or [config.folder])


def load_model(paths: list[Path], reporter: Reporter, config: Config | None = None) -> Model:
    """Loads the model that a command's paths stand for. Its warnings go to the reporter."""
    model = load(*input_files(paths, config))
    reporter.add(*model.warnings)
    return model
