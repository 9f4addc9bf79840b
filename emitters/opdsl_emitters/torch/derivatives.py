"""The ops that the package holds for autograd, beside those that its users call."""

from collections.abc import Mapping, Sequence

from attrs import evolve

from opdsl.api import Context, Instance, Op, SourceError, fault
from opdsl.api.training import (
    Backward,
    Names,
    Passes,
    Training,
    derived_training,
    kinds_of,
    overriding,
    reason_of,
)
from opdsl_emitters.torch.names import function_name, parameter_name

Kinds = tuple[bool, ...]

_TOO_LOW = "the package lacks this derivative: emit it with `--option derivatives={}`"


class Derivatives:
    """Adds to the chosen ops those that their derivatives need, up to some order."""

    def __init__(self, context: Context, chosen: Mapping[Op, Sequence[Instance]]) -> None:
        self.ops = {op.name: op for op in context.ops}
        self.order: int = context.options["derivatives"]
        if self.order not in (0, 1, 2):
            raise fault(
                None, "bad-option", f"the torch option `derivatives` must be 0, 1 or 2, and is {self.order}"
            )
        self.chosen = {op: list(instances) for op, instances in chosen.items()}
        self.passes: dict[str, dict[Kinds, Passes | str]] = {}
        """By op: its passes, or why it has none."""
        self.names = Names(name for op in context.ops for name in (op.name, function_name(op.name)))
        for op, instances in chosen.items():
            self.derive(op, instances, done=0)

    def derive(self, op: Op, instances: Sequence[Instance], done: int) -> None:
        """`done` is the order of the derivative that the op itself computes."""
        passes = self.passes.setdefault(op.name, {})
        for kinds in dict.fromkeys(map(kinds_of, instances)):
            if done == self.order:
                passes[kinds] = (
                    _TOO_LOW.format(done + 1) if done < 2 else "a package holds two derivatives at most"
                )
            elif isinstance(training := self.training(op, kinds, done), str):
                passes[kinds] = training
            else:
                passes[kinds] = self.add(
                    training, [each for each in instances if kinds_of(each) == kinds], done
                )

    def training(self, op: Op, kinds: Kinds, done: int) -> Training | str:
        try:
            return overriding(op, self.ops) or derived_training(op, kinds, self.names, saves=done == 0)
        except SourceError as error:
            if (cause := error.diagnostics[-1]).code == "unknown-op":
                message = f"the backward op of `{op.name}` is not among the ops that are emitted"
                raise SourceError([evolve(cause, message=message, hint="select it too")]) from None
            return reason_of(error)

    def add(self, training: Training, instances: list[Instance], done: int) -> Passes:
        passes = training.passes if done + 1 < self.order else training.passes._replace(differentiable=None)
        if not training.ops:
            written = self.ops[passes.backward.op]
            wanted = [each for each in written.instances() if dict(each) in map(dict, instances)]
            self.chosen[written] = list(dict.fromkeys(self.chosen.get(written, []) + wanted))
            self.passes.setdefault(written.name, {})
        differentiable = (passes.differentiable or passes.backward).op
        for op in training.ops:
            if op.name in ops_of(passes):
                self.chosen[op] = instances
                self.derive(op, instances, done + 1 if op.name == differentiable else self.order)
        return passes

    def of(self, op: Op, served: Sequence[str]) -> dict[Kinds, Passes | str]:
        """In the package's own names."""
        found: dict[Kinds, Passes | str] = {}
        for kinds in dict.fromkeys(map(kinds_of, self.chosen[op])):
            passes = self.passes[op.name].get(kinds, "the option `instances` selects none of its own")
            if isinstance(passes, Passes):
                is_whole = all(name in served for name in ops_of(passes))
                passes = _renamed(passes) if is_whole else "its derivative is too large for this back end"
            found[kinds] = passes
        return found


def ops_of(passes: Passes) -> list[str]:
    """A derivative that is 0 throughout needs no op."""
    backwards = filter(None, (passes.backward, passes.differentiable))
    return [passes.forward, *(each.op for each in backwards if any(g.result for g in each.outgoing.values()))]


def _renamed(passes: Passes) -> Passes:
    return Passes(
        function_name(passes.name),
        inputs=_each_renamed(passes.inputs),
        mutated=_each_renamed(passes.mutated),
        results=_each_renamed(passes.results),
        required=_each_renamed(passes.required),
        typed_by=_pairs_renamed(passes.typed_by),
        forward=function_name(passes.forward),
        backward=_renamed_backward(passes.backward),
        differentiable=passes.differentiable and _renamed_backward(passes.differentiable),
    )


def _renamed_backward(backward: Backward) -> Backward:
    """The names of gradients and statistics start with a word of ours, unless a user has written the op."""
    outgoing = {
        parameter_name(name): each._replace(result=each.result and parameter_name(each.result))
        for name, each in backward.outgoing.items()
    }
    return backward._replace(
        op=function_name(backward.op),
        incoming=_pairs_renamed(backward.incoming),
        outgoing=outgoing,
        optional=_each_renamed(backward.optional),
        unread=_each_renamed(backward.unread),
        renamed=_pairs_renamed(backward.renamed),
    )


def _each_renamed(names: Sequence[str]) -> list[str]:
    return [parameter_name(name) for name in names]


def _pairs_renamed(names: Mapping[str, str]) -> dict[str, str]:
    return {parameter_name(key): parameter_name(name) for key, name in names.items()}
