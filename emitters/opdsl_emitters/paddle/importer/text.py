"""Entries as a formatted `.opdsl` file."""

from collections.abc import Iterable

from opdsl.api import Source, spell_constant, spell_signature
from opdsl.importing import format_source
from opdsl_emitters.paddle.importer.entries import Entry


def spell_entries(entries: Iterable[Entry], path: str) -> str:
    """`path` is what messages call the result."""
    return format_source(Source(path, "\n".join(map(_item, entries))))


def _item(entry: Entry) -> str:
    op = entry.op
    lines = [f"# {comment}" for comment in entry.comments]
    lines += [""] * bool(lines)
    lines += [f"## {line}" for line in op.doc.split("\n") if op.doc]
    if keys := [f"{key} = {spell_constant(value)}" for key, value in op.annotation("paddle").items()]:
        lines.append(f"@paddle({', '.join(keys)})")
    return "\n".join([*lines, spell_signature(op), ""])
