"""The ops that autograd runs for an op. They do less than the derivative that the language defines."""

from collections.abc import Mapping, Sequence

from attrs import evolve, frozen

from opdsl.grad.extraction import extract, needed_values
from opdsl.grad.passes import Backward, Gradient, Passes
from opdsl.grad.signature import Names, floats, incoming_gradients, like, no_derivative, own_parameters
from opdsl.grad.statistics import saving, statistics_to_save
from opdsl.grad.transform import derivative_signature, differentiate
from opdsl.model import Instance, Op, Parameter, TypeVariable
from opdsl.model import body as nodes
from opdsl.model.body import ValueId


@frozen
class Training:
    """How to differentiate the calls of an op."""

    passes: Passes
    ops: tuple[Op, ...] = ()
    """Those that the passes name, and that no file defines."""


def kinds_of(instance: Instance) -> tuple[bool, ...]:
    """Instances that agree in which of their dtypes are floats have one `Training`."""
    return tuple(dtype.is_float for dtype in instance.values())


def derived_training(op: Op, kinds: tuple[bool, ...], op_names: Names, *, saves: bool = True) -> Training:
    """Raises `SourceError` if there is none. Unless it `saves` statistics, it recomputes everything."""
    op = narrowed(op, kinds)
    derivative_signature(op, op.name, op.span)
    assert op.body is not None
    for tensor in op.inputs:
        if any(write.tensor == tensor.name and write.scattered for write in op.body.writes):
            reason = f"it scatters into the `mut` tensor `{tensor.name}`, all of which autograd would copy"
            raise no_derivative(op, tensor.span, reason)
    backward = _BackwardOps(op)
    statistics = statistics_to_save(backward.graph, backward.writes, backward.names) if saves else {}
    plain, plain_op = backward.build(op_names.numbered(f"{op.name}_gradients"), {})
    if not statistics:
        return Training(_passes(op, op.name, plain), (plain_op,))
    forward = saving(backward.graph, op_names.numbered(f"{op.name}_saving"), statistics)
    quick, quick_op = backward.build(op_names.numbered(f"{op.name}_saved_gradients"), statistics)
    return Training(_passes(op, forward.name, quick, plain), (forward, quick_op, plain_op))


def written_training(op: Op, backward: Op, inputs: Sequence[str]) -> Training:
    """With a backward op of the user's, whose results are the gradients of those inputs."""
    written = incoming_gradients(op, Names(()))
    names = [each.name for each in backward.parameters]
    described = Backward(
        backward.name,
        incoming=dict(zip(written, names, strict=False)),
        outgoing={name: Gradient(each.name) for name, each in zip(inputs, backward.results, strict=True)},
        renamed=dict(zip((each.name for each in op.parameters), names[len(written) :], strict=True)),
    )
    return Training(_passes(op, op.name, described))


def narrowed(op: Op, kinds: tuple[bool, ...]) -> Op:
    """With only the instances of these kinds."""
    variables = []
    for variable, is_float in zip(op.type_parameters, kinds, strict=True):
        dtypes = tuple(dtype for dtype in variable.dtypes if dtype.is_float == is_float)
        default = variable.default if variable.default in dtypes else None
        variables.append(evolve(variable, dtypes=dtypes, default=default))
    return evolve(op, type_parameters=tuple(variables))


def _passes(op: Op, forward: str, backward: Backward, differentiable: Backward | None = None) -> Passes:
    optional = [each for each in op.results if each.optional and not each.like]
    return Passes(
        op.name,
        inputs=[each.name for each in op.inputs],
        mutated=[each.name for each in op.inputs if each.mutable],
        results=[each.name for each in op.results],
        required=[each.name for each in op.results if each not in optional],
        typed_by={
            each.element.name: each.name for each in optional if isinstance(each.element, TypeVariable)
        },
        forward=forward,
        backward=backward,
        differentiable=differentiable,
    )


def _omissible(op: Op, gradients: Mapping[str, Parameter]) -> list[str]:
    """The written tensors whose gradients may be absent, and tell nothing but their values."""
    assert op.body is not None
    asked_after = {value.node.tensor for value in op.body.values if isinstance(value.node, nodes.Present)}
    asked_after -= {each.name for each in op.inputs}
    known = {axis.name for axis in op.axes if axis.extent is not None}
    known.update(*(each.shape.axes for each in op.inputs if not each.optional))
    return [
        name
        for name, each in gradients.items()
        if (each.optional or len(gradients) > 1)
        and name not in asked_after
        and known.issuperset(each.shape.axes)
    ]


class _BackwardOps:
    """Each gradient is computed only if a call asks for it, from those incoming ones that it passes."""

    def __init__(self, op: Op) -> None:
        self.op = op
        self.names = names = Names.beside(op)
        names.taken |= {each.name for each in op.results}
        self.incoming = incoming_gradients(op, names)
        self.optional = _omissible(op, self.incoming)
        self.incoming |= {name: evolve(self.incoming[name], optional=True) for name in self.optional}
        results = {each.name: like(names.claim(f"grad_{each.name}"), each) for each in floats(op, op.inputs)}
        self.graph, writes = differentiate(op, self.incoming, list(results.values()))
        self.outgoing = dict.fromkeys(results, Gradient(None))
        self.switches: list[Parameter] = []
        self.results: list[Parameter] = []
        self.writes: list[nodes.Store] = []
        self.whole = {
            each.name: (self.graph.add(nodes.Load(each.name)), each.shape) for each in self.incoming.values()
        }
        """The value and the shape of each gradient that is one value."""
        for name, result in results.items():
            if any(self.graph.number(write.value) != 0 for write in writes[name]):
                self.add(name, result, writes[name])

    def add(self, name: str, result: Parameter, writes: list[nodes.Store]) -> None:
        equals = []
        match writes:
            case [nodes.Store(fixed=(), scattered=(), value=value)]:
                equals = [other for other, whole in self.whole.items() if whole == (value, result.shape)]
                self.whole[result.name] = value, result.shape
        switch = Parameter(self.names.claim(f"wants_{name}"), result.type, result.span, optional=True)
        self.outgoing[name] = Gradient(result.name, switch.name, equals)
        self.switches.append(switch)
        self.results.append(like(result.name, switch))
        self.writes += writes

    def build(self, name: str, statistics: Mapping[ValueId, Parameter]) -> tuple[Backward, Op]:
        op, graph = self.op, self.graph
        parameters = (*self.incoming.values(), *statistics.values(), *own_parameters(op), *self.switches)
        signature = evolve(op, name=name, parameters=parameters, results=tuple(self.results), annotations=())
        found = (graph.nodes[value] for value in needed_values(graph, self.writes))
        read = {node.tensor for node in found if isinstance(node, nodes.Load)}
        backward = Backward(
            name,
            incoming={of: each.name for of, each in self.incoming.items()},
            outgoing=self.outgoing,
            optional=self.optional,
            unread=[each.name for each in op.inputs if each.name not in read],
            statistics=[each.name for each in statistics.values()],
        )
        loaded = {value: each.name for value, each in statistics.items()}
        return backward, extract(graph, signature, self.writes, loaded)
