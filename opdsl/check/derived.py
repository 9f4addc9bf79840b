"""Checks `op name = grad(…)`."""

from collections.abc import Mapping

from attrs import evolve

from opdsl import limits
from opdsl.check import constants
from opdsl.check.axes import require_solvable
from opdsl.check.faults import AlreadyReportedError, reporting, require_at_most, require_distinct
from opdsl.check.instances import check_types
from opdsl.check.modules import Module
from opdsl.diagnostics import Reporter, SourceError, Span, did_you_mean, fault
from opdsl.model import Op
from opdsl.syntax import tree

Items = Mapping[str, tree.Op | tree.DerivedOp]


def add_derived_ops(items: Items, checked: dict[str, Op], module: Module, reporter: Reporter) -> None:
    """`checked` holds the file's other ops. Each derived op is checked after the one that it names."""
    seen: set[str] = set()
    for item in items.values():
        chain: list[tree.DerivedOp] = []
        link: tree.Op | tree.DerivedOp | None = item
        while isinstance(link, tree.DerivedOp) and link.name.text not in seen:
            seen.add(link.name.text)
            chain.append(link)
            link = items.get(link.call.arguments[0].span.text)
        if any(link is each for each in chain):
            name = chain[-1].name
            reporter.error(name.span, "recursion", f"`{name.text}` is defined by its own derivative")
            continue
        for node in reversed(chain):
            with reporting(reporter):
                checked[node.name.text] = _check(node, items, checked, module, reporter)


def _check(
    node: tree.DerivedOp, items: Items, checked: Mapping[str, Op], module: Module, reporter: Reporter
) -> Op:
    if (function := node.call.function).text != "grad":
        message = f"only `grad` makes an op from another, and this is `{function.text}`"
        raise fault(function.span, "unknown-function", message, "write `grad(op)`, or `grad(op, input)`")
    source, *inputs = (each for each in node.call.arguments if isinstance(each, tree.Name))
    if source.text not in checked:
        if source.text in items or module.file.unfinished:
            raise AlreadyReportedError
        message = f"this file has no op named `{source.text}`"
        raise fault(source.span, "unknown-op", message, did_you_mean(source.text, items))
    require_distinct(inputs)
    require_distinct(annotation.backend for annotation in node.annotations)
    annotations = tuple(map(constants.annotation, node.annotations))
    named = {each.text: each.span for each in inputs}
    op = checked_derivative(checked[source.text], node.name.text, node.name.span, named, reporter)
    return evolve(op, doc=module.file.doc(node) or op.doc, annotations=annotations)


def checked_derivative(
    source: Op, name: str, span: Span, inputs: Mapping[str, Span], reporter: Reporter
) -> Op:
    """The derivative, held to the rules and the limits of every op."""
    from opdsl import grad  # Most files need none.

    op = grad.derivative(source, name, span, inputs)
    assert op.body is not None
    require_at_most(limits.PARAMETERS, len(op.parameters + op.results), "parameters and results", span)
    require_at_most(limits.EXPANSION, len(op.body.values), "terms", span)
    require_at_most(limits.WRITES, len(op.body.writes), "writes", span)
    try:
        require_solvable(op)
    except SourceError as error:
        cause = error.diagnostics[-1]
        reason = f"without the results that hold no floats, {cause.message}"
        raise grad.no_derivative(source, span, reason, cause.hint) from None
    check_types(op, reporter)
    return op
