"""`opdsl check`."""

import argparse

from opdsl.cli.arguments import add_config, add_format, add_paths, find_config, load_model
from opdsl.diagnostics import Reporter, SourceError
from opdsl.host import select_ops
from opdsl.host.jobs import configured_job


def configure(parser: argparse.ArgumentParser) -> None:
    add_paths(parser)
    add_config(parser)
    add_format(parser)


def run(arguments: argparse.Namespace, reporter: Reporter) -> int:
    config = find_config(arguments.paths, arguments.config)
    model = load_model(arguments.paths, reporter, config)
    for name in config.backends:
        try:
            select_ops(model, configured_job(name, config).ops or ())
        except SourceError as error:
            reporter.add(*error.diagnostics)
    return 0
