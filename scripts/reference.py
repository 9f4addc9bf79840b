"""Renews the lists in the manual that are printed from the code.

python -m scripts.reference

A list stands between the comments `<!-- generated: NAME -->` and `<!-- end -->`.
"""

import argparse
import importlib
import inspect
import itertools
import os
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path

from opdsl.api import Construct
from opdsl.cli.backends import spell_default, spell_values
from opdsl.cli.commands import COMMANDS, Group
from opdsl.codes import CODES
from opdsl.host import backend_names, load_plugin

DOCS = Path(__file__).parents[1] / "docs"
PUBLIC_MODULES = [
    "opdsl.api",
    "opdsl.api.recipes",
    "opdsl.api.toolchains",
    "opdsl.targets",
    "opdsl.targets.arrays",
    "opdsl.targets.tensors",
    "opdsl.targets.traffic",
    "opdsl.commands",
    "opdsl.importing",
    "opdsl.testing",
]


def spans(names: Iterable[str]) -> str:
    return ", ".join(f"`{name}`" for name in names)


def escaped(text: str) -> str:
    return text.replace("*", r"\*")


def sections(items: dict[str, dict[str, str]], shared_heading: str) -> Iterator[str]:
    """A list of lines, by name, under each heading. A line that several have is said once, ahead of them."""
    uses = Counter(line for lines in items.values() for line in lines.values())
    yield f"\n{shared_heading}\n"
    yield from (f"- {line}" for line, count in uses.items() if count > 1)
    for heading, lines in items.items():
        shared = [name for name, line in lines.items() if uses[line] > 1]
        yield f"\n{heading}" + (f" It takes {spans(shared)}." if shared else "")
        if own := [f"- {line}" for line in lines.values() if uses[line] == 1]:
            yield from ["", *own]


def parsers(name: str, group: Group) -> Iterator[argparse.ArgumentParser]:
    for word in group.words():
        if isinstance(command := group[word], Group):
            yield from parsers(f"{name} {word}", command)
        else:
            parser = argparse.ArgumentParser(f"{name} {word}", description=command.summary, add_help=False)
            importlib.import_module(command.module).configure(parser)
            yield parser


def spell_flag(action: argparse.Action) -> str:
    # Plugins add targets, so those choices depend on what is installed.
    choices = "|".join(map(str, action.choices)) if action.choices and action.dest != "target" else None
    value = "" if action.nargs == 0 else f" {action.metavar or choices or action.dest.upper()}"
    *short, long = action.option_strings
    meaning = str(action.help) % vars(action)
    return "".join(f"`{each}`, " for each in short) + f"`{long}{value}`: {meaning}"


def commands() -> Iterator[str]:
    items = {}
    for parser in parsers("opdsl", COMMANDS):
        positional = [str(each.metavar) for each in parser._actions if not each.option_strings]
        heading = f"**`{' '.join([parser.prog, *positional])}`**: {parser.description}."
        flags = (each for each in parser._actions if each.option_strings)
        items[heading] = {each.option_strings[-1]: spell_flag(each) for each in flags}
    return sections(items, "Several commands share these flags:")


def backends() -> Iterator[str]:
    items = {}
    for plugin in map(load_plugin, backend_names()):
        if plugin.package == "opdsl":
            lines = items[f"**`{plugin.name}`**: {plugin.emitter.summary}."] = {}
            for option in plugin.emitter.options:
                meaning = escaped(option.help + spell_default(option))
                lines[option.name] = f"`{option.name}={spell_values(option)}`: {meaning}"
            for meaning, keys in itertools.groupby(plugin.emitter.annotation, lambda key: key.help):
                annotation = f"@{plugin.name}({', '.join(key.name for key in keys)})"
                lines[annotation] = f"`{annotation}`: {escaped(meaning)}"
    return sections(items, "Several back ends share these options:")


def codes() -> Iterator[str]:
    for title, group in CODES.items():
        yield f"\n## {title}\n"
        yield from (f"- `{code}`: {cause}" for code, cause in group.items())


def api() -> Iterator[str]:
    for module in map(importlib.import_module, PUBLIC_MODULES):
        yield f"\n## {module.__name__}\n"
        others = []
        for name in sorted(module.__all__, key=str.lower):
            thing = getattr(module, name)
            if (inspect.isclass(thing) or inspect.isfunction(thing)) and thing.__doc__:
                first_sentence = re.split(r"(?<=\.)\s", thing.__doc__)[0]
                source = os.path.relpath(inspect.getfile(inspect.unwrap(thing)), DOCS)
                yield f"- [`{name}`]({source}): {' '.join(first_sentence.split())}"
            else:
                others.append(name)
        if others:
            yield f"\nIt also has {spans(others)}."


def constructs() -> Iterator[str]:
    yield ""
    yield from (f"- {construct}" for construct in Construct)


LISTS = {each.__name__: each for each in (commands, backends, codes, api, constructs)}


def renewed(page: str) -> str:
    def fill(found: re.Match[str]) -> str:
        return "\n".join([f"<!-- generated: {found[1]} -->", *LISTS[found[1]](), "\n<!-- end -->"])

    return re.sub(r"(?s)<!-- generated: (\w+) -->.*?<!-- end -->", fill, page)


if __name__ == "__main__":
    for path in DOCS.glob("*.md"):
        path.write_text(renewed(path.read_text("utf-8")), "utf-8")
