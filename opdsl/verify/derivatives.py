"""`opdsl verify --grad`: prints a row for each op's derivative, against finite differences."""

from collections.abc import Mapping, Sequence

from opdsl.diagnostics import SourceError
from opdsl.grad import derivative
from opdsl.grad.overrides import overriding
from opdsl.grad.passes import Backward
from opdsl.grad.signature import Names, reason_of
from opdsl.grad.training import narrowed, written_training
from opdsl.model import Op
from opdsl.verify.differences import Findings, check_derivative
from opdsl.verify.table import Result, Table

_HEADINGS = ["op", "cases", "slopes", "unjudged"]


def backward_of(op: Op, ops: Mapping[str, Op]) -> tuple[Op, Op, Backward]:
    """The op with floats wherever it takes them, and the backward op that it names or else derives."""
    floating = narrowed(
        op, tuple(any(dtype.is_float for dtype in each.dtypes) for each in op.type_parameters)
    )
    if written := overriding(op, ops):
        return floating, ops[written.passes.backward.op], written.passes.backward
    derived = derivative(floating, Names(ops).numbered(f"{op.name}_backward"), op.span)
    inputs = [result.like for result in derived.results if result.like]
    return floating, derived, written_training(floating, derived, inputs).passes.backward


def check_derivatives(
    chosen: Sequence[Op], ops: Mapping[str, Op], *, are_named: bool
) -> tuple[list[Result], tuple[Op, ...]]:
    """Also gives the backward ops. An op that has none counts against the run only if it was named."""
    print("derivatives, against finite differences in f64")
    table, results, backward_ops = Table(_HEADINGS, (op.name for op in chosen)), [], {}
    for op in chosen:
        try:
            floating, backward_op, backward = backward_of(op, ops)
        except SourceError as error:
            results += [table.row([op.name], Result.NOT_CHECKED, reason_of(error))] * are_named
            continue
        backward_ops[backward_op.name] = backward_op
        findings = check_derivative(floating, next(floating.instances()), backward_op, backward)
        results.append(
            table.row([op.name, findings.cases, findings.agreeing, findings.unjudged], *_verdict(findings))
        )
    return results, tuple(backward_ops.values())


def _verdict(findings: Findings) -> tuple[Result, str]:
    if findings.failure:
        return Result.FAILED, findings.failure
    return (Result.PASSED, "") if findings.agreeing else (Result.NOT_CHECKED, "no case is finite and smooth")
