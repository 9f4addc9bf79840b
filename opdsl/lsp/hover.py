"""What to show for the text under the pointer."""

import contextlib

from attrs import evolve

from opdsl.check import check_ops
from opdsl.check.body import BodyChecker
from opdsl.check.faults import AlreadyReportedError, StopCheckingError
from opdsl.check.instances import UNTYPED, distinct_instances
from opdsl.check.modules import Module
from opdsl.check.signature import check_signature
from opdsl.check.values import Computed, Meaning, Number, TensorView
from opdsl.diagnostics import SourceError, Span
from opdsl.lsp.annotations import annotation_keys, backend_summary
from opdsl.lsp.recovery import Silence
from opdsl.lsp.symbols import Role, Symbol, item_at, symbol_at, token_at
from opdsl.model import Body, DType, Op, infer_types, spell_signature
from opdsl.model import body as nodes
from opdsl.model.dtypes import COMPUTE_ORDER
from opdsl.syntax import tree

_FAULTS = (SourceError, AlreadyReportedError, StopCheckingError)


def hover(module: Module, offset: int) -> tuple[Span, str] | None:
    """The text that it is about, and Markdown."""
    token = token_at(module.file.source, offset)
    if token is None or token.type == "COMMENT":
        return None
    span: Span = token.value
    item, symbol = item_at(module, offset), symbol_at(module, offset)
    parts = [_code(_definition(symbol, item, module)), symbol.doc] if symbol else []
    if isinstance(item, tree.Op | tree.DerivedOp):
        parts.append(_annotation_help(item, span))
    if isinstance(item, tree.Op):
        with contextlib.suppress(*_FAULTS):
            if value := _value_at(item, module, span, symbol):
                span = value[0]
                is_local = symbol is not None and symbol.role is not Role.HELPER
                parts = [value[1], *parts[is_local:]]
    text = "\n\n".join(filter(None, parts))
    return (span, text) if text else None


def _code(text: str) -> str:
    return f"```opdsl\n{text}\n```"


def _definition(symbol: Symbol, item: tree.Item | None, module: Module) -> str:
    name = symbol.name.text
    with contextlib.suppress(*_FAULTS):
        if symbol.role is Role.SET:
            return f"type {name} = {' | '.join(module.dtypes((symbol.name,)))}"
        if isinstance(item, tree.Op) and symbol.role is Role.TYPE_PARAMETER:
            variable = next(each for each in item.type_parameters if each.name.text == name)
            default = f" = {variable.default.text}" if variable.default else ""
            return f"{name}: {' | '.join(module.dtypes(variable.members))}{default}"
        if isinstance(item, tree.Op) and symbol.role is Role.OP:
            return spell_signature(check_signature(item, module, Silence()))
        if isinstance(item, tree.DerivedOp) and symbol.role is Role.OP:
            for op in check_ops(module, {}, Silence()):
                if op.name == name:
                    return spell_signature(op)
    if symbol.role is Role.OP:
        return f"op {name}"
    return f"axis {symbol.whole.text}" if symbol.role is Role.AXIS else symbol.whole.text.strip()


def _annotation_help(op: tree.Op | tree.DerivedOp, at: Span) -> str:
    for annotation in op.annotations:
        backend = annotation.backend.text
        if annotation.backend.span.start == at.start:
            return backend_summary(backend)
        if any(entry.key.span.start == at.start for entry in annotation.entries):
            return next((key.help for key in annotation_keys(backend) if key.name == at.text), "")
    return ""


def _value_at(node: tree.Op, module: Module, at: Span, symbol: Symbol | None) -> tuple[Span, str] | None:
    """The dtype and axes of the innermost expression around a token."""
    if node.body is None or at.start < node.body.span.start:
        return None
    checker = BodyChecker(check_signature(node, module, Silence()), module, Silence())
    for statement in node.body.statements:
        checker.statement(statement)
    around = [(span, meaning) for span, meaning in checker.scope.seen if span.start <= at.start < span.end]
    if not around:
        return None
    span, meaning = min(around, key=lambda pair: pair[0].end - pair[0].start)
    if symbol and symbol.role is Role.AXIS:
        return None
    label = f"{span.text}: " if span.text.isidentifier() else ""
    if (described := _describe(meaning, checker, label)) is None:
        return None
    return span, described


def _describe(meaning: Meaning, checker: BodyChecker, label: str) -> str | None:
    op = checker.op
    if isinstance(meaning, Number):
        return (
            f"{_code(f'{label}{meaning.value}')}\n\nA literal: it takes the type of the value that it meets."
        )
    if isinstance(meaning, TensorView):
        tensor = meaning.tensor
        axes = meaning.free_axes + [
            axis for _, index in meaning.gathered for axis in checker.values.axes(index)
        ]
        declared = f"{label}{tensor.element}[{', '.join(dict.fromkeys(axes))}]{'?' * tensor.optional}"
        widened = {instance.resolve(tensor.element).compute for instance in op.instances()}
        return f"{_code(declared)}\n\nRead as {_either(widened)}."
    if isinstance(meaning, Computed):
        dtypes = _either(_compute_types(checker.values.finish(), meaning.id))
        return _code(f"{label}{dtypes}[{', '.join(checker.values.axes(meaning.id))}]")
    return None


def _either(dtypes: set[DType]) -> str:
    names = [dtype for dtype in COMPUTE_ORDER if dtype in dtypes]
    return names[0] if len(names) == 1 else f"({' | '.join(names) or 'unknown'})"


def _compute_types(op: Op, value: nodes.ValueId) -> set[DType]:
    """Its type in each instance where it has one, whatever faults the rest of the body has."""
    body, needed = op.body, {value}
    assert body is not None
    for place in range(value, -1, -1):
        if place in needed:
            needed.update(nodes.operands_of(body.values[place].node))
    values = [
        each if place in needed else evolve(each, node=UNTYPED) for place, each in enumerate(body.values)
    ]
    alone = evolve(op, body=Body(tuple(values), (), locals=body.locals))
    found = set()
    for instance in distinct_instances(alone):
        with contextlib.suppress(SourceError):
            found.add(infer_types(alone, instance)[value].result)
    return found
