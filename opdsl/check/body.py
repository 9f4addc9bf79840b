"""Checks the statements of a body."""

import functools

from attrs import evolve

from opdsl import limits
from opdsl.check.builtins import DECLARERS, Argument, require_arity, require_leading
from opdsl.check.coverage import Coverage, show_slice
from opdsl.check.expressions import Evaluator, Scope
from opdsl.check.extents import extent_of
from opdsl.check.faults import (
    AlreadyReportedError,
    defined_twice,
    reporting,
    require_at_most,
)
from opdsl.check.instances import check_types
from opdsl.check.modules import Module
from opdsl.check.values import Axes, Computed, Meaning, TensorView, Values, show_axes
from opdsl.diagnostics import Reporter, SourceError, Span, did_you_mean, fault
from opdsl.model import Op, Parameter
from opdsl.model import body as nodes
from opdsl.syntax import tree


def _read_after_write(writes: list[nodes.Store], name: Span) -> SourceError:
    hint = "name its old or its new value with `let` before the write, and read that"
    if any(write.tensor == name.text and write.scattered for write in writes):
        hint = "name its old value with `let` first; for the new one, scatter into a copy made with `zeros`"
    return fault(name, "read-after-write", f"`{name.text}` is read after it is written", hint)


class BodyChecker:
    """Checks one op's body, and goes on after a statement that has a fault."""

    def __init__(self, op: Op, module: Module, reporter: Reporter) -> None:
        self.op = op
        self.reporter = reporter
        self.values = Values(op)
        self.coverage = Coverage(op)
        self.evaluator = Evaluator(self.values, self.coverage)
        self.writable = {tensor.name: tensor for tensor in op.written}
        self.lets: list[tree.Let] = []
        self.defined = {item.name: item.span for item in op.parameters + op.results}
        self.defined |= {variable.name: variable.span for variable in op.type_parameters}
        self.defined |= {axis.name: axis.span for axis in op.axes}
        self.scope = Scope.of(op, module)

    def check(self, node: tree.Body) -> Op:
        """The op with its body. Raises if that has a fault."""
        errors = self.reporter.error_count
        sound = [self.statement(statement) for statement in node.statements]
        self.check_unused()
        self.coverage.report_gaps(self.reporter)
        # What did check may still have a type error, which is worth reporting in the same run.
        check_types(op := self.values.finish(), self.reporter)
        if not all(sound) or self.reporter.error_count > errors:
            raise AlreadyReportedError
        return op

    def statement(self, statement: tree.Let | tree.Write) -> bool:
        """Whether it is free of faults."""
        refuse = functools.partial(_read_after_write, self.values.writes)
        self.scope.barred = dict.fromkeys(self.coverage.written & self.values.inputs, refuse)
        with reporting(self.reporter) as outcome:
            if isinstance(statement, tree.Let):
                self.let(statement)
            else:
                self.write(statement)
        if outcome.failed and isinstance(statement, tree.Let):
            self.scope.names.setdefault(statement.name.text, None)
            self.coverage.doubtful.add(statement.name.text)
        elif outcome.failed and isinstance(statement, tree.Write):
            known = statement.target.text in self.writable
            self.coverage.doubtful.update([statement.target.text] if known else self.writable)
        return not outcome.failed

    def let(self, statement: tree.Let) -> None:
        name = statement.name
        if name.text in self.defined:
            if name.text in self.writable:
                message = f"`{name.text}` is written without `let`"
                raise fault(name.span, "duplicate-name", message, f"write `{name.text} = …`")
            raise defined_twice(name, self.defined[name.text])
        self.defined[name.text] = name.span
        meaning = self.declared(statement) or self.evaluator.evaluate(statement.value, self.scope)
        if isinstance(meaning, Computed):
            self.values.name(meaning.id, name.text)
        elif isinstance(meaning, TensorView) and (meaning.fixed or meaning.gathered):
            meaning = evolve(meaning, name=meaning.name or name.text)
        self.scope.names[name.text] = meaning
        self.scope.seen.append((name.span, meaning))
        self.lets.append(statement)

    def declared(self, statement: tree.Let) -> Meaning | None:
        """The local axis or target that it declares, if any."""
        name, call = statement.name, statement.value
        if not isinstance(call, tree.Call) or (function := call.function.text) not in DECLARERS:
            return None
        if self.scope.module.defines(function):
            return None
        require_arity(call)
        first, *others = (
            Argument(self.evaluator.evaluate(each, self.scope), each.span) for each in call.arguments
        )
        if function == "axis":
            require_at_most(limits.AXES, len(self.values.op.axes) + 1, "axes", self.op.span)
            self.values.local_axis(name.text, extent_of(self.values, first.meaning, first.span), name.span)
            return Axes((name.text,))
        element = first.element(function)
        require_leading(self.values, others[0])
        self.writable[name.text] = target = self.values.zeros(name.text, element, others[0].axes(), name.span)
        self.coverage.slices[name.text] = []
        return TensorView(target, name.span)

    def check_unused(self) -> None:
        """Some faults show only where a value is used, so each `let` that is not gets a use of its own."""
        for statement in self.lets:
            meaning = self.scope.names[statement.name.text]
            if statement.name.text not in self.scope.used:
                with reporting(self.reporter):
                    if isinstance(meaning, TensorView):
                        self.values.read(meaning)
                    elif isinstance(meaning, Computed):
                        self.require_present(meaning.id)

    def require_present(self, value: nodes.ValueId, target: str | None = None) -> None:
        for name, span in self.values.bare[value].items():
            if name != target:
                raise fault(span, "bare-optional", f"`{name}` may be absent", f"write `({name} ?? 0)`")

    def write(self, statement: tree.Write) -> None:
        target = self.target(statement.target)
        self.scope.barred.pop(target.name, None)
        self.scope.seen.append((statement.target.span, TensorView(target, statement.target.span)))
        require_at_most(limits.WRITES, len(self.values.writes) + 1, "writes", self.op.span)
        fixed, scattered = self.subscripts(target, statement)
        if not (scattered or statement.adds):
            self.coverage.require_unwritten(target.name, dict(fixed), statement.target.span)
        value = self.values.use(self.evaluator.evaluate(statement.value, self.scope), statement.value.span)
        write = nodes.Store(target.name, fixed, value, statement.span, scattered, statement.adds)
        for operand in write.operands:
            self.require_present(operand, target.like or target.name)
        self.require_room(target, write, statement.value.span)
        self.coverage.note_write(write)
        self.values.store(target.name, value, fixed, scattered, adds=write.adds, span=write.span)

    def subscripts(self, target: Parameter, statement: tree.Write) -> tuple[nodes.Fixed, nodes.Positions]:
        """A constant on an axis whose extent is not one may be out of range, and so makes a scatter."""
        keys = self.evaluator.keys(statement.subscripts, self.scope)
        constant, scattered = self.evaluator.positions(
            keys, statement.subscripts, target.shape.axes, self.scope
        )
        fixed = tuple(pair for pair in constant if self.values.op.constant_extent(pair[0]))
        for axis, position in constant:
            if (axis, position) not in fixed:
                scattered += ((axis, self.values.add(nodes.Immediate(position), statement.span)),)
        return fixed, scattered

    def require_room(self, target: Parameter, write: nodes.Store, span: Span) -> None:
        room = write.axes(target, self.values.values)
        if extra := [axis for axis in self.values.axes(write.value) if axis not in room]:
            axes, lacking = show_axes(extra), f"{show_slice(target.name, dict(write.fixed))} lacks"
            if write.scattered:
                lacking = f"neither the positions nor the rest of `{target.name}` has"
            raise fault(
                span,
                "extra-axis",
                f"this value has `{axes}`, which {lacking}",
                f"reduce it: `sum(…, {axes})`",
            )

    def target(self, name: tree.Name) -> Parameter:
        if name.text in self.writable:
            return self.writable[name.text]
        message = f"`{name.text}` is neither a result nor a `mut` tensor"
        if any(tensor.name == name.text for tensor in self.op.inputs):
            raise fault(name.span, "not-writable", message, f"declare it `mut {name.text}`")
        if name.text in self.scope.names and self.scope.names[name.text] is None:
            raise AlreadyReportedError
        hint = did_you_mean(name.text, self.writable)
        if any(let.name.text == name.text for let in self.lets):
            hint = f"a value never changes; for a target, write `let {name.text} = zeros(f32, …)`"
        if name.text not in self.defined:
            self.scope.names[name.text] = None
            hint = hint or f"to name a value, write `let {name.text} = …`"
        raise fault(name.span, "not-writable", message, hint)
