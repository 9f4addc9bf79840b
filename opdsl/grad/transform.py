"""The derivative of an op, as the language defines it."""

from collections.abc import Mapping, Sequence

from attrs import evolve

from opdsl.diagnostics import Span, did_you_mean, fault
from opdsl.grad.extraction import extract
from opdsl.grad.graph import Graph
from opdsl.grad.reverse import ReverseSweep
from opdsl.grad.signature import Names, floats, incoming_gradients, like, no_derivative, own_parameters
from opdsl.grad.writes import writes_of
from opdsl.model import Op, Parameter
from opdsl.model.body import Store


def derivative(op: Op, name: str, span: Span, inputs: Mapping[str, Span] | None = None) -> Op:
    """With respect to these inputs, or else to all that hold floats. May raise `SourceError`."""
    signature = derivative_signature(op, name, span, inputs)
    graph, writes = differentiate(op, incoming_gradients(op, Names.beside(op)), signature.results)
    return extract(graph, signature, [write for each in writes.values() for write in each])


def derivative_signature(op: Op, name: str, span: Span, inputs: Mapping[str, Span] | None = None) -> Op:
    """Without a body, and with the axes of the op itself."""
    if op.body is None:
        raise no_derivative(op, span, "it has no body")
    names = Names.beside(op)
    if not (gradients := incoming_gradients(op, names)):
        raise no_derivative(op, span, "nothing that it writes holds floats in every instance")
    sources = [_float_input(op, *each) for each in inputs.items()] if inputs else floats(op, op.inputs)
    if not sources:
        raise no_derivative(op, span, "none of its inputs holds floats in every instance")
    return evolve(
        op,
        name=name,
        doc=f"The derivative of `{op.name}`.",
        parameters=(*gradients.values(), *own_parameters(op)),
        results=tuple(like(names.claim(f"grad_{source.name}"), source) for source in sources),
        body=None,
        annotations=(),
        span=span,
        derivative_of=op.name,
    )


def differentiate(
    op: Op, gradients: Mapping[str, Parameter], results: Sequence[Parameter]
) -> tuple[Graph, dict[str, list[Store]]]:
    """Takes the gradients of written tensors, and results that are like inputs. Gives writes by input."""
    graph = Graph(op, gradients)
    by_input = {result.like: result for result in results if result.like}
    sweep = ReverseSweep(graph, by_input)
    sweep.run({tensor: gradient.name for tensor, gradient in gradients.items()})
    return graph, {
        name: writes_of(sweep.cotangents, result, sweep.gradients[name]) for name, result in by_input.items()
    }


def _float_input(op: Op, name: str, span: Span) -> Parameter:
    usable = {each.name: each for each in floats(op, op.inputs)}
    if name in usable:
        return usable[name]
    if any(each.name == name for each in op.inputs):
        raise no_derivative(op, span, f"`{name}` does not hold floats in every instance")
    if any(each.name == name for each in op.attributes):
        raise no_derivative(op, span, f"`{name}` is an attribute", "pass it as a 0-d tensor, such as `f32[]`")
    hint = did_you_mean(name, usable) or f"its float inputs are: {', '.join(usable) or 'none'}"
    raise fault(span, "unknown-name", f"`{op.name}` has no input `{name}`", hint)
