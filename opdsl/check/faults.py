"""How checking goes on after a fault, and the messages that several checks share."""

import contextlib
from collections.abc import Iterable, Iterator

from attrs import define

from opdsl import limits
from opdsl.diagnostics import Reporter, SourceError, Span, fault
from opdsl.syntax import tree


class AlreadyReportedError(Exception):
    """Abandons a check whose cause has its own message."""


class StopCheckingError(Exception):
    """Ends the run: a limit is reached, and the reporter has the cause."""


@define
class Outcome:
    """How a block under `reporting` ended."""

    failed: bool = False
    span: Span | None = None
    """Where, if the block reported the fault itself."""


@contextlib.contextmanager
def reporting(reporter: Reporter) -> Iterator[Outcome]:
    """Records a fault of the block and goes on after it, unless a limit says to stop."""
    outcome = Outcome()
    try:
        yield outcome
    except AlreadyReportedError:
        outcome.failed = True
    except SourceError as error:
        outcome.failed, outcome.span = True, error.diagnostics[-1].span
        reporter.add(*error.diagnostics)
        if error.diagnostics[-1].code == "limit":
            raise StopCheckingError from None
    if reporter.error_count >= limits.ERRORS:
        raise StopCheckingError


def defined_twice(name: tree.Name, first: Span) -> SourceError:
    hint = f"the first is at {first}"
    if first.source is not name.span.source:
        hint += "; if the two files do not belong together, pass one at a time"
    return fault(name.span, "duplicate-name", f"`{name.text}` is defined twice", hint)


def require_distinct(names: Iterable[tree.Name]) -> None:
    seen: dict[str, Span] = {}
    for name in names:
        if name.text in seen:
            raise defined_twice(name, seen[name.text])
        seen[name.text] = name.span


def require_at_most(limit: int, count: int, what: str, op: Span) -> None:
    if count > limit:
        raise fault(op, "limit", f"`{op.text}` has more than {limit} {what}")


def wrong_arity(function: tree.Name, expected: int, given: int, hint: str | None = None) -> SourceError:
    plural = "" if expected == 1 else "s"
    message = f"`{function.text}` takes {expected} argument{plural}, and gets {given}"
    return fault(function.span, "wrong-arguments", message, hint)


def declarations_only(span: Span, what: str) -> SourceError:
    return fault(span, "declaration-only", f"{what} is only for ops without a body")


def not_a_value(constant: tree.Expr) -> SourceError:
    message = "strings, lists and records are only for defaults and annotations"
    return fault(constant.span, "not-a-value", message)
