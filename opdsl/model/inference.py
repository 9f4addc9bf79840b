"""The type of every value of a body, for one instance."""

from attrs import frozen

from opdsl.diagnostics import SourceError, Span, fault
from opdsl.model import body as nodes
from opdsl.model.dtypes import COMPUTE_ORDER, DType, fits
from opdsl.model.functions import FUNCTIONS, REDUCTIONS, Function, Rule
from opdsl.model.ops import Op
from opdsl.model.types import Element, Instance

_AT_LEAST = {
    Rule.ARITHMETIC: DType.I32,
    Rule.SHIFT: DType.I32,
    Rule.ACCUMULATE: DType.I64,
    Rule.FLOAT: DType.F32,
    Rule.CLASSIFY: DType.F32,
}
_LITERAL_ALONE = {bool: DType.BOOL, int: DType.I32, float: DType.F32}


@frozen
class Typing:
    """Compute types only. Each operand is cast to its entry of `operands` before it is used."""

    result: DType
    operands: tuple[DType, ...] = ()
    constant: bool | int | float | None = None
    """The value, yet to be rounded to `result`, if it is made of literals and dtype limits alone."""


def infer_types(op: Op, instance: Instance) -> tuple[Typing, ...]:
    """One entry per value of the op's body. Raises `SourceError`, though never for a checked op."""
    return _Inference(op, instance).run()


def _later(*dtypes: DType) -> DType:
    return max(dtypes, key=COMPUTE_ORDER.index)


class _Inference:
    def __init__(self, op: Op, instance: Instance) -> None:
        assert op.body is not None
        self.body = op.body
        self.instance = instance
        self.elements = {parameter.name: parameter.element for parameter in op.parameters + op.results}
        self.types: list[Typing] = []

    def run(self) -> tuple[Typing, ...]:
        for value in self.body.values:
            self.types.append(self.infer(value.node, value.span))
        for write in self.body.writes:
            target = self.resolve(self.elements[write.tensor], write.span)
            if self.narrowed(write.value, target).is_float and target.is_integer:
                raise self.fault(
                    write.span,
                    "needs-cast",
                    f"a float is written to `{write.tensor}`, which holds {target}",
                    f"round it with `cast(…, {self.elements[write.tensor]})`",
                )
        return tuple(self.types)

    def infer(self, node: nodes.Node, span: Span) -> Typing:
        match node:
            case nodes.Literal(value):
                return Typing(_LITERAL_ALONE[type(value)], constant=value)
            case nodes.Limit(element, highest):
                dtype = self.resolve(element, span)
                return Typing(dtype.compute, constant=dtype.highest if highest else dtype.lowest)
            case nodes.AttributeValue(name) | nodes.Stored(name):
                return Typing(self.resolve(self.elements[name], span).compute)
            case nodes.Presence():
                return Typing(DType.BOOL)
            case nodes.Extent() | nodes.Position():
                return Typing(DType.I64)
            case nodes.Read(name, _, gathered):
                for _, index in gathered:
                    self.require_integer(index)
                return Typing(self.resolve(self.elements[name], span).compute, (DType.I64,) * len(gathered))
            case nodes.Slice(operand):
                return Typing(self.types[operand].result, (self.types[operand].result,))
            case nodes.Rounding(operand, element):
                target = self.resolve(element, span)
                return Typing(target.compute, (self.narrowed(operand, target),))
            case nodes.Call(function, operands):
                return self.call(FUNCTIONS[function], operands, span)
            case nodes.Reduction(function, operand):
                return self.call(REDUCTIONS[function], (operand,), span)

    def call(self, function: Function, operands: tuple[nodes.ValueId, ...], span: Span) -> Typing:
        spelling = function.operator or function.name
        conditions = {Rule.LOGIC: operands, Rule.SELECT: operands[:1]}.get(function.rule, ())
        for condition in conditions:
            if (found := self.types[condition].result) is not DType.BOOL:
                message = f"`{spelling}` needs a bool, and this is {found}"
                raise self.fault(
                    self.body.values[condition].span, "needs-bool", message, "compare it: `!= 0`"
                )
        others = operands[len(conditions) :]
        common = _later(_AT_LEAST.get(function.rule, DType.BOOL), *(self.types[o].result for o in others))
        if common.is_float and function.rule in (Rule.BITWISE, Rule.SHIFT):
            raise self.fault(span, "needs-integer", f"`{spelling}` needs integers, and gets {common}")
        for operand in others:
            self.settle(operand, common)
        result = DType.BOOL if function.rule in (Rule.COMPARE, Rule.CLASSIFY) else common
        return Typing(result, (DType.BOOL,) * len(conditions) + (common,) * len(others))

    def narrowed(self, operand: nodes.ValueId, target: DType) -> DType:
        """The type of a value that is cast or written. A literal meets the target as it would an operand."""
        self.settle(operand, _later(self.types[operand].result, target.compute))
        return self.types[operand].result

    def settle(self, operand: nodes.ValueId, dtype: DType) -> None:
        """Gives a literal the type of its use."""
        value = self.body.values[operand]
        if isinstance(value.node, nodes.Literal):
            if not fits(value.node.value, dtype):
                hint = f"widen it first: `cast(…, {DType.F64 if dtype.is_float else DType.I64})`"
                narrow = dtype in (DType.I32, DType.F32)
                message = f"this number does not fit in {dtype}"
                raise self.fault(value.span, "out-of-range", message, hint if narrow else None)
            self.types[operand] = Typing(dtype, constant=value.node.value)

    def require_integer(self, index: nodes.ValueId) -> None:
        if not (found := self.types[index].result).is_integer:
            message = f"a subscript needs an integer, and this is {found}"
            raise self.fault(self.body.values[index].span, "needs-integer", message, "use `cast(…, i64)`")

    def resolve(self, element: Element, span: Span) -> DType:
        try:
            return self.instance.resolve(element)
        except TypeError as error:
            raise self.fault(span, "no-promotion", str(error)) from None

    def fault(self, span: Span, code: str, message: str, hint: str | None = None) -> SourceError:
        return fault(span, code, f"{message} (when {self.instance})" if self.instance else message, hint)
