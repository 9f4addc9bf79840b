"""Checks the types of a body in every instance of its op."""

from collections.abc import Iterable

from attrs import evolve

from opdsl import limits
from opdsl.check.faults import reporting, require_at_most
from opdsl.diagnostics import Reporter, Span
from opdsl.model import Body, DType, Element, Floating, Instance, Op, Promoted, infer_types
from opdsl.model import body as nodes

UNTYPED = nodes.Present("")
"""Stands in for a value whose type is of no interest: it has no operands, and no rule can fail on it."""


def count_terms(element: Element) -> int:
    """Without recursion, since the caller may be deep in an expression."""
    terms = [element]
    for term in terms:
        match term:
            case Promoted(left, right):
                terms += [left, right]
            case Floating(operand):
                terms.append(operand)
    return len(terms)


def require_affordable(op: Op, instances: int, terms: int) -> None:
    require_at_most(limits.TYPINGS, instances * terms, "terms, over all its dtype combinations", op.span)


def require_resolvable(op: Op, elements: Iterable[Element]) -> None:
    """Refuses an op for which working out these dtypes in every instance would take too long."""
    if terms := sum(count_terms(element) for element in elements if not isinstance(element, DType)):
        require_affordable(op, sum(1 for _ in op.instances()), terms)


def distinct_instances(op: Op) -> list[Instance]:
    """The first of each group of instances in which all values have the same compute types and constants."""
    body = op.body
    assert body is not None
    # A limit depends on the very dtype, and so does whether a constant fits the tensor that it is written to.
    exact = {value.node.element for value in body.values if isinstance(value.node, nodes.Limit)}
    exact |= {op.parameter(w.tensor).element for w in body.writes if _may_be_constant(body, w.value)}
    elements = {parameter.element for parameter in op.parameters + op.results + body.locals}
    elements |= exact | nodes.conversions(body)
    generic = [element for element in elements if not isinstance(element, DType)]
    require_resolvable(op, generic)
    groups: dict[tuple[DType | None, ...], Instance] = {}
    for instance in op.instances():
        groups.setdefault(tuple(_dtype(each, instance, each in exact) for each in generic), instance)
    require_affordable(op, len(groups), len(body.values))
    return list(groups.values())


def check_types(op: Op, reporter: Reporter) -> None:
    """Reports each fault once, for the first instance that has it."""
    body = op.body
    assert body is not None
    for instance in distinct_instances(op):
        while True:
            with reporting(reporter) as outcome:
                infer_types(evolve(op, body=body), instance)
            if not outcome.failed:
                break
            body = _without(body, outcome.span)


def _may_be_constant(body: Body, value: nodes.ValueId) -> bool:
    """Whether it is made of literals and limits, but for the conditions that choose among them."""
    pending, seen = [value], set()
    while pending:
        seen.add(place := pending.pop())
        match body.values[place].node:
            case nodes.Apply(function, operands):
                pending += set(operands[function == "where" :]) - seen
            case nodes.Immediate() | nodes.Limit():
                pass
            case _:
                return False
    return True


def _dtype(element: Element, instance: Instance, exact: bool) -> DType | None:
    try:
        dtype = instance.resolve(element)
        return dtype if exact else dtype.compute
    except TypeError:
        return None


def _without(body: Body, faulty: Span | None) -> Body:
    """The body less the values and writes at that place, and all that depends on them."""
    values = list(body.values)
    for place, value in enumerate(values):
        if value.span == faulty or any(
            values[each].node is UNTYPED for each in nodes.operands_of(value.node)
        ):
            values[place] = evolve(value, node=UNTYPED)
    writes = [
        w
        for w in body.writes
        if w.span != faulty and all(values[each].node is not UNTYPED for each in w.operands)
    ]
    return evolve(body, values=tuple(values), writes=tuple(writes))
