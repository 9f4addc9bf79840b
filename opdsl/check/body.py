"""Checks the statements of a body."""

from attrs import evolve

from opdsl import limits
from opdsl.check.coverage import Coverage, show_slice
from opdsl.check.expressions import Evaluator, Scope
from opdsl.check.faults import (
    AlreadyReportedError,
    defined_twice,
    reporting,
    require_at_most,
    require_distinct,
)
from opdsl.check.instances import check_types
from opdsl.check.modules import Module
from opdsl.check.values import Axes, Computed, DTypeArgument, Number, TensorView, Values, show_axes
from opdsl.diagnostics import Reporter, did_you_mean, fault
from opdsl.model import Body, Op, Parameter, TypeVariable
from opdsl.model import body as nodes
from opdsl.syntax import tree


class BodyChecker:
    def __init__(self, op: Op, module: Module, reporter: Reporter) -> None:
        self.op = op
        self.reporter = reporter
        self.values = Values(op)
        self.coverage = Coverage(op)
        self.evaluator = Evaluator(self.values, self.coverage)
        self.writes: list[nodes.Store] = []
        self.writable = [tensor.name for tensor in op.written]
        self.lets: list[tree.Let] = []
        self.defined = {item.name: item.span for item in op.parameters + op.results}
        self.defined |= {variable.name: variable.span for variable in op.type_parameters}
        self.defined |= {axis.name: axis.span for axis in op.axes}
        self.scope = Scope(module, {axis.name: Axes((axis.name,)) for axis in op.axes})
        for variable in op.type_parameters:
            self.scope.names[variable.name] = DTypeArgument(TypeVariable(variable.name))
        for tensor in op.tensors:
            self.scope.names[tensor.name] = TensorView(tensor, tensor.span)
        for attribute in op.attributes:
            value = self.values.add(nodes.Attribute(attribute.name), attribute.span)
            self.scope.names[attribute.name] = Computed(value)

    def check(self, node: tree.Body) -> Op:
        """The op with its body. Raises if that has a fault."""
        errors = self.reporter.error_count
        sound = [self.statement(statement) for statement in node.statements]
        self.check_unused()
        self.coverage.report_gaps(self.reporter)
        # What did check may still have a type error, which is worth reporting in the same run.
        check_types(self.op, body := self.body(), self.reporter)
        if not all(sound) or self.reporter.error_count > errors:
            raise AlreadyReportedError
        return evolve(self.op, body=body)

    def body(self) -> Body:
        read_elsewhere = tuple(
            tensor.name for tensor in self.op.inputs if tensor.name in self.values.read_elsewhere
        )
        return Body(tuple(self.values.list), tuple(self.writes), read_elsewhere)

    def statement(self, statement: tree.Let | tree.Write) -> bool:
        """Whether it is free of faults."""
        self.scope.overwritten = {
            tensor.name for tensor in self.op.inputs if tensor.mutable and self.coverage.slices[tensor.name]
        }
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
        meaning = self.evaluator.evaluate(statement.value, self.scope)
        if isinstance(meaning, Computed):
            self.values.name(meaning.id, name.text)
        elif isinstance(meaning, TensorView) and (meaning.fixed or meaning.gathered):
            meaning = evolve(meaning, name=meaning.name or name.text)
        self.scope.names[name.text] = meaning
        self.scope.seen.append((name.span, meaning))
        self.lets.append(statement)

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
        self.scope.overwritten.discard(target.name)
        self.scope.seen.append((statement.target.span, TensorView(target, statement.target.span)))
        require_at_most(limits.WRITES, len(self.writes) + 1, "writes", self.op.span)
        fixed = self.slice_of(target, statement)
        self.coverage.require_unwritten(target.name, fixed, statement.target.span)
        value = self.values.use(self.evaluator.evaluate(statement.value, self.scope), statement.value.span)
        self.require_present(value, target.name)
        room = [axis for axis in target.shape.axes if axis not in fixed]
        if extra := [axis for axis in self.values.axes(value) if axis not in room]:
            axes = show_axes(extra)
            message = f"this value has `{axes}`, which {show_slice(target.name, fixed)} lacks"
            raise fault(statement.value.span, "extra-axis", message, f"reduce it: `sum(…, {axes})`")
        self.coverage.slices[target.name].append(fixed)
        self.values.store(target.name, value)
        self.writes.append(nodes.Store(target.name, tuple(fixed.items()), value, statement.span))

    def target(self, name: tree.Name) -> Parameter:
        if name.text in self.writable:
            return self.op.parameter(name.text)
        message = f"`{name.text}` is neither a result nor a `mut` tensor"
        if any(tensor.name == name.text for tensor in self.op.inputs):
            raise fault(name.span, "not-writable", message, f"declare it `mut {name.text}`")
        hint = did_you_mean(name.text, self.writable)
        if name.text not in self.defined:
            self.scope.names[name.text] = None
            hint = hint or f"to name a value, write `let {name.text} = …`"
        raise fault(name.span, "not-writable", message, hint)

    def slice_of(self, target: Parameter, statement: tree.Write) -> dict[str, int]:
        keys = [
            tree.Name(entry.key.span, self.evaluator.axis(entry.key, self.scope))
            for entry in statement.subscripts
        ]
        require_distinct(keys)
        fixed = {}
        for key, entry in zip(keys, statement.subscripts, strict=True):
            self.values.require_axis(key.text, target.shape.axes, key.span)
            if self.op.constant_extent(key.text) is None:
                message = f"only an axis of constant extent is written in slices, and `{key.text}` is none"
                raise fault(key.span, "bad-slice", message)
            position = self.evaluator.evaluate(entry.value, self.scope)
            if not isinstance(position, Number):
                raise fault(entry.value.span, "bad-slice", "a written slice needs a constant position")
            fixed[key.text] = self.values.position(key.text, position)
        return fixed
