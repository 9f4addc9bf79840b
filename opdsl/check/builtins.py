"""Calls of built-in functions."""

from attrs import frozen

from opdsl import limits
from opdsl.check.faults import wrong_arity
from opdsl.check.instances import count_terms
from opdsl.check.values import Axes, Computed, DTypeArgument, Meaning, Number, TensorView, Values
from opdsl.diagnostics import Span, fault
from opdsl.model import FUNCTIONS, LEADING, REDUCTIONS, Element, Floating, Promoted
from opdsl.model import body as nodes
from opdsl.syntax import tree

ARITY = (
    {name: function.arity for name, function in FUNCTIONS.items() if function.operator is None}
    | dict.fromkeys(REDUCTIONS, 2)
    | dict.fromkeys(("size", "index", "present", "highest", "lowest", "floating"), 1)
    | {"cast": 2, "promote": 2, "clamp": 3}
)


@frozen
class Argument:
    meaning: Meaning
    span: Span

    def axes(self) -> tuple[str, ...]:
        if not isinstance(self.meaning, Axes):
            hint = "axes go by their names in the signature" if isinstance(self.meaning, Number) else None
            raise fault(self.span, "not-an-axis", f"`{self.span.text}` is not an axis", hint)
        return self.meaning.names

    def element(self) -> Element:
        if not isinstance(self.meaning, DTypeArgument):
            raise fault(self.span, "bad-type", f"`{self.span.text}` is not a dtype")
        return self.meaning.element


def require_arity(call: tree.Call) -> None:
    name = call.function.text
    if len(call.arguments) != ARITY[name]:
        hint = (
            f"name the axis: `{name}(x, d)`, or several: `{name}(x, (m, n))`" if name in REDUCTIONS else None
        )
        raise wrong_arity(call.function, ARITY[name], len(call.arguments), hint)


def call_builtin(values: Values, call: tree.Call, arguments: list[Argument]) -> Meaning:
    require_arity(call)
    name = call.function.text
    if name in ("promote", "floating"):
        elements = [argument.element() for argument in arguments]
        element = Promoted(*elements) if name == "promote" else Floating(*elements)
        if count_terms(element) > limits.NESTING:
            raise fault(call.span, "limit", f"written out, this dtype has more than {limits.NESTING} terms")
        return DTypeArgument(element)
    operands = [(argument.meaning, argument.span) for argument in arguments]
    if name in ("min", "max") and isinstance(arguments[-1].meaning, Axes):
        hint = f"to reduce an axis, use `a{name}`"
        raise fault(arguments[-1].span, "not-a-value", f"`{name}` compares two values", hint)
    if name == "clamp":
        raised = values.call("max", operands[:2], call.span, call.span)
        return values.call("min", [(raised, call.span), operands[2]], call.span, call.span)
    if name in FUNCTIONS:
        return values.call(name, operands, call.span, call.span)
    return Computed(_value(values, name, arguments, call.span))


def _value(values: Values, name: str, arguments: list[Argument], span: Span) -> nodes.ValueId:
    first, last = arguments[0], arguments[-1]
    match name:
        case "highest" | "lowest":
            return values.add(nodes.Limit(first.element(), name == "highest"), span)
        case "present":
            if not (isinstance(first.meaning, TensorView) and first.meaning.tensor.optional):
                raise fault(first.span, "not-optional", "`present` takes an optional tensor")
            return values.add(nodes.Present(first.meaning.tensor.name), span)
        case "size":
            if LEADING in first.axes() and not any(tensor.shape.leading for tensor in values.op.tensors):
                raise fault(first.span, "missing-axis", "no tensor of this op has `...`")
            return values.add(nodes.Size(first.axes()), span)
        case "index":
            axis, *others = first.axes()
            if others or axis == LEADING:
                raise fault(first.span, "not-an-axis", "`index` takes one named axis")
            return values.add(nodes.Index(axis), span, [axis])
        case "cast":
            return values.add(nodes.Cast(values.use(first.meaning, first.span), last.element()), span)
    operand = values.use(first.meaning, first.span)
    for axis in last.axes():
        values.require_axis(axis, values.axes(operand), last.span)
    return values.add(nodes.Reduce(name, (operand,), last.axes()), span, without=last.axes())
