"""Runs kernels on every hard case of an op, and narrows down the first that each fails."""

import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

from attrs import define, field, frozen

from opdsl.model import Instance, Op
from opdsl.verify.allowed import Allowed
from opdsl.verify.case import Case, Effects, Tally, assess, dense_case, effects_or_error
from opdsl.verify.catalogue import ELEMENTS, recipes
from opdsl.verify.memory import has_address_space, memory_for
from opdsl.verify.recipes import Recipe
from opdsl.verify.reproduction import script

Kernel = Callable[[Case], Effects]

_SHRINK_ATTEMPTS = 300
_MOST_HANGS = 3
_SAMPLE_STEP = 3
_MOST_UNJUDGED = 0.9
"""The share of a tensor's elements beyond which a pass would say too little."""


@frozen
class Failure:
    """A case, and what was wrong with it."""

    case: Case
    fault: str

    def describe(self, function: str, device: str | None) -> str:
        case = self.case
        instance = f"<{case.instance}>" if case.instance else ""
        heading = f'{case.op.name}{instance} fails the case "{case.name}": {self.fault}'
        return f"{heading}\nTo reproduce it:\n\n{script(case, function, device)}\n"


@define
class Outcome:
    """How one kernel did on all its cases."""

    instances: set[Instance] = field(factory=set)
    cases: int = 0
    failed: int = 0
    hung: int = 0
    tallies: dict[str, Tally] = field(factory=dict)
    """By written tensor, of the cases that passed."""
    failure: Failure | None = None
    """The first."""

    @property
    def doubt(self) -> str | None:
        """Why passing every case would not show that the kernel is right."""
        for name, tally in self.tallies.items():
            if tally.unjudged > _MOST_UNJUDGED * tally.elements:
                return f"{tally.unjudged / tally.elements:.1%} of `{name}` cannot be judged"
        return (
            None
            if any(tally.elements for tally in self.tallies.values())
            else "no case has a result to judge"
        )


@frozen
class Trial:
    """The cases of one op, and the rules to judge them by."""

    op: Op
    takes_negative_strides: bool
    most_failures: int = 1
    """After this many, a kernel gets no further cases."""
    sample: bool = False
    """Whether to take only every third case, from a start that differs among ops."""
    errors: Mapping[str, float] = field(factory=dict)
    """As for `Allowed`."""

    def cases(self, instances: Iterable[Instance], elements: int | None) -> Iterator[tuple[Recipe, Case]]:
        for instance in instances:
            chosen = recipes(self.op, instance, elements or ELEMENTS)
            if self.sample:
                start = zlib.crc32(f"{self.op.name} {instance}".encode()) % _SAMPLE_STEP
                chosen = chosen[start::_SAMPLE_STEP]
            yield from ((recipe, case) for recipe in chosen if (case := self.case(recipe, instance)))

    def run(
        self, kernels: Sequence[Kernel], instances: Iterable[Instance], elements: int | None = None
    ) -> list[Outcome]:
        """An outcome for each kernel. They share the work of finding what is allowed."""
        outcomes = [Outcome() for _ in kernels]
        for recipe, case in self.cases(instances, elements):
            left = [pair for pair in zip(kernels, outcomes, strict=True) if self.goes_on(pair[1])]
            if not left:
                break
            allowed = Allowed(case.bound(), self.errors)
            for kernel, outcome in left:
                self.attempt(kernel, recipe, case, allowed, outcome)
        return outcomes

    def goes_on(self, outcome: Outcome) -> bool:
        return outcome.failed < self.most_failures and outcome.hung < _MOST_HANGS

    def case(self, recipe: Recipe, instance: Instance) -> Case | None:
        """None if the recipe makes no valid call of this op, or one that this process cannot hold."""
        if not self.takes_negative_strides and any(view.needs_numpy for view in recipe.views.values()):
            return None
        try:
            case = recipe.case(self.op, instance)
            case.bound()
        except ValueError:
            return None
        return case if has_address_space(case.tensors.values()) else None

    def attempt(self, kernel: Kernel, recipe: Recipe, case: Case, allowed: Allowed, outcome: Outcome) -> None:
        verdict = assess(case, allowed, effects := kernel(case))
        outcome.instances.add(case.instance)
        outcome.cases += 1
        outcome.hung += effects.hangs
        for name, tally in verdict.tallies.items():
            outcome.tallies[name] = outcome.tallies.get(name, Tally()) + tally
        if verdict.fault:
            outcome.failed += 1
            if not outcome.failure:
                failure = Failure(case, verdict.fault)
                is_slow = effects.hangs or case.points > 16 * ELEMENTS
                outcome.failure = failure if is_slow else self.shrink(kernel, recipe, failure)

    def shrink(self, kernel: Kernel, recipe: Recipe, failure: Failure) -> Failure:
        instance = failure.case.instance
        # After some faults a GPU fails every call, so that any smaller case would seem to do.
        simplest = recipes(self.op, instance)[0]
        if simplest.name != recipe.name and self.failure(kernel, simplest, instance):
            return failure
        candidates = recipe.smaller(self.op)
        for _ in range(_SHRINK_ATTEMPTS):
            if (candidate := next(candidates, None)) is None:
                break
            if found := self.failure(kernel, candidate, instance):
                failure, candidates = found, candidate.smaller(self.op)
        return failure

    def failure(self, kernel: Kernel, recipe: Recipe, instance: Instance) -> Failure | None:
        if (case := self.case(recipe, instance)) is None:
            return None
        fault = assess(case, Allowed(case.bound(), self.errors), kernel(case)).fault
        return Failure(case, fault) if fault else None


def narrowed(
    case: Case, function: Callable[..., Any], device: str | None, errors: Mapping[str, float]
) -> Failure | None:
    """Judges a dense case. If it fails, halves its inputs along their first dimension while a half fails."""
    effects = effects_or_error(case, function, memory_for(device))
    if not (fault := assess(case, Allowed(case.bound(), errors), effects).fault):
        return None
    inputs = {tensor.name: case.tensors[tensor.name].values for tensor in case.op.inputs}
    middle = min(map(len, inputs.values())) // 2
    for half in (slice(middle), slice(middle, None)) if middle else ():
        part = dense_case(case.name, case.op, case.instance, {name: x[half] for name, x in inputs.items()})
        if failure := narrowed(part, function, device, errors):
            return failure
    return Failure(case, fault)
