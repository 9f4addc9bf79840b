"""Turns expressions into values: resolves names, expands helpers and follows axes."""

from collections.abc import Callable, Sequence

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
from opdsl.check.modules import DTYPES, PACKED_DTYPES, Module
from opdsl.check.values import Axes, Computed, DTypeArgument, Meaning, Number, TensorView, Values
from opdsl.diagnostics import SourceError, Span, fault
from opdsl.model import LEADING, Op, Parameter, TypeVariable
from opdsl.model import body as nodes
from opdsl.model.functions import OPERATORS
from opdsl.syntax import tree


@define
class Scope:
    """The names that an expression sees."""

    module: Module
    names: dict[str, Meaning | Parameter | None]
    """An attribute becomes a value at each use, so that errors point there. None for a faulty `let`."""
    used: set[str] = field(factory=set)
    seen: list[tuple[Span, Meaning]] = field(factory=list)
    """What each expression stood for, inner ones first, for editors to show."""
    barred: dict[str, Callable[[Span], SourceError]] = field(factory=dict)
    """The names that may not be read here, each with the error for a read."""

    @classmethod
    def of(cls, op: Op, module: Module) -> "Scope":
        """With the names of an op's signature."""
        scope = cls(module, {axis.name: Axes((axis.name,)) for axis in op.axes})
        scope.names |= {each.name: DTypeArgument(TypeVariable(each.name)) for each in op.type_parameters}
        scope.names |= {tensor.name: TensorView(tensor, tensor.span) for tensor in op.tensors}
        scope.names |= {attribute.name: attribute for attribute in op.attributes}
        return scope


class Evaluator:
    """Finds what the expressions of one op stand for."""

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
            if name.text in scope.barred:
                raise scope.barred[name.text](name.span)
            if isinstance(meaning, Parameter):
                return Computed(self.values.add(nodes.Attribute(meaning.name), name.span))
            if isinstance(meaning, TensorView):
                self.coverage.note_read(meaning.tensor, name.span)
                return evolve(meaning, span=name.span)
            return meaning
        if name.text in NUMBERS:
            return Number(NUMBERS[name.text], name.span)
        if name.text in PACKED_DTYPES and name.text not in scope.module.types:
            return DTypeArgument(PACKED_DTYPES[name.text])
        if name.text not in DTYPES and name.text not in scope.module.types:
            is_function = name.text in scope.module.functions or name.text in ARITY
            advice = f"it is a function: `{name.text}(…)`" if is_function else None
            raise scope.module.unknown(
                name, "name", [*scope.names, *NUMBERS, *DTYPES, *PACKED_DTYPES, "true", "false"], advice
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

        helper, owner = module.helper(function)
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
        return known if isinstance(known, TensorView) else self.evaluate(expr, scope)

    def axis(self, key: tree.Name, scope: Scope) -> str:
        """The axis that a subscript names."""
        if key.text not in scope.names:
            axes = [name for name, meaning in scope.names.items() if isinstance(meaning, Axes)]
            raise scope.module.unknown(key, "name", axes)
        return Argument(self.name(key, scope), key.span).axis("a subscript")

    def subscripted(self, expr: tree.Subscripted, scope: Scope) -> Meaning:
        base = self.evaluate(expr.base, scope)
        keys = self.keys(expr.subscripts, scope)
        # Past a position that has the axis too, a subscript no longer applies to the tensor alone.
        if isinstance(base, TensorView) and not any(
            key.text in self.values.axes(index) for key in keys for _, index in base.gathered
        ):
            fixed, gathered = self.positions(keys, expr.subscripts, base.free_axes, scope)
            return TensorView(base.tensor, expr.span, base.fixed + fixed, base.gathered + gathered)
        value = self.values.use(base, expr.base.span)
        fixed, gathered = self.positions(keys, expr.subscripts, self.values.axes(value), scope)
        return Computed(self.values.subscript(value, fixed, gathered, expr.span))

    def keys(self, subscripts: tuple[tree.Entry, ...], scope: Scope) -> list[tree.Name]:
        keys = [tree.Name(entry.key.span, self.axis(entry.key, scope)) for entry in subscripts]
        require_distinct(keys)
        return keys

    def positions(
        self, keys: list[tree.Name], subscripts: tuple[tree.Entry, ...], present: Sequence[str], scope: Scope
    ) -> tuple[nodes.Fixed, nodes.Positions]:
        """The constant subscripts and the computed ones, on some of the axes that are `present`."""
        fixed, computed = [], []
        for key, entry in zip(keys, subscripts, strict=True):
            position = self.evaluate(entry.value, scope)
            self.values.require_axis(key.text, present, key.span)
            if isinstance(position, Number):
                fixed.append((key.text, self.values.position(key.text, position)))
            else:
                computed.append((key.text, self.values.use(position, entry.value.span)))
        return tuple(fixed), tuple(computed)
