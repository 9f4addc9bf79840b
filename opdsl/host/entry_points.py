"""Finding what the installed packages offer, and importing only what is asked for."""

import contextlib
import sys
import traceback
from collections.abc import Iterator
from importlib import metadata
from typing import Any, TypeVar

from attrs import frozen

from opdsl.diagnostics import Diagnostic, Severity, SourceError, Span, did_you_mean, fault

T = TypeVar("T")


@frozen
class Offer:
    """What an entry point names, before anything is known of it."""

    value: Any
    package: str
    warnings: tuple[Diagnostic, ...]


@frozen
class EntryPoints:
    """One group of entry points."""

    group: str
    noun: str
    """What messages call a member."""

    def names(self) -> list[str]:
        return sorted(metadata.entry_points(group=self.group).names)

    def title(self, name: str, package: str) -> str:
        return f"the {name} {self.noun} (package {package})"

    def offer(self, name: str, named_at: Span | None = None) -> Offer:
        """Raises `SourceError`, with one diagnostic, if it is missing, ambiguous or fails to import."""
        entries = metadata.entry_points(group=self.group, name=name)
        offers = {entry.dist.name if entry.dist else entry.module: entry for entry in entries}
        if not offers:
            names = self.names()
            hint = did_you_mean(name, names) or f"installed: {', '.join(names)}"
            raise fault(named_at, "unknown-backend", f"no {self.noun} named `{name}` is installed", hint)

        # A built-in keeps its name, so that installing a plugin never breaks a build.
        package = "opdsl" if "opdsl" in offers else min(offers)
        warnings = []
        if rivals := sorted(offers.keys() - {package}):
            message = f"{self.title(name, ', '.join(rivals))} takes a name that the package {package} uses"
            hint = "rename its entry point, or uninstall it"
            if package != "opdsl":
                raise fault(named_at, "duplicate-backend", message, hint)
            warnings.append(Diagnostic(Severity.WARNING, "duplicate-backend", message, named_at, hint))

        with blaming(f"{self.title(name, package)} failed to import", named_at):
            return Offer(offers[package].load(), package, tuple(warnings))

    def load(self, name: str, kind: type[T]) -> T:
        offer = self.offer(name)
        if not isinstance(offer.value, kind):
            raise fault(
                None, "plugin-failed", f"{self.title(name, offer.package)} {misnamed(offer.value, kind)}"
            )
        return offer.value


def misnamed(value: object, kind: type) -> str:
    return f"has an entry point that names a {type(value).__name__}, not an opdsl.api.{kind.__name__}"


@contextlib.contextmanager
def blaming(what: str, span: Span | None = None) -> Iterator[None]:
    """Turns whatever a plugin's code raises into one error that starts with `what`."""
    try:
        yield
    except SourceError:
        raise
    except (Exception, SystemExit) as error:
        message = f"{what}: {type(error).__name__}: {error}"
        raise fault(span, "plugin-failed", message, _culprit(error)) from error


def _culprit(error: BaseException) -> str | None:
    """The innermost line that is neither Python's nor ours."""
    innocent = {*sys.stdlib_module_names, "opdsl"}
    for frame, line in reversed(list(traceback.walk_tb(error.__traceback__))):
        if str(frame.f_globals.get("__name__")).partition(".")[0] not in innocent:
            return f"raised at {frame.f_code.co_filename}:{line}"
    return None
