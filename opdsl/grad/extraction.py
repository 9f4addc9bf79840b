"""Makes an op of the part of a graph that some writes need."""

from collections.abc import Iterable, Mapping, Sequence

from attrs import evolve

from opdsl.grad.graph import Graph
from opdsl.grad.signature import Names, axes_of, no_derivative
from opdsl.model import BodyBuilder, DType, Op
from opdsl.model import body as nodes
from opdsl.model.body import ValueId


def needed_values(
    graph: Graph, writes: Iterable[nodes.Store], given: Iterable[ValueId] = ()
) -> list[ValueId]:
    """In order. Nothing is needed to compute the `given` ones."""
    found, leaves = {each for write in writes for each in write.operands}, set(given)
    for value in reversed(range(len(graph.nodes))):
        if value in found and value not in leaves:
            found.update(graph.sources(value))
    return sorted(found)


def extract(
    graph: Graph, signature: Op, writes: Sequence[nodes.Store], loaded: Mapping[ValueId, str] | None = None
) -> Op:
    """`loaded` names the parameters that hold some of the values."""
    return _Extraction(graph, signature, loaded or {}).run(writes)


class _Extraction:
    def __init__(self, graph: Graph, signature: Op, loaded: Mapping[ValueId, str]) -> None:
        self.graph = graph
        self.signature = signature
        self.loaded = loaded
        self.names = Names.beside(signature)
        self.names.taken |= {result.name for result in signature.results}
        self.new: dict[ValueId, ValueId] = {}
        self.bare: dict[ValueId, ValueId] = {}
        """The loads of optional tensors, before their `?? 0`."""

    def run(self, writes: Sequence[nodes.Store]) -> Op:
        graph, signature = self.graph, self.signature
        values = needed_values(graph, writes, self.loaded)
        used = {axis for value in values for axis in graph.axes[value]}
        used.update(*(node.of for value in values if isinstance(node := graph.nodes[value], nodes.Size)))
        axes = axes_of(graph.op, signature.tensors, used, signature.span)
        self.builder = BodyBuilder(evolve(signature, axes=axes))
        for value in values:
            self.builder.span = graph.spans[value]
            self.new[value] = self.copy(value)
            if value not in self.loaded:
                self.builder.name(self.new[value], graph.names.get(value))
        for write in writes:
            self.store(write.tensor, write)
        return _without_dead_values(self.builder.finish())

    def copy(self, value: ValueId) -> ValueId:
        graph, builder = self.graph, self.builder
        if value in self.loaded:
            return builder.add(nodes.Load(self.loaded[value]))
        match node := graph.nodes[value]:
            case nodes.Stored(tensor):
                target, name = graph.targets[tensor], self.names.numbered(tensor.partition(" ")[0])
                builder.zeros(name, target.element, target.shape.axes, target.span)
                for write in graph.writes[tensor]:
                    self.store(name, write)
                return builder.add(nodes.Stored(name))
            case nodes.Present(tensor) if tensor not in graph.inputs:
                reason = f"it depends on whether `{tensor}` is passed, which holds no floats"
                raise no_derivative(graph.op, graph.spans[value], reason)
            case nodes.Load(tensor) if graph.inputs[tensor].optional:
                self.bare[value] = builder.add(nodes.renumber(node, self.new.__getitem__))
                may_be_bool = any(
                    i.resolve(graph.inputs[tensor].element) is DType.BOOL for i in graph.op.instances()
                )
                zero = builder.constant(False if may_be_bool else 0)
                return builder.apply("where", builder.add(nodes.Present(tensor)), self.bare[value], zero)
            case nodes.Apply("where", (test, read, fallback)) if read in self.bare:
                load = graph.nodes[read]
                if isinstance(load, nodes.Load) and graph.nodes[test] == nodes.Present(load.tensor):
                    return builder.apply("where", self.new[test], self.bare[read], self.new[fallback])
        return builder.add(nodes.renumber(node, self.new.__getitem__))

    def store(self, tensor: str, write: nodes.Store) -> None:
        """A constant position is part of a slice only on an axis of constant extent."""
        constant, _ = self.graph.split(write.scattered)
        fixed = dict(write.fixed) | {a: at for a, at in constant if self.graph.op.constant_extent(a)}
        scattered = tuple((axis, self.new[at]) for axis, at in write.scattered if axis not in fixed)
        value = self.new[write.value]
        self.builder.store(tensor, value, tuple(fixed.items()), scattered, adds=write.adds, span=write.span)


def _without_dead_values(op: Op) -> Op:
    assert op.body is not None
    body = op.body
    live = {each for write in body.writes for each in write.operands}
    for place in reversed(range(len(body.values))):
        live.update(nodes.operands_of(body.values[place].node) if place in live else ())
    new = {old: place for place, old in enumerate(sorted(live))}
    values = (
        evolve(body.values[old], node=nodes.renumber(body.values[old].node, new.__getitem__)) for old in new
    )
    writes = (
        evolve(w, value=new[w.value], scattered=tuple((axis, new[at]) for axis, at in w.scattered))
        for w in body.writes
    )
    return evolve(op, body=evolve(body, values=tuple(values), writes=tuple(writes)))
