"""Loading back ends, and checking what they declare."""

from attrs import frozen

from opdsl.api.emitter import API_VERSION, Emitter, Kind, Option
from opdsl.diagnostics import Diagnostic, Span, fault
from opdsl.host.entry_points import EntryPoints, misnamed

EMITTERS = EntryPoints("opdsl.emitters", "back end")


@frozen
class Plugin:
    """An installed back end, whose declaration has been checked."""

    name: str
    package: str
    emitter: Emitter
    warnings: tuple[Diagnostic, ...] = ()

    def __str__(self) -> str:
        return EMITTERS.title(self.name, self.package)


def backend_names() -> list[str]:
    return EMITTERS.names()


def load_plugin(name: str, named_at: Span | None = None) -> Plugin:
    """Raises `SourceError`, with one diagnostic, if the back end is missing or unfit."""
    offer = EMITTERS.offer(name, named_at)
    plugin = Plugin(name, offer.package, offer.value, offer.warnings)
    check_plugin(plugin, named_at)
    return plugin


def check_plugin(plugin: Plugin, named_at: Span | None = None) -> None:
    if problem := _declaration_problem(plugin.emitter):
        raise fault(named_at, "plugin-failed", f"{plugin} {problem}")


def _declaration_problem(emitter: object) -> str | None:
    if not isinstance(emitter, Emitter):
        return misnamed(emitter, Emitter)
    if emitter.api_version != API_VERSION:
        return f"is written for API version {emitter.api_version!r}, but this opdsl has version {API_VERSION}"
    if not isinstance(emitter.summary, str) or not isinstance(emitter.features, set | frozenset):
        return "must give its summary as a string and its features as a frozenset"
    for declared in (emitter.options, emitter.annotation):
        if not isinstance(declared, tuple | list) or not all(isinstance(each, Option) for each in declared):
            return "must give its options and its annotation as tuples of opdsl.api.Option"
        if len({option.name for option in declared}) < len(declared):
            return "declares one option or annotation key twice"
        if any(option.kind not in tuple(Kind) for option in declared):
            return "declares an option or annotation key whose kind is no opdsl.api.Kind"
    if any(option.kind == Kind.CONSTANT for option in emitter.options):
        return "declares an option of the kind CONSTANT, which only annotations may have"
    return None
