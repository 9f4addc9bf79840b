"""Calls of built-in functions."""

from attrs import frozen

from opdsl import limits
from opdsl.check.faults import wrong_arity
from opdsl.check.instances import count_terms
from opdsl.check.values import Axes, Computed, DTypeArgument, Meaning, Number, TensorView, Values, show_axes
from opdsl.diagnostics import Span, fault
from opdsl.model import FUNCTIONS, LEADING, REDUCTIONS, SCANS, DType, Element, Floating, Promoted, TensorType
from opdsl.model import body as nodes
from opdsl.syntax import tree

DECLARERS = {"axis": "let i = axis(3)", "zeros": "let z = zeros(f32, (m, n))"}
"""The calls that declare a name, and so stand only as the whole value of a `let`."""

ARITY = (
    {name: function.arity for name, function in FUNCTIONS.items() if function.operator is None}
    | {name: row.arity + 1 for name, row in (REDUCTIONS | SCANS).items()}
    | dict.fromkeys(("size", "index", "present", "highest", "lowest", "floating", "axis"), 1)
    | dict.fromkeys(("cast", "to_bits", "from_bits", "promote", "zeros"), 2)
    | {"argtopk": 3}
)

_USAGES = (
    {name: f"name the axis: `{name}(x, d)`, or several: `{name}(x, (m, n))`" for name in REDUCTIONS}
    | {name: f"name the axis: `{name}(x, d)`" for name in SCANS}
    | {name: f"write `{example}`" for name, example in DECLARERS.items()}
    | {
        "cutoff": "write `cutoff(values, weights, d, total)`",
        "linear_scan": "write `linear_scan(a, b, d)`, for `h = a * previous + b` along `d`",
        "argtopk": "write `argtopk(v, d, k)`, where the axis `k` takes the place of `d`",
        "uniform": "write `uniform(seed, counter)`, with another counter for each element",
    }
)
_TAKERS = {
    DType.F4E2M1FN: ("cast", "to_bits", "from_bits", "highest", "lowest"),
    DType.F8E8M0FNU: ("from_bits",),
}
"""The functions that take each packed dtype."""


@frozen
class Argument:
    """What an argument stands for, and where it stands."""

    meaning: Meaning
    span: Span

    def axes(self) -> tuple[str, ...]:
        if not isinstance(self.meaning, Axes):
            hint = (
                f"axes go by their names; `let i = axis({self.span.text})` declares one"
                if isinstance(self.meaning, Number)
                else None
            )
            raise fault(self.span, "not-an-axis", f"`{self.span.text}` is not an axis", hint)
        return self.meaning.names

    def axis(self, taker: str, for_several: str | None = None) -> str:
        """`for_several` is the hint for a tuple of named axes."""
        axis, *others = self.axes()
        if others or axis == LEADING:
            hint = "name those dimensions in the signature" if LEADING in self.axes() else for_several
            raise fault(self.span, "not-an-axis", f"{taker} takes one named axis", hint)
        return axis

    def element(self, function: str) -> Element:
        if not isinstance(self.meaning, DTypeArgument):
            raise fault(self.span, "bad-type", f"`{self.span.text}` is not a dtype")
        element = self.meaning.element
        if isinstance(element, DType) and element.is_packed and function not in _TAKERS[element]:
            hint = f"it is for {', '.join(f'`{each}`' for each in _TAKERS[element])}"
            if element is DType.F8E8M0FNU and function in ("cast", "to_bits"):
                hint = "the code of the power of two below `v` is `to_bits(v, f32) >> 23 & 255`"
            raise fault(self.span, "bad-type", f"`{function}` does not take {element}", hint)
        return element


def require_arity(call: tree.Call) -> None:
    name = call.function.text
    if len(call.arguments) != ARITY[name]:
        raise wrong_arity(call.function, ARITY[name], len(call.arguments), _USAGES.get(name))


def require_leading(values: Values, axes: Argument) -> None:
    if LEADING in axes.axes() and not any(
        tensor.type.shape and tensor.type.shape.leading
        for tensor in values.op.tensors
        if isinstance(tensor.type, TensorType)
    ):
        raise fault(axes.span, "missing-axis", "no tensor of this op has `...`")


def call_builtin(values: Values, call: tree.Call, arguments: list[Argument]) -> Meaning:
    require_arity(call)
    name = call.function.text
    if name in DECLARERS:
        message = f"`{name}` stands only as the whole value of a `let`"
        raise fault(call.span, "needs-let", message, _USAGES[name])
    if name in ("promote", "floating"):
        elements = [argument.element(name) for argument in arguments]
        element = Promoted(*elements) if name == "promote" else Floating(*elements)
        if count_terms(element) > limits.NESTING:
            raise fault(call.span, "limit", f"written out, this dtype has more than {limits.NESTING} terms")
        return DTypeArgument(element)
    operands = [(argument.meaning, argument.span) for argument in arguments]
    if name in ("min", "max") and isinstance(arguments[-1].meaning, Axes):
        hint = f"to reduce an axis, use `a{name}`"
        raise fault(arguments[-1].span, "not-a-value", f"`{name}` compares two values", hint)
    if name in FUNCTIONS:
        return values.call(name, operands, call.span, call.span)
    return Computed(values.add(_node(values, name, arguments), call.span))


def _node(values: Values, name: str, arguments: list[Argument]) -> nodes.Node:
    first, last = arguments[0], arguments[-1]
    match name:
        case "highest" | "lowest":
            return nodes.Limit(first.element(name), name == "highest")
        case "present":
            if not (isinstance(first.meaning, TensorView) and first.meaning.tensor.optional):
                raise fault(first.span, "not-optional", "`present` takes an optional tensor")
            return nodes.Present(first.meaning.tensor.like or first.meaning.tensor.name)
        case "size":
            require_leading(values, first)
            return nodes.Size(first.axes())
        case "index":
            return nodes.Index(first.axis("`index`", f"the flat position is `{_flat_index(first.axes())}`"))
    operand = values.use(first.meaning, first.span)
    match name:
        case "cast":
            return nodes.Cast(operand, last.element(name))
        case "to_bits":
            return nodes.ToBits(operand, last.element(name))
        case "from_bits":
            return nodes.FromBits(operand, last.element(name))
        case "argtopk":
            return _top_k(values, operand, *arguments[1:])
        case "cutoff":
            return _cutoff(values, operand, *arguments[1:])
    operands = (operand, *(values.use(each.meaning, each.span) for each in arguments[1:-1]))
    if name in REDUCTIONS:
        return nodes.Reduce(name, operands, _over(values, operands, last))
    flat = f"axis(size({show_axes(last.axes())}))"
    along = last.axis(f"`{name}`", f"gather the value onto one flat axis first: `let n = {flat}`")
    _over(values, operands, last)
    return nodes.Scan(name, operands, along)


def _flat_index(axes: tuple[str, ...]) -> str:
    strides = (
        f" * size({show_axes(axes[place + 1 :])})" if axes[place + 1 :] else "" for place in range(len(axes))
    )
    return " + ".join(f"index({axis}){stride}" for axis, stride in zip(axes, strides, strict=True))


def _over(values: Values, operands: tuple[nodes.ValueId, ...], axes: Argument) -> tuple[str, ...]:
    """Axes that one operand at least must have."""
    present = tuple(dict.fromkeys(axis for operand in operands for axis in values.axes(operand)))
    for axis in axes.axes():
        values.require_axis(axis, present, axes.span)
    return axes.axes()


def _top_k(values: Values, operand: nodes.ValueId, axes: Argument, count: Argument) -> nodes.TopK:
    over = _over(values, (operand,), axes)
    if not isinstance(count.meaning, Axes):
        hint = f"declare one of that extent: `let k = axis({count.span.text})`, or `k: …` in a result"
        raise fault(count.span, "not-an-axis", f"`{count.span.text}` is not an axis", hint)
    along = count.axis("`argtopk`")
    if along in values.axes(operand) and along not in over:
        message = (
            f"the value has the axis `{along}` already, so that cannot take the place of `{show_axes(over)}`"
        )
        raise fault(count.span, "extra-axis", message, f"declare another: `let … = axis(size({along}))`")
    return nodes.TopK(operand, over, along)


def _cutoff(
    values: Values, operand: nodes.ValueId, weights: Argument, axes: Argument, total: Argument
) -> nodes.Reduce:
    over = _over(values, (operand,), axes)
    weight, wanted = values.use(weights.meaning, weights.span), values.use(total.meaning, total.span)
    if extra := [axis for axis in over if axis in values.axes(wanted)]:
        message = f"the total is one number for all of `{show_axes(extra)}`, and this varies along it"
        raise fault(total.span, "extra-axis", message, _USAGES["cutoff"])
    return nodes.Reduce("cutoff", (operand, weight, wanted), over)
