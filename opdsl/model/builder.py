"""Makes a body without text."""

from collections.abc import Iterable

from attrs import evolve

from opdsl import limits
from opdsl.diagnostics import Span, fault
from opdsl.model import body as nodes
from opdsl.model.aliasing import read_elsewhere
from opdsl.model.body import ValueId
from opdsl.model.inference import is_negated_power
from opdsl.model.ops import Axis, Extent, Op, Parameter
from opdsl.model.terms import Number, Term
from opdsl.model.types import LEADING, Element, Shape, TensorType


class BodyBuilder:
    """Makes a body without text.

    Works out each value's axes, and gives each use of a weak value a copy, which can take its own type.

    It is an `Algebra`, so `builder.term(node)` starts an expression in Python's notation. It checks nothing:
    `infer_types` finds the type errors of what it builds.
    """

    def __init__(self, op: Op) -> None:
        """Keeps the op's signature and its axes, and none of its body."""
        self.op = op if op.body is None else evolve(op, body=None)
        self.span = op.span
        """Where the values that follow come from, unless they say otherwise."""
        self.values: list[nodes.Value] = []
        self.writes: list[nodes.Store] = []
        self.locals: list[Parameter] = []
        self.constants: set[ValueId] = set()
        """The values that are made of literals and dtype limits alone."""
        self.weak: set[ValueId] = set()
        """The values that, in some instance, may take their type from their use."""
        self._tensors = {tensor.name: tensor for tensor in op.tensors}
        self._order = {name: place for place, name in enumerate([LEADING, *(axis.name for axis in op.axes)])}
        self._used: set[ValueId] = set()
        self._copies = 0

    def finish(self) -> Op:
        body = nodes.Body(tuple(self.values), tuple(self.writes), locals=tuple(self.locals))
        return evolve(self.op, body=evolve(body, read_elsewhere=read_elsewhere(self.op, body)))

    def axes(self, value: ValueId) -> tuple[str, ...]:
        return self.values[value].axes

    def add(self, node: nodes.Node, span: Span | None = None, name: str | None = None) -> ValueId:
        if not self.weak.isdisjoint(nodes.operands_of(node)):
            node = nodes.renumber(node, self._use)
        return self.append(node, span or self.span, name)

    def term(self, value: nodes.Node | ValueId) -> Term:
        return Term(self, value if isinstance(value, ValueId) else self.add(value))

    def apply(self, function: str, *operands: ValueId) -> ValueId:
        return self.add(nodes.Apply(function, operands))

    def constant(self, value: Number, beside: ValueId | None = None) -> ValueId:
        return self.add(nodes.Immediate(value))

    def name(self, value: ValueId, name: str | None) -> None:
        """Names it, unless it has a name."""
        if name and self.values[value].name is None:
            self.values[value] = evolve(self.values[value], name=name)

    def store(
        self,
        tensor: str,
        value: ValueId,
        fixed: nodes.Fixed = (),
        scattered: nodes.Positions = (),
        *,
        adds: bool = False,
        span: Span | None = None,
    ) -> None:
        positions = tuple((axis, self._use(position)) for axis, position in scattered)
        self.writes.append(nodes.Store(tensor, fixed, self._use(value), span or self.span, positions, adds))

    def local_axis(self, name: str, extent: Extent, span: Span | None = None) -> None:
        self.op = evolve(self.op, axes=(*self.op.axes, Axis(name, extent, span or self.span, is_local=True)))
        self._order[name] = len(self._order)

    def zeros(self, name: str, element: Element, axes: Iterable[str], span: Span | None = None) -> Parameter:
        """Declares a local target."""
        axes = tuple(axes)
        shape = Shape(LEADING in axes, tuple((axis,) for axis in axes if axis != LEADING))
        self._tensors[name] = target = Parameter(name, TensorType(element, shape), span or self.span)
        self.locals.append(target)
        return target

    def append(self, node: nodes.Node, span: Span, name: str | None) -> ValueId:
        """Every value passes through here, copies too. Call `add` instead."""
        axes = tuple(sorted(self._axes_of(node), key=self._order.__getitem__))
        self.values.append(nodes.Value(node, axes, span, name))
        value = len(self.values) - 1
        match node:
            case nodes.Immediate() | nodes.Limit() | nodes.Apply() if self.constants.issuperset(
                nodes.operands_of(node)
            ):
                self.constants.add(value)
                self.weak.add(value)
            case nodes.Apply("where", (_, *branches)) if self.weak.issuperset(branches):
                self.weak.add(value)
            case nodes.Apply(function) if function == "power" or is_negated_power(node, self.values):
                self.weak.add(value)
        return value

    def _axes_of(self, node: nodes.Node) -> set[str]:
        inherited = [
            nodes.axes_through(node, place, self.axes(each))
            for place, each in enumerate(nodes.operands_of(node))
        ]
        return set(nodes.own_axes(node, self._tensors)).union(*inherited)

    def _use(self, value: ValueId) -> ValueId:
        if value in self.weak and value in self._used:
            value = self._copy(value)
        self._used.add(value)
        return value

    def _copy(self, root: ValueId) -> ValueId:
        """A weak value anew, with the weak values that it is made of."""
        originals = [root]
        for value in originals:
            self._copies += 1
            if self._copies > limits.EXPANSION:
                message = f"`{self.op.name}` has more than {limits.EXPANSION} terms, with its `let`s expanded"
                raise fault(self.op.span, "limit", message)
            if value not in self.constants:
                originals += filter(self.weak.__contains__, nodes.operands_of(self.values[value].node))
        copies: dict[ValueId, ValueId] = {}
        for value in sorted(originals):
            original = self.values[value]
            node = nodes.renumber(original.node, lambda each: copies.get(each, each))
            copies[value] = self.append(node, original.span, original.name)
        return copies[root]
