"""A checked op as source, for a person to read and edit. It must have no `mut` tensor."""

import math
from collections import Counter
from typing import NamedTuple, assert_never

from opdsl.diagnostics import Source
from opdsl.formatting import format_source
from opdsl.grad.signature import Names
from opdsl.model import FUNCTIONS, DType, Op, spell_extent, spell_signature
from opdsl.model import body as nodes
from opdsl.model.body import ValueId
from opdsl.model.terms import Number
from opdsl.syntax.precedence import LEVELS

_SIGN, _ATOM = LEVELS["sign"], len(LEVELS)
_SHORT, _LONG = 18, 72
"""An expression gets a name if its repeats are longer than the first, or if it is longer than the second."""
_NOUNS = {
    "add": "total",
    "sum": "total",
    "subtract": "difference",
    "multiply": "product",
    "divide": "quotient",
    "mean": "average",
    "amax": "greatest",
    "amin": "least",
    "sqrt": "root",
    "rsqrt": "inverse_root",
    "exp": "exponential",
    "sigmoid": "logistic",
    "where": "chosen",
    "equal": "is_equal",
}


class _Text(NamedTuple):
    text: str
    level: int = _ATOM

    def binding(self, level: int) -> str:
        """For a place that needs an expression of at least this level."""
        return self.text if self.level >= level else f"({self.text})"


def format_op(op: Op) -> str:
    """As a file of its own."""
    doc = [f"## {line}".rstrip() for line in op.doc.splitlines()]
    lines = [*doc, f"{spell_signature(op)} {{", *_Statements(op).run(), "}"]
    return format_source(Source(op.name, "\n".join(lines)))


def _axes(axes: tuple[str, ...]) -> str:
    return axes[0] if len(axes) == 1 else f"({', '.join(axes)})"


class _Statements:
    def __init__(self, op: Op) -> None:
        assert op.body is not None
        self.op, self.body = op, op.body
        self.same = nodes.value_numbers(op.body)
        self.texts: dict[int, _Text] = {}
        """By value number."""
        self.lines = [
            f"let {axis.name} = axis({spell_extent(axis.extent)})"
            for axis in op.axes
            if axis.is_local and axis.extent is not None
        ]
        self.names = Names.beside(op)
        self.names.taken |= {each.name for each in op.results + op.body.locals}
        self.hidden = self.names.taken & {"inf", "nan"}
        self.names.taken |= {"inf", "nan", *DType}
        distinct = {number: value.node for number, value in zip(self.same, op.body.values, strict=True)}
        operands = [self.same[each] for node in distinct.values() for each in nodes.operands_of(node)]
        self.uses = Counter(operands + [self.same[each] for w in op.body.writes for each in w.operands])
        subscripts = [
            node.gathered for node in distinct.values() if isinstance(node, nodes.Load | nodes.Gather)
        ]
        subscripts += [write.scattered for write in op.body.writes]
        self.positions = {self.same[position] for each in subscripts for _, position in each}
        self.written = {self.same[write.value] for write in op.body.writes}

    def run(self) -> list[str]:
        for place, value in enumerate(self.body.values):
            if self.same[place] not in self.texts:
                if isinstance(value.node, nodes.Stored):
                    self.fill(value.node.tensor)
                self.texts[self.same[place]] = self.named(place, self.expression(value.node))
        stored = {value.node.tensor for value in self.body.values if isinstance(value.node, nodes.Stored)}
        for result in self.op.results:
            if result.name not in stored:
                self.fill(result.name)
        return self.lines

    def fill(self, tensor: str) -> None:
        for target in self.body.locals:
            if target.name == tensor:
                self.lines.append(f"let {tensor} = zeros({target.element}, {_axes(target.shape.axes)})")
        for write in self.body.writes:
            if write.tensor == tensor:
                subscripts, sign = self.subscripts(write.fixed, write.scattered), "+=" if write.adds else "="
                self.lines.append(f"{tensor}{subscripts} {sign} {self.of(write.value).text}")

    def named(self, place: ValueId, spelled: _Text) -> _Text:
        """Gives the value a `let`, if that reads better."""
        value = self.body.values[place]
        if not self.deserves_name(value, len(spelled.text), self.same[place]):
            return spelled
        function = value.node.function if isinstance(value.node, nodes.Apply | nodes.Reduce) else ""
        noun = "position" if self.same[place] in self.positions else _NOUNS.get(function, "value")
        name = self.names.numbered(value.name or noun)
        self.lines.append(f"let {name} = {spelled.text}")
        return _Text(name)

    def deserves_name(self, value: nodes.Value, length: int, number: int) -> bool:
        uses = self.uses[number]
        if isinstance(node := value.node, nodes.Load):
            is_part = bool(node.fixed or node.gathered) and not self.op.parameter(node.tensor).optional
            return is_part and (value.name is not None or (uses > 1 and length > 2 * _SHORT))
        if not nodes.operands_of(node) or (uses == 1 and number in self.written):
            return False
        return value.name is not None or length > _LONG or (uses - 1) * length > _SHORT

    def fallback_of(self, node: nodes.Node) -> tuple[ValueId, ValueId] | None:
        """The two sides of a `??`."""
        match node:
            case nodes.Apply("where", (test, read, fallback)):
                load = self.body.values[read].node
                if isinstance(load, nodes.Load) and self.body.values[test].node == nodes.Present(load.tensor):
                    return read, fallback
        return None

    def of(self, value: ValueId) -> _Text:
        return self.texts[self.same[value]]

    def subscripts(self, fixed: nodes.Fixed, computed: nodes.Positions) -> str:
        entries = [f"{axis} = {at}" for axis, at in fixed]
        entries += [f"{axis} = {self.of(at).text}" for axis, at in computed]
        return f"[{', '.join(entries)}]" if entries else ""

    def call(self, function: str, operands: tuple[ValueId, ...], *others: object) -> _Text:
        return _Text(
            f"{function}({', '.join([*(self.of(each).text for each in operands), *map(str, others)])})"
        )

    def expression(self, node: nodes.Node) -> _Text:
        match node:
            case nodes.Immediate(number):
                return self.literal(number)
            case nodes.Limit(element, highest):
                return self.call("highest" if highest else "lowest", (), element)
            case nodes.Attribute(name) | nodes.Stored(name):
                return _Text(name)
            case nodes.Present(name):
                return self.call("present", (), name)
            case nodes.Size(axes):
                return self.call("size", (), _axes(axes))
            case nodes.Index(axis):
                return self.call("index", (), axis)
            case nodes.Load(name, fixed, gathered):
                return _Text(name + self.subscripts(fixed, gathered))
            case nodes.Slice(operand, axis, position):
                return _Text(self.of(operand).binding(_ATOM) + self.subscripts(((axis, position),), ()))
            case nodes.Gather(operand, gathered):
                return _Text(self.of(operand).binding(_ATOM) + self.subscripts((), gathered))
            case nodes.Apply():
                return self.application(node)
            case nodes.Cast(operand, element):
                return self.call("cast", (operand,), element)
            case nodes.ToBits(operand, element):
                return self.call("to_bits", (operand,), element)
            case nodes.FromBits(operand, element):
                return self.call("from_bits", (operand,), element)
            case nodes.Reduce(function, operands, over):  # The total of `cutoff` follows its axis.
                return self.call(
                    function, operands[:2], _axes(over), *(self.of(v).text for v in operands[2:])
                )
            case nodes.Scan(function, operands, along):
                return self.call(function, operands, along)
            case nodes.TopK(operand, over, along):
                return self.call("argtopk", (operand,), _axes(over), along)
        assert_never(node)

    def literal(self, number: Number) -> _Text:
        text = repr(number).lower()
        if text.lstrip("-") in self.hidden:
            return _Text(f"{0 if math.isnan(number) else 1 if number > 0 else -1} / 0", LEVELS["/"])
        return _Text(text, _SIGN if text.startswith("-") else _ATOM)

    def application(self, node: nodes.Apply) -> _Text:
        if sides := self.fallback_of(node):
            return _Text(f"{self.of(sides[0]).text} ?? {self.of(sides[1]).binding(_ATOM)}", LEVELS["??"])
        if not (operator := FUNCTIONS[node.function].operator):
            return self.call(node.function, node.operands)
        first, *others = map(self.of, node.operands)
        if not others:
            level = LEVELS["not"] if operator == "not" else _SIGN
            return _Text(f"{operator}{' ' * (operator == 'not')}{first.binding(level + 1)}", level)
        level = LEVELS[operator]
        does_not_chain = operator == "**" or level == LEVELS["=="]
        return _Text(
            f"{first.binding(level + does_not_chain)} {operator} {others[0].binding(level + 1)}", level
        )
