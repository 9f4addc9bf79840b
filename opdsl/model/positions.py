"""Computed positions, and the op that finds those of them which are out of range."""

from collections.abc import Iterator

from attrs import evolve, frozen

from opdsl.diagnostics import Span
from opdsl.model import body as nodes
from opdsl.model.dtypes import DType
from opdsl.model.ops import Op, Parameter
from opdsl.model.types import Shape, TensorType

NO_POSITION = -1
"""What padding holds, so it is no fault."""


@frozen
class Subscript:
    """One axis of a gather or a scatter."""

    subject: str | None
    """The tensor, or the `let` that names a computed value."""
    axis: str
    position: nodes.ValueId
    span: Span
    may_be_absent: bool = False


def affine_values(body: nodes.Body) -> set[nodes.ValueId]:
    """The sums of an offset and of indices times factors, where no tensor or index decides those."""
    uniform: set[nodes.ValueId] = set()
    affine: set[nodes.ValueId] = set()
    for place, value in enumerate(body.values):
        node, operands = value.node, nodes.operands_of(value.node)
        if not isinstance(node, nodes.Index | nodes.Load | nodes.Stored) and uniform.issuperset(operands):
            uniform.add(place)
        match node:
            case nodes.Index() | nodes.Slice() | nodes.Apply("add" | "subtract" | "negative"):
                is_linear = True
            case nodes.Cast(to=dtype):
                is_linear = dtype in (DType.I32, DType.I64)
            case nodes.Apply("multiply"):
                is_linear = not uniform.isdisjoint(operands)
            case _:
                is_linear = False
        if place in uniform or (is_linear and affine.issuperset(operands)):
            affine.add(place)
    return affine


def computed_subscripts(op: Op) -> list[Subscript]:
    """Those that are not affine."""
    assert op.body is not None
    affine = affine_values(op.body)
    return [each for each in _subscripts(op, op.body) if each.position not in affine]


def _subscripts(op: Op, body: nodes.Body) -> Iterator[Subscript]:
    def of_tensor(name: str, positions: nodes.Positions, span: Span) -> Iterator[Subscript]:
        return (Subscript(name, axis, at, span, op.parameter(name).optional) for axis, at in positions)

    for value in body.values:
        if isinstance(node := value.node, nodes.Load):
            yield from of_tensor(node.tensor, node.gathered, value.span)
        elif isinstance(node, nodes.Gather):
            source = body.values[node.operand]
            if isinstance(source.node, nodes.Stored):
                yield from (Subscript(source.node.tensor, axis, at, value.span) for axis, at in node.gathered)
            else:
                yield from (Subscript(source.name, axis, at, value.span) for axis, at in node.gathered)
    for write in body.writes:
        yield from of_tensor(write.tensor, write.scattered, write.span)


def position_check(op: Op) -> Op:
    """An op that takes all arguments and results of this one, and only reads them.

    It has a result for each of `computed_subscripts`: a position that is out of range, or `NO_POSITION`.
    """
    assert op.body is not None
    check = _Check(op, op.body)
    writes = [check.flag(each, number) for number, each in enumerate(computed_subscripts(op))]
    results = tuple(
        Parameter(write.tensor, TensorType(DType.I64, Shape(False, ())), op.span) for write in writes
    )
    inputs = tuple(evolve(each, mutable=False, like=None) for each in op.parameters + op.results)
    body = nodes.Body(
        tuple(check.values),
        (*check.writes, *writes),
        read_elsewhere=tuple(tensor.name for tensor in op.tensors),
        locals=tuple(check.locals.values()),
    )
    return evolve(op, parameters=inputs, results=results, body=body, annotations=())


class _Check:
    """A body with what the positions of another need. The targets that they read become local ones."""

    def __init__(self, op: Op, body: nodes.Body) -> None:
        self.op = op
        self.values: list[nodes.Value] = []
        self.locals: dict[str, Parameter] = {}
        self.places: dict[nodes.ValueId, nodes.ValueId] = {}
        names = (
            each.name for each in op.parameters + op.results + body.locals + op.type_parameters + op.axes
        )
        self.suffix = "_" + "x" * max(map(len, names), default=0)
        """A name that ends in it is too long to be taken."""
        for place in sorted(_needed(body, [each.position for each in computed_subscripts(op)])):
            node = nodes.renumber(body.values[place].node, self.places.__getitem__)
            if isinstance(node, nodes.Stored):
                target = op.parameter(node.tensor)
                node = nodes.Stored(target.name + self.suffix)
                self.locals[target.name] = Parameter(node.tensor, target.type, target.span)
            self.places[place] = len(self.values)
            self.values.append(evolve(body.values[place], node=node))
        self.writes = [self.moved(write) for write in body.writes if write.tensor in self.locals]

    def moved(self, write: nodes.Store) -> nodes.Store:
        scattered = tuple((axis, self.places[at]) for axis, at in write.scattered)
        return evolve(
            write, tensor=write.tensor + self.suffix, value=self.places[write.value], scattered=scattered
        )

    def add(self, node: nodes.Node) -> nodes.ValueId:
        spans = (self.values[operand].axes for operand in nodes.operands_of(node))
        axes = () if isinstance(node, nodes.Reduce) else max(spans, key=len, default=())
        self.values.append(nodes.Value(node, axes, self.op.span))
        return len(self.values) - 1

    def apply(self, function: str, *operands: nodes.ValueId) -> nodes.ValueId:
        return self.add(nodes.Apply(function, operands))

    def flag(self, subscript: Subscript, number: int) -> nodes.Store:
        def none() -> nodes.ValueId:
            return self.add(nodes.Immediate(NO_POSITION))

        position = self.add(nodes.Cast(self.places[subscript.position], DType.I64))
        lowest = highest = position
        if axes := self.values[position].axes:
            lowest, highest = (self.add(nodes.Reduce(each, (position,), axes)) for each in ("amin", "amax"))
        is_past_the_end = self.apply("greater_equal", highest, self.add(nodes.Size((subscript.axis,))))
        stray = self.apply("where", is_past_the_end, highest, self.apply("min", lowest, none()))
        if subscript.subject and subscript.may_be_absent:
            stray = self.apply("where", self.add(nodes.Present(subscript.subject)), stray, none())
        return nodes.Store(f"stray{number}{self.suffix}", (), stray, subscript.span)


def sources(body: nodes.Body, places: list[nodes.ValueId]) -> set[str]:
    """The tensor parameters that these values depend on."""
    return {
        node.tensor
        for place in _needed(body, places)
        if isinstance(node := body.values[place].node, nodes.Load)
    }


def _needed(body: nodes.Body, places: list[nodes.ValueId]) -> set[nodes.ValueId]:
    needed = set(places)
    for place in reversed(range(len(body.values))):
        if place in needed:
            needed.update(nodes.operands_of(node := body.values[place].node))
            if isinstance(node, nodes.Stored):
                needed.update(
                    each for write in body.writes if write.tensor == node.tensor for each in write.operands
                )
    return needed
