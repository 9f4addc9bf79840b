"""`@torch(backward = "name")`: an op that autograd runs in place of the derivative."""

from collections.abc import Mapping

from attrs import evolve

from opdsl.diagnostics import SourceError, did_you_mean, fault
from opdsl.grad.signature import axes_of
from opdsl.grad.training import Training, written_training
from opdsl.grad.transform import derivative_signature
from opdsl.model import Op, Parameter, spell_signature


def overriding(op: Op, ops: Mapping[str, Op]) -> Training | None:
    """None if the op names no backward op. Raises `SourceError` if that is not among `ops`, or is unfit."""
    entries = (entry for each in op.annotations if each.backend == "torch" for entry in each.entries)
    if not (entry := next((each for each in entries if each.key == "backward"), None)):
        return None
    if not isinstance(name := entry.value, str) or name not in ops:
        raise fault(entry.span, "unknown-op", f"there is no op named `{name}`", did_you_mean(str(name), ops))
    backward, expected = ops[name], derivative_signature(op, name, entry.span)

    def unfit(reason: str) -> SourceError:
        shown = evolve(expected, axes=axes_of(op, expected.tensors, (), entry.span))
        message = f"`{name}` cannot be the backward op of `{op.name}`: {reason}"
        return fault(entry.span, "bad-annotation", message, f"declare it `{spell_signature(shown)}`")

    if backward.body is None:
        raise unfit("it has no body")
    offered = {each.name: set(each.dtypes) for each in backward.type_parameters}
    if offered.keys() != {each.name for each in op.type_parameters} or any(
        not offered[each.name].issuperset(each.dtypes) for each in op.type_parameters
    ):
        raise unfit("their type parameters differ")
    if len(backward.parameters) != len(expected.parameters):
        raise unfit(f"it has {len(backward.parameters)} parameters, and needs {len(expected.parameters)}")
    theirs = [each.name for each in backward.parameters]
    for found, wanted in zip(backward.parameters, expected.parameters, strict=True):
        is_misplaced = found.name != wanted.name and wanted.name in theirs
        if is_misplaced or (found.type, found.optional, found.mutable) != (
            wanted.type,
            wanted.optional,
            False,
        ):
            raise unfit(
                f"`{found.name}` stands in the place of `{wanted.name}: {wanted.type}{'?' * wanted.optional}`"
            )
    ours = dict(zip(theirs, (each.name for each in expected.parameters), strict=True))
    inputs = [_input_of(result, expected, ours) for result in backward.results]
    for result, source in zip(backward.results, inputs, strict=True):
        if source is None or inputs.count(source) > 1:
            raise unfit(f"`{result.name}` is not the gradient of a float input of its own")
    return written_training(op, backward, [source for source in inputs if source])


def _input_of(result: Parameter, expected: Op, names: Mapping[str, str]) -> str | None:
    """A result is like its input, or else has the name and the type of that gradient."""
    for gradient in expected.results:
        is_spelled_out = (result.name, result.type, result.optional) == (gradient.name, gradient.type, False)
        if names[result.like] == gradient.like if result.like else is_spelled_out:
            return gradient.like
    return None
