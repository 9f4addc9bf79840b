"""The values of an op and of its derivative, in which each expression stands once."""

import contextlib
import functools
import operator
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TypeAlias

from attrs import evolve

from opdsl.diagnostics import Span
from opdsl.model import FUNCTIONS, LEADING, REDUCTIONS, SCANS, DType, Element, Op, Parameter
from opdsl.model import body as nodes
from opdsl.model.body import ValueId
from opdsl.model.folding import accepts, fold
from opdsl.model.functions import Builtin, Rule
from opdsl.model.terms import Number
from opdsl.model.types import Promoted, Shape, TensorType

Axes: TypeAlias = frozenset[str]
Width: TypeAlias = int
"""Two bits for each instance: whether a value is a float, and whether it is an f64. Operations unite them."""

_WITHOUT_FLOATS = (Rule.COMPARE, Rule.CLASSIFY, Rule.POSITION)


def row_of(node: nodes.Apply | nodes.Reduce | nodes.Scan) -> Builtin:
    tables: Mapping[type, Mapping[str, Builtin]] = {
        nodes.Apply: FUNCTIONS,
        nodes.Reduce: REDUCTIONS,
        nodes.Scan: SCANS,
    }
    return tables[type(node)][node.function]


class Graph:
    """Starts with an op's body. A `Stored` value is any tensor after its `writes`, a `mut` one too."""

    def __init__(self, op: Op, gradients: Mapping[str, Parameter]) -> None:
        """Takes the gradients of the written tensors, by those."""
        assert op.body is not None
        self.op = op
        self.span = op.span
        """Where the values that follow come from."""
        self.nodes: list[nodes.Node] = []
        self.axes: list[Axes] = []
        self.widths: list[Width] = []
        self.spans: list[Span] = []
        self.names: dict[ValueId, str] = {}
        self.reduced: set[ValueId] = set()
        """The values that wait for a reduction."""
        self.inputs = {each.name: each for each in (*gradients.values(), *op.inputs)}
        self.targets = {each.name: each for each in op.written + op.body.locals}
        self.writes: dict[str, list[nodes.Store]] = {name: [] for name in self.targets}
        self.originals: list[ValueId] = []
        """By their place in the op's body."""
        self.width_of = functools.cache(self._width_of)
        self._numbers: dict[nodes.Node, ValueId] = {}
        for name in self.inputs:  # A product lists its factors in this order, so gradients come first.
            self.add(nodes.Load(name))
        self._copy(op.body, gradients)
        self.forward_count = len(self.nodes)

    def _copy(self, body: nodes.Body, gradients: Mapping[str, Parameter]) -> None:
        results = {each.name for each in self.op.results}
        for value in body.values:
            self.span = value.span
            if isinstance(node := value.node, nodes.Stored):
                self._copy_writes(body, node.tensor)
                self.originals.append(self._read_back(node.tensor))
            elif isinstance(node, nodes.Present) and node.tensor in results.intersection(gradients):
                self.originals.append(self.add(nodes.Present(gradients[node.tensor].name)))
            else:
                self.originals.append(self.add(nodes.renumber(node, self.originals.__getitem__)))
            if value.name:
                self.names.setdefault(self.originals[-1], value.name)
        for name, target in self.targets.items():
            self.span = target.span
            self._copy_writes(body, name)
            self.add(nodes.Stored(name))
            for write in self.writes[name] if len(self.writes[name]) == 1 else ():
                if not (write.fixed or write.scattered or target.mutable):
                    self.names.setdefault(write.value, name)

    def _copy_writes(self, body: nodes.Body, tensor: str) -> None:
        new = self.originals
        self.writes[tensor] = [
            evolve(w, value=new[w.value], scattered=tuple((axis, new[at]) for axis, at in w.scattered))
            for w in body.writes
            if w.tensor == tensor
        ]

    def _read_back(self, tensor: str) -> ValueId:
        """A tensor that is one value, rounded, needs no target in the derivative."""
        target = self.targets[tensor]
        match self.writes[tensor]:
            case [nodes.Store(fixed=(), scattered=(), adds=False, value=value)]:
                if self.axes[value] == frozenset(target.shape.axes):
                    self.names.setdefault(rounded := self.add(nodes.Cast(value, target.element)), tensor)
                    return rounded
        return self.add(nodes.Stored(tensor))

    def add(self, node: nodes.Node) -> ValueId:
        if (value := self._numbers.setdefault(node, len(self.nodes))) < len(self.nodes):
            return value
        operands = nodes.operands_of(node)
        own = nodes.own_axes(node, self.targets if isinstance(node, nodes.Stored) else self.inputs)
        inherited = (nodes.axes_through(node, at, self.axes[each]) for at, each in enumerate(operands))
        self.axes.append(frozenset(own).union(*inherited))
        self.widths.append(self._width(node))
        self.nodes.append(node)
        self.spans.append(self.span)
        if isinstance(node, nodes.Reduce) or not self.reduced.isdisjoint(operands):
            self.reduced.add(value)
        return value

    def in_forward(self, node: nodes.Node) -> ValueId | None:
        """The value, if the op itself computes it."""
        found = self._numbers.get(node, self.forward_count)
        return found if found < self.forward_count else None

    def sources(self, value: ValueId) -> tuple[ValueId, ...]:
        """Its operands, or all that is written to it."""
        if isinstance(node := self.nodes[value], nodes.Stored):
            return tuple(each for write in self.writes[node.tensor] for each in write.operands)
        return nodes.operands_of(node)

    def ordered(self, axes: Iterable[str]) -> tuple[str, ...]:
        return tuple(sorted(axes, key=[LEADING, *(axis.name for axis in self.op.axes)].index))

    def target(self, name: str, element: Element, axes: Sequence[str], writes: list[nodes.Store]) -> ValueId:
        """A new local target, after these writes."""
        name = f"{name} {len(self.targets)}"  # No tensor of the op has such a name.
        shape = Shape(LEADING in axes, tuple((axis,) for axis in axes if axis != LEADING))
        self.targets[name] = Parameter(name, TensorType(element, shape), self.span)
        self.writes[name] = writes
        return self.add(nodes.Stored(name))

    # Types

    def _width_of(self, element: Element) -> Width:
        dtypes = (instance.resolve(element) for instance in self.op.instances())
        return sum((each.is_float + 2 * (each is DType.F64)) << 2 * at for at, each in enumerate(dtypes))

    def _width(self, node: nodes.Node) -> Width:
        """Integers that become floats on their own count as integers, which only costs a simplification."""
        match node:
            case nodes.Load(name):
                return self.width_of(self.inputs[name].element)
            case nodes.Stored(name):
                return self.width_of(self.targets[name].element)
            case nodes.Attribute(name):
                return self.width_of(self.op.parameter(name).element)
            case nodes.Cast(_, element) | nodes.FromBits(_, element):
                return self.width_of(element)
            case nodes.Slice(operand) | nodes.Gather(operand) | nodes.Reduce("cutoff", (operand, *_)):
                return self.widths[operand]
            case nodes.Apply() | nodes.Reduce() | nodes.Scan() if row_of(node).rule not in _WITHOUT_FLOATS:
                return self.widest(node.operands)
        return 0

    def widest(self, values: Iterable[ValueId]) -> Width:
        return functools.reduce(operator.or_, (self.widths[each] for each in values), 0)

    def is_float(self, element: Element) -> bool:
        """In every instance."""
        return self.width_of(element) & self.width_of(DType.F32) == self.width_of(DType.F32)

    def compute_element(self, width: Width) -> Element | None:
        """A dtype that is f64 in the instances where the width is, and f32 in the others."""
        for element in self._wide_elements():
            with contextlib.suppress(TypeError):  # A promotion of fp8.
                is_wide = all(each.resolve(element) in (DType.F32, DType.F64) for each in self.op.instances())
                if is_wide and self.width_of(element) == width | self.width_of(DType.F32):
                    return element
        return None

    def _wide_elements(self) -> Iterator[Element]:
        declared = dict.fromkeys(each.element for each in self.op.parameters + self.op.results)
        yield from (DType.F32, DType.F64, *declared)
        yield from (Promoted(element, DType.F32) for element in declared)
        yield from (Promoted(Promoted(a, DType.F32), b) for a in declared for b in declared)

    # Expressions, simplified as they are made

    def constant(self, number: Number) -> ValueId:
        return self.add(nodes.Immediate(number))

    def number(self, value: ValueId) -> Number | None:
        return node.value if isinstance(node := self.nodes[value], nodes.Immediate) else None

    def apply(self, function: str, *operands: ValueId) -> ValueId:
        numbers = [number for each in operands if (number := self.number(each)) is not None]
        if len(numbers) == len(operands) and accepts(FUNCTIONS[function], numbers):
            with contextlib.suppress(ArithmeticError):
                return self.constant(fold(FUNCTIONS[function], numbers))
        match function, [self.nodes[each] for each in operands]:
            case "where", [nodes.Immediate(is_taken), _, _]:
                return operands[1 if is_taken else 2]
            case "where", [nodes.Apply("logical_not", (condition,)), _, _]:
                return self.apply("where", condition, operands[2], operands[1])
            case "logical_not", [nodes.Apply("logical_not", (condition,))]:
                return condition
            case "logical_or", [nodes.Apply("logical_not", (a,)), _] if a == operands[1]:
                return self.constant(True)
            case "logical_or", [_, nodes.Apply("logical_not", (b,))] if b == operands[0]:
                return self.constant(True)
            case "logical_and" | "logical_or", [nodes.Immediate(flag), _]:
                return operands[flag == (function == "logical_and")]
            case "logical_and" | "logical_or", [_, nodes.Immediate(flag)]:
                return operands[flag != (function == "logical_and")]
            case "add", [nodes.Apply("where", (c, a, b)), nodes.Apply("where", (d, e, f))] if c == d:
                if self.number(b) == 0 == self.number(e):
                    return self.apply("where", c, a, f)
                if self.number(a) == 0 == self.number(f):
                    return self.apply("where", c, e, b)
        return self.add(nodes.Apply(function, operands))

    def all_of(self, conditions: Iterable[ValueId]) -> ValueId:
        both = functools.partial(self.apply, "logical_and")
        return functools.reduce(both, sorted(conditions), self.constant(True))

    def reduce(self, function: str, value: ValueId, over: Iterable[str]) -> ValueId:
        """Over those of the axes that the value has."""
        axes = self.ordered(self.axes[value].intersection(over))
        return self.add(nodes.Reduce(function, (value,), axes)) if axes else value

    def size(self, axes: Iterable[str]) -> ValueId:
        return self.add(nodes.Size(self.ordered(axes)))

    def index(self, axis: str) -> ValueId:
        return self.add(nodes.Index(axis))

    def positions(self, fixed: nodes.Fixed, computed: nodes.Positions) -> nodes.Positions:
        return tuple((axis, self.constant(position)) for axis, position in fixed) + computed

    def split(self, at: nodes.Positions) -> tuple[nodes.Fixed, nodes.Positions]:
        """The constant positions, and the others."""
        fixed = tuple((axis, number) for axis, each in at if type(number := self.number(each)) is int)
        return fixed, tuple(pair for pair in at if pair[0] not in dict(fixed))

    def in_range(self, axis: str, position: ValueId) -> ValueId:
        if self.number(position) is not None and self.op.constant_extent(axis):
            return self.constant(True)
        is_inside = self.apply("less", position, self.size([axis]))
        return self.apply("logical_and", self.apply("greater_equal", position, self.constant(0)), is_inside)

    def subscript(self, value: ValueId, at: nodes.Positions) -> ValueId:
        """On those of the axes that the value has."""
        fixed, gathered = self.split(tuple(pair for pair in at if pair[0] in self.axes[value]))
        if isinstance(node := self.nodes[value], nodes.Load) and not node.gathered:
            return self.add(nodes.Load(node.tensor, node.fixed + fixed, gathered))
        for axis, position in fixed:
            value = self.add(nodes.Slice(value, axis, position))
        return self.add(nodes.Gather(value, gathered)) if gathered else value
