"""The names that the manual shows. After a change that is meant, run with `--snapshot-update`."""

import argparse
import enum
import importlib
import inspect
import pkgutil
import re

import attrs
import pytest

from opdsl.cli.commands import COMMANDS, Group
from opdsl.codes import CODES
from opdsl.host import backend_names, load_plugin
from opdsl_grammar import RESERVED
from tests.support.toolchains import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
CODE = [code for page in PAGES for code in re.findall(r"(?s)```.*?```|`.*?`", page.read_text("utf-8"))]
SHOWN = set(re.findall(r"\w+", " ".join(CODE)))


def shown(names):
    return [name for name in names if name in SHOWN and not name.startswith("_")]


def spell_parameters(function):
    """Without types, whose spelling changes with Python's version, and defaults that show an address."""
    parameters = [
        each.replace(annotation=each.empty, default=... if " at 0x" in repr(each.default) else each.default)
        for each in inspect.signature(function).parameters.values()
    ]
    return str(inspect.Signature(parameters))


def public_lines(name, thing):
    if inspect.ismodule(thing):
        own = [key for key, each in vars(thing).items() if getattr(each, "__module__", "") == thing.__name__]
        for key in shown(sorted(getattr(thing, "__all__", own))):
            yield from public_lines(f"{name}.{key}", getattr(thing, key))
    elif inspect.isclass(thing):
        yield f"{name}: {spell_contents(thing)}".rstrip()
        for key, member in sorted(vars(thing).items()):
            # attrs turns a cached property into a slot.
            is_cached = (
                inspect.ismemberdescriptor(member)
                and attrs.has(thing)
                and key not in attrs.fields_dict(thing)
            )
            if shown([key]) and (inspect.isroutine(member) or isinstance(member, property) or is_cached):
                yield from public_lines(f"{name}.{key}", member)
    else:
        yield name + (spell_parameters(thing) if inspect.isfunction(thing) else "")


def spell_contents(kind):
    if issubclass(kind, enum.Enum):
        return " ".join(shown(kind.__members__))
    return " ".join(shown(attrs.fields_dict(kind))) if attrs.has(kind) else spell_parameters(kind.__init__)


@pytest.mark.parametrize(
    "module", ["opdsl", "opdsl.api", "opdsl.commands", "opdsl.importing", "opdsl.targets", "opdsl.testing"]
)
def test_names(module, snapshot):
    assert "\n".join(public_lines(module, importlib.import_module(module))) == snapshot


def command_lines(name, commands):
    for word in commands.words():
        if isinstance(command := commands[word], Group):
            yield from command_lines(f"{name} {word}", command)
            continue
        parser = argparse.ArgumentParser(add_help=False)
        importlib.import_module(command.module).configure(parser)
        yield f"{name} {word}"
        for action in parser._actions:
            spellings = " ".join(action.option_strings) or action.metavar or action.dest
            yield f"  {spellings} {'|'.join(map(str, action.choices or ()))}".rstrip()


def test_commands_and_flags(snapshot):
    assert "\n".join(command_lines("opdsl", COMMANDS)) == snapshot


def test_options_and_annotations(snapshot):
    lines = []
    for plugin in map(load_plugin, backend_names()):
        if plugin.package == "opdsl":
            lines.append(plugin.name)
            for mark, declared in (("--option ", plugin.emitter.options), ("@", plugin.emitter.annotation)):
                for each in declared:
                    lines.append(
                        f"  {mark}{each.name}: {'|'.join(each.choices) or each.kind} = {each.default!r}"
                    )
    assert "\n".join(lines) == snapshot


def test_reserved_words(snapshot):
    assert " ".join(sorted(RESERVED)) == snapshot


def test_error_codes(snapshot):
    assert "\n".join(sorted(code for group in CODES.values() for code in group)) == snapshot


def test_the_names_of_the_first_release_remain():
    """Each line is a name that its manual showed, and then the members or parameters that it showed."""
    for name, *parts in map(str.split, (ROOT / "tests/host/stored/names_0.1.0.txt").read_text().splitlines()):
        thing = pkgutil.resolve_name(name)
        declared = inspect.signature(thing).parameters if inspect.isfunction(thing) else ()
        assert [part for part in parts if part not in declared and not hasattr(thing, part)] == [], name
