"""Importing YAML text as the command does, and comparing entries."""

import re

import yaml

from opdsl.diagnostics import Reporter
from opdsl_emitters.paddle.importer import read_files, spell_entries


def imported(*paths):
    return spell_entries(read_files(paths, Reporter()), "imported.opdsl")


def entries(text):
    """As PyYAML reads them, without the spacing outside quotes."""

    def without_spacing(value):
        if isinstance(value, dict):
            return {key: without_spacing(entry) for key, entry in value.items()}
        if isinstance(value, list):
            return list(map(without_spacing, value))
        return re.findall(r'"(?:[^"\\]|\\.)*"|[\w.]+|\S', value) if isinstance(value, str) else repr(value)

    return without_spacing(yaml.load(text, yaml.CSafeLoader))
