"""Syntax trees to the checked model."""

import contextlib
from collections.abc import Iterable
from pathlib import Path

from opdsl import limits
from opdsl.check.body import BodyChecker
from opdsl.check.derived import add_derived_ops
from opdsl.check.faults import StopCheckingError, defined_twice, reporting
from opdsl.check.helpers import check_helpers
from opdsl.check.modules import Files, Loader, Module
from opdsl.check.signature import check_signature
from opdsl.diagnostics import Diagnostic, Reporter, Span
from opdsl.model import Model, Op
from opdsl.syntax import tree


def check_files(paths: Iterable[Path], reporter: Reporter, files: Files | None = None) -> Model:
    """The ops that check; the reporter gets the faults of the rest."""
    found = Reporter()
    loader = Loader(found, files or Files())
    ops: list[Op] = []
    with contextlib.suppress(StopCheckingError):
        names: dict[str, Span] = {}
        for module in load_modules(paths, loader):
            ops += check_ops(module, names, found)
    reporter.add(*_in_reading_order(found.diagnostics))
    if found.error_count >= limits.ERRORS:
        reporter.note(None, "too-many-errors", f"stopped after {limits.ERRORS} errors; there may be more")
    for module in loader.modules.values():
        # These refer to their module, and the cycle would keep every syntax tree in memory.
        module.types.clear()
        module.functions.clear()
    return Model(tuple(ops), tuple(module.file.source.path for module in loader.modules.values()))


def load_modules(paths: Iterable[Path], loader: Loader) -> list[Module]:
    """The files that can be read, each once. Checks the sets and helpers of all, imports included."""
    given: dict[Module, None] = {}
    for path in paths:
        with reporting(loader.reporter):
            given[loader.load(path)] = None
    for module in loader.modules.values():
        for item, owner in module.types.values():
            if owner is module:
                with reporting(loader.reporter):
                    module.dtypes((item.name,))
        check_helpers(module, loader.reporter)
    return list(given)


def check_ops(module: Module, names: dict[str, Span], reporter: Reporter) -> list[Op]:
    """In the order of the file. `names` holds those of the files before it."""
    items: dict[str, tree.Op | tree.DerivedOp] = {}
    checked: dict[str, Op] = {}
    for item in module.file.items:
        if isinstance(item, tree.Op | tree.DerivedOp):
            with reporting(reporter):
                items.setdefault(item.name.text, item)
                if (first := names.setdefault(item.name.text, item.name.span)) is not item.name.span:
                    raise defined_twice(item.name, first)
                if isinstance(item, tree.Op):
                    checked[item.name.text] = _check_op(item, module, reporter)
    add_derived_ops(items, checked, module, reporter)
    return [checked[name] for name in items if name in checked]


def _check_op(node: tree.Op, module: Module, reporter: Reporter) -> Op:
    op = check_signature(node, module, reporter)
    return op if node.body is None else BodyChecker(op, module, reporter).check(node.body)


def _in_reading_order(diagnostics: Iterable[Diagnostic]) -> list[Diagnostic]:
    """File by file, and from top to bottom."""
    files: dict[str, int] = {}

    def place(diagnostic: Diagnostic) -> tuple[int, int]:
        span = diagnostic.span
        return (files.setdefault(span.source.path, len(files)), span.start) if span else (-1, 0)

    return sorted(diagnostics, key=place)
