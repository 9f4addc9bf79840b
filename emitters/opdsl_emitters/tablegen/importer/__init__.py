"""Paddle's kernel registry, dumped as JSON, as declarations."""

from opdsl_emitters.tablegen.importer.declarations import declare, spell_ops
from opdsl_emitters.tablegen.importer.registry import read_registry

__all__ = ["declare", "read_registry", "spell_ops"]
