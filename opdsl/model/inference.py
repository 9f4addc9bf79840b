"""The type of every value of a body, for one instance.

Most values have a type of their own. A *weak* one takes the type of the value that it meets, and so has a
single use: a constant, a `where` between weak values, or a power of integers, which may be negated.
"""

import contextlib
from collections.abc import Iterator, Sequence
from typing import assert_never

from attrs import frozen

from opdsl.diagnostics import SourceError, Span, fault
from opdsl.model import body as nodes
from opdsl.model.dtypes import DType, fits, later
from opdsl.model.folding import fold
from opdsl.model.functions import FUNCTIONS, Builtin, Function, Rule
from opdsl.model.ops import Op
from opdsl.model.reductions import REDUCTIONS, SCANS
from opdsl.model.terms import Number
from opdsl.model.types import Element, Instance

_AT_LEAST = {
    Rule.ARITHMETIC: DType.I32,
    Rule.SHIFT: DType.I32,
    Rule.ACCUMULATE: DType.I64,
    Rule.RANDOM: DType.I64,
    Rule.FLOAT: DType.F32,
    Rule.CLASSIFY: DType.F32,
}
_RESULTS = {
    Rule.COMPARE: DType.BOOL,
    Rule.CLASSIFY: DType.BOOL,
    Rule.POSITION: DType.I64,
    Rule.RANDOM: DType.F32,
}
_PLAIN_ARITHMETIC = ("add", "subtract", "multiply", "negative", "fma")
_NARROWEST = {bool: DType.BOOL, int: DType.I32, float: DType.F32}


@frozen
class Typing:
    """The compute types of a value and its operands.

    Each operand is cast to its entry of `operands` before it is used.
    """

    result: DType
    operands: tuple[DType, ...] = ()
    constant: Number | None = None
    """The value, yet to be rounded to `result`, if it is made of literals and dtype limits alone."""


def infer_types(op: Op, instance: Instance) -> tuple[Typing, ...]:
    """Gives a `Typing` for each value of the op's body.

    Raises `SourceError`, though never for a checked op.
    """
    return _Inference(op, instance).run()


def check_position(op: Op, axis: str, position: int, span: Span) -> None:
    """Raises unless a constant subscript can be inside its axis."""
    extent = op.constant_extent(axis)
    message = f"{position} is outside `{axis}`" + (f", of extent {extent}" if extent else "")
    if position < 0:
        last = f"size({axis}) - {-position}"
        hint = f"to count from the end, write `{last}`"
        if extent is not None and extent + position >= 0:
            hint += f", which is {extent + position}"
        raise fault(span, "out-of-range", message, hint)
    if position >= (extent or 2**63):
        raise fault(span, "out-of-range", message)


def is_negated_power(node: nodes.Node, values: Sequence[nodes.Value]) -> bool:
    """`-2 ** n` is one term to its reader, so it is as weak as the power."""
    if not (isinstance(node, nodes.Apply) and node.function == "negative"):
        return False
    operand = values[node.operands[0]].node
    return isinstance(operand, nodes.Apply) and operand.function == "power"


class _Inference:
    def __init__(self, op: Op, instance: Instance) -> None:
        assert op.body is not None
        self.op = op
        self.body = op.body
        self.instance = instance
        self.elements = {each.name: each.element for each in op.parameters + op.results + op.body.locals}
        self.default_float = DType.F64 if DType.F64 in self.named_dtypes() else DType.F32
        """What integers become, where no float says which."""
        self.types: list[Typing] = []
        self.weak: dict[nodes.ValueId, DType] = {}
        """The narrowest type that each weak value can take."""
        self.truncated: dict[nodes.ValueId, Span] = {}
        """The integer powers such as `2 ** -n`, and the integers made of them, with that power's place."""

    def named_dtypes(self) -> Iterator[DType]:
        for element in {*self.elements.values(), *nodes.conversions(self.body)}:
            with contextlib.suppress(TypeError):  # The cast itself reports that.
                yield self.instance.resolve(element)

    def run(self) -> tuple[Typing, ...]:
        for place, value in enumerate(self.body.values):
            self.types.append(self.infer(place, value.node, value.span))
        for write in self.body.writes:
            self.check_write(write)
        return tuple(self.types)

    def infer(self, place: nodes.ValueId, node: nodes.Node, span: Span) -> Typing:
        match node:
            case nodes.Immediate(number):
                return self.constant(place, number)
            case nodes.Limit(element, highest):
                dtype = self.resolve(element, span)
                # It widens what cannot hold it, so a clamp to the limits of `T` serves for every `T`.
                self.weak[place] = dtype.compute
                return Typing(dtype.compute, constant=dtype.highest if highest else dtype.lowest)
            case nodes.Attribute(name) | nodes.Stored(name):
                return Typing(self.resolve(self.elements[name], span).compute)
            case nodes.Present():
                return Typing(DType.BOOL)
            case nodes.Size() | nodes.Index():
                return Typing(DType.I64)
            case nodes.Load(name, _, gathered):
                for axis, index in gathered:
                    self.check_index(axis, index)
                return Typing(self.resolve(self.elements[name], span).compute, (DType.I64,) * len(gathered))
            case nodes.Slice(operand):
                return Typing(dtype := self.alone(operand), (dtype,))
            case nodes.Gather(operand, gathered):
                for axis, index in gathered:
                    self.check_index(axis, index)
                return Typing(dtype := self.alone(operand), (dtype,) + (DType.I64,) * len(gathered))
            case nodes.TopK(operand):
                return Typing(DType.I64, (self.alone(operand),))
            case nodes.ToBits(operand, element):
                target = self.resolve(element, span)
                return Typing(
                    DType.I64 if target.bits == 64 else DType.I32, (self.narrowed(operand, target),)
                )
            case nodes.FromBits(operand, element):
                target = self.resolve(element, span)
                return Typing(target.compute, (self.code_of(operand, target),))
            case nodes.Cast(operand, element):
                target = self.resolve(element, span)
                return Typing(target.compute, (self.narrowed(operand, target),))
            case nodes.Apply(function, operands):
                return self.call(place, FUNCTIONS[function], operands, span)
            case nodes.Reduce(function, operands):
                return self.call(place, REDUCTIONS[function], operands, span)
            case nodes.Scan(function, operands):
                return self.call(place, SCANS[function], operands, span)
        assert_never(node)

    def alone(self, operand: nodes.ValueId) -> DType:
        """The type of a value that meets no other."""
        self.settle(operand, dtype := self.meet((operand,)))
        return dtype

    def code_of(self, operand: nodes.ValueId, target: DType) -> DType:
        """The type in which `from_bits` takes its operand."""
        if not (found := self.meet((operand,))).is_integer:
            message = f"`from_bits` needs an integer, and this is {found}"
            raise self.fault(self.body.values[operand].span, "needs-integer", message, "use `cast(…, i32)`")
        dtype = DType.I64 if target.bits == 64 or self.types[operand].result is not DType.I32 else DType.I32
        self.settle(operand, dtype)
        return dtype

    def constant(self, place: nodes.ValueId, number: Number, operands: tuple[DType, ...] = ()) -> Typing:
        """Until it meets a value, it has the first type that holds it."""
        self.weak[place] = narrowest = _NARROWEST[type(number)]
        holding = (dtype for dtype in (narrowest, DType.I64) if fits(number, dtype))
        return Typing(next(holding, DType.F64), operands, number)

    def call(
        self, place: nodes.ValueId, function: Builtin, operands: tuple[nodes.ValueId, ...], span: Span
    ) -> Typing:
        spelling = function.spelling
        if function.rule is Rule.CUTOFF:
            dtype, summed = self.alone(operands[0]), self.meet(operands[1:], at_least=DType.I64)
            for operand in operands[1:]:
                self.settle(operand, summed)
            return Typing(dtype, (dtype, summed, summed))
        conditions, others = operands[: function.conditions], operands[function.conditions :]
        for condition in conditions:
            if (found := self.types[condition].result) is not DType.BOOL:
                message = f"`{spelling}` needs a bool, and this is {found}"
                raise self.fault(
                    self.body.values[condition].span, "needs-bool", message, "compare it: `!= 0`"
                )
        common = self.meet(others, at_least=_AT_LEAST.get(function.rule, DType.BOOL))
        if common.is_float and function.rule in (Rule.BITWISE, Rule.SHIFT, Rule.RANDOM):
            raise self.fault(span, "needs-integer", f"`{spelling}` needs integers, and gets {common}")

        numbers = [number for each in operands if (number := self.types[each].constant) is not None]
        if len(numbers) == len(operands) and isinstance(function, Function):
            try:
                folded = fold(function, numbers)
            except ArithmeticError as error:
                raise self.fault(span, "out-of-range", str(error)) from None
            return self.constant(place, folded, tuple(self.types[each].result for each in operands))

        is_power = function.name == "power" or is_negated_power(
            self.body.values[place].node, self.body.values
        )
        if function.rule is Rule.SELECT and all(each in self.weak for each in others):
            self.weak[place] = later(*(self.weak[each] for each in others))
        elif is_power and common.is_integer:
            self.weak[place] = common
        if place in self.weak:
            common = later(common, *(self.types[each].result for each in others))
        else:
            for operand in others:
                self.settle(operand, common)
        if common.is_integer and (power := self.truncated_power(function, operands, span)):
            self.truncated[place] = power
        result = _RESULTS.get(function.rule, common)
        return Typing(result, (DType.BOOL,) * len(conditions) + (common,) * len(others))

    def truncated_power(
        self, function: Builtin, operands: tuple[nodes.ValueId, ...], span: Span
    ) -> Span | None:
        if function.name in _PLAIN_ARITHMETIC:
            return next((self.truncated[each] for each in operands if each in self.truncated), None)
        if function.name == "power" and abs(self.types[operands[0]].constant or 0) > 1:
            exponent = self.body.values[operands[1]].node
            return span if isinstance(exponent, nodes.Apply) and exponent.function == "negative" else None
        return None

    def meet(
        self, operands: Sequence[nodes.ValueId], at_least: DType = DType.BOOL, target: DType = DType.BOOL
    ) -> DType:
        """The type in which values are combined, with each other and with one of type `target`."""
        strong = later(target, *(self.types[each].result for each in operands if each not in self.weak))
        common = later(at_least, strong, *(self.weak[each] for each in operands if each in self.weak))
        return common if strong.is_float or not common.is_float else later(common, self.default_float)

    def narrowed(self, operand: nodes.ValueId, target: DType) -> DType:
        """The type of a value that is cast or written. A weak one meets the target as it would an operand."""
        self.settle(operand, self.meet((operand,), target=target.compute))
        return self.types[operand].result

    def settle(self, value: nodes.ValueId, met: DType) -> None:
        """Gives a weak value, and the weak values that it is made of, the type that it meets."""
        pending = [(value, met)]
        while pending:
            place, dtype = pending.pop()
            if place not in self.weak:
                if dtype.is_float and place in self.truncated:
                    message = "this power meets an integer before it meets a float, and so loses its fraction"
                    raise self.fault(
                        self.truncated[place],
                        "needs-float",
                        message,
                        "give it a float base, as in `2.0 ** -n`",
                    )
                continue
            node, typing = self.body.values[place].node, self.types[place]
            if typing.constant is not None:
                wider = {DType.I32: DType.I64, DType.F32: DType.F64}.get(dtype)
                self.require_fit(place, dtype, wider and f"widen it first: `cast(…, {wider})`")
                self.types[place] = Typing(dtype, typing.operands, typing.constant)
                continue
            assert isinstance(node, nodes.Apply)
            conditions = FUNCTIONS[node.function].conditions
            if not (conditions or dtype.is_float):
                dtype = self.weak[place]  # Among integers, a power has the type of its own operands.
            others = node.operands[conditions:]
            self.types[place] = Typing(dtype, (DType.BOOL,) * conditions + (dtype,) * len(others))
            pending += [(operand, dtype) for operand in reversed(others)]

    def require_fit(self, place: nodes.ValueId, dtype: DType, hint: str | None) -> None:
        if (number := self.types[place].constant) is not None and not fits(number, dtype):
            shown = number if abs(number) < 2**64 else f"{number:g}"
            raise self.fault(
                self.body.values[place].span, "out-of-range", f"{shown} does not fit in {dtype}", hint
            )

    def check_write(self, write: nodes.Store) -> None:
        element = self.elements[write.tensor]
        target = self.resolve(element, write.span)
        for axis, index in write.scattered:
            self.check_index(axis, index)
        if write.adds and target is DType.BOOL:
            message = f"`+=` needs numbers, and `{write.tensor}` holds bool"
            raise self.fault(write.span, "bad-type", message, "to set flags, write `= true`")
        if self.narrowed(write.value, target).is_float and target.is_integer:
            message = f"a float is written to `{write.tensor}`, which holds {target}"
            raise self.fault(write.span, "needs-cast", message, f"round it with `cast(…, {element})`")
        choices = [write.value] if target.is_integer and not write.adds else []
        for place in choices:
            self.require_fit(place, target, f"to wrap it, write `cast(…, {element})`")
            match self.body.values[place].node:
                case nodes.Apply("where", (_, *branches)) if place in self.weak:
                    choices += branches if self.types[place].constant is None else ()

    def check_index(self, axis: str, index: nodes.ValueId) -> None:
        span = self.body.values[index].span
        if not (found := self.meet((index,))).is_integer:
            message = f"a subscript needs an integer, and this is {found}"
            raise self.fault(span, "needs-integer", message, "use `cast(…, i64)`")
        if isinstance(position := self.types[index].constant, int):
            check_position(self.op, axis, position, span)
        self.settle(index, DType.I64)

    def resolve(self, element: Element, span: Span) -> DType:
        try:
            return self.instance.resolve(element)
        except TypeError as error:
            raise self.fault(span, "no-promotion", str(error)) from None

    def fault(self, span: Span, code: str, message: str, hint: str | None = None) -> SourceError:
        return fault(span, code, f"{message} (when {self.instance})" if self.instance else message, hint)
