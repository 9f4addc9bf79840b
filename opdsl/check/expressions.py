"""Turns expressions into values: resolves names, expands helpers and follows axes."""

from attrs import define, evolve, field

from opdsl import limits
from opdsl.check.builtins import ARITY, Argument, call_builtin
from opdsl.check.constants import NUMBERS
from opdsl.check.coverage import Coverage
from opdsl.check.faults import (
    AlreadyReportedError,
    declarations_only,
    not_a_value,
    require_at_most,
    require_distinct,
    wrong_arity,
)
from opdsl.check.modules import DTYPES, Module
from opdsl.check.values import Axes, Computed, DTypeArgument, Meaning, Number, TensorView, Values
from opdsl.diagnostics import SourceError, Span, fault
from opdsl.model import LEADING
from opdsl.model import body as nodes
from opdsl.model.functions import OPERATORS
from opdsl.syntax import tree


@define
class Scope:
    module: Module
    names: dict[str, Meaning | None]
    """None for a `let` whose value had a fault."""
    used: set[str] = field(factory=set)
    seen: list[tuple[Span, Meaning]] = field(factory=list)
    """What each expression stood for, inner ones first, for editors to show."""
    overwritten: set[str] = field(factory=set)
    """The `mut` tensors that the statement may not read, since it would get their old values."""


class Evaluator:
    def __init__(self, values: Values, coverage: Coverage) -> None:
        self.values = values
        self.coverage = coverage
        self.terms = 0
        self.depth = 0

    def evaluate(self, expr: tree.Expr, scope: Scope) -> Meaning:
        self.terms += 1
        require_at_most(limits.EXPANSION, self.terms, "terms, with its helpers expanded", self.values.op.span)
        if self.depth >= limits.NESTING:
            message = f"with its helpers expanded, this nests more than {limits.NESTING} levels deep"
            raise fault(expr.span, "limit", message)
        self.depth += 1
        try:
            meaning = self.dispatch(expr, scope)
        finally:
            self.depth -= 1
        scope.seen.append((expr.span, meaning))
        return meaning

    def dispatch(self, expr: tree.Expr, scope: Scope) -> Meaning:
        match expr:
            case tree.Name():
                return self.name(expr, scope)
            case tree.Literal(span, bool() | int() | float() as value):
                return Number(value, span)
            case tree.Leading():
                return Axes((LEADING,))
            case tree.Parenthesised(_, inner):
                return self.evaluate(inner, scope)
            case tree.Tuple(_, items):
                return self.axis_tuple(items, scope)
            case tree.Unary():
                return self.unary(expr, scope)
            case tree.Binary(_, "??"):
                return self.fallback(expr, scope)
            case tree.Binary(span, operator, left, right, at):
                operands = [(self.evaluate(side, scope), side.span) for side in (left, right)]
                return self.values.call(OPERATORS[operator, 2].name, operands, at, span)
            case tree.Call():
                return self.call(expr, scope)
            case tree.Subscripted():
                return self.subscripted(expr, scope)
        raise not_a_value(expr)

    def name(self, name: tree.Name, scope: Scope) -> Meaning:
        if name.text in scope.names:
            meaning = scope.names[name.text]
            scope.used.add(name.text)
            if meaning is None:
                raise AlreadyReportedError
            if name.text in scope.overwritten:
                message = f"`{name.text}` is read after it is written"
                hint = "name its old or its new value with `let` before the write, and read that"
                raise fault(name.span, "read-after-write", message, hint)
            if isinstance(meaning, TensorView):
                self.coverage.require_readable(meaning.tensor.name, name.span)
                return evolve(meaning, span=name.span)
            return meaning
        if name.text in NUMBERS:
            return Number(NUMBERS[name.text], name.span)
        if name.text not in DTYPES and name.text not in scope.module.types:
            is_function = name.text in scope.module.functions or name.text in ARITY
            advice = f"it is a function: `{name.text}(…)`" if is_function else None
            raise scope.module.unknown(
                name, "name", [*scope.names, *NUMBERS, *DTYPES, "true", "false"], advice
            )
        if not (dtype := scope.module.dtype(name)).is_computable:
            raise declarations_only(name.span, dtype)
        return DTypeArgument(dtype)

    def axis_tuple(self, items: tuple[tree.Expr, ...], scope: Scope) -> Axes:
        names: list[str] = []
        for item in items:
            for axis in Argument(self.evaluate(item, scope), item.span).axes():
                if axis in names:
                    raise fault(item.span, "duplicate-name", f"the axis `{axis}` stands twice here")
                names.append(axis)
        return Axes(tuple(names))

    def unary(self, expr: tree.Unary, scope: Scope) -> Meaning:
        operand = (self.evaluate(expr.operand, scope), expr.operand.span)
        if expr.operator == "+":
            # Times one is exact, and takes a bool to a number as any arithmetic does.
            return self.values.call(
                "multiply", [operand, (Number(1, expr.span), expr.span)], expr.span, expr.span
            )
        return self.values.call(OPERATORS[expr.operator, 1].name, [operand], expr.span, expr.span)

    def fallback(self, expr: tree.Binary, scope: Scope) -> Computed:
        view = self.evaluate(expr.left, scope)
        if not (isinstance(view, TensorView) and view.tensor.optional):
            raise fault(expr.left.span, "not-optional", "the left side of `??` must be an optional tensor")
        operands = (
            self.values.add(nodes.Present(view.tensor.name), expr.left.span),
            self.values.read(view),
            self.values.use(self.evaluate(expr.right, scope), expr.right.span),
        )
        return Computed(self.values.add(nodes.Apply("where", operands), expr.operator_span))

    def call(self, expr: tree.Call, scope: Scope) -> Meaning:
        function, module = expr.function, scope.module
        if function.text in module.broken:
            raise AlreadyReportedError
        if function.text not in module.functions and function.text not in ARITY:
            raise module.unknown(function, "function", [*module.functions, *ARITY])
        if function.text == "present" and function.text not in module.functions:
            # Asking after a result does not read it, so it may come before the write.
            arguments = [Argument(self.unread(argument, scope), argument.span) for argument in expr.arguments]
        else:
            arguments = [
                Argument(self.evaluate(argument, scope), argument.span) for argument in expr.arguments
            ]
        if function.text not in module.functions:
            return call_builtin(self.values, expr, arguments)

        helper, owner = module.functions[function.text]
        if helper.name.text in owner.broken:
            raise AlreadyReportedError
        if len(arguments) != len(helper.parameters):
            raise wrong_arity(function, len(helper.parameters), len(arguments))
        pairs = zip(helper.parameters, arguments, strict=True)
        try:
            return self.evaluate(
                helper.value, Scope(owner, {name.text: given.meaning for name, given in pairs})
            )
        except SourceError as error:
            (found,) = error.diagnostics
            if found.code == "limit":
                raise
            advice = (found.hint or "").partition("in the call at ")[0].removesuffix("; ")
            hint = "; ".join(filter(None, [advice, f"in the call at {function.span}"]))
            raise SourceError([evolve(found, hint=hint)]) from None

    def unread(self, expr: tree.Expr, scope: Scope) -> Meaning:
        known = scope.names.get(expr.text) if isinstance(expr, tree.Name) else None
        return known or self.evaluate(expr, scope)

    def axis(self, key: tree.Name, scope: Scope) -> str:
        """The axis that a subscript names."""
        if key.text not in scope.names:
            axes = [name for name, meaning in scope.names.items() if isinstance(meaning, Axes)]
            raise scope.module.unknown(key, "name", axes)
        names = Argument(self.name(key, scope), key.span).axes()
        if len(names) != 1 or names == (LEADING,):
            raise fault(key.span, "not-an-axis", "a subscript takes one named axis")
        return names[0]

    def subscripted(self, expr: tree.Subscripted, scope: Scope) -> Meaning:
        base = self.evaluate(expr.base, scope)
        keys = [tree.Name(entry.key.span, self.axis(entry.key, scope)) for entry in expr.subscripts]
        require_distinct(keys)
        indices = [Argument(self.evaluate(entry.value, scope), entry.value.span) for entry in expr.subscripts]
        # Past an index that has the axis too, a subscript no longer applies to the tensor alone.
        if isinstance(base, TensorView) and not any(
            key.text in self.values.axes(index) for key in keys for _, index in base.gathered
        ):
            view = evolve(base, span=expr.span, name=None)
            for key, index in zip(keys, indices, strict=True):
                view = self.narrow(view, key, index)
            return view
        value = self.values.use(base, expr.base.span)
        for key, index in zip(keys, indices, strict=True):
            self.values.require_axis(key.text, self.values.axes(value), key.span)
            if not isinstance(index.meaning, Number):
                raise self.not_a_parameter(index.span)
            value = self.values.slice(
                value, key.text, self.values.position(key.text, index.meaning), expr.span
            )
        return Computed(value)

    def narrow(self, view: TensorView, key: tree.Name, index: Argument) -> TensorView:
        self.values.require_axis(key.text, view.free_axes, key.span)
        if isinstance(index.meaning, Number):
            return evolve(
                view, fixed=(*view.fixed, (key.text, self.values.position(key.text, index.meaning)))
            )
        if self.values.is_result(view.tensor):
            raise self.not_a_parameter(index.span)
        return evolve(view, gathered=(*view.gathered, (key.text, self.values.use(index.meaning, index.span))))

    def not_a_parameter(self, span: Span) -> SourceError:
        hint = "gather from the parameter first, and compute with what that gives"
        return fault(span, "bad-gather", "only a parameter takes a subscript that is not a constant", hint)
