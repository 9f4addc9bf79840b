"""Paddle's YAML op files, as declarations."""

from opdsl_emitters.paddle.importer.entries import Entry, read_entries
from opdsl_emitters.paddle.importer.merging import read_files
from opdsl_emitters.paddle.importer.text import spell_entries

__all__ = ["Entry", "read_entries", "read_files", "spell_entries"]
