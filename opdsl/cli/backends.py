"""`opdsl backends`."""

import argparse
from collections.abc import Iterator, Mapping

from attrs import evolve

from opdsl.api import Construct, Feature, Option, TargetSpec
from opdsl.diagnostics import Reporter, Severity, SourceError
from opdsl.host import Plugin, backend_names, load_plugin
from opdsl.runtime.finding import TARGETS, target_spec


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("names", nargs="*", metavar="NAME", help="describe only this back end")


def run(arguments: argparse.Namespace, reporter: Reporter) -> int:
    descriptions, targets = [], dict(_targets(reporter))
    for name in arguments.names or backend_names():
        try:
            plugin = load_plugin(name)
        except SourceError as error:
            # A broken plugin fails the command only when it is asked for.
            severity = Severity.ERROR if arguments.names else Severity.WARNING
            reporter.add(*(evolve(diagnostic, severity=severity) for diagnostic in error.diagnostics))
        else:
            reporter.add(*plugin.warnings)
            descriptions.append("\n".join(_describe(plugin, targets)) + "\n")
    print("\n".join(descriptions), end="")
    return 0


def _describe(plugin: Plugin, targets: Mapping[str, TargetSpec]) -> Iterator[str]:
    emitter = plugin.emitter
    origin = "" if plugin.package == "opdsl" else f" (from {plugin.package})"
    yield f"{plugin.name}: {emitter.summary}{origin}"
    for option in emitter.options:
        yield f"  --option {option.name}={spell_values(option)}"
        yield f"      {option.help}{spell_default(option)}"
    for name, spec in targets.items():
        if spec.backend == plugin.name:
            yield f"  --target {name}"
            yield f"      {spec.summary}"
    for key in emitter.annotation:
        yield f"  @{plugin.name}({key.name} = {spell_values(key)})"
        yield f"      {key.help}"
    lacking: list[str] = [feature for feature in Feature if feature not in emitter.features]
    if emitter.reads_bodies:
        lacking += [construct for construct in Construct if construct not in emitter.constructs]
    if lacking:
        yield f"  does not support: {'; '.join(lacking)}"


def _targets(reporter: Reporter) -> Iterator[tuple[str, TargetSpec]]:
    for name in TARGETS.names():
        try:
            yield name, target_spec(name)
        except SourceError as error:
            reporter.add(*(evolve(diagnostic, severity=Severity.WARNING) for diagnostic in error.diagnostics))


def spell_values(option: Option) -> str:
    return "|".join(map(str, option.choices)) or option.kind.upper()


def spell_default(option: Option) -> str:
    match option.default:
        case None | "" | ():
            return ""
        case bool(flag):
            return f" (default: {str(flag).lower()})"
        case tuple(items):
            return f" (default: {','.join(map(str, items))})"
    return f" (default: {option.default})"
